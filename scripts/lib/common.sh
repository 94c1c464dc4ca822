# shellcheck shell=bash
# Sourced by the developer scripts: moves to the repository and puts its tools on PATH.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
printf -v tools '%s/bin:' "$PWD"/.tools/{conda,rust,node,nextest,zizmor,deny,mutants,fuzz}
export PATH=$tools$PWD/node_modules/.bin:$PATH:/usr/sbin:/sbin
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}

heading() { printf '\n== %s\n' "$*"; }
die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# The value of a key in the workspace's Cargo.toml.
setting() { sed -n "s/^$1 = \"\(.*\)\"/\1/p" Cargo.toml; }

guards() { (cd src/guards && printf '%s\n' *); }
