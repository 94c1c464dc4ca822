on: workflow_dispatch
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - id: nothing
        uses: org/ci-guards/actions/pin-check@0123456789abcdef0123456789abcdef01234567
        continue-on-error: true
      - run: |
          mkdir -p 'my ci'
          printf 'jobs:\n- job: a\n  container: ubuntu:24.04\n' >'my ci/build.yml'
      - id: pins
        uses: org/ci-guards/actions/pin-check@0123456789abcdef0123456789abcdef01234567
        continue-on-error: true
        with:
          paths: my ci
          audit: true
      - env:
          SEEN: ${{ steps.nothing.outcome }} ${{ steps.nothing.outputs.state }} ${{ steps.pins.outcome }} ${{ steps.pins.outputs.findings }}
        run: echo "seen $SEEN"
