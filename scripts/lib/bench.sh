# shellcheck shell=bash
# Sourced by each benchmark: a scratch folder, the release binaries on PATH, and the measuring.
# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
unset GITHUB_ACTIONS TF_BUILD

work=$(mktemp -d /tmp/ci-guards-bench.XXXXXX)
missed=0
finish() {
  local status=$?
  rm -rf "$work"
  exit $((status || missed))
}
trap finish EXIT

mkdir "$work/bin"
for guard in ${CI_GUARDS_ONLY:-$(guards)}; do cp "dist/$guard-$(uname -m)-linux" "$work/bin/$guard"; done
PATH=$work/bin:$PATH

median() { sort -g | awk '{ value[NR] = $1 } END { if (!NR) exit 1; printf "%.2f", value[int((NR + 1) / 2)] }'; }
calculate() { awk "BEGIN { printf \"%.2f\", $1 }"; }

# compare ROUNDS RUNS OURS PEER [HYPERFINE-FLAG…]: sets `ours` and `peer` to median milliseconds.
# The two take turns, so that a change in the machine's load falls on both.
compare() {
  local round
  : >"$work/times"
  for ((round = 0; round < $1; round++)); do
    hyperfine --shell none --style none --runs "$2" --export-csv "$work/round.csv" "${@:5}" \
      --command-name ours "$3" --command-name peer "$4" 2>"$work/hyperfine.log" ||
      die "$(cat "$work/hyperfine.log")"
    cat "$work/round.csv" >>"$work/times"
  done
  ours=$(awk -F, '$1 == "ours" { print $4 * 1000 }' "$work/times" | median)
  peer=$(awk -F, '$1 == "peer" { print $4 * 1000 }' "$work/times" | median)
}

# peak_mib COMMAND…: the most memory that the command or any child of it held.
peak_mib() {
  command time --format %M --output "$work/peak" "$@" >/dev/null 2>&1 && calculate "$(cat "$work/peak") / 1024"
}

# report WHAT FORMULA UNIT [REMARK]: sets `value`. FORMULA may use `ours` and `peer`.
report() {
  value=$(calculate "$(sed "s/ours/$ours/; s/peer/$peer/" <<<"$2")")
  printf '%-44s %9s %9s %9s  %b' "$1" "$ours" "$peer" "$value$3" "${4-none\n}"
}

# judge WHAT FORMULA UNIT '<='|'>=' TARGET
judge() {
  local verdict=met
  report "$1" "$2" "$3" ''
  awk "BEGIN { exit !($value $4 $5) }" || verdict=MISSED missed=1
  printf '%-14s %s\n' "$4 $5$3" "$verdict"
}

printf '%-44s %9s %9s %9s  %s\n' case ours peer result target
