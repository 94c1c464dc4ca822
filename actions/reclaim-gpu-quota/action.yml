# Written by `cargo xtask generate`. Do not edit.
name: "Reclaim GPU quota"
description: "Free Azure GPU quota for a test VM, deleting only what is proven eligible"
inputs:
  command:
    description: "The subcommand to run. One of `create`, `list`."
    default: ""
  empty-ok:
    description: "Exit 0 instead of 3 if nothing is found. The state stays confirmed-empty."
    default: ""
  verbose:
    description: "Log each command, request and result with its time. It is also on in a debug run of the pipeline."
    default: "false"
  subscription:
    description: "The subscription's id. For `create`, `list`."
    default: "(not set)"
  location:
    description: "The region, such as eastus. For `create`, `list`."
    default: "(not set)"
  size:
    description: "The VM size. Only resources of exactly this size are eligible. For `create`, `list`."
    default: "(not set)"
  priority:
    description: "The priority of the VM. One of `regular`, `spot`. Default: `regular`. For `create`, `list`."
    default: ""
  protect-name:
    description: "Never delete a resource whose name matches this glob. For `create`, `list`. One item per line."
    default: "(not set)"
  protect-group:
    description: "Never delete a resource whose resource group matches this glob. For `create`, `list`. One item per line."
    default: "(not set)"
  protect-tag:
    description: "Never delete a resource that has this tag, or whose group has it. buildID, KEEP_VMSS and DO-NOT-DELETE always protect a resource. For `create`, `list`. One item per line."
    default: "(not set)"
  only-group:
    description: "Delete only in resource groups that match this glob. For `create`, `list`. One item per line."
    default: "(not set)"
  any-group:
    description: "Delete in any resource group of the subscription. For `create`, `list`."
    default: "false"
  min-age:
    description: "Never delete a resource that is younger than this. The default is 1h. If you give it, it also stands in for a start of the CI run that cannot be read. For `create`, `list`."
    default: ""
  timeout:
    description: "The timeout for reading the inventory, and for each deletion, including another pipeline's. The create command has no limit. Default: `10m`. For `create`, `list`."
    default: ""
  endpoint:
    description: "The URL of Azure Resource Manager, for a cloud other than the public one. For `create`, `list`."
    default: ""
  service-connection:
    description: "In the Azure task: sign in with this service connection. For `create`, `list`."
    default: ""
  ca-file:
    description: "Trust this CA certificate, in addition to the system's certificates. For `create`, `list`."
    default: ""
  delete:
    description: "Delete eligible resources. Without this flag, only report what would be deleted. It needs --only-group or --any-group. For `create`."
    default: "false"
  cleanup:
    description: "Run this script before each retry, to remove what the failed attempt left behind. For `create`."
    default: ""
  pause:
    description: "The pause after a confirmed deletion. Default: `15s`. For `create`."
    default: ""
  interval:
    description: "The pause between two polls of a deletion, unless Azure asks for a different one. Default: `5s`. For `create`."
    default: ""
  state-dir:
    description: "Where the count of this CI attempt's deletions is kept. The default is the job's temporary folder. For `create`."
    default: ""
  run:
    description: "The command that creates the VM. It must wait for the result, and be safe to repeat. For `create`. A script, run with `bash -eo pipefail`."
    default: ""
outputs:
  state:
    description: "ok, confirmed-empty, query-failed, failed, usage or interrupted"
    value: ${{ steps.guard.outputs.state }}
  reason:
    description: "The reason for the state, as a stable kebab-case identifier"
    value: ${{ steps.guard.outputs.reason }}
  deleted:
    description: "create: the ids of the deleted resources, one per line"
    value: ${{ steps.guard.outputs.deleted }}
  eligible:
    description: "list: the number of eligible resources"
    value: ${{ steps.guard.outputs.eligible }}
runs:
  using: composite
  steps:
    - id: guard
      shell: bash
      env:
        CI_GUARDS_INPUT_COMMAND: ${{ inputs.command }}
        CI_GUARDS_INPUT_EMPTYOK: ${{ inputs.empty-ok }}
        CI_GUARDS_INPUT_VERBOSE: ${{ inputs.verbose }}
        CI_GUARDS_INPUT_SUBSCRIPTION: ${{ inputs.subscription }}
        CI_GUARDS_INPUT_LOCATION: ${{ inputs.location }}
        CI_GUARDS_INPUT_SIZE: ${{ inputs.size }}
        CI_GUARDS_INPUT_PRIORITY: ${{ inputs.priority }}
        CI_GUARDS_INPUT_PROTECTNAME: ${{ inputs.protect-name }}
        CI_GUARDS_INPUT_PROTECTGROUP: ${{ inputs.protect-group }}
        CI_GUARDS_INPUT_PROTECTTAG: ${{ inputs.protect-tag }}
        CI_GUARDS_INPUT_ONLYGROUP: ${{ inputs.only-group }}
        CI_GUARDS_INPUT_ANYGROUP: ${{ inputs.any-group }}
        CI_GUARDS_INPUT_MINAGE: ${{ inputs.min-age }}
        CI_GUARDS_INPUT_TIMEOUT: ${{ inputs.timeout }}
        CI_GUARDS_INPUT_ENDPOINT: ${{ inputs.endpoint }}
        CI_GUARDS_INPUT_SERVICECONNECTION: ${{ inputs.service-connection }}
        CI_GUARDS_INPUT_CAFILE: ${{ inputs.ca-file }}
        CI_GUARDS_INPUT_DELETE: ${{ inputs.delete }}
        CI_GUARDS_INPUT_CLEANUP: ${{ inputs.cleanup }}
        CI_GUARDS_INPUT_PAUSE: ${{ inputs.pause }}
        CI_GUARDS_INPUT_INTERVAL: ${{ inputs.interval }}
        CI_GUARDS_INPUT_STATEDIR: ${{ inputs.state-dir }}
        CI_GUARDS_INPUT_RUN: ${{ inputs.run }}
      run: source "$GITHUB_ACTION_PATH/../../scripts/install" --exec reclaim-gpu-quota
