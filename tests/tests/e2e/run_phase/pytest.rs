//! Real pytest, judged by its closing lines, by its report and by the plugin.

use ci_guards_tests::{Sandbox, Start};
use serde_json::{Value, json};

use super::{Expected, NO_EVIDENCE, expect, expect_on_both_pipes, failed, no_tests, passed, phase};

const TWO_PASS: &str = "def test_a(): pass\ndef test_b(): pass";
const FIRST_TRY: &str = "def first(): return not os.path.exists('tried') and open('tried', 'w')";
const COMMAND_FAILED: Expected = (1, "command-failed", None);

fn project(source: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.write(
        "test_x.py",
        format!("import os, pytest, signal, unittest\n{FIRST_TRY}\n{source}\n"),
    );
    sandbox.write("other/pass_x.py", TWO_PASS);
    sandbox.write("other/broken_x.py", "import no_such_module");
    sandbox
}

/// Without the plugin, as in a container.
fn judged(source: &str, script: &str, junit: bool, expected: Expected) -> Value {
    let flags = ["--no-plugin", "--junit=r.xml"];
    judged_with(&flags[..=junit.into()], source, script, expected)
}

fn judged_with(flags: &[&str], source: &str, script: &str, expected: Expected) -> Value {
    let (sandbox, junit) = (project(source), flags.contains(&"--junit=r.xml"));
    let mut command = phase(&sandbox, flags, script);
    command.env("PYTEST_ADDOPTS", if junit { "--junitxml=r.xml" } else { "" });
    expect(&command.run(), expected)
}

/// Checks the answer from the log, with `--junit`, and with the plugin as well.
fn check(source: &str, script: &str, expected: Expected) -> [Value; 3] {
    let ways: [&[_]; 3] = [&["--no-plugin"], &["--no-plugin", "--junit=r.xml"], &["--junit=r.xml"]];
    ways.map(|flags| judged_with(flags, source, script, expected))
}

#[test]
fn a_pass_in_every_style() {
    for flags in ["", "-n2", "-q", "-v", "--color=yes", "-q --color=yes -s"] {
        check(TWO_PASS, &format!("pytest {flags}"), passed(2, 0));
    }
    for flags in ["-qq", "-p no:terminal"] {
        judged(TWO_PASS, &format!("pytest {flags}"), false, NO_EVIDENCE);
        judged(TWO_PASS, &format!("pytest {flags}"), true, passed(2, 0));
    }
    judged(
        TWO_PASS,
        "pytest; pytest -q; pytest -qs; pytest -q -rP; pytest -q",
        false,
        passed(10, 0),
    );
}

#[test]
fn a_failure_beats_exit_0_and_has_its_place() {
    let source = format!("{TWO_PASS}\nclass TestC:\n def test_c(self):\n  assert 1 == 2");
    for script in ["pytest", "pytest -q || true", "pytest --color=yes --tb=short | cat"] {
        for result in check(&source, script, failed(2, 1)) {
            let failure = &result["failures"][0];
            assert_eq!(
                json!([failure["file"], failure["line"], failure["message"]]),
                json!(["test_x.py", 7, "assert 1 == 2"])
            );
        }
    }
    judged(&source, "pytest -q; pytest -q -k test_a", false, failed(3, 1));
    let teardown = "@pytest.fixture\ndef f():\n yield\n raise OSError\ndef test_a(f): pass\ndef test_b(f): assert 0";
    check(teardown, "pytest", (1, "tests-failed", None));
    let strict = "@pytest.mark.xfail(strict=True)\ndef test_a(): pass";
    check(strict, "pytest", failed(0, 1));
    check("@pytest.mark.xfail\ndef test_a(): pass", "pytest", passed(1, 0));
}

#[test]
fn no_test_ran() {
    check("", "pytest", no_tests(0));
    for flags in [
        "-k nothing",
        "-k nothing -n2",
        "--collect-only",
        "--collect-only -q",
        "--setup-only",
        "--setup-plan",
    ] {
        check(TWO_PASS, &format!("pytest {flags}"), no_tests(0));
    }
    judged("", "pytest -qq", true, no_tests(0));
    check("@pytest.mark.xfail\ndef test_a(): assert 0", "pytest", passed(0, 1));
}

