# shellcheck shell=bash disable=SC2154
# The job's script. `Folder::settings` puts its variables above this line.
# With no argument it is the batch script. With `check` or `keep` it is one node's part.
unset cleanup command used_up gpu_flag signalled shared node nodes status keepers
shared=${attempt%/*}
nodes=${SLURM_JOB_NUM_NODES:-$fewest_nodes}
# On Spur a step inherits the name of the node that started it.
[[ $# == 0 || -z ${SPUR_JOB_ID:-} ]] || SLURMD_NODENAME=$(uname -n)
export SLURMD_NODENAME=${SLURMD_NODENAME:-$HOSTNAME}
node=$SLURMD_NODENAME
# srun hands this back, which no file server can delay.
check_failed=97

# A record appears whole or not at all.
record() { printf '%s\n' "$2" >"$attempt/.$1" && mv -f "$attempt/.$1" "$attempt/$1"; }
record_start() {
  # For `sweep`, which may see this folder from another cluster.
  [[ -z ${SLURM_CLUSTER_NAME:-} ]] || record cluster "$SLURM_CLUSTER_NAME" || return
  record started "${SLURM_JOB_ID:-} ${SLURM_JOB_NODELIST:-$node}"
}

# Listing the folder makes NFS refresh its cache.
count() {
  local found=("$attempt/$1"*)
  [[ -e ${found[0]} ]] && ((${#found[@]} >= $2))
}

users_script() { "$BASH" -eo pipefail -c "$1" </dev/null; }

# One task on each node, whatever the job says about tasks, GPUs, MPI and its environment.
step() (
  unset "${!SRUN_@}" "${!SLURM_GPU@}" "${!SLURM_NTASKS@}" "${!SLURM_CPUS_PER@}" "${!SLURM_MEM_PER@}" "${!SLURM_TRES@}" \
    SLURM_NPROCS SLURM_DISTRIBUTION SLURM_THREADS_PER_CORE SLURM_HINT SLURM_GRES SLURM_EXACT SLURM_EXCLUSIVE
  export SLURM_EXPORT_ENV=ALL SLURM_MPI_TYPE=none SLURM_KILL_BAD_EXIT=0 SLURM_WAIT=0
  # After --export=NONE, PATH may lead to no srun, or to that of another Slurm.
  srun=$(PATH=$submit_path:$PATH type -P srun) || srun=srun
  exec "$srun" --overlap --nodes="$nodes" --ntasks="$nodes" --ntasks-per-node=1 ${gpu_flag:+"$gpu_flag"} "$@" </dev/null
)

# Slurm refuses a step all of the job's GPUs if it has split them unevenly.
find_gpu_flag() {
  local said
  for gpu_flag in '' --gres=gpu:1 --gres=none; do
    if said=$(step "$BASH" -c true 2>&1); then
      [[ -z $gpu_flag ]] || echo "Slurm refuses a step all of this job's GPUs, so --node-check and --cleanup run with $gpu_flag"
      return 0
    fi
    [[ $said == *@(GRES|gres)* ]] || break
  done
  printf '%s\n' "$said" >&2
  return 1
}

on_each_node() {
  if ((nodes == 1)); then "$BASH" "$attempt/job.sh" "$1"; else step "$BASH" "$attempt/job.sh" "$1"; fi
}

# finish STAGE EXIT_CODE
finish() {
  local log_bytes errors_bytes=0
  # The command may have removed the folder. The log is still open here.
  if [[ ! -e $attempt/log ]]; then
    (umask 077 && mkdir -p "$attempt/claim") && cat "/proc/$$/fd/1" >"$attempt/.log" && mv -f "$attempt/.log" "$attempt/log"
    record_start
  fi
  # The dispatcher takes a size that is no number for a record that it cannot read.
  log_bytes=$(wc -c <"$attempt/log")
  [[ ! -e $attempt/errors ]] || errors_bytes=$(wc -c <"$attempt/errors")
  record end "$1 $2 $signalled ${cleanup:-0} ${used_up:-0} $log_bytes $errors_bytes"
  exit "$2"
}

# What is meant for the batch script goes on to the command.
forward() {
  was_forwarded=1
  [[ -z ${command:-} ]] || kill -s "$1" "$command" 2>/dev/null
  # The next one is a cancel.
  [[ $1 != @(TERM|INT|HUP) ]] || trap 'signalled=1' "$1"
}

# become SHARED ATTEMPT COMMAND…
become() {
  eval "$users_environment" 2>/dev/null
  # The runner's own files may not be on this node.
  for ci_guards_name in $ci_guards_runner_paths; do [[ -e ${!ci_guards_name:-} ]] || unset "$ci_guards_name"; done
  PATH=$1/bin:$PATH CI_GUARDS_OUTER=$2/inner exec "$BASH" -c 'exec -- "$@"' "$3" "${@:3}"
}

run_command() {
  ((!has_input)) || exec <"$shared/stdin" || finish broken 1
  # With job control, a background command has its own group and does not ignore SIGINT.
  set -m
  become "$shared" "$attempt" "${words[@]}" &
  command=$!
  set +m
  # A signal ends one `wait` early.
  while was_forwarded=0; wait "$command" 2>/dev/null; status=$?; ((was_forwarded && !signalled)); do :; done
  if ((signalled)); then
    # A command that ignores the signal must not use up the time for the clean-up.
    if [[ -n $cleanup_script ]]; then
      for _ in {1..30}; do kill -0 "$command" 2>/dev/null && sleep 0.1; done
      kill -KILL -- "-$command" 2>/dev/null
    fi
    wait "$command" 2>/dev/null
  fi
  command=
  ((!has_input)) || read -r -d '' -n 1 || used_up=1
}

hold_nodes() {
  local name
  record ready "$(unset SLURM_JWT; for name in "${!SLURM_@}"; do printf '%s=%s\n' "$name" "${!name}"; done)" || finish broken 1
  until ((signalled)) || count release 1 || [[ ! -d $attempt ]]; do sleep 0.1; done
  record stopping ''
  status=0
}

# No step can start after a cancel, so the one that cleans up waits from the beginning.
start_keepers() {
  (
    trap : TERM
    on_each_node keep
  ) &
  keepers=$!
  until count keeper. "$nodes"; do
    if ((signalled)) || ! kill -0 "$keepers" 2>/dev/null; then finish broken 1; fi
    sleep 0.1
  done
}

keep() {
  record "keeper.$node.${SLURM_PROCID:-}" '' || exit
  until ((signalled)) || count 'done' 1 || [[ ! -d $attempt ]]; do sleep 0.2; done
  # The command got the same signal, and gets a moment to stop what it started.
  ((!signalled)) || sleep 1
  trap '' TERM
  users_script "$cleanup_script"
}

clean_up() {
  if [[ -n ${keepers:-} ]]; then
    # Without this record the keepers would wait until the job ends, and then get a signal.
    record 'done' '' || [[ ! -d $attempt ]] || finish broken 1
    while kill -0 "$keepers" 2>/dev/null; do wait "$keepers"; done
    wait "$keepers"
  elif [[ -n $cleanup_script ]]; then
    (
      trap '' TERM
      users_script "$cleanup_script"
    )
  fi
}

# A job that was requeued goes on as the next submit, if the dispatcher agrees within ten minutes.
resume() {
  [[ $(<"$attempt/started") == "${SLURM_JOB_ID:-} "* ]] && record restarted '' || exit 99
  until count resume 1; do
    ((!signalled && SECONDS < 600)) && [[ -d $attempt ]] || exit 99
    sleep 0.1
  done
  set -- "$shared/$((${attempt##*/} + 1))"
  exec >>"$1/log" || exit 99
  if [[ -e $attempt/errors ]]; then exec 2>>"$1/errors"; else exec 2>&1; fi
  eval "$users_environment" 2>/dev/null
  exec "$BASH" "$1/job.sh"
}

