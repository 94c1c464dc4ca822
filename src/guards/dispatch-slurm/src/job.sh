# shellcheck shell=bash disable=SC2154
# The job's script. The lines above it set `attempt`, `kind` and `nodes`.
# With no argument it is the batch script. With `check` or `keep` it is one node's part.
unset cleanup_script cleanup
shared=${attempt%/*}
# On Spur a step inherits the name of the node that started it.
[[ $# == 0 || -z ${SPUR_JOB_ID:-} ]] || SLURMD_NODENAME=$(uname -n)
export SLURMD_NODENAME=${SLURMD_NODENAME:-$HOSTNAME}
node=$SLURMD_NODENAME

# A record appears whole or not at all.
record() { printf '%s\n' "$2" >"$attempt/.$1" && mv -f "$attempt/.$1" "$attempt/$1"; }

# Listing the folder makes NFS look again.
count() {
  local found=("$attempt/$1"*)
  [[ -e ${found[0]} ]] && ((${#found[@]} >= $2))
}

# Read now: Spur lists a cancelled job as gone at once, and the dispatcher then removes the folder.
[[ ! -e $shared/cleanup ]] || cleanup_script=$(<"$shared/cleanup")
users_script() { bash -eo pipefail -c "$1" </dev/null; }

on_each_node() {
  if ((nodes == 1)); then
    bash "$attempt/job.sh" "$1"
  else
    srun --overlap --nodes="$nodes" --ntasks="$nodes" --ntasks-per-node=1 bash "$attempt/job.sh" "$1" </dev/null
  fi
}

signalled=0
trap 'signalled=1' TERM INT HUP

case ${1:-} in
  check)
    users_script "$(<"$shared/node-check")" || record "bad.$node" "$?"
    exit 0
    ;;
  keep)
    # No step can start after a cancel, so the one that cleans up waits from the beginning.
    record "keeper.$node.${SLURM_PROCID:-}" ''
    until ((signalled)) || count 'done' 1 || [[ ! -d $attempt ]]; do sleep 0.2; done
    # The command got the same signal, and gets a moment to stop what it started.
    ((!signalled)) || sleep 1
    trap '' TERM
    users_script "$cleanup_script"
    exit
    ;;
esac

# Spur runs the script on every node, and the job lasts until each copy has ended.
if ((nodes > 1 && ${SPUR_NODE_RANK:-0} > 0)); then
  until ((signalled)) || count end 1 || count claim/void 1 || [[ ! -d $attempt ]]; do sleep 0.2; done
  exit 0
fi

# Whoever makes this first decides: the job runs, or the dispatcher has given this submit up.
mkdir "$attempt/claim" 2>/dev/null || exit 99
record started "${SLURM_JOB_ID:-} ${SLURM_JOB_NODELIST:-$node}" || exit 99

finish() {
  record end "$1 $2 $signalled ${cleanup:-0} $(wc -c <"$attempt/log")"
  exit "$2"
}

if [[ -e $shared/node-check ]]; then
  if ! on_each_node check || count bad. 1; then finish unfit 1; fi
fi

keepers=
if [[ -v cleanup_script ]] && ((nodes > 1)); then
  (
    trap : TERM
    on_each_node keep
  ) &
  keepers=$!
  until count keeper. "$nodes"; do
    if ((signalled)) || ! kill -0 "$keepers" 2>/dev/null; then finish unfit 1; fi
    sleep 0.1
  done
fi

if ((signalled)); then
  status=143
elif [[ $kind == hold ]]; then
  record ready ''
  until ((signalled)) || count release 1 || [[ ! -d $attempt ]]; do sleep 0.1; done
  record stopping ''
  status=0
else
  words=()
  while IFS= read -r -d '' word; do words+=("$word"); done <"$shared/command"
  # The runner's own files may not be on this node.
  [[ -e ${GITHUB_STEP_SUMMARY:-} ]] || unset GITHUB_STEP_SUMMARY
  [[ -d ${AGENT_TEMPDIRECTORY:-} ]] || unset AGENT_TEMPDIRECTORY
  # With job control, a background command has its own group and does not ignore SIGINT.
  set -m
  PATH=$shared/bin:$PATH CI_GUARDS_OUTER=$attempt/inner bash -c 'exec -- "$@"' "${words[0]}" "${words[@]}" </dev/null &
  command=$!
  set +m
  wait "$command" 2>/dev/null
  status=$?
  if ((signalled)); then
    # A command that ignores the signal must not use up the time for the clean-up.
    if [[ -v cleanup_script ]]; then
      for _ in {1..30}; do kill -0 "$command" 2>/dev/null && sleep 0.1; done
      kill -KILL -- "-$command" 2>/dev/null
    fi
    wait "$command" 2>/dev/null
  fi
fi

if [[ -n $keepers ]]; then
  record 'done' ''
  # A signal ends one `wait` early.
  while kill -0 "$keepers" 2>/dev/null; do wait "$keepers"; done
  wait "$keepers"
  cleanup=$?
elif [[ -v cleanup_script ]]; then
  (
    trap '' TERM
    users_script "$cleanup_script"
  )
  cleanup=$?
fi
finish ran "$status"
