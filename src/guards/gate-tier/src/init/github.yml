name: CI
# No `paths:` here: a workflow that does not start leaves its required check waiting for ever.
on:
  pull_request:
    types: [opened, synchronize, reopened, ready_for_review, edited, labeledUNLABELED]
  push:
    branches: [mainPUSHES]
#tag     tags: ["**"]
#schedule   schedule:
#schedule     - cron: "0 3 * * *"
  merge_group:
  workflow_dispatch:
    inputs:
      tiers:
        description: The tiers to run, separated by commas. Empty runs all.
permissions:
  contents: read
  pull-requests: read
# By number, because two forks can have a branch of the same name. The run for a label that no tier
# names, or for an edit that keeps the base branch, gets a group of its own and starts no job.
# Run `gate-tier init` again when the labels change.
concurrency:
  group: ${{ github.workflow }}-${{ (IS_IDLE) && github.run_id || github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true
jobs:
  plan:
    if: ${{ !(IS_IDLE) }}
    runs-on: ubuntu-latest
    outputs:
      plan: ${{ steps.plan.outputs.plan }}
      tiers: ${{ steps.plan.outputs.tiers }}
    steps:
      - uses: actions/checkout@<sha>
      - id: plan
        uses: REPOSITORY/actions/gate-tier@<sha>
        env:
          GH_TOKEN: ${{ github.token }} # A re-run reads the current labels and base branch.
#PART
  JOB_NAME:
    needs: plan
    if: CONDITION
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@<sha>
      - uses: REPOSITORY/actions/run-phase@<sha>
        with:
          run: pytest
#PART
  JOB_NAME:
    needs: plan
    if: CONDITION
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: SHARD_LIST
    steps:
      - uses: actions/checkout@<sha>
      - uses: REPOSITORY/actions/run-phase@<sha>
        with:
          each: tests/**/test_*.py
          shard: ${{ matrix.shard }}/SHARD_COUNT
          record: shard-${{ matrix.shard }}.json
          run: pytest {}
      - uses: actions/upload-artifact@<sha>
        if: ${{ !cancelled() }}
        with:
          name: JOB_NAME.shard-${{ matrix.shard }}
          path: shard-${{ matrix.shard }}.json
          overwrite: true
  # The verdict sees a matrix as one job. This one proves that its shards together ran every test.
  MERGE_NAME:
    needs: [plan, JOB_NAME]
    if: ${{ !cancelled() && needs.plan.result == 'success' && (CONDITION) }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/download-artifact@<sha>
        with:
          pattern: JOB_NAME.shard-*
          merge-multiple: true
      - uses: REPOSITORY/actions/run-phase@<sha>
        with:
          merge: shard-*.json
#PART
  verdict:
    # A draft's run, a manual run of some tiers and a run that starts no job get another name,
    # so that they cannot satisfy the required check.FORK_NOTE
    name: ${{ (github.event.pull_request.draft || inputs.tiers || IS_FORKIS_IDLE) && 'partial verdict' || 'verdict' }}
    needs: [plan, ALL_JOBS]
    if: always() && !(IS_IDLE)
    runs-on: ubuntu-latest
    steps:
      - uses: REPOSITORY/actions/gate-tier@<sha>
        env:
          GH_TOKEN: ${{ github.token }}
        with:
          command: verdict
          plan: ${{ needs.plan.outputs.plan }}
          needs: ${{ toJSON(needs) }}