#[test]
fn skips_are_grouped_by_reason_on_green_runs_too() {
    let skips = "@pytest.mark.skip(reason='no GPU')\n@pytest.mark.parametrize('n', [1, 2])\ndef test_s(n): pass";
    for (script, expected) in
        [("pytest -ra", no_tests(2)), ("pytest -v test_x.py other/pass_x.py", passed(2, 2))]
    {
        for result in check(skips, script, expected) {
            assert_eq!(result["skip_reasons"], json!({ "no GPU": 2 }));
            assert!(result["details"].as_str().unwrap().contains("2        no GPU"));
        }
    }
    let module = "pytest.importorskip('torch_x', reason='no torch')";
    for result in check(module, "pytest -ra", no_tests(1)) {
        assert_eq!(
            (&result["exit_code"], &result["skip_reasons"]),
            (&json!(5), &json!({ "no torch": 1 }))
        );
    }
    check(module, "pytest test_x.py other/pass_x.py", passed(2, 1));
}

#[test]
fn a_mistake_is_never_no_tests() {
    for script in [
        "pytest typo.py",
        "pytest -q typo.py || true",
        "pytest --no-such-flag",
        "python -S -m pytest",
        "exit 5",
    ] {
        check(TWO_PASS, script, COMMAND_FAILED);
    }
    check(TWO_PASS, "pytest renamed; pytest", COMMAND_FAILED);
    let broken = "cp other/broken_x.py other/conftest.py; pytest other; pytest test_x.py";
    check(TWO_PASS, broken, (1, "collection-error", None));
    check(TWO_PASS, "pytest; pytest -k nothing", COMMAND_FAILED);
    check("", "pytest; exit 1", COMMAND_FAILED);
    check("", "cp other/broken_x.py conftest.py; pytest", (1, "collection-error", None));
    for flags in ["", "-n2", "-q --tb=no"] {
        check(
            TWO_PASS,
            &format!("pytest {flags} test_x.py other/broken_x.py"),
            (1, "collection-error", None),
        );
    }
}

#[test]
fn reruns() {
    let flaky = (0, "tests-passed", Some([1, 0, 0, 1]));
    let source = "def test_a(): assert not first()";
    check(source, "pytest --reruns 2", flaky);
    for flags in ["-v", "-rR", "-v -n1"] {
        let names = check(source, &format!("pytest --reruns 2 {flags}"), flaky)
            .map(|result| result["flaky_tests"].clone());
        assert_eq!(names, [(); 3].map(|()| json!(["test_x.py::test_a"])));
    }
    check("def test_a(): assert 0", "pytest --reruns 2", failed(0, 1));
    check("def test_a():\n assert not first()\n pytest.skip()", "pytest --reruns 2", no_tests(1));
}

#[test]
fn a_worker_that_dies() {
    for death in ["os.kill(os.getpid(), 9)", "os._exit(0)"] {
        let source = format!("{TWO_PASS}\ndef test_c():\n if first(): {death}");
        check(&source, "pytest -n2", failed(2, 1));
        check(&source, "pytest -n2 --reruns 1", (0, "tests-passed", Some([3, 0, 0, 1])));
    }
}

#[test]
fn a_run_that_breaks_off_is_no_evidence() {
    let third = |body: &str| format!("{TWO_PASS}\ndef test_c(): {body}\ndef test_d(): pass");
    check(&third("os._exit(0)"), "pytest", NO_EVIDENCE);
    check(&third("os._exit(0)"), "pytest other/pass_x.py; pytest", NO_EVIDENCE);
    for flags in ["", "-q", "-p no:terminal"] {
        check(
            &third("pytest.exit('enough', returncode=0)"),
            &format!("pytest {flags}"),
            NO_EVIDENCE,
        );
    }
    for (flags, last) in [("", "test_x.py"), ("-v", "test_x.py::test_c")] {
        let script = format!("exec pytest {flags}");
        let results = check(&third("os.kill(os.getpid(), 9)"), &script, (1, "signal", None));
        for (result, last) in results.iter().zip([last, last, "test_x.py::test_c"]) {
            assert_eq!(
                json!([result["signal"], result["exit_code"], result["last_test"]]),
                json!([9, null, last])
            );
        }
    }
}

