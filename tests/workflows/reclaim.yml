name: reclaim
on: push
permissions: {}
jobs:
  reclaim:
    runs-on: ubuntu-latest
    steps:
      - id: reclaim
        uses: org/ci-guards/reclaim@0123456789abcdef0123456789abcdef01234567
        with:
          prefix: ci-
          suffix: -1 $x `id`"
          timeout: 5s
      - if: always()
        env:
          STATE: ${{ steps.reclaim.outputs.state }}
          REASON: ${{ steps.reclaim.outputs.reason }}
          CANCELLED: ${{ steps.reclaim.outputs.cancelled }}
          REMAINING: ${{ steps.reclaim.outputs.remaining }}
        run: 'echo "seen: $STATE $REASON [$CANCELLED] [$REMAINING]"'
  unset:
    runs-on: ubuntu-latest
    steps:
      - uses: org/ci-guards/actions/reclaim-slurm-jobs@0123456789abcdef0123456789abcdef01234567
        with:
          prefix: ci-
          suffix: "-2"
          user: ${{ env.NEVER_SET }}
  on-path:
    runs-on: ubuntu-latest
    steps:
      - uses: org/ci-guards@0123456789abcdef0123456789abcdef01234567
      - id: reclaim
        run: reclaim-slurm-jobs ci- -1
      - env:
          STATE: ${{ steps.reclaim.outputs.state }}
        run: 'echo "seen: $STATE"'
