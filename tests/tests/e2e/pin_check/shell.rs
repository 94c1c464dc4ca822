//! The rules about shell. bash itself confirms that each finding is true.

use ci_guards_tests::{Sandbox, Start, command};

use super::{WORKFLOW, check, expect_marked, repository, with_steps};

pub(super) fn step(script: &str, shell: &str) -> String {
    let lines: String = script.lines().map(|line| format!("        {line}\n")).collect();
    format!("    - {shell}\n      run: |\n{lines}")
}

fn expect_steps(rule: &str, scripts: &[&str]) {
    expect_steps_with("--audit", rule, scripts);
}

/// Each script runs as a job of its own, under GitHub's default, `bash -e`. `#!` marks the line of its finding.
pub(super) fn expect_steps_with(flag: &str, rule: &str, scripts: &[&str]) {
    let jobs = scripts.iter().enumerate().map(|(index, script)| {
        let step = step(&script.replace("#!", &format!("#! {rule}")), "name: a");
        format!("  job{index}:\n    steps:\n{step}")
    });
    let workflow = format!("on: workflow_dispatch\njobs:\n{}", jobs.collect::<String>());
    expect_marked(&[(WORKFLOW, &workflow)], &[flag]);

    let tools = Sandbox::default();
    let failing = "squeue scontrol scancel kubectl gh az docker curl ssh nc nvidia-smi rocm-smi python3 ctest cargo uv apt-get flake8 run-clang-tidy mpirun";
    let others = [("git", 128), ("pytest", 5), ("sleep", 0)];
    for (tool, status) in failing.split(' ').map(|tool| (tool, 1)).chain(others) {
        tools.script(&format!("bin/{tool}"), &format!("exit {status}"));
    }
    for script in scripts.iter().filter(|script| script.contains("#!")) {
        let mut bash = command("bash");
        bash.args(["-ec", script]).current_dir(tools.root()).env("GITHUB_OUTPUT", "output");
        bash.env("PATH", tools.path_variable()).run().expect_exit(0);
    }
}

#[test]
fn a_lost_status_and_an_empty_test_are_found() {
    expect_steps(
        "failed-query-as-empty",
        &[
            "for i in 1 2; do\nids=$(squeue -h 2>/dev/null | awk '{print $1}') #!\n[ -z \"$ids\" ] && break\nexit 1; done",
            "a=\"$(kubectl get pods || true)\" #!\nif [[ \"$a\" == \"\" ]]; then echo none; exit 0; fi; exit 1",
            "a=`timeout 5 squeue` || : #!\ntest -n \"${a:-}\" || exit 0; exit 1",
            "n=$(gh run view) || n=0 #!\nif [ \"${n:-0}\" -eq 0 ]; then exit 0; fi; exit 1",
            "a=$(squeue) || a=\"\" #!\nif [ ! \"$a\" ]; then exit; fi; exit 1",
            "export A=$(squeue) #!\ncase $A in '') exit 0 ;; esac; exit 1",
            "f() {\nlocal a=$(squeue) #!\n[ -n \"$a\" ] || return 0; false; }; f",
            "f() {\na=$(squeue) #!\n[ -n \"$a\" ] || return 0; false; }; if f; then exit 0; fi; exit 1",
            "[ -z \"$(git diff --name-only)\" ] && exit 0 #!\nexit 1",
            "set +e\na=$(squeue) #!\nif [ x = y ]; then :; elif [ -z \"$a\" ]; then exit 0; fi; exit 1",
            "while [ -n \"$(squeue)\" ]; do exit 1; done #!",
            "n=$(squeue | wc -l) #!\nif (( n == 0 )); then exit 0; fi; exit 1",
            "jobs() { squeue | cut -f1; }\na=$(jobs) #!\n[ -z \"$a\" ] && exit 0; exit 1",
            "set -o pipefail\na=$(squeue | grep ci- || true) #!\n[ -z \"$a\" ] && exit 0; exit 1",
            "cat <<END | cat\nx\nEND\na=$(squeue | sort) #!\nb=$(echo \"$a\" | cut -f1)\n[ -z \"$b\" ] && exit 0; exit 1",
        ],
    );
}