#[test]
fn a_summary_that_a_test_prints_does_not_count() {
    for style in ["", "-q"] {
        check(
            "def test_a():\n print('99 passed in 0.01s')\n pytest.skip()",
            &format!("pytest -s {style}"),
            no_tests(1),
        );
        check(
            "def test_a(): print('3 failed in 0.01s')",
            &format!("pytest -rP {style}"),
            passed(1, 0),
        );
        let inner = "def test_a(): os.system('pytest other/broken_x.py')";
        judged(inner, &format!("pytest -rP {style}"), false, passed(1, 0));
    }
    judged(
        "def test_a():\n print('\\n9 passed in 0.01s', flush=True)\n os._exit(0)",
        "pytest -qs",
        true,
        NO_EVIDENCE,
    );
}

#[test]
fn subtests() {
    let each = |body: &str| {
        format!("def test_a(subtests):\n for n in range(3):\n  with subtests.test(n=n): {body}")
    };
    for flags in ["", "-q", "-v"] {
        check(&each("pass"), &format!("pytest {flags}"), passed(1, 0));
    }
    check(&each("assert n"), "pytest", (1, "tests-failed", None));
    let unit = "class T(unittest.TestCase):\n def test_a(self):\n  with self.subTest(1): assert 0";
    check(unit, "pytest", (1, "tests-failed", None));
    judged(&each("pytest.skip()"), "pytest", true, no_tests(1));
    let one_skips = each("n or pytest.skip()") + "\ndef test_b(): pytest.skip()";
    check(&one_skips, "pytest", passed(1, 1));
}

#[test]
fn a_report_is_never_weaker_than_the_log() {
    let overwritten = "pytest; pytest other/pass_x.py";
    let result = judged("def test_a(): assert 0", overwritten, true, failed(2, 1));
    assert_eq!(result["failures"][0]["name"], "test_x.py::test_a");

    let skip_and_fail = "@pytest.mark.skip\ndef test_a(): pass\ndef test_b(): assert 0";
    judged(skip_and_fail, "pytest --setup-plan", true, no_tests(1));
}

#[test]
fn a_later_run_whose_report_shows_the_pass_makes_a_failure_flaky() {
    let source = "def test_a(): assert not first()";
    let flaky = (0, "tests-passed", Some([1, 0, 0, 1]));
    let result = judged(source, "pytest || pytest --lf", true, flaky);
    assert_eq!(result["flaky_tests"], json!(["test_x.py::test_a"]));
    let partly = format!("{source}\ndef test_b(): assert 0");
    judged(&partly, "pytest || pytest --lf || true", true, (1, "tests-failed", Some([1, 1, 0, 1])));

    let two_reports = |source, script| {
        let sandbox = project(source);
        phase(&sandbox, &["--no-plugin", "--junit", "*.xml"], script).run()
    };
    expect(&two_reports(source, "pytest --junitxml=b.xml || pytest --lf --junitxml=a.xml"), flaky);
    let passes_first = "pytest --junitxml=a.xml; pytest --junitxml=b.xml; pytest other/pass_x.py";
    expect(&two_reports("def test_a(): assert first()", passes_first), failed(1, 1));
}

#[test]
fn two_pipes_give_the_same_answers() {
    let sandbox = project(TWO_PASS);
    for (script, code) in
        [("pytest", 0), ("pytest -k nothing", 3), ("pytest typo.py || true", 1), ("pytest -qq", 0)]
    {
        expect_on_both_pipes(&phase(&sandbox, &[], script), code);
    }
}