batch() {
  # Spur runs the script on every node, and the job lasts until each copy has ended.
  if ((nodes > 1 && ${SPUR_NODE_RANK:-0} > 0)); then
    until ((signalled)) || count end 1 || count claim/void 1 || [[ ! -d $attempt ]]; do sleep 0.2; done
    exit 0
  fi
  # Whoever makes this first decides: the job runs, or the dispatcher has given this submit up.
  count started 1 && resume
  mkdir "$attempt/claim" || exit 99
  record_start || exit 99

  if [[ -n $node_check$cleanup_script ]] && ((nodes > 1)); then find_gpu_flag || finish broken 1; fi
  if [[ -n $node_check ]]; then
    on_each_node check
    case $? in
      0) ;;
      "$check_failed") finish unfit 1 ;;
      *) finish broken 1 ;;
    esac
  fi
  if [[ -n $cleanup_script ]] && ((nodes > 1)); then start_keepers; fi

  if ((signalled)); then
    status=143
  elif [[ $kind == hold ]]; then
    hold_nodes
  else
    run_command
  fi
  clean_up
  cleanup=$?
  finish ran "$status"
}

signalled=0
trap 'signalled=1' TERM INT HUP
for name in USR1 USR2 $warning; do
  # shellcheck disable=SC2064 # Each trap names its own signal.
  [[ $# != 0 && $name == @(TERM|INT|HUP) ]] || trap "forward $name" "$name"
done

case ${1:-} in
  check) users_script "$node_check" || { record "bad.$node" "$?"; exit "$check_failed"; } ;;
  keep) keep ;;
  *) batch ;;
esac