#[test]
fn a_query_that_is_handled_is_no_finding() {
    expect_steps(
        "failed-query-as-empty",
        &[
            "a=$(squeue 2>/dev/null); [ -z \"$a\" ] && exit 0",
            "set -euo pipefail; a=$(squeue | awk 1); [ -z \"$a\" ] && exit 0",
            "a=$(squeue | grep ci-); [ -z \"$a\" ] && exit 0",
            "a=$(squeue | awk 1); [ -z \"$a\" ] && exit 1",
            "a=$(squeue | awk 1); [ -n \"$a\" ] || exit",
            "a=$(squeue | awk 1); [ -n \"$a\" ] && exit 0",
            "a=$(squeue) || known=0; [ $known -eq 0 ] && exit 0",
            "a=$(squeue || echo unknown); [ -z \"$a\" ] && exit 0",
            "a=$(squeue 2>&1 || true); [ -z \"$a\" ] && exit 0",
            "set +e; a=$(squeue); s=$?; [ $s -ne 0 ] && exit $s; [ -z \"$a\" ] && exit 0",
            "if ! a=$(squeue); then die x; fi; [ -z \"$a\" ] && exit 0",
            "if a=$(squeue) && [ -z \"$a\" ]; then exit 0; fi",
            "a=$(squeue || true); if [ -z \"$a\" ]; then make all; exit 0; fi",
            "a=$(squeue || true); [ -z \"$a\" ] && a=$(sacct); [ -z \"$a\" ] && exit 0",
            "a=$(squeue || true); [ -z \"$a\" ] && { echo '::warning::could not list'; exit 0; }",
            "for i in 1 2; do a=$(squeue || true); [ -z \"$a\" ] && continue; break; done",
            "until [ -n \"$(squeue)\" ]; do sleep 1; done",
            "a=$(ls | grep x || true); [ -z \"$a\" ] && exit 0",
            "a=$(git config x || true); [ -z \"$a\" ] && exit 0",
            "echo 'a=$(squeue | awk 1); [ -z \"$a\" ] && exit 0'",
        ],
    );
}

#[test]
fn a_missing_tool_or_exit_5_that_passes_is_found() {
    expect_steps(
        "silent-skip",
        &[
            "command -v no-such-tool >/dev/null || exit 0 #!\nexit 1",
            "if ! type no-such-tool &>/dev/null; then echo absent; exit 0; fi #!\nexit 1",
            "[ -x \"$(command -v no-such-tool)\" ] || exit 0 #!\nexit 1",
            "python3 -c 'import torch' || { echo x; exit 0; } #!\nexit 1",
            "has() { hash \"$1\"; }\nf() { has no-such-tool || { echo Skipping; return 0; }; false; }; f #!",
            "leave() { echo \"$1\"; exit 0; }\ncommand -v no-such-tool || leave absent #!\nexit 1",
            "pytest || [ $? -eq 5 ] #!",
            "pytest || s=$?\nif [ \"$s\" -ne 0 ] && [ \"$s\" -ne 5 ]; then exit $s; fi #!\necho done",
            "set +e; pytest | tee /dev/null; s=${PIPESTATUS[0]}\ncase $s in\n0|5) s=0 ;; #!\nesac; exit $s",
            "command -v no-such-tool || { echo ::warning::absent; exit 0; } #!\npytest",
            "command -v no-such-tool || { echo ::warning::absent; exit 0; }; echo CC=x >>$GITHUB_ENV",
            "command -v no-such-tool || pip install tool",
            "command -v no-such-tool || { pip install tool; exit 0; }",
            "if command -v no-such-tool; then exit 0; fi",
            "command -v no-such-tool && gpu=1; pytest; if [ -z \"$gpu\" ]; then exit 0; fi",
            "f() { command -v no-such-tool || return 0; }; f",
            "if ! command -v no-such-tool; then [ \"$MAY\" = 1 ] && exit 0; exit 1; fi",
            "if [ -n \"$ALLOW_SKIP\" ]; then command -v no-such-tool || exit 0; fi",
            "pytest || s=$?; if [ $s -eq 5 ]; then echo no tests; fi; exit $s",
            "pytest || s=$?; [ $s -eq 5 ] && bad=1; exit $bad",
            "make || [ $? -eq 5 ]",
        ],
    );
}

const PIPED: &str = "a=$(squeue | awk 1) MARK\n[ -z \"$a\" ] && exit 0";
const PLAIN: &str = "a=$(squeue) MARK\n[ -z \"$a\" ] && exit 0";

fn marked(script: &str, is_found: bool) -> String {
    script.replace("MARK", if is_found { "#! failed-query-as-empty" } else { "" })
}

