# shellcheck shell=bash
# shellcheck source=scripts/lib/bench.sh
source "$(dirname "$0")/../lib/bench.sh"

settings=$(LOCAL_SLURM_EXTRA=SchedulerParameters=batch_sched_delay=0 scripts/local-slurm up "$work/slurm")
eval "$settings"
cd "$work" || exit
guard='dispatch-slurm run --name bench --time 5m --'

# The scheduler starts jobs once a second, so each side's time is taken less that job's own life.
# overhead COMMAND…: the milliseconds from before the submit to after the exit that are not the job's.
overhead() {
  local began ended stamps
  began=$EPOCHREALTIME
  "$@" >/dev/null 2>&1 || die "$* failed"
  ended=$EPOCHREALTIME
  mapfile -t stamps < <(grep -E '_slurm_rpc_submit_batch_job: JobId|_job_complete: .* done' slurm/log/slurmctld.log |
    tail -2 | cut -d']' -f1 | tr -d '[' | date --file - +%s.%N)
  calculate "($ended - $began - (${stamps[1]} - ${stamps[0]})) * 1000"
  echo
}

# shellcheck disable=SC2086
ours=$(for _ in {1..9}; do overhead $guard true; done | median) peer=-
judge "trivial job, beyond its own life (ms)" ours ms '<=' 500
compare 5 1 "$guard true" 'sbatch --wait --output /dev/null --wrap true'
judge "trivial job, against sbatch --wait (ms)" 'ours / peer' x '<=' 0.99

mkdir counting
for program in sbatch squeue scancel scontrol; do
  printf '#!/bin/sh\necho >>%s/calls\nexec %s "$@"\n' "$work" "$(type -P $program)" >"counting/$program"
  chmod +x "counting/$program"
done
PATH=$work/counting:$PATH $guard sleep 120 >/dev/null 2>&1 || die "the long job failed"
ours=$(wc -l <calls) peer=-
judge "2-minute job, submit to end (calls a minute)" 'ours / 2' '' '<=' 6
