# Written by `cargo xtask generate`. Do not edit.
name: "Check pins"
description: "Find unpinned actions, images and templates, and shell code that hides failures"
inputs:
  paths:
    description: "The files and folders to check. With --audit, a file may be a shell script. Default: `.`. One item per line."
    default: ""
  audit:
    description: "Also find double runs, silent skips, and failed queries that are mistaken for empty results."
    default: "false"
  strict:
    description: "Audit, and count the audit's warnings as findings too."
    default: "false"
  fix:
    description: "Pin each unpinned reference to its current commit or digest."
    default: "false"
  dry-run:
    description: "Show what --fix would write, and write nothing."
    default: "false"
  verify:
    description: "Check each version comment against its SHA."
    default: "false"
  format:
    description: "The output format of the findings. One of `text`, `sarif`. Default: `text`."
    default: ""
  output:
    description: "Write the SARIF to this file, and show the findings as text too."
    default: ""
  config:
    description: "The settings file, if it is not the nearest .ci-guards.yml."
    default: ""
  github-url:
    description: "The base URL at which git finds OWNER/REPO. Default: `GITHUB_SERVER_URL`, or else `https://github.com`."
    default: ""
  azure-url:
    description: "The Azure DevOps organisation or collection that holds the templates. Default: `SYSTEM_COLLECTIONURI`."
    default: ""
  gitlab-url:
    description: "The GitLab server that holds the included projects and components. Default: `CI_SERVER_URL`."
    default: ""
  docker-hub-url:
    description: "The registry for images that name no host, instead of Docker Hub."
    default: ""
  ca-file:
    description: "Trust this CA certificate for registries, in addition to the system's."
    default: ""
  timeout:
    description: "Give up on the lookups after this long. Default: `120s`."
    default: ""
  empty-ok:
    description: "Exit 0 instead of 3 if nothing is found. The state stays confirmed-empty."
    default: "false"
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
  findings:
    description: "The number of findings"
    value: ${{ steps.guard.outputs.findings }}
  files:
    description: "The number of pipeline files that were read"
    value: ${{ steps.guard.outputs.files }}
  fixed:
    description: "The number of references that --fix pinned"
    value: ${{ steps.guard.outputs.fixed }}
runs:
  using: composite
  steps:
    - id: guard
      shell: bash
      env:
        CI_GUARDS_INPUT_PATHS: ${{ inputs.paths }}
        CI_GUARDS_INPUT_AUDIT: ${{ inputs.audit }}
        CI_GUARDS_INPUT_STRICT: ${{ inputs.strict }}
        CI_GUARDS_INPUT_FIX: ${{ inputs.fix }}
        CI_GUARDS_INPUT_DRYRUN: ${{ inputs.dry-run }}
        CI_GUARDS_INPUT_VERIFY: ${{ inputs.verify }}
        CI_GUARDS_INPUT_FORMAT: ${{ inputs.format }}
        CI_GUARDS_INPUT_OUTPUT: ${{ inputs.output }}
        CI_GUARDS_INPUT_CONFIG: ${{ inputs.config }}
        CI_GUARDS_INPUT_GITHUBURL: ${{ inputs.github-url }}
        CI_GUARDS_INPUT_AZUREURL: ${{ inputs.azure-url }}
        CI_GUARDS_INPUT_GITLABURL: ${{ inputs.gitlab-url }}
        CI_GUARDS_INPUT_DOCKERHUBURL: ${{ inputs.docker-hub-url }}
        CI_GUARDS_INPUT_CAFILE: ${{ inputs.ca-file }}
        CI_GUARDS_INPUT_TIMEOUT: ${{ inputs.timeout }}
        CI_GUARDS_INPUT_EMPTYOK: ${{ inputs.empty-ok }}
        CI_GUARDS_INPUT_VERBOSE: ${{ inputs.verbose }}
      run: source "$GITHUB_ACTION_PATH/../../scripts/install" --exec pin-check
