//! The rules that only warn without `--strict`, each with its near misses.

use ci_guards_tests::{Sandbox, Start, read, repo};

use super::shell::{expect_steps_with, step};
use super::{WORKFLOW, check, expect_marked, pin_check, remarks, repository, with_steps};

pub(super) fn expect(rule: &str, scripts: &[&str]) {
    expect_steps_with("--strict", rule, scripts);
}

#[test]
fn failed_query_as_answer() {
    expect(
        "failed-query-as-answer",
        &[
            "f=(); while read -r l; do f+=(\"$l\"); done < <(gh api x) #!\n[ ${#f[@]} -eq 0 ] && exit 0; exit 1",
            "read -ra f <<<\"$(git diff --name-only)\" #!\nif [ ${#f[@]} -gt 0 ]; then ./lint; fi",
            "while kubectl get pod a; do sleep 1; done #!",
            "runs() { squeue | grep -q $1; }\nwhile runs 4; do exit 1; done #!",
            "m=$(rocm-smi | awk 'BEGIN {m = 0} END {print m}') #!\n[ $m -le 5 ] && exit 0; exit 1",
            "mapfile -t f < <(gh api x); wait $!; [ ${#f[@]} -eq 0 ] && exit 0",
            "while curl -sf a/health; do sleep 1; done",
            "until kubectl get pod a; do sleep 1; done",
            "mapfile -t f < <(gh api files) #!\nif (( ${#f[@]} == 0 )); then exit 0; fi; exit 1",
            "readarray -t f <<<\"$(git diff --name-only)\" #!\nrun=false; for x in \"${f[@]}\"; do run=true; done; echo run=$run >>$GITHUB_OUTPUT",
            "set +e; f=($(git diff --name-only)) #!\n[ ${#f[@]} -gt 0 ] || exit 0; exit 1",
            "while read -r f; do pytest \"$f\"; done < <(git ls-files) #!",
            "for f in $(git ls-files); do pytest \"$f\"; done #!",
            "squeue -h | while read -r id; do scancel \"$id\"; done #!",
            "while squeue -h | grep -q 42; do exit 1; done #!",
            "until ! kubectl get pods | grep -q a; do exit 1; done #!",
            "while true; do\nif ! squeue | grep -q 42; then break; fi #!\nexit 1; done",
            "m=$(rocm-smi | awk '$1 > m {m = $1} END {print m+0}') #!\n[ $m -le 10 ] && exit 0; exit 1",
            "n=$(gh run view) || n=0 #!\nif [ \"$n\" -gt 0 ]; then exit 1; fi",
            "n=$(gh run view | wc -l) #!\n[ \"$n\" -eq 0 ] || { echo red; exit 1; }",
            "if x=$(pytest --collect-only -q); then exit 1; else echo none; exit 0; fi #!",
            "if git diff --name-only | grep -q src; then pytest; fi #!",
            "git diff --name-only | grep -qv md || echo \"run=false\" >>\"$GITHUB_OUTPUT\" #!",
            "scontrol show res ci >/dev/null 2>&1 && flags=-r #!\necho $flags",
            "mapfile -t f < <(gh api files); [ ${#f[@]} -gt 0 ] || exit 1; for x in \"${f[@]}\"; do pytest $x; done",
            "mapfile -t f < <(ls); [ ${#f[@]} -eq 0 ] && exit 0",
            "out=$(gh api files); mapfile -t f <<<\"$out\"; [ ${#f[@]} -eq 0 ] && exit 0",
            "for f in $(git ls-files); do echo \"$f\"; done",
            "n=0; for f in $(git ls-files); do pytest $f; n=1; done; if [ $n = 0 ]; then exit 1; fi",
            "set -o pipefail; squeue -h | while read -r id; do scancel \"$id\"; done",
            "until kubectl get pods | grep -q Running; do sleep 1; done",
            "if ! squeue | grep -q 42; then exit 1; fi",
            "n=$(gh run view); if [ \"$n\" -gt 0 ]; then exit 1; fi",
            "n=$(gh run view) || n=1; if [ \"$n\" -gt 0 ]; then exit 1; fi",
            "s=$(gh run view || true); if [ \"$s\" = failed ]; then exit 1; fi; [ -n \"$s\" ] || exit 1",
            "if x=$(pytest --collect-only); then pytest; else exit 1; fi",
            "if git diff --name-only | grep -q md; then echo docs; fi",
        ],
    );
}

