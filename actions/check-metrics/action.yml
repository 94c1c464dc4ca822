# Written by `cargo xtask generate`. Do not edit.
name: "Check metrics"
description: "Check benchmark and accuracy numbers against limits, a baseline or their history"
inputs:
  files:
    description: "The result files, or folders of JSON files. One item per line."
    default: ""
  expect:
    description: "A fixed limit, such as 'accuracy >= 0.74' or 'median(step*) < 20ms'. One item per line."
    default: "(not set)"
  baseline:
    description: "Compare with this earlier result, each of whose metrics must be there."
    default: "(not set)"
  history:
    description: "Compare with the last results in this file, and set each limit from that metric's noise."
    default: "(not set)"
  only:
    description: "Compare only these metrics. 'median(GLOB)' and the like reduce a series. One item per line."
    default: "(not set)"
  tolerance:
    description: "How much worse a metric may be, such as 10%, 'gemm*=2%' or 'loss=+-0.01'. The default is 5%. One item per line."
    default: ""
  higher:
    description: "Higher is better for these metrics, where the format does not say. One item per line."
    default: ""
  lower:
    description: "Lower is better for these metrics, where the format does not say. One item per line."
    default: ""
  from-log:
    description: "Read the files as logs. Each match of the regex's group adds a value to the series NAME. One item per line."
    default: ""
  row-key:
    description: "The CSV columns that name a row, if those are not its text columns. One item per line."
    default: ""
  hardware:
    description: "The kind of hardware that the results are from, in place of what the files say."
    default: "(not set)"
  confirm:
    description: "A script that writes the result files again. A broken limit counts only if two more runs break it too."
    default: ""
  plot:
    description: "Draw the series and their limits into this SVG file."
    default: ""
  rules:
    description: "Use the rules of this name under `metrics` in the settings file. Flags add to them."
    default: "(not set)"
  config:
    description: "The settings file, if it is not the nearest .ci-guards.yml."
    default: ""
  list:
    description: "Show the metrics that the files hold, and check nothing."
    default: "false"
  update:
    description: "Write the baseline or history after a pass."
    default: "false"
  accept:
    description: "With --update, take these results as the new normal. This also starts a baseline or history."
    default: "false"
  timeout:
    description: "The longest that one run of the --confirm script may take. Default: `1h`."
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
  checked:
    description: "The number of checks that were made"
    value: ${{ steps.guard.outputs.checked }}
  failed:
    description: "The number of checks that did not pass"
    value: ${{ steps.guard.outputs.failed }}
runs:
  using: composite
  steps:
    - id: guard
      shell: bash
      env:
        CI_GUARDS_INPUT_FILES: ${{ inputs.files }}
        CI_GUARDS_INPUT_EXPECT: ${{ inputs.expect }}
        CI_GUARDS_INPUT_BASELINE: ${{ inputs.baseline }}
        CI_GUARDS_INPUT_HISTORY: ${{ inputs.history }}
        CI_GUARDS_INPUT_ONLY: ${{ inputs.only }}
        CI_GUARDS_INPUT_TOLERANCE: ${{ inputs.tolerance }}
        CI_GUARDS_INPUT_HIGHER: ${{ inputs.higher }}
        CI_GUARDS_INPUT_LOWER: ${{ inputs.lower }}
        CI_GUARDS_INPUT_FROMLOG: ${{ inputs.from-log }}
        CI_GUARDS_INPUT_ROWKEY: ${{ inputs.row-key }}
        CI_GUARDS_INPUT_HARDWARE: ${{ inputs.hardware }}
        CI_GUARDS_INPUT_CONFIRM: ${{ inputs.confirm }}
        CI_GUARDS_INPUT_PLOT: ${{ inputs.plot }}
        CI_GUARDS_INPUT_RULES: ${{ inputs.rules }}
        CI_GUARDS_INPUT_CONFIG: ${{ inputs.config }}
        CI_GUARDS_INPUT_LIST: ${{ inputs.list }}
        CI_GUARDS_INPUT_UPDATE: ${{ inputs.update }}
        CI_GUARDS_INPUT_ACCEPT: ${{ inputs.accept }}
        CI_GUARDS_INPUT_TIMEOUT: ${{ inputs.timeout }}
        CI_GUARDS_INPUT_EMPTYOK: ${{ inputs.empty-ok }}
        CI_GUARDS_INPUT_VERBOSE: ${{ inputs.verbose }}
      run: source "$GITHUB_ACTION_PATH/../../scripts/install" --exec check-metrics
