on: workflow_dispatch
jobs:
  create:
    runs-on: ubuntu-latest
    steps:
      - id: create
        uses: org/ci-guards/actions/reclaim-gpu-quota@0123456789abcdef0123456789abcdef01234567
        with:
          subscription: 11111111-2222-3333-4444-555555555555
          location: eastus
          size: Standard_NC4as_T4_v3
          endpoint: ${{ env.ENDPOINT }}
          delete: true
          only-group: ${{ env.GROUP }}
          protect-name: |
            keep-*
            mine
          pause: 0
          interval: 0.05
          run: ${{ env.CREATE }}
      - env:
          SEEN: ${{ steps.create.outputs.reason }} ${{ steps.create.outputs.deleted }}
        run: echo "seen $SEEN"
