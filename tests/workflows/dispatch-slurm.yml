on: workflow_dispatch
jobs:
  gpu:
    runs-on: ubuntu-latest
    steps:
      - run: echo "$TEST" >test_a.py
      - id: tests
        uses: org/ci-guards/actions/dispatch-slurm@0123456789abcdef0123456789abcdef01234567
        with:
          name: gpu
          time: 5m
          gpus: 1
          run: run-phase -- pytest
      - id: reclaim
        if: always()
        uses: org/ci-guards/reclaim@0123456789abcdef0123456789abcdef01234567
        with:
          this-job: true
      - if: always()
        env:
          SEEN: ${{ steps.tests.outputs.reason }} ${{ steps.tests.outputs.mode }} ${{ steps.reclaim.outputs.state }}
        run: echo "seen $SEEN"
