# Written by `cargo xtask generate`. Do not edit.
name: "Run a test phase"
description: "Run a test command, and pass only with proof that tests ran"
inputs:
  jobs:
    description: "Run this many items or tests at once. `auto` is as many as the GPUs allow, or else the number of cores."
    default: ""
  gpus-each:
    description: "Give each process this many GPUs of its own."
    default: "(not set)"
  shard:
    description: "Run only part I of N, counted from 1. `auto` takes it from the parallel jobs of GitLab, Buildkite or Azure."
    default: "(not set)"
  record:
    description: "Write each result to this file as it comes, for --merge and --resume."
    default: "(not set)"
  merge:
    description: "Run nothing, and pass only if these records show that every item passed once. One item per line."
    default: "(not set)"
  timeout:
    description: "Stop a process that runs for longer than this."
    default: ""
  junit:
    description: "Take the test counts from these JUnit files. A failure in the log still fails the run. One item per line."
    default: "(not set)"
  no-tests:
    description: "Require no test results, for a command that runs no tests, such as a build."
    default: "false"
  test-timeout:
    description: "Fail a test of pytest that runs for longer than this, and go on with the next one."
    default: ""
  idle-timeout:
    description: "Stop a process that prints nothing for this long."
    default: ""
  deadline:
    description: "After this long, start no more items and stop the running ones."
    default: ""
  kill-after:
    description: "After a timeout, wait this long before SIGKILL. The default is 4s."
    default: ""
  on-timeout:
    description: "Run this script before a timeout stops a process. $CI_GUARDS_PIDS lists the processes."
    default: ""
  retries:
    description: "Run a failed process or test again, up to this many times."
    default: ""
  retry-on:
    description: "Retry failures with these reasons, such as infrastructure,hang. One item per line."
    default: ""
  retry-if:
    description: "Also retry a failure whose log matches this pattern. One item per line."
    default: ""
  retry-unless:
    description: "Never retry a failure whose log matches this pattern. One item per line."
    default: "(not set)"
  retry-delay:
    description: "Wait this long before the first retry. The default is 250ms."
    default: ""
  jobs-per-gpu:
    description: "Let this many processes share a GPU."
    default: ""
  gpus-for:
    description: "Give matching tests or items N GPUs of their own, as pytest's mark gpus(N) does. One item per line."
    default: "(not set)"
  all-nodes:
    description: "Put slots on every node of the Slurm allocation. --jobs counts for each node."
    default: "false"
  solo:
    description: "Run matching items last and alone, with all GPUs. One item per line."
    default: ""
  may-skip:
    description: "Let matching items skip all their tests, and skip what needs more GPUs than there are. One item per line."
    default: ""
  fail-fast:
    description: "Start no more items after one has failed."
    default: "false"
  list:
    description: "Show which tests or items would run, and where. None is run."
    default: "false"
  timings:
    description: "Use the durations in this file to start the longest items first and balance the shards. A full run or a merge updates it."
    default: ""
  resume:
    description: "Run only what has not passed in the --record, unless the commit, the work tree or the command differs."
    default: "false"
  run-id:
    description: "The id that the shards and the merge of one run share, if not the CI system's own."
    default: "(not set)"
  each:
    description: "Run one process for each matching file, put in place of {}. One item per line."
    default: "(not set)"
  each-from:
    description: "Run one process for each line that this script prints, put in place of {}."
    default: "(not set)"
  each-test:
    description: "Run one process for each test that pytest collects with these arguments, put in place of {}."
    default: "(not set)"
  preload:
    description: "Import these Python modules once for each slot, and fork each pytest from there. One item per line."
    default: ""
  gpus:
    description: "Hide all GPUs (none), or fail before the start if fewer than N are usable."
    default: "(not set)"
  lease:
    description: "Hold a host-wide lock on this file while the phase runs."
    default: "(not set)"
  lease-timeout:
    description: "Give up waiting for the lease after this long. The default is 1h."
    default: ""
  keep-lease:
    description: "Keep the lease until the CI job ends."
    default: "false"
  serve:
    description: "Run this script as a server beside the tests. {service.port} is a free port for it."
    default: ""
  ready:
    description: "Start the tests once this holds: a URL that answers 2xx, tcp:PORT, log:REGEX or run:SCRIPT. One item per line."
    default: ""
  ready-timeout:
    description: "Wait this long for a server to be ready. The default is 20m."
    default: ""
  min-passed:
    description: "Fail if fewer tests pass."
    default: "(not set)"
  max-skipped:
    description: "Fail if more tests are skipped."
    default: "(not set)"
  forbid-skip:
    description: "Fail if a test is skipped for a reason that matches this pattern. One item per line."
    default: "(not set)"
  allow-skip-reason:
    description: "Let tests skip for a reason that matches, even if --forbid-skip does too or they find no GPU. One item per line."
    default: ""
  require-log:
    description: "Fail a process unless a line of its output matches this pattern. One item per line."
    default: "(not set)"
  forbid-log:
    description: "Fail a process if a line of its output matches this pattern. One item per line."
    default: "(not set)"
  ranks:
    description: "The tests run on N ranks: require N results, and count each test once. With 1, a nested run counts as a test's subprocess. `gpus` is one for each GPU of the process."
    default: "(not set)"
  report-only:
    description: "Run nothing, and judge the JUnit files that another step wrote."
    default: "false"
  no-plugin:
    description: "Load no plugin into pytest, and read its results from the log."
    default: "false"
  pattern:
    description: "Give a failure this reason if the log matches: infrastructure, gpu-oom or collection-error. One item per line."
    default: ""
  log:
    description: "Also write the command's output to this file."
    default: ""
  heartbeat:
    description: "Print the memory in use after this long without output. The default is 25s."
    default: ""
  working-directory:
    description: "Work in this folder. Relative paths start there."
    default: ""
  run:
    description: "The command to run. A script, run with `bash -eo pipefail`."
    default: ""
  name:
    description: "The phase's name in the log and the summary."
    default: ""
  phase:
    description: "Run this phase of .ci-guards.yml. Other flags override its settings."
    default: "(not set)"
  all:
    description: "Run every phase of .ci-guards.yml, in order."
    default: "false"
  config:
    description: "The settings file, if it is not the nearest .ci-guards.yml."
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
  passed:
    description: "How many tests passed, or `unknown` without evidence"
    value: ${{ steps.guard.outputs.passed }}
  failed:
    description: "How many tests failed, or `unknown`"
    value: ${{ steps.guard.outputs.failed }}
  skipped:
    description: "How many tests were skipped, or `unknown`"
    value: ${{ steps.guard.outputs.skipped }}
  flaky:
    description: "How many tests passed only on a retry, or `unknown`"
    value: ${{ steps.guard.outputs.flaky }}
  xfailed:
    description: "How many of the skipped tests ran and failed as expected, or `unknown`"
    value: ${{ steps.guard.outputs.xfailed }}
  exit-code:
    description: "The command's own exit code, or `unknown` if it had none"
    value: ${{ steps.guard.outputs.exit-code }}
  cause:
    description: "The family of the failure, such as `driver-mismatch`, or empty"
    value: ${{ steps.guard.outputs.cause }}
  attempts:
    description: "1, plus the number of retries; 0 if nothing was started"
    value: ${{ steps.guard.outputs.attempts }}
