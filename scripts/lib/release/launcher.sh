#!/bin/sh
# shellcheck shell=sh
# `ci-guards GUARD ARG…`. uvx and `pipx run` start the program that has the package's name.
guards='@GUARDS@'
usage="usage: ci-guards GUARD [ARG...]
The guards are: $guards"

case ${1:-} in
  -h | --help) exec echo "$usage" ;;
  -V | --version) exec echo 'ci-guards @VERSION@' ;;
esac
guard=
for name in $guards; do
  [ "$name" != "${1:-}" ] || guard=$name
done
if [ -z "$guard" ]; then
  [ $# = 0 ] || printf "ci-guards: there is no guard named '%s'\n" "$1" >&2
  echo "$usage" >&2
  exit 2
fi
shift

holds_only_guards() {
  for package in "$1"/lib/python*/site-packages/*.dist-info; do
    case ${package##*/} in ci_guards-*) ;; *) return 1 ;; esac
  done
}

# uvx puts its own environment first on PATH, where an empty Python would hide the project's.
folder=${0%/*}
if [ "${PATH%%:*}" = "$folder" ] && [ "${VIRTUAL_ENV:-}" != "${folder%/*}" ] && holds_only_guards "${folder%/*}"; then
  PATH=${PATH#*:}:$folder
fi
[ -e "$folder/$guard" ] || folder=$(dirname "$(readlink -f "$0")")
exec "$folder/$guard" "$@"
