# shellcheck shell=bash
# shellcheck source=scripts/lib/bench.sh
source "$(dirname "$0")/../lib/bench.sh"

settings=$(LOCAL_SLURM_EXTRA=SchedulerParameters=batch_sched_delay=0 scripts/local-slurm up "$work/slurm")
eval "$settings"
guard='reclaim-slurm-jobs ci- -1'

# The peer: query, cancel, sleep, as people write it.
cat >"$work/loop" <<'LOOP'
while :; do
  queue=$(squeue -h -u "$(id -un)" -o '%i %j') || exit 1
  ids=$(awk '$2 ~ /^ci-.*-1$/ { print $1 }' <<<"$queue")
  [ -n "$ids" ] || exit 0
  scancel $ids
  sleep 5
done
LOOP

# leak TOTAL RUNNING: submits jobs, and waits until enough of them run.
cat >"$work/leak" <<'LEAK'
set -e
for _ in $(seq "$1"); do sbatch --quiet --job-name ci-a-1 --output /dev/null --wrap 'sleep 600'; done
until [ "$(pgrep -cf '^sleep 600')" -ge "$2" ]; do sleep 0.1; done
LEAK

compare 10 30 "$guard --empty-ok" 'squeue -h -u root' --warmup 3
judge "empty queue, against one squeue (ms)" 'ours / peer' x '<=' 1.6

compare 5 1 "$guard" "bash $work/loop" --prepare "timeout 60 bash $work/leak 3 3"
judge "3 running jobs, against the loop (ms)" 'ours / peer' x '<=' 0.1

mkdir "$work/counting"
for program in squeue scancel scontrol; do
  printf '#!/bin/sh\necho >>%s/calls\nexec %s "$@"\n' "$work" "$(type -P $program)" >"$work/counting/$program"
  chmod +x "$work/counting/$program"
done
calls_for_500_jobs() {
  timeout 120 bash "$work/leak" 500 32 && : >"$work/calls" &&
    PATH=$work/counting:$PATH "$@" >/dev/null 2>&1 && wc -l <"$work/calls"
}
ours=$(calls_for_500_jobs reclaim-slurm-jobs ci- -1)
peer=$(calls_for_500_jobs bash "$work/loop")
judge "500 jobs, against the loop (calls)" 'ours - peer' '' '<=' 10

# The action's own `run:` line, in the shell that the runner starts, against a step with the bare guard.
action=$work/action
mkdir -p "$action" "$work/temp"
cp -R reclaim scripts src Cargo.toml Cargo.lock "$action"
sed -n 's/^ *run: //p' reclaim/action.yml >"$work/action-step"
echo "exec $guard --empty-ok --ci github" >"$work/bare-step"
export GITHUB_ACTION_PATH=$action/reclaim RUNNER_TEMP=$work/temp RUNNER_TOOL_CACHE=$work/cache
export CI_GUARDS_INPUT_PREFIX=ci- CI_GUARDS_INPUT_SUFFIX=-1
step='bash --noprofile --norc -eo pipefail'

# The warm-up fills the cache: here from a cargo that hands over the finished binary.
cat >"$work/bin/cargo" <<CARGO
#!/bin/sh
install -D $work/bin/reclaim-slurm-jobs $work/temp/ci-guards-build/release/reclaim-slurm-jobs
CARGO
chmod +x "$work/bin/cargo"
compare 5 10 "$step $work/action-step" "$step $work/bare-step" --warmup 2
judge "action with a cached build (ms)" 'ours - peer' ms '<=' 50

cp dist/SHA256SUMS "$action"
ln -s "$PWD/dist" "$work/v$(setting version)"
export CI_GUARDS_MIRROR=file://$work
compare 5 10 "$step $work/action-step" "$step $work/bare-step" --warmup 2
judge "action with a cached release (ms)" 'ours - peer' ms '<=' 50

scripts/local-slurm down "$work/slurm"