#[test]
fn hidden_query_error() {
    expect(
        "hidden-query-error",
        &[
            "curl -s $URL | jq '.value[]?' #!",
            "ssh a \"tail b 2>/dev/null\" || true\n! grep -r x no-folder #!",
            "curl -sf $URL | jq '.value[]?'",
            "curl -s $URL | jq -e '.value[]'",
            "ssh a \"tail b\"",
            "if ssh a \"ls b 2>/dev/null\"; then echo; fi",
            "! grep x <<<\"$y\"",
            "if ! grep -r x a; then exit 1; fi",
        ],
    );
}

#[test]
fn blind_cleanup() {
    expect(
        "blind-cleanup",
        &[
            "ids=$(docker ps -q || true) #!\ndocker stop $ids || true",
            "set +e; docker stop $(docker ps -q) #!\necho clean",
            "ids=$(docker ps -q); docker stop $ids || true",
            "docker stop $(docker ps -q) || true #!",
            "sudo() { \"$@\"; }; sudo docker rm -f `docker ps -aq` 2>/dev/null || : #!",
            "docker ps -aq | xargs -r docker rm -f #!",
            "set -o pipefail; nvidia-smi -q | xargs -r kill -9 || echo none #!",
            "if echo a | grep -qi quota; then\naz vm delete --yes #!\nfi",
            "docker stop $(docker ps -q)",
            "docker rm -f one || true",
            "set -o pipefail; docker ps -aq | xargs -r docker rm -f",
            "docker logs $(docker ps -q) || true",
            "docker ps -q | xargs docker stop",
        ],
    );
}

#[test]
fn retry_falls_through() {
    expect(
        "retry-falls-through",
        &[
            "set +e; for i in 1 2; do nc a; [ $? -eq 0 ] && break; sleep 1; done #!",
            "for i in 1 2; do nc a $i || { sleep 1; continue; }; break; done #!",
            "for i in 1 2 3; do apt-get update && break; sleep 1; done #!",
            "for i in {1..3}; do nc -z a 22 && break; done #!\necho next",
            "for ((i = 0; i < 3; i++)); do #!\nif docker login; then echo ok; break; fi; echo again; done",
            "n=0; until [ $n -ge 3 ]; do #!\napt-get update && break; n=$((n + 1)); done",
            "n=0; until apt-get update; do #!\nn=$((n + 1)); [ $n -ge 3 ] && break; sleep 1; done",
            "for i in $(seq 3); do apt-get update && exit 0; sleep 1; done #!",
            "for i in 1 2 3; do apt-get update && break; done",
            "for i in 1 2 3; do apt-get update && break; [ $i = 3 ] && exit 1; sleep 1; done",
            "for i in 1 2 3; do apt-get update && exit 0; sleep 1; done; exit 1",
            "for i in 1 2 3; do if apt-get update; then ok=1; break; fi; done; make; [ \"$ok\" = 1 ]",
            "for i in 1 2 3; do curl a && break; sleep 1; done; curl a",
            "for tool in a b; do command -v $tool && break; sleep 1; done",
            "while true; do apt-get update && break; sleep 1; done",
        ],
    );
}

