name: gate-tier
on: pull_request
permissions: {}
jobs:
  plan:
    runs-on: ubuntu-latest
    outputs:
      plan: ${{ steps.plan.outputs.plan }}
      tiers: ${{ steps.plan.outputs.tiers }}
    steps:
      - name: Check out as actions/checkout does
        run: |
          git init -q
          git remote add origin "$REMOTE"
          git fetch -q --depth=1 origin refs/pull/1/merge
          git checkout -q FETCH_HEAD
      - id: plan
        uses: org/ci-guards/actions/gate-tier@0123456789abcdef0123456789abcdef01234567
  unit:
    needs: plan
    if: fromJSON(needs.plan.outputs.tiers).unit
    runs-on: ubuntu-latest
    steps:
      - run: echo ran unit
  e2e_mixed:
    needs: plan
    if: fromJSON(needs.plan.outputs.tiers).e2e
    runs-on: ubuntu-latest
    outputs:
      run: ${{ steps.host.outputs.run }}
    steps:
      - id: host
        uses: org/ci-guards/actions/gate-tier@0123456789abcdef0123456789abcdef01234567
        with:
          command: require
          commands: ${{ vars.NO_SLURM && 'no-srun' || 'git' }}
          allow-skip: true
      - if: steps.host.outputs.run == 'true'
        run: echo ran e2e_mixed
  e2e_disagg:
    needs: plan
    if: fromJSON(needs.plan.outputs.tiers).e2e && !vars.WRONG_CONDITION
    runs-on: ubuntu-latest
    steps:
      - run: echo ran e2e_disagg
  verdict:
    name: ${{ github.event.pull_request.draft && 'partial verdict' || 'verdict' }}
    needs: [plan, unit, e2e_mixed, e2e_disagg]
    if: always()
    runs-on: ubuntu-latest
    steps:
      - uses: org/ci-guards/actions/gate-tier@0123456789abcdef0123456789abcdef01234567
        with:
          command: verdict
          plan: ${{ needs.plan.outputs.plan }}
          needs: ${{ toJSON(needs) }}
