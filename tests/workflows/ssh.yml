on: workflow_dispatch
jobs:
  hosts:
    runs-on: ubuntu-latest
    steps:
      - id: wait
        uses: org/ci-guards/actions/wait-ssh@0123456789abcdef0123456789abcdef01234567
        with:
          hosts: one
          ssh-config: ${{ env.CONFIG }}
          run: ssh {} mkdir jobs
      - id: inspect
        uses: org/ci-guards/actions/inspect-jobs@0123456789abcdef0123456789abcdef01234567
        with:
          folder: one:jobs
          ssh-config: ${{ env.CONFIG }}
      - env:
          SEEN: ${{ steps.wait.outputs.ready }} ${{ steps.inspect.outputs.state }}
        run: echo "seen $SEEN"