runs:
  using: composite
  steps:
    - id: guard
      shell: bash
      env:
        CI_GUARDS_INPUT_JOBS: ${{ inputs.jobs }}
        CI_GUARDS_INPUT_GPUSEACH: ${{ inputs.gpus-each }}
        CI_GUARDS_INPUT_SHARD: ${{ inputs.shard }}
        CI_GUARDS_INPUT_RECORD: ${{ inputs.record }}
        CI_GUARDS_INPUT_MERGE: ${{ inputs.merge }}
        CI_GUARDS_INPUT_TIMEOUT: ${{ inputs.timeout }}
        CI_GUARDS_INPUT_JUNIT: ${{ inputs.junit }}
        CI_GUARDS_INPUT_NOTESTS: ${{ inputs.no-tests }}
        CI_GUARDS_INPUT_TESTTIMEOUT: ${{ inputs.test-timeout }}
        CI_GUARDS_INPUT_IDLETIMEOUT: ${{ inputs.idle-timeout }}
        CI_GUARDS_INPUT_DEADLINE: ${{ inputs.deadline }}
        CI_GUARDS_INPUT_KILLAFTER: ${{ inputs.kill-after }}
        CI_GUARDS_INPUT_ONTIMEOUT: ${{ inputs.on-timeout }}
        CI_GUARDS_INPUT_RETRIES: ${{ inputs.retries }}
        CI_GUARDS_INPUT_RETRYON: ${{ inputs.retry-on }}
        CI_GUARDS_INPUT_RETRYIF: ${{ inputs.retry-if }}
        CI_GUARDS_INPUT_RETRYUNLESS: ${{ inputs.retry-unless }}
        CI_GUARDS_INPUT_RETRYDELAY: ${{ inputs.retry-delay }}
        CI_GUARDS_INPUT_JOBSPERGPU: ${{ inputs.jobs-per-gpu }}
        CI_GUARDS_INPUT_GPUSFOR: ${{ inputs.gpus-for }}
        CI_GUARDS_INPUT_ALLNODES: ${{ inputs.all-nodes }}
        CI_GUARDS_INPUT_SOLO: ${{ inputs.solo }}
        CI_GUARDS_INPUT_MAYSKIP: ${{ inputs.may-skip }}
        CI_GUARDS_INPUT_FAILFAST: ${{ inputs.fail-fast }}
        CI_GUARDS_INPUT_LIST: ${{ inputs.list }}
        CI_GUARDS_INPUT_TIMINGS: ${{ inputs.timings }}
        CI_GUARDS_INPUT_RESUME: ${{ inputs.resume }}
        CI_GUARDS_INPUT_RUNID: ${{ inputs.run-id }}
        CI_GUARDS_INPUT_EACH: ${{ inputs.each }}
        CI_GUARDS_INPUT_EACHFROM: ${{ inputs.each-from }}
        CI_GUARDS_INPUT_EACHTEST: ${{ inputs.each-test }}
        CI_GUARDS_INPUT_PRELOAD: ${{ inputs.preload }}
        CI_GUARDS_INPUT_GPUS: ${{ inputs.gpus }}
        CI_GUARDS_INPUT_LEASE: ${{ inputs.lease }}
        CI_GUARDS_INPUT_LEASETIMEOUT: ${{ inputs.lease-timeout }}
        CI_GUARDS_INPUT_KEEPLEASE: ${{ inputs.keep-lease }}
        CI_GUARDS_INPUT_SERVE: ${{ inputs.serve }}
        CI_GUARDS_INPUT_READY: ${{ inputs.ready }}
        CI_GUARDS_INPUT_READYTIMEOUT: ${{ inputs.ready-timeout }}
        CI_GUARDS_INPUT_MINPASSED: ${{ inputs.min-passed }}
        CI_GUARDS_INPUT_MAXSKIPPED: ${{ inputs.max-skipped }}
        CI_GUARDS_INPUT_FORBIDSKIP: ${{ inputs.forbid-skip }}
        CI_GUARDS_INPUT_ALLOWSKIPREASON: ${{ inputs.allow-skip-reason }}
        CI_GUARDS_INPUT_REQUIRELOG: ${{ inputs.require-log }}
        CI_GUARDS_INPUT_FORBIDLOG: ${{ inputs.forbid-log }}
        CI_GUARDS_INPUT_RANKS: ${{ inputs.ranks }}
        CI_GUARDS_INPUT_REPORTONLY: ${{ inputs.report-only }}
        CI_GUARDS_INPUT_NOPLUGIN: ${{ inputs.no-plugin }}
        CI_GUARDS_INPUT_PATTERN: ${{ inputs.pattern }}
        CI_GUARDS_INPUT_LOG: ${{ inputs.log }}
        CI_GUARDS_INPUT_HEARTBEAT: ${{ inputs.heartbeat }}
        CI_GUARDS_INPUT_WORKINGDIRECTORY: ${{ inputs.working-directory }}
        CI_GUARDS_INPUT_RUN: ${{ inputs.run }}
        CI_GUARDS_INPUT_NAME: ${{ inputs.name }}
        CI_GUARDS_INPUT_PHASE: ${{ inputs.phase }}
        CI_GUARDS_INPUT_ALL: ${{ inputs.all }}
        CI_GUARDS_INPUT_CONFIG: ${{ inputs.config }}
        CI_GUARDS_INPUT_EMPTYOK: ${{ inputs.empty-ok }}
        CI_GUARDS_INPUT_VERBOSE: ${{ inputs.verbose }}
      run: source "$GITHUB_ACTION_PATH/../../scripts/install" --exec run-phase
