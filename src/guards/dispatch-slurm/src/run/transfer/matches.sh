# shellcheck shell=bash
# Runs in the job's folder, with the globs as its arguments. It prints a record for all that they
# match, and packs the regular files into results.tar under their real paths.
[[ ! -L work ]] && cd -P work && exec 3>../names || exit
top=$PWD index=-1 chain=
declare -A seen packed

# record KIND: `link` is the first link on the way to `name`, and `target` is what that holds.
record() { printf '%s\0' "$index" "$1" "$name" ".${real#"$top"}" "$link" "$target"; }

is_inside() { [[ $1/ == "$top"/* ]]; }

# visit NAME PATH: only the last part of PATH may be a link.
visit() {
  local name=$1 real=$2 link=$link target=$target chain=$chain entry
  [[ -z ${seen[$index/$name]:-} ]] || return 0
  seen[$index/$name]=1
  if [[ -L $real ]]; then
    [[ -n $link ]] || link=$name target=$(readlink -- "$real")
    real=$(realpath -eq -- "$real") || { record dead; return; }
    is_inside "$real" || { record outside; return; }
    # A link back to a folder on the way here would never end.
    [[ $2/ != "$real"/* && $chain != *"$real"//* ]] || return 0
  fi
  if [[ -d $real && -r $real && -x $real ]]; then
    record folder
    chain+=$real//
    for entry in "$real"/*; do
      [[ $entry == */.[Gg][Ii][Tt] ]] || visit "$name/${entry##*/}" "$entry"
    done
  elif [[ -f $real && -r $real ]]; then
    record file
    [[ -n ${packed[$real]:-} ]] || printf '%s\0' ".${real#"$top"}" >&3 || exit
    packed[$real]=1
  elif [[ -f $real || -d $real ]]; then
    record closed
  elif [[ -e $real ]]; then
    record special
  fi
}

IFS=
shopt -s nullglob globstar extglob
for glob; do
  index=$((index + 1)) link='' target=''
  shopt -u dotglob extglob
  # shellcheck disable=SC2206 # This expands the glob.
  paths=($glob)
  shopt -s dotglob extglob
  [[ $glob != . ]] || visit . "$top"
  for path in "${paths[@]}"; do
    path=${path%/} link='' target=''
    [[ /$path/ != */@(.|..|.[Gg][Ii][Tt])/* ]] || continue
    part=$path parent=$top/$path
    parent=${parent%/*}
    while [[ $part == */* ]]; do
      part=${part%/*}
      [[ ! -L $part ]] || link=$part
    done
    if [[ -n $link ]]; then
      # What lies behind a link that leads out is not the job's.
      if ! parent=$(realpath -eq -- "$parent") || ! is_inside "$parent"; then continue; fi
      target=$(readlink -- "$link")
    fi
    visit "$path" "$parent/${path##*/}"
  done
done

# A file that is still growing makes tar exit 1 without a word.
said=$(tar -cf ../results.tar --format=gnu --hard-dereference --no-recursion --no-unquote \
  --warning=no-file-changed --null -T ../names 2>&1) || [[ $? == 1 && -z $said ]] || {
  printf '%s\n' "$said" >&2
  exit 1
}