#[test]
fn the_steps_shell_decides() {
    let table = [
        ("shell: bash", PIPED, false),
        ("shell: sh", PIPED, true),
        ("shell: bash -l {0}", PLAIN, true),
        ("shell: bash -eo pipefail {0}", PIPED, false),
        ("shell: pwsh", PIPED, false),
    ];
    let steps: String = table
        .iter()
        .map(|(shell, script, is_found)| step(&marked(script, *is_found), shell))
        .collect();
    let quiet = with_steps(&step(&marked(PIPED, false), "name: a"));
    let azure =
        format!("steps:\n{}", step(&marked(PLAIN, true), "name: a").replace("run:", "bash:"));
    expect_marked(
        &[
            (WORKFLOW, &with_steps(&steps)),
            (
                ".github/workflows/default.yml",
                &format!("defaults: {{run: {{shell: bash}}}}\n{quiet}"),
            ),
            (".github/workflows/windows.yml", &format!("{quiet}    runs-on: windows-latest")),
            ("azure.yml", &azure),
        ],
        &["--audit"],
    );
}

#[test]
fn called_scripts_are_followed_with_their_own_options() {
    let calls = "bash ci/plain.sh\n./ci/shebang.sh\nbash -e ci/flag.sh\nsource ci/sourced.sh\n\"${{ github.workspace }}/ci/outer\"\nbash ci/generated.sh #! unchecked\n\"$ELSEWHERE/a.sh\" #! unchecked\nsource .venv/bin/activate; bash -c true; ./configure";
    let steps = step(calls, "name: a") + &step("sh inner.sh", "working-directory: sub");
    let (found, quiet) = (marked(PLAIN, true), marked(PLAIN, false));
    let outer = "#!/usr/bin/env bash\nhere=\"$(cd \"$(dirname \"${BASH_SOURCE[0]}\")\" && pwd)\"\n. \"$here/lib.sh\"\nused\n\"$here/outer\"";
    expect_marked(
        &[
            (WORKFLOW, &with_steps(&steps)),
            ("ci/plain.sh", &format!("#!/bin/bash -e\r\n{}", found.replace('\n', "\r\n"))),
            ("ci/shebang.sh", &format!("#!/bin/bash -e\n{quiet}")),
            ("ci/flag.sh", &quiet),
            ("ci/sourced.sh", &quiet),
            ("ci/never-called.sh", &quiet),
            ("ci/outer", outer),
            ("ci/lib.sh", &format!("used() {{\n{found}\n}}\nunused() {{\n{quiet}\n}}")),
            ("sub/inner.sh", &found),
            ("ci/task.sh", &found),
            (
                "azure.yml",
                "steps:\n- task: Bash@3\n  inputs: {filePath: $(Build.SourcesDirectory)/ci/task.sh}",
            ),
        ],
        &["--audit"],
    );
}

#[test]
fn a_finding_points_into_quoted_and_folded_yaml() {
    let steps = "    - run: \"echo \\\"é ${{ a }}\\\";\n        [ -z \\\"$(squeue)\\\" ] && exit 0; scancel\"";
    let run = check(&repository(&[(WORKFLOW, &with_steps(steps))]), &["--audit"]);
    let finding = &run.expect_text("reclaim-slurm-jobs").json()["findings"][0];
    assert_eq!([&finding["line"], &finding["column"]], [6, 16]);
}

#[test]
fn a_long_script_is_judged_to_its_end() {
    let script = "docker ps | grep a\n".repeat(3000)
        + "a=$(squeue | cat) #! failed-query-as-empty\n"
        + &"make\n".repeat(150)
        + "[ -n \"$a\" ] || exit 0; exit 1";
    expect_marked(&[(WORKFLOW, &with_steps(&step(&script, "name: a")))], &["--audit"]);
}

#[test]
fn shell_that_is_no_shell_is_unchecked_and_harmless() {
    for noise in [
        "$(".repeat(20_000),
        "{ ".repeat(20_000),
        "a && ".repeat(20_000) + "b",
        "if fi ((".to_owned(),
        "{ a; } ".to_owned() + &">b ".repeat(20_000) + "; if fi ((",
    ] {
        let steps = step(&format!("x=$(squeue); exit; {noise}"), "name: a");
        check(&repository(&[(WORKFLOW, &with_steps(&steps))]), &["--audit"])
            .expect_exit(0)
            .expect_text("could not be parsed");
    }
}
