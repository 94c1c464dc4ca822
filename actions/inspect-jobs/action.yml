# Written by `cargo xtask generate`. Do not edit.
name: "Inspect jobs"
description: "Show the most recent job folders, and why each job failed"
inputs:
  folder:
    description: "The folder that holds the jobs, local or on a remote host. ssh://USER@HOST:PORT/DIR works too."
    default: ""
  recent:
    description: "How many of the most recent jobs to show. Default: `5`."
    default: ""
  job:
    description: "Show only this job."
    default: "(not set)"
  tail:
    description: "How many lines of each log to show. Default: `20`."
    default: ""
  search-mib:
    description: "Search a log of up to this many MiB from its start. Of a larger one only the end is read, which proves no success. Default: `256`."
    default: ""
  python:
    description: "The interpreter for --probe. Default: `python3`."
    default: ""
  import:
    description: "A module that each virtual environment should be able to import. One item per line."
    default: ""
  probe:
    description: "Also run Python on the host, and report its version, torch's version and whether CUDA is available."
    default: "false"
  probe-with:
    description: "Start the probe with this command, such as `srun --gpus 1`."
    default: ""
  probe-timeout:
    description: "The timeout for each import check and for the probe, enforced on the host. Default: `60s`."
    default: ""
  save:
    description: "Save the tail of each log, and the result files, in this folder. It must not be the one that holds the jobs."
    default: ""
  timeout:
    description: "Give up after this long. Default: `10m`."
    default: ""
  ssh-config:
    description: "An ssh configuration file to use instead of ~/.ssh/config."
    default: ""
  ssh-option:
    description: "An ssh option that also applies to jump hosts, such as User=ci. One item per line."
    default: ""
  empty-ok:
    description: "Exit 0 instead of 3 if nothing is found. The state stays confirmed-empty."
    default: "true"
  verbose:
    description: "Log each command, request and result with its time. It is also on in a debug run of the pipeline."
    default: "false"
outputs:
  state:
    description: "ok, confirmed-empty, query-failed, failed, usage or interrupted"
    value: ${{ steps.guard.outputs.state }}
  reason:
    description: "The reason for the state, as a stable kebab-case identifier"
    value: ${{ steps.guard.outputs.reason }}
  failed:
    description: "The number of jobs that failed"
    value: ${{ steps.guard.outputs.failed }}
  cause:
    description: "The category of the most recent failed job's error, if it has one"
    value: ${{ steps.guard.outputs.cause }}
runs:
  using: composite
  steps:
    - id: guard
      shell: bash
      env:
        CI_GUARDS_INPUT_FOLDER: ${{ inputs.folder }}
        CI_GUARDS_INPUT_RECENT: ${{ inputs.recent }}
        CI_GUARDS_INPUT_JOB: ${{ inputs.job }}
        CI_GUARDS_INPUT_TAIL: ${{ inputs.tail }}
        CI_GUARDS_INPUT_SEARCHMIB: ${{ inputs.search-mib }}
        CI_GUARDS_INPUT_PYTHON: ${{ inputs.python }}
        CI_GUARDS_INPUT_IMPORT: ${{ inputs.import }}
        CI_GUARDS_INPUT_PROBE: ${{ inputs.probe }}
        CI_GUARDS_INPUT_PROBEWITH: ${{ inputs.probe-with }}
        CI_GUARDS_INPUT_PROBETIMEOUT: ${{ inputs.probe-timeout }}
        CI_GUARDS_INPUT_SAVE: ${{ inputs.save }}
        CI_GUARDS_INPUT_TIMEOUT: ${{ inputs.timeout }}
        CI_GUARDS_INPUT_SSHCONFIG: ${{ inputs.ssh-config }}
        CI_GUARDS_INPUT_SSHOPTION: ${{ inputs.ssh-option }}
        CI_GUARDS_INPUT_EMPTYOK: ${{ inputs.empty-ok }}
        CI_GUARDS_INPUT_VERBOSE: ${{ inputs.verbose }}
      run: source "$GITHUB_ACTION_PATH/../../scripts/install" --exec inspect-jobs