#[test]
fn skipped_tests() {
    expect(
        "skipped-tests",
        &[
            "[ -e /dev/kfd0 ] || exit 0 #!\npython3 gpu.py",
            "if [ ! -e /dev/kfd0 ]; then exit 0; fi #!\npytest",
            "bash -c \"pytest a\" || [ $? = 5 ] #!",
            "if ! nvidia-smi; then exit 0; fi #!\npytest",
            "rocm-smi >/dev/null 2>&1 || { echo none; exit 0; } #!\nctest",
            "if nvidia-smi -L | grep -q GPU; then pytest; else echo none; fi #!",
            "python3 -c 'import torch; assert torch.cuda.is_available()' || exit 0 #!\npytest",
            "if command -v no-such-tool; then ctest; fi #!",
            "run() { set +e; eval \"$1\"; s=$?\nif [[ $s -eq 5 && -z $ARCH ]]; then return 0; fi #!\nreturn $s; }; run pytest",
            "run() { \"$@\" || [ $? -eq 5 ]; } #!\nrun pytest",
            "if ! nvidia-smi; then exit 1; fi; pytest",
            "nvidia-smi || true; pytest",
            "nvidia-smi || exit 0; echo a test",
            "if nvidia-smi; then pytest gpu; else pytest cpu; fi",
            "if [ -n \"$ALLOW_SKIP\" ]; then nvidia-smi || exit 0; fi; pytest",
            "run() { \"$@\" || s=$?; [ $s -eq 5 ] && echo no tests; return $s; }; run pytest",
        ],
    );
}

#[test]
fn ignored_test_failure() {
    expect(
        "ignored-test-failure",
        &[
            "if ! pytest; then echo failed; fi #!",
            "{ cargo +stable test; } 2>&1 | grep -v a || true #!",
            "(pytest) | tee log #!",
            "pytest && exit 0 || echo again; exit 1",
            "if pytest; then ok=1; else echo failed; fi #!",
            "if pytest; then ok=1; else echo failed; fi; [ \"$ok\" = 1 ]",
            "{ pytest; } | tee log; exit ${PIPESTATUS[0]}",
            "pytest || true #!",
            "cd . && python3 -m pytest a || echo failed #!",
            "uv run pytest || exit 0 #!",
            "cargo test 2>&1 | tee log #!",
            "ctest | tail -n 50 #!",
            "for f in a b; do\nCUDA_VISIBLE_DEVICES=0 pytest $f & #!\ndone; wait",
            "one() { pytest $1; }\none a & #!\nwait",
            "pytest | tee log #!\necho done; exit ${PIPESTATUS[0]}",
            "pytest | tee log; echo \"status ${PIPESTATUS[0]}\" #!",
            "set +e; pytest; echo \"status $?\"; exit $? #!",
            "find . -maxdepth 0 -exec pytest {} \\; #!",
            "find . -exec pytest {} +",
            "find . -name test_a.py -exec cp {} b \\;",
            "set +e; pytest; echo \"status=$?\" >>$GITHUB_OUTPUT",
            "set +e; pytest; echo \"##vso[task.setvariable variable=status]$?\"",
            "set +e; status() { pytest >log; echo $?; }; exit $(status)",
            "pytest --version || true",
            "pip install pytest || true",
            "pytest || failed=1 #!",
            "pytest || failed=1; exit $failed",
            "pytest || echo failed=1 >>$GITHUB_ENV",
            "pytest || true; pytest --lf",
            "set -o pipefail; pytest | tee log",
            "pytest | tee log; exit ${PIPESTATUS[0]}",
            "pytest | tee log; grep -q \" passed\" log",
            "pytest a & p=$!; wait $p",
            "make & wait; pytest",
        ],
    );
}

#[test]
fn a_report_that_a_later_step_judges_may_follow_a_forgiven_run() {
    let steps = "    - run: pytest --junitxml=a.xml || true\n    - uses: dorny/test-reporter@SHA
    - run: ctest || true #! ignored-test-failure";
    expect_marked(&[(WORKFLOW, &with_steps(steps))], &["--strict"]);
}

