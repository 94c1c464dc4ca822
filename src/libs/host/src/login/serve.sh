# shellcheck shell=bash
# The far end of the connection: it answers requests until its stdin closes.
#
# A request is "MARK SIZE", a line break, a script, a zero byte, and SIZE bytes for the script's
# stdin. The reply is "MARK-start", stdout, "MARK-status CODE", a line break, stderr and "MARK-end".

# The exit codes that `mod.rs` reads.
absent=113 taken=114

fail() {
  printf '%s\n' "$1" >&2
  exit 1
}

# A dead link, a closed folder and a stale mount are errors, and not absent.
exit_if_absent() {
  [[ ! -e $1 ]] || return 0
  local path=$1 said
  said=$(LC_ALL=C ls -dL -- "$path" 2>&1) && return 0
  [[ $said == *'No such file or directory' || $said == *'Not a directory' ]] || fail "$said"
  while [[ ! -L $path || -e $path ]]; do
    [[ $path == */* ]] || exit "$absent"
    path=${path%/*}
  done
  fail "$path is a link to something that does not exist"
}

# read_part PATH OFFSET MOST: prints the size on a line, and then the bytes. The caller counts them.
read_part() {
  exit_if_absent "$1"
  [[ -f $1 ]] || fail 'it is not a regular file'
  local size count
  size=$(wc -c <"$1") || exit
  printf '%d\n' "$size"
  count=$((size - $2 < $3 ? size - $2 : $3))
  set +o pipefail
  ((count <= 0)) || tail -c "+$(($2 + 1))" <"$1" | head -c "$count"
}

# Unlike a glob, `ls` fails if the folder cannot be read.
list_folder() {
  exit_if_absent "$1"
  ls -A1 --quoting-style=literal -- "$1/"
}

# write_file PATH MODE SIZE
write_file() {
  local draft=$1.$mark
  if ! { (umask 077 && cat >"$draft") && (($(wc -c <"$draft") == $3)) &&
    chmod "$2" -- "$draft" && mv -fT -- "$draft" "$1"; }; then
    rm -f -- "$draft"
    exit 1
  fi
}

make_folder() {
  local said
  said=$(LC_ALL=C mkdir -m 700 -- "$1" 2>&1) && return
  [[ $said == *'File exists' ]] || fail "$said"
  exit "$taken"
}

ensure_folder() { mkdir -p -- "$1" && cd -P -- "$1" && printf '%s' "$PWD"; }

# Only folders are opened: a file may be a hard link to someone else's. So may be what is mounted.
remove() {
  rm -rf --one-file-system -- "$1" 2>/dev/null && return
  [[ $1 == /* ]] || set -- "$PWD/$1"
  # find runs no command if it cannot enter the folder that it started in.
  cd / && find "$1" -xdev -type d ! -perm -u+rwx -exec chmod u+rwx -- {} \; 2>/dev/null
  rm -rf --one-file-system -- "$1"
}

# need PROGRAM: many sites put their programs on PATH only for a login shell.
# Without posix, `export -p` prints `declare`, which would make the variables local.
need() {
  type -P -- "$1" >/dev/null ||
    eval "$("$BASH" -lc 'set -o posix; export -p >&3' 3>&1 </dev/null >/dev/null 2>&1)"
}

answer() {
  local said
  printf '%s-start' "$mark"
  { said=$(set -o pipefail; (eval "$script") 2>&1 >&3 3>&- | head -c 1048576); } 3>&1
  printf '%s-status %s\n%s%s-end' "$mark" "$?" "$said" "$mark"
}

# A script runs in the background, and the next request ends it. So one that hangs blocks nothing.
serve() {
  local mark size script
  unset TMOUT CDPATH
  set -m
  while read -r mark size && IFS= read -r -d '' script; do
    kill -KILL %% 2>/dev/null
    if ((size == 0)); then
      answer </dev/null &
    else
      head -c "$size" | { answer; cat >/dev/null; }
    fi
  done
  kill -KILL %% 2>/dev/null
  exit 0
}
