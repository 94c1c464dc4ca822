# shellcheck shell=bash
[[ -n ${DOCKERD_PID-} ]] || exec "$(dirname "$0")/../local-docker" bash "$0"
# shellcheck source=scripts/lib/bench.sh
source "$(dirname "$0")/../lib/bench.sh"

{ echo '#!/bin/bash' && cat tests/src/nvidia-smi.sh; } >"$work/bin/nvidia-smi"
chmod +x "$work/bin/nvidia-smi"
cd "$work" || exit
for _ in {1..1000}; do sleep 600 & done
disown -a
mkdir -p _work/_temp
touch _work/_temp/event.json
export GPU_HOST=$work/host RUNNER_NAME=bench RUNNER_TEMP=$work/_work/_temp RUNNER_TRACKING_ID=github_now
export GITHUB_EVENT_PATH=$RUNNER_TEMP/event.json
printf 'works\n0 -1\n' >host

# The peer: the guard's own calls, which --verbose lists. The driver refuses one of them.
reclaim-runner clean --empty-ok --verbose 2>&1 | sed -n 's/.*\] run: \(docker\|nvidia-smi\)/\1/p' |
  sed 's/ {{json .}}/ "{{json .}}"/' >calls
[[ -s calls ]] || die "the guard made no call"
compare 9 2 'reclaim-runner clean --empty-ok' 'sh calls'
judge "1,000 processes, beyond its calls (ms)" 'ours - peer' ms '<=' 100

after_freeing() {
  local waiter freed
  printf 'works\n4000 -1\n' >host
  printf 'works\n0 -1\n' >idle
  reclaim-runner clean --empty-ok >/dev/null 2>&1 &
  waiter=$!
  sleep "$1"
  freed=$EPOCHREALTIME
  mv idle host
  wait "$waiter" || die "reclaim-runner failed"
  calculate "($EPOCHREALTIME - $freed) * 1000"
  echo
}
ours=$(for pause in 1.0 1.05 1.1 1.15 1.2; do after_freeing "$pause"; done | sort -g | tail -1) peer=-
judge "after the memory comes free, worst of 5 (ms)" ours ms '<=' 500
