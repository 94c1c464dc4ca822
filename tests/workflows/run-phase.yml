name: run-phase
on: push
permissions: {}
jobs:
  phase:
    runs-on: ubuntu-latest
    steps:
      - run: |
          mkdir project
          echo 'def test_a(): pass' >project/test_x.py
      - id: tests
        uses: org/ci-guards/actions/run-phase@0123456789abcdef0123456789abcdef01234567
        with:
          working-directory: project
          timeout: 2m
          run: ${{ env.SCRIPT }}
      - if: always()
        env:
          STATE: ${{ steps.tests.outputs.state }}
          REASON: ${{ steps.tests.outputs.reason }}
          PASSED: ${{ steps.tests.outputs.passed }}
          CODE: ${{ steps.tests.outputs.exit-code }}
        run: 'echo "seen: $STATE $REASON $PASSED $CODE"'
  each:
    runs-on: ubuntu-latest
    steps:
      - run: echo 'def test_a():' pass | tee 'test_a b.py' >check_c.py
      - uses: org/ci-guards/actions/run-phase@0123456789abcdef0123456789abcdef01234567
        with:
          each: |
            test_*.py
            check_*.py
          min-passed: 2
          run: pytest {}
