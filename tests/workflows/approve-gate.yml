on: workflow_dispatch
jobs:
  release:
    runs-on: ubuntu-latest
    env:
      AZURE_DEVOPS_EXT_PAT: ${{ secrets.PAT }}
    steps:
      - id: approve
        uses: org/ci-guards/actions/approve-gate@0123456789abcdef0123456789abcdef01234567
        with:
          command: approve
          build: ${{ env.BUILD }}
          commit: ${{ env.COMMIT }}
      - id: list
        uses: org/ci-guards/actions/approve-gate@0123456789abcdef0123456789abcdef01234567
        with:
          build: ${{ env.BUILD }}
      - env:
          SEEN: ${{ steps.approve.outputs.reason }} ${{ steps.approve.outputs.builds }} ${{ steps.list.outputs.state }}
        run: echo "seen $SEEN"