#[test]
fn unpinned_script() {
    expect(
        "unpinned-script",
        &[
            "curl -O https://raw.githubusercontent.com/a/b/release-1.2/x.py && python3 x.py || true #!",
            "curl https://raw.githubusercontent.com/a/b/v2.1/x.sh | sh",
            "curl -sSL https://a.test/main/x.sh | A=1 bash -s -- -y #!",
            "bash -c \"$(curl -L https://a.test/x.sh)\" #!",
            "bash <(curl https://a.test/master/x) #!",
            "set +e; curl -o y.py https://a.test/main/x.py #!\npython3 y.py; true",
            "set +e; python3 -m wget https://a.test/main/x.py #!\npython3 ./x.py; true",
            "curl https://a.test/SHA/x.sh | sh",
            "curl https://a.test/v1.2.3/x.sh | sh",
            "curl https://a.test/$REF/x.sh | sh",
            "curl https://a.test/main/x | python3 -m json.tool",
            "curl -O https://a.test/main/x.py; sha256sum -c sums; python3 x.py",
            "curl -O https://a.test/main/x.csv; python3 plot.py x.csv",
        ],
    );
}

#[test]
fn unpinned_docker_run() {
    expect(
        "unpinned-docker-run",
        &[
            "docker run --rm -it --gpus all -v a:b -eX nvidia/cuda:12 ls || true #!",
            "docker image pull r.test/a || true #!",
            "I=ubuntu:24.04\ndocker run $FLAGS \"$I\" || true #!",
            "docker run nvidia/cuda:12@DIGEST",
            "docker run $IMAGE tests/a.py",
            "docker run --name a/b ours",
            "docker build -t org/ours:1 .; docker run org/ours:1",
            "docker run r.test/a:${{ github.sha }}",
            "docker exec a/b ls",
        ],
    );
}

#[test]
fn a_warning_is_shown_everywhere_and_fails_only_with_strict() {
    let steps = "    - run: docker pull $IMAGE\n      env: {IMAGE: 'org/a:1'}";
    let sandbox = repository(&[(WORKFLOW, &with_steps(steps))]);
    let result =
        check(&sandbox, &["--audit"]).expect_result(0, "clean").expect_text("1 warning").json();
    assert_eq!(
        (&result["advisories"][0]["rule"], result["findings"].get(0)),
        (&"unpinned-docker-run".into(), None)
    );
    let sarif =
        |flag| pin_check(&sandbox).args([flag, "--format=sarif"]).run().stdout.replace(' ', "");
    assert!(
        sarif("--audit").contains(r#""level":"warning""#)
            && sarif("--strict").contains(r#""level":"error""#)
    );
    check(&sandbox, &["--audit", "--strict"]).expect_result(1, "findings");
    sandbox.write(".ci-guards.yml", "version: 1\npin-check: {allow: org/*}");
    check(&sandbox, &["--strict"]).expect_result(0, "clean");
}

#[test]
fn a_shell_script_can_be_named() {
    let files = [
        ("ci/a.sh", "pytest | tee log #! ignored-test-failure"),
        ("ci/b", "#!/bin/bash -e\nsource \"$(dirname \"$0\")/lib\""),
        ("ci/lib", "pytest || true #! ignored-test-failure"),
        ("ci/c.sh", "#!/usr/bin/env -S bash -o pipefail\npytest | tee log"),
    ];
    assert_eq!(
        expect_marked(&files, &["--strict", "ci/a.sh", "ci/b", "ci/c.sh"]).json()["files"],
        3
    );
    check(&repository(&files), &["ci/a.sh"])
        .expect_result(3, "no-pipeline")
        .expect_text("needs --audit");
}

#[test]
fn the_shell_that_opens_each_guide_is_found() {
    for guard in ci_guards_tests::guards() {
        let guide = read(repo().join(format!("docs/{guard}.md")));
        let shell = guide.split("```sh\n").nth(1).unwrap().split("```").next().unwrap();
        let sandbox = Sandbox::default();
        sandbox.write(WORKFLOW, with_steps(&step(shell, "name: a")));
        let run = check(&sandbox, &["--strict"]);
        assert!(
            run.code == 1 && run.stdout.contains(&guard.replace("pin-check", "guard pin-check")),
            "{guard}: {:?}",
            remarks(&run)
        );
    }
}
