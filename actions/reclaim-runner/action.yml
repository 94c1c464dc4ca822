# Written by `cargo xtask generate`. Do not edit.
name: "Reclaim runner"
description: "Check that a self-hosted GPU runner is fit for a job, and remove what its finished jobs left"
inputs:
  command:
    description: "The subcommand to run. One of `check`, `clean`, `hook`."
    default: ""
  empty-ok:
    description: "Exit 0 instead of 3 if nothing is found. The state stays confirmed-empty."
    default: ""
  verbose:
    description: "Log each command, request and result with its time. It is also on in a debug run of the pipeline."
    default: "false"
  gpus:
    description: "The minimum number of GPUs that this runner must have. 0 skips the GPU check. For `check`, `clean`, `hook`."
    default: ""
  gpu-free:
    description: "The share of each GPU's memory that must be free. Default: `95%`. For `check`, `clean`, `hook`."
    default: ""
  free-disk:
    description: "The minimum free disk space for the workspace and for the container engine, such as 20G. For `check`, `clean`, `hook`."
    default: ""
  wait:
    description: "Wait this long for the GPUs' memory to be released. Default: `2m`. For `check`, `clean`, `hook`."
    default: ""
  timeout:
    description: "Give up on the driver, the engine, a folder or a script after this long. Default: `2m`. For `check`, `clean`, `hook`."
    default: ""
  dry-run:
    description: "List what would be removed, and change nothing. For `clean`, `hook`."
    default: "false"
  grace:
    description: "How long a process or container gets to exit after each signal. Default: `10s`. For `clean`, `hook`."
    default: ""
  container:
    description: "Also remove the container with exactly this name. For `clean`, `hook`. One item per line."
    default: "(not set)"
  keep:
    description: "Never remove a process, container, image or cache entry whose name matches this glob. For `clean`, `hook`. One item per line."
    default: "(not set)"
  this-job:
    description: "Also remove what this job has left so far. Use it in a job's last step. For `clean`, `hook`."
    default: "false"
  whole-host:
    description: "Remove every container and every process that uses a GPU. Use it only if this runner has the machine to itself. For `clean`, `hook`."
    default: "false"
  workspace:
    description: "Give the files of root and other users in this folder to the folder's owner. For `clean`, `hook`. One item per line."
    default: "(not set)"
  helper-image:
    description: "A local image with find and chown, for --workspace on a host without sudo. For `clean`, `hook`."
    default: ""
  prune-below:
    description: "Delete cache entries and images, oldest first, until this much disk is free. For `clean`, `hook`."
    default: ""
  cache:
    description: "A folder whose entries --prune-below, --prune-older-than, --cache-max-size and --cache-keep may delete. For `clean`, `hook`. One item per line."
    default: "(not set)"
  prune-older-than:
    description: "Delete the cache entries in which nothing was modified for this long, such as 7d. For `clean`, `hook`."
    default: ""
  cache-max-size:
    description: "Delete each cache's oldest entries until it is no larger than this. For `clean`, `hook`."
    default: ""
  cache-keep:
    description: "Delete all but the newest N entries of each cache. For `clean`, `hook`."
    default: ""
  prune-images:
    description: "Let --prune-below delete the images that no container uses. For `clean`, `hook`."
    default: "false"
  on-unfit:
    description: "Run this shell script if the host has a lasting problem, to take the runner out of service. For `clean`, `hook`."
    default: ""
outputs:
  state:
    description: "ok, confirmed-empty, query-failed, failed, usage or interrupted"
    value: ${{ steps.guard.outputs.state }}
  reason:
    description: "The reason for the state, as a stable kebab-case identifier"
    value: ${{ steps.guard.outputs.reason }}
  removed:
    description: "The number of processes, containers, images and cache entries that were removed and confirmed gone"
    value: ${{ steps.guard.outputs.removed }}
runs:
  using: composite
  steps:
    - id: guard
      if: always()
      shell: bash
      env:
        CI_GUARDS_INPUT_COMMAND: ${{ inputs.command }}
        CI_GUARDS_INPUT_EMPTYOK: ${{ inputs.empty-ok }}
        CI_GUARDS_INPUT_VERBOSE: ${{ inputs.verbose }}
        CI_GUARDS_INPUT_GPUS: ${{ inputs.gpus }}
        CI_GUARDS_INPUT_GPUFREE: ${{ inputs.gpu-free }}
        CI_GUARDS_INPUT_FREEDISK: ${{ inputs.free-disk }}
        CI_GUARDS_INPUT_WAIT: ${{ inputs.wait }}
        CI_GUARDS_INPUT_TIMEOUT: ${{ inputs.timeout }}
        CI_GUARDS_INPUT_DRYRUN: ${{ inputs.dry-run }}
        CI_GUARDS_INPUT_GRACE: ${{ inputs.grace }}
        CI_GUARDS_INPUT_CONTAINER: ${{ inputs.container }}
        CI_GUARDS_INPUT_KEEP: ${{ inputs.keep }}
        CI_GUARDS_INPUT_THISJOB: ${{ inputs.this-job }}
        CI_GUARDS_INPUT_WHOLEHOST: ${{ inputs.whole-host }}
        CI_GUARDS_INPUT_WORKSPACE: ${{ inputs.workspace }}
        CI_GUARDS_INPUT_HELPERIMAGE: ${{ inputs.helper-image }}
        CI_GUARDS_INPUT_PRUNEBELOW: ${{ inputs.prune-below }}
        CI_GUARDS_INPUT_CACHE: ${{ inputs.cache }}
        CI_GUARDS_INPUT_PRUNEOLDERTHAN: ${{ inputs.prune-older-than }}
        CI_GUARDS_INPUT_CACHEMAXSIZE: ${{ inputs.cache-max-size }}
        CI_GUARDS_INPUT_CACHEKEEP: ${{ inputs.cache-keep }}
        CI_GUARDS_INPUT_PRUNEIMAGES: ${{ inputs.prune-images }}
        CI_GUARDS_INPUT_ONUNFIT: ${{ inputs.on-unfit }}
      run: source "$GITHUB_ACTION_PATH/../../scripts/install" --exec reclaim-runner
