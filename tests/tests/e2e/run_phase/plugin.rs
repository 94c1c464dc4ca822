//! The plugin through which pytest reports for itself.

use ci_guards_tests::{Sandbox, Start, bin_dir, read};
use serde_json::{Value, json};

use super::generated::{FAILING, Suite, claims, for_seeds};
use super::{NO_EVIDENCE, expect, failed, passed, phase};

#[test]
fn sweep_the_verdict_agrees_with_what_each_test_did() {
    let ways: [(&[&str], &str); 6] = [
        (&[], "pytest $STYLE"),
        (&[], "pytest $STYLE >log 2>&1 || true"),
        (&[], "pytest $STYLE -p xdist -n 2"),
        (&["--ranks=2"], "RANK=1 pytest $STYLE & RANK=0 pytest $STYLE; wait"),
        (&["--junit=*/r.xml"], "pytest $STYLE --junitxml=r.xml | cat"),
        (&["--retries=1", "--retry-on=tests-failed", "--retry-delay=0"], "pytest $STYLE"),
    ];
    for_seeds(12, |seed, random| {
        let (flags, script) = ways[seed as usize % ways.len()];
        let special = [FAILING[random.usize(..3)], ["crash", "exit"][random.usize(..2)]];
        let special: Vec<_> = special.into_iter().filter(|_| random.usize(..3) == 0).collect();
        let suite = Suite::new(random, &special);
        let style = ["", "-q", "-qq", "-v", "-s", "-qs", "-rA", "-p no:terminal"];
        let has_workers = script.contains("xdist");
        let style = style[random.usize(..style.len() - usize::from(has_workers))];
        let mut command = phase(&suite.sandbox, flags, &format!("cd \"$FOLDER\"; {script}"));
        command.env("FOLDER", suite.folder).env("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1");
        let run = command.env("STYLE", style).run();

        let failing: &[_] = if has_workers { &["fail", "crash", "exit"] } else { &["fail"] };
        let is_any = |deeds| !suite.ended_in(deeds).is_empty();
        let codes: &[_] = match () {
            () if is_any(failing) => &[1],
            () if is_any(&["crash"]) => &[1, 4],
            () if is_any(&["exit"]) => &[4],
            () if is_any(&["pass", "xfail"]) => &[0],
            () => &[3],
        };
        let context = format!("seed {seed}, {style}, {:?}: {run}", suite.kinds);
        assert!(codes.contains(&run.code), "expected {codes:?} for {context}");
        assert_eq!(claims(&run.json()), suite.truth(failing), "{context}");
        let flaky = suite.history().into_values().filter(|did| did == &["fail", "pass"]).count();
        assert!(run.code != 0 || run.json()["flaky"] == flaky, "{context}");
    });
}

#[test]
fn a_test_sees_the_same_variables_path_and_modules() {
    let sandbox = Sandbox::default();
    let source = r#"
import json, os, subprocess, sys
def test_look():
    own = lambda name: name.lower().startswith("ci_guards") or "XDIST" in name
    child = subprocess.check_output(["env"], text=True).splitlines()
    seen = [[f"{k}={v}" for k, v in os.environ.items()], child, sys.path, sys.modules]
    with open("seen", "w") as file: json.dump([sorted(n for n in part if not own(n)) for part in seen], file)
    assert "CI_GUARDS_PYTEST" not in os.environ
"#;
    sandbox.write("test_x.py", source);
    sandbox.write("own/extra.py", "");
    let table: [(&[_], _); 3] = [
        (&[], "pytest -qq"),
        (&[("PYTHONPATH", "")], "pytest -qq -n1"),
        (&[("PYTHONPATH", "own"), ("PYTEST_PLUGINS", "extra")], "python -m pytest -qq"),
    ];
    for (variables, script) in table {
        let seen = |flags, expected| {
            expect(&phase(&sandbox, flags, script).envs(variables.iter().copied()).run(), expected);
            serde_json::from_str::<Value>(&read(sandbox.path("seen"))).unwrap()
        };
        assert_eq!(seen(&[], passed(1, 0)), seen(&["--no-plugin"], NO_EVIDENCE), "{script}");
    }
}

