# shellcheck shell=sh disable=SC2154,SC3013,SC3067
# Runs on the host, in any POSIX shell. The lines above it set the mark and the flags.
# Each record is a line break, the mark, a word, a line break and any bytes.
say() { printf '\n%s %s\n%s' "$mark" "$1" "${2-}"; }

# Ending ssh does not end a remote command, so each has a deadline here.
limited() {
  if command -v timeout >/dev/null; then
    timeout -k 2 "$seconds" "$@"
    return
  fi
  "$@" &
  child=$!
  (sleep "$seconds" && kill "$child") >/dev/null 2>&1 &
  wait "$child"
  status=$?
  kill $! 2>/dev/null
  return "$status"
}

kind_of() {
  case ${1##*/} in
    *.log | *.out | *.err) kind=log ;;
    *result*.json) kind=json ;;
    *result*.pkl | *result*.pickle | *error*.pkl | *error*.pickle) kind=pickle ;;
    *) kind= ;;
  esac
}

one_file() {
  kind_of "$1"
  say file "$1"
  [ -n "$kind" ] || return 0
  # A link could lead out of another user's job, to a file of the caller's.
  if [ -L "$1" ] && [ ! -O "${1%/*}" ]; then return 0; fi
  if ! size=$(wc -c 2>&1 <"$1"); then
    say error "$1 cannot be read"
    return 0
  fi
  say "$kind" "$size"
  [ "$kind" = pickle ] || say content
  case $kind in
    log) tail -c 65536 "$1" ;;
    json) head -c 1048576 "$1" ;;
  esac || say error "$1 cannot be read"
  id=${1##*/slurm-} && id=${id%.*}
  case $id in '' | *[!0-9_]*) return 0 ;; esac
  if state=$(seconds=10 && limited squeue -h -t all -j "$id" -o %T 2>/dev/null) && [ -n "$state" ] ||
    state=$(seconds=10 && limited sacct -nXP -j "$id" -o State 2>/dev/null); then
    say slurm "$state"
  fi
}

environment() {
  say venv "$1"
  # Its python is its owner's code.
  if [ ! -O "$job" ] || [ ! -O "$1" ] || [ ! -O "$1/bin" ]; then
    say foreign
    return 0
  fi
  say output
  limited "$1/bin/python" -I -c "$import_check" "$imports"
  say status "$?"
}

walk() (
  if [ ! -r "$1" ] || [ ! -x "$1" ] || [ "$2" -gt 64 ]; then
    say error "$1 cannot be listed"
  elif [ -f "$1/pyvenv.cfg" ] && [ "$2" -gt 0 ] || { [ -f "$1/bin/activate" ] && [ "$2" -gt 0 ]; }; then
    environment "$1"
  else
    for entry in "$1"/* "$1"/.[!.]*; do
      if [ -f "$entry" ]; then
        one_file "$entry"
      elif [ -d "$entry" ] && [ ! -L "$entry" ] && [ "${entry##*/}" != .git ]; then
        walk "$entry" $(($2 + 1))
      fi
    done
  fi
)

one_job() {
  job=$1
  say job "$job"
  if [ -d "$job" ]; then walk "$job" 0; else one_file "$job"; fi
}

cd -- "$folder" || exit 1
ls >/dev/null || exit 1

if [ -n "$only" ]; then
  ls -d -- "./$only" >/dev/null || exit 1
  one_job "./$only"
else
  # `ls -t` cannot show a name with a line break, so the newest is picked again and again.
  taken=
  while [ "$recent" -gt 0 ]; do
    newest=
    for entry in ./*; do
      kind_of "$entry"
      [ -d "$entry" ] || { [ -n "$kind" ] && [ -f "$entry" ]; } || continue
      case $taken in *"/${entry#./}/"*) continue ;; esac
      if [ -z "$newest" ] || [ "$entry" -nt "$newest" ]; then newest=$entry; fi
    done
    [ -n "$newest" ] || break
    taken=$taken/${newest#./}/
    recent=$((recent - 1))
    one_job "$newest"
  done
fi

if [ -n "$probe" ]; then
  say probe
  say output
  # Not from the jobs' folder, where a job's own torch.py could be.
  cd && limited sh -c "exec $probe_with \"\$@\"" sh "$python" -c "$probe"
  say status "$?"
fi
exit 0
