name: CI
on:
  push:
    branches: [main]
  pull_request:
    types: [opened, synchronize, reopened, ready_for_review]
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:
permissions:
  contents: read
concurrency:
  group: ci-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true

# The guards here are built from the commit under test.
jobs:
  plan:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    outputs:
      plan: ${{ steps.plan.outputs.plan }}
      tiers: ${{ steps.plan.outputs.tiers }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: ./actions/pin-check
        with:
          audit: true
      - id: plan
        uses: ./actions/gate-tier

  test:
    needs: plan
    if: fromJSON(needs.plan.outputs.tiers).test
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: ./actions/run-phase
        with:
          min-passed: 450
          run: .ci/run

  portable:
    needs: plan
    if: fromJSON(needs.plan.outputs.tiers).portable
    strategy:
      fail-fast: false
      matrix:
        os: [macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - run: scripts/portable test
      - uses: ./actions/pin-check
      - uses: ./actions/gate-tier

  cross-check:
    needs: plan
    if: fromJSON(needs.plan.outputs.tiers).portable
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - run: scripts/portable check

  compat:
    needs: plan
    if: fromJSON(needs.plan.outputs.tiers).compat
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
          fetch-depth: 0
      - run: scripts/compat

  release:
    needs: plan
    if: fromJSON(needs.plan.outputs.tiers).release
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - run: scripts/release rehearse

  sweep:
    needs: plan
    if: fromJSON(needs.plan.outputs.tiers).slow
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - run: scripts/sweep

  newer-slurm:
    needs: plan
    if: fromJSON(needs.plan.outputs.tiers).slow
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    # The script takes Slurm 24.11 from Debian's sources, and the tests need namespaces.
    container:
      image: debian:12 # pin-check: ignore[unpinned-image] the job installs Debian's latest updates anyway
      options: --privileged
    steps:
      - run: |
          apt-get update
          apt-get install --yes ca-certificates curl git sudo
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - run: scripts/test-newer-slurm

  mutants:
    needs: plan
    if: fromJSON(needs.plan.outputs.tiers).slow
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    strategy:
      fail-fast: false
      matrix:
        shard: [0, 1, 2, 3, 4, 5, 6, 7]
    env:
      CI_GUARDS_SHARD: ${{ matrix.shard }}/8
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - run: scripts/mutants

  fuzz:
    needs: plan
    if: fromJSON(needs.plan.outputs.tiers).slow
    runs-on: ubuntu-24.04
    timeout-minutes: 75
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - run: scripts/fuzz

  verdict:
    name: ${{ github.event.pull_request.draft && 'partial verdict' || 'verdict' }}
    needs: [plan, test, portable, cross-check, compat, release, sweep, newer-slurm, mutants, fuzz]
    if: always()
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: ./actions/gate-tier
        with:
          command: verdict
          plan: ${{ needs.plan.outputs.plan }}
          needs: ${{ toJSON(needs) }}