#[test]
fn the_log_decides_for_a_run_that_the_plugin_does_not_reach() {
    let sandbox = Sandbox::default();
    sandbox.write("good.py", "def test_a(): pass");
    sandbox.write("bad.py", "def test_b(): assert 0");
    sandbox.write("deep/needs_folder.py", "import good\ndef test_c(): pass");
    let table = [
        ("pytest good.py; PYTHONPATH=src pytest bad.py || true", failed(1, 1)),
        ("pytest good.py >log; env -i PATH=$PATH pytest -q bad.py || true", failed(1, 1)),
        ("PYTHONPATH=src:$PYTHONPATH pytest -qq deep/needs_folder.py", passed(1, 0)),
        (
            "python -c 'import pytest; [pytest.main([\"-qq\", f]) for f in (\"good.py\", \"bad.py\")]'",
            failed(1, 1),
        ),
    ];
    for (script, expected) in table {
        expect(&phase(&sandbox, &[], script).run(), expected);
    }
}

#[test]
fn a_failure_has_its_whole_message_and_a_name_that_pytest_accepts() {
    let sandbox = Sandbox::default();
    sandbox.write("pytest.ini", "[pytest]\n");
    let source =
        "import os\ndef test_a():\n raise ValueError('x' * 200 + '\\n' + os.environ['HF_TOKEN'])";
    sandbox.write("sub/test_x.py", source);
    let mut command = phase(&sandbox, &[], "cd sub; pytest -qq --tb=no");
    let result = expect(&command.env("HF_TOKEN", "hf_0123456789abcdefghij").run(), failed(0, 1));
    let failure = &result["failures"][0];
    let message = format!("ValueError: {}\n***", "x".repeat(200));
    assert_eq!(
        json!([failure["name"], failure["line"], failure["message"]]),
        json!(["test_x.py::test_a", 3, message])
    );
}

#[test]
fn an_outer_guard_does_not_count_the_attempt_that_an_inner_one_retried() {
    let inner = bin_dir().join("run-phase");
    let inner = format!("{} --retries 1 --retry-on tests-failed --retry-delay 0", inner.display());
    let table = [
        ("-- pytest", (0, "tests-passed", Some([2, 0, 0, 1]))),
        ("--no-plugin -- pytest; pytest -qq -k test_b", (0, "tests-passed", Some([3, 0, 0, 1]))),
        ("-- pytest; echo '== 1 failed in 0.1s =='", (1, "tests-failed", None)),
    ];
    for (rest, expected) in table {
        let sandbox = Sandbox::default();
        let first = "os.path.exists('tried') or open('tried', 'w').close()";
        sandbox.write(
            "test_x.py",
            format!("import os\ndef test_a(): assert {first}\ndef test_b(): pass"),
        );
        expect(&phase(&sandbox, &[], &format!("{inner} {rest}")).run(), expected);
    }
}

#[test]
fn a_run_that_a_test_starts_is_a_child_unless_it_has_another_rank() {
    let table: [(&[&str], _, _); 4] = [
        (&[], "os.system('pytest -q bad.py')", passed(1, 0)),
        (&[], "pytest.main(['-q', 'bad.py'])", passed(1, 0)),
        (&[], "subprocess.run(['pytest', 'bad.py'], env=RANK)", failed(1, 1)),
        (&["--ranks=1"], "subprocess.run(['pytest', 'bad.py'], env=RANK)", passed(1, 0)),
    ];
    for (flags, start, expected) in table {
        let sandbox = Sandbox::default();
        let head = "import os, pytest, subprocess\nRANK = dict(os.environ, LOCAL_RANK='1')";
        sandbox.write("test_x.py", format!("{head}\ndef test_a(): {start}"));
        sandbox.write("bad.py", "def test_b(): assert 0");
        expect(&phase(&sandbox, flags, "pytest -qs").run(), expected);
    }
}

#[test]
fn a_mocks_error_is_not_the_hosts_where_the_log_has_no_traceback() {
    let sandbox = Sandbox::default();
    let call = "mock.Mock(side_effect=OSError('No space left on device'))()";
    sandbox.write("test_x.py", format!("from unittest import mock\ndef test_a():\n {call}"));
    let table: [(&[&str], _); 3] =
        [(&[], "pytest --tb=no"), (&[], "pytest >log"), (&["--jobs=1"], "pytest --tb=line")];
    for (flags, script) in table {
        expect(&phase(&sandbox, flags, script).run(), failed(0, 1));
    }
}
