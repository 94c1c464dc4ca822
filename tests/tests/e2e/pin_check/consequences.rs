//! A failure is followed through a script's flags and callers, and into the later steps and jobs.

use super::advisories::expect;
use super::{WORKFLOW, expect_marked, with_steps};

#[test]
fn a_flag_or_a_file_carries_the_failure_to_the_verdict() {
    expect(
        "failed-query-as-answer",
        &[
            "clean=true\nif git grep -q TODO; then clean=false; fi #!\ncode=0; $clean || code=1; exit $code",
            "f=$(git diff --name-only | cat) #!\nif [[ $f == *\".lock\"* ]]; then exit 1; fi",
            "if git ls-remote --exit-code origin next; then echo taken; exit 1; fi #!",
            "set +e; clang-format-0 -i a.c #!\n[ -z \"$(git diff)\" ] || exit 1 #!",
            "ctest | tee log #!\nif grep -q FAILED log; then exit 1; fi",
            "list() { find moved | sort; }\nfor t in $(list); do pytest $t; done #!",
            "scan() {\nfor c in $(git log); do ./judge $c || odd=1; done #!\n}; odd=0; scan; exit $odd",
            "f=$(git diff --name-only | cat); [ -n \"$f\" ] || { pytest; exit; }; pytest $f",
            "ids=$(docker ps -q | cat); for id in $ids; do docker stop $id; done; docker run a",
        ],
    );
}

#[test]
fn a_verdict_that_is_overwritten_or_never_trapped() {
    expect(
        "ignored-test-failure",
        &[
            "set +e; for t in pytest true; do\n$t test_a.py #!\ns=$?; done; exit $s",
            "set +e; trap 'bad=1' ERR; all() {\npytest #!\necho done; }; all; exit $bad",
            "set +e; set -E; trap 'bad=1' ERR; all() { pytest; echo done; }; all; exit $bad",
            "main() { set +e; trap 'bad=1' ERR; pytest; exit $bad; }; main",
            "one() { pytest $1 || bad=1; }; one a; [ -z \"$bad\" ]",
            "if [ -n \"$KEEP_GOING\" ]; then set +e; fi; pytest a; pytest b; ls",
            "! grep -q dump log; if [ $? != 0 ]; then ./decode; fi",
            "for t in build/*; do [ -x $t ] || continue; $t; done",
        ],
    );
    let steps = "    - run: compute-sanitizer ./solver #! ignored-test-failure
    - run: valgrind --error-exitcode=1 ./solver
    - {name: Examples, run: 'find . -executable -exec {} \\;'} #! ignored-test-failure";
    expect_marked(&[(WORKFLOW, &with_steps(steps))], &["--strict"]);
}

#[test]
fn later_steps_and_jobs_decide_what_an_output_costs() {
    let ask = r#"if skopeo inspect a; then echo there=true; else echo there=false; fi >>"$GITHUB_OUTPUT""#;
    let workflow = format!(
        "on: pull_request
jobs:
  image:
    outputs: {{found: '${{{{ steps.ask.outputs.there }}}}'}}
    steps:
      - {{id: ask, run: '{ask}'}} #! failed-query-as-answer
  gpu: {{needs: image, if: needs.image.outputs.found == 'true', steps: [run: pytest]}}
  builds-it:
    steps:
      - {{id: ask, run: '{ask}'}}
      - {{if: steps.ask.outputs.there == 'false', run: docker build .}}
  objects:
    steps:
      - {{id: ask, run: '{ask}'}}
      - {{if: steps.ask.outputs.there == 'true', run: pytest}}
      - {{if: steps.ask.outputs.there != 'true', run: exit 1}}
  listed:
    steps:
      - run: git ls-files | sort >all.txt #! failed-query-as-answer
      - run: python3 check_links.py --from all.txt
  counted:
    steps:
      - run: git ls-files | sort >all.txt
      - run: test -s all.txt
      - run: python3 check_links.py --from all.txt
  judged:
    steps:
      - run: pytest | tee judged.log
      - run: grep -q passed judged.log
      - {{if: failure(), run: pytest --tb=long || true}}
"
    );
    expect_marked(&[(WORKFLOW, &workflow)], &["--strict"]);
}

#[test]
fn a_summing_job_is_fooled_by_the_job_that_plans() {
    let workflow = "on: pull_request
jobs:
  plan: {}
  soft: {continue-on-error: true}
  gpu: {needs: plan, if: \"always() && needs.plan.outputs.run == 'true'\"}
  cpu: {needs: soft}
  allows: #! gate-accepts-skip
    if: always()
    needs: gpu
    steps: [{uses: re-actors/alls-green@SHA, with: {jobs: '${{ toJSON(needs) }}', allowed-skips: gpu}}]
  strict:
    if: always()
    needs: gpu
    steps: [{uses: re-actors/alls-green@SHA, with: {jobs: '${{ toJSON(needs) }}'}}]
  softly:
    if: always()
    needs: cpu
    steps: [{uses: re-actors/alls-green@SHA, with: {jobs: '${{ toJSON(needs) }}', allowed-skips: cpu}}]
  stands-in: {if: \"always() && needs.plan.outputs.run == 'false'\", needs: [plan, soft], steps: [run: echo none]}
  is-skipped-too: #! gate-accepts-skip
    if: always() && needs.plan.outputs.run == 'true'
    needs: [plan, gpu]
    steps: [run: '[ ${{ needs.gpu.result }} = success ] || exit 1']
";
    expect_marked(&[(WORKFLOW, workflow)], &["--strict"]);
}

#[test]
fn scripts_are_found_behind_make_and_pre_commit() {
    let quiet = "#!/bin/bash\npytest || true";
    let found = format!("{quiet} #! ignored-test-failure");
    let files = [
        (WORKFLOW, &*with_steps("    - run: make -j 4 e2e\n    - run: pre-commit run")),
        ("Makefile", "e2e: all\n\t@ci/made.sh\nlocal:\n\tci/unmade.sh\n"),
        (".pre-commit-config.yaml", "repos:\n- hooks:\n  - id: a\n    entry: ci/hook.sh\n"),
        ("ci/made.sh", &found),
        ("ci/hook.sh", &found),
        ("ci/unmade.sh", quiet),
    ];
    expect_marked(&files, &["--strict"]);
}
