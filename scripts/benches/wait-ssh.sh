# shellcheck shell=bash
# shellcheck source=scripts/lib/bench.sh
source "$(dirname "$0")/../lib/bench.sh"
# shellcheck source=scripts/lib/sshd.sh
source scripts/lib/sshd.sh

after_opening() {
  local waiter opened
  wait-ssh --ssh-config config host >/dev/null 2>&1 &
  waiter=$!
  sleep "$1"
  opened=$EPOCHREALTIME
  start_sshd
  wait "$waiter" || die "wait-ssh failed"
  calculate "($EPOCHREALTIME - $opened) * 1000"
  echo
  kill "$(<pid)"
  while [[ -e pid ]]; do sleep 0.02; done
}
ours=$(for pause in 2.0 2.1 2.2 2.3 2.4; do after_opening "$pause"; done | sort -g | tail -1) peer=-
judge "after a refusing port opens, worst of 5 (ms)" ours ms '<=' 1500

start_sshd
printf 'host%s\n' {1..50} >hosts
compare 15 1 'wait-ssh --ssh-config config --hosts-file hosts' 'xargs -a hosts -P 8 -I {} ssh -F config {} true'
judge "50 ready hosts, against xargs -P 8 (ms)" 'ours / peer' x '<=' 1.1
