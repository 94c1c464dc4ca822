# Written by `cargo xtask generate`. Do not edit.
name: ci-guards
description: Put the ci-guards programs on PATH for the job's later steps
branding:
  icon: shield
  color: green
inputs:
  guards:
    description: The guards to install, separated by spaces or line breaks
    default: "approve-gate check-metrics dispatch-slurm gate-tier inspect-jobs pin-check reclaim-gpu-quota reclaim-runner reclaim-slurm-jobs run-phase wait-ssh"
runs:
  using: composite
  steps:
    - shell: bash
      env:
        CI_GUARDS_WANTED: ${{ inputs.guards }}
      run: source "$GITHUB_ACTION_PATH/scripts/install" --on-path "$CI_GUARDS_WANTED"
