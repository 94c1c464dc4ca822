//! A plain pytest command, run test by test.

use ci_guards_tests::gpu_host::{GpuHost, Interface};
use ci_guards_tests::{Run, Sandbox, Start, bin_dir, command, isolated, read, repo};
use serde_json::json;

use super::generated::{FAILING, Suite, claims, for_seeds};
use super::{NO_EVIDENCE, expect, failed, in_folder, no_tests, passed};

/// Runs a script in which `guard` is run-phase with `--json`.
fn script(sandbox: &Sandbox, folder: &str, script: &str) -> Run {
    let mut bash = command("bash");
    bash.current_dir(sandbox.path(folder)).env("GUARD", bin_dir().join("run-phase"));
    let script = format!(
        r#"guard() (mkdir -p .own; echo $BASHPID >.own/guard; exec "$GUARD" --json "$@"); {script}"#
    );
    bash.env("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1").args(["-c", &script]).run()
}

fn project(files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::default();
    let head = "import os, pytest, time\ndef note(text): open('notes', 'a', buffering=1).write(f'{text}\\n')";
    files
        .iter()
        .for_each(|(name, source)| drop(sandbox.write(name, format!("{head}\n{source}\n"))));
    sandbox
}

#[test]
fn sweep_each_tests_last_outcome_is_reported_once() {
    const KILLED: &str = "guard --jobs 2 --record r.json --resume $LIMIT -- pytest -q";
    let resumed = format!("git init -q; echo '*' >.gitignore; {KILLED} >first; {KILLED}");
    let ways = [
        "guard --jobs 2 $LIMIT -- pytest --junitxml=r.xml",
        "guard --jobs 2 $LIMIT --retries 1 --retry-on tests-failed,signal -- python -m pytest -qs --junitxml=r.xml",
        "guard --jobs 1 $LIMIT --ranks 2 -- sh -c 'RANK=1 pytest -q & RANK=0 pytest -qq; wait'",
        "for n in 1 2; do guard --shard $n/2 --record r$n.json $LIMIT -- pytest >$n; done; guard --merge 'r?.json'",
        &resumed,
    ];
    for_seeds(5, |seed, random| {
        let way = ways[seed as usize % ways.len()];
        let grave =
            ["crash", "exit", "hang", "poison", "flaky_crash"][(seed + seed / 5) as usize % 5];
        let special = [FAILING[random.usize(..3)], grave];
        let mut special: Vec<_> =
            special.into_iter().filter(|it| *it == grave && seed < 25 || random.bool()).collect();
        special.extend(way.contains("resume").then_some("kill_guard"));
        let suite = Suite::new(random, &special);
        let limit = if special.contains(&"hang") { "--test-timeout=10s" } else { "" };
        let run = script(&suite.sandbox, suite.folder, &way.replace("$LIMIT", limit));

        let (failing, history) = (["fail", "crash", "exit", "hang"], suite.history());
        let context = format!("seed {seed}, {history:?}: {run}");
        assert_eq!(history.len(), suite.kinds.len(), "{context}");
        assert_eq!(claims(&run.json()), suite.truth(&failing), "{context}");
        let is_any = |deeds| !suite.ended_in(deeds).is_empty();
        let code = if is_any(&failing) { 1 } else { 3 * i32::from(!is_any(&["pass", "xfail"])) };
        assert_eq!(run.code, code, "{context}");
        // A kill can come between the end of a test in the other slot and its line in the journal.
        let passed_twice =
            history.values().filter(|did| did.iter().all(|it| it == "pass") && did.len() > 1);
        assert!(passed_twice.count() <= usize::from(way.contains("resume")), "{context}");
        if way.contains("r.xml") {
            let report = script(&suite.sandbox, suite.folder, "guard --report-only --junit r.xml");
            let counts = |run: &Run| claims(&run.json()).as_array().unwrap()[..4].to_vec();
            assert_eq!(counts(&report), counts(&run), "{context}");
        }
    });
}

#[test]
fn each_slot_has_its_gpu_and_a_file_builds_its_fixtures_once() {
    isolated(|| {
        let host = GpuHost::new(Interface::NvidiaSmi);
        host.describe("works\n0 -1\n0 -1");
        let source = r#"
import glob, os, pytest, time
pytestmark = pytest.mark.gpu
@pytest.fixture(scope="module", autouse=True)
def model():
    open(f"built-{os.environ['CUDA_VISIBLE_DEVICES']}", "x").close()
    while len(glob.glob("built-*")) < 2: time.sleep(0.02)
seen = []
@pytest.mark.parametrize("name", {"a", "b", "c"})
def test_each(name): seen.append(name)
def test_in_order(): assert len(seen) == 3
"#;
        ["a", "b"].iter().for_each(|name| drop(host.0.write(&format!("test_{name}.py"), source)));
        host.0.write("test_cpu.py", "def test_left_out(): assert 0");
        let mut guard = host.guard("run-phase");
        guard.args("--json --jobs auto --gpus-each 1 -- pytest -m gpu -n 2".split(' '));
        assert_eq!(expect(&guard.run(), passed(8, 0))["phases"][0]["slots"], 2);
    });
}

#[test]
fn failures_come_in_one_list_with_their_stacks_and_commands() {
    let source = "import ctypes\ndef test_crash(): ctypes.string_at(0)\ndef stuck(): print(6 * 7 * 101); time.sleep(600)\n\
        def test_hang(): stuck()\ndef test_wrong(): print('said'); assert 1 == 2\ndef test_fine(): pass";
    let sandbox = project(&[("t/test_x.py", source)]);
    let run =
        script(&sandbox, "", "ulimit -c 0; guard --test-timeout 3s --timings times -- pytest -q t");
    let result = expect(&run, failed(1, 3));
    assert_eq!(result["failures"][2]["rerun"], "pytest -q t/test_x.py::test_wrong");
    assert_eq!(result["failures"][1]["line"], 6);
    let (_, list) = run.stderr.split_once(" FAILURES ").unwrap();
    assert_eq!(run.log().matches(" FAILURES ").count(), 1, "{run}");
    for text in [
        "Segmentation fault",
        "in stuck",
        "4242",
        "still running after 3s",
        "assert 1 == 2",
        "said\n",
    ] {
        assert!(list.contains(text), "{text}: {run}");
    }
    sandbox.write(
        "t/test_large.py",
        "import pytest\n@pytest.mark.parametrize('n', range(900))\ndef test(n): pass",
    );
    let listed =
        script(&sandbox, "", "guard --list --timings times -- pytest -p no:cacheprovider t");
    let first = listed.expect_result(0, "listed").stderr.lines().next().map(str::to_owned);
    assert_eq!(first.unwrap(), "slot 0\tt/test_x.py::test_crash");
}

#[test]
fn a_crash_keeps_its_output_and_a_list_leaves_out_what_has_passed() {
    let source = "def test_fine(): print('of another')\n\
        def test_crash():\n if os.path.exists('.own/bad'): print(6 * 7); os.write(2, b'last words'); os._exit(1)";
    let sandbox = project(&[("test_x.py", source), (".own/bad", "")]);
    let guard = |before: &str, flags: &str| {
        script(
            &sandbox,
            "",
            &format!("{before} guard --record r.json --resume {flags} -- pytest -q"),
        )
    };
    let run = guard("touch .own/summary; GITHUB_STEP_SUMMARY=$PWD/.own/summary", "--ci github");
    run.expect_text("-\n42\n").expect_text("-\nlast words\n").expect_no_text("of another");
    assert!(read(sandbox.path(".own/summary")).contains("::test_fine | "), "{run}");
    guard("", "--list")
        .expect_text("slot 0\ttest_x.py::test_crash")
        .expect_text("1 test would run");
    expect(&guard("rm .own/bad;", ""), passed(2, 0));
    guard("", "--list").expect_text("0 tests would run");
}

#[test]
fn no_slot_runs_the_suite_by_itself_or_hides_a_fault() {
    let slow = "def test_a(): time.sleep(60)";
    let two = "def test_a(): pass\ndef test_b(): pass";
    let differs =
        "@pytest.mark.parametrize('n', [os.environ['CI_GUARDS_SLOT']])\ndef test_a(n): pass";
    let crashes = "@pytest.mark.parametrize('n', range(30))\ndef test_a(n): os._exit(3)";
    let late =
        "@pytest.fixture(scope='session')\ndef f():\n yield\n raise OSError\ndef test_a(f): pass";
    let own_path = "import helper\ndef test_a(): assert 'PYTEST_ADDOPTS' not in os.environ";
    let exits = "class TestA:\n def test_a(self): pytest.exit('bye')\n def test_b(self): pass";
    let own_loop = format!(
        "{two}\nclass Loop:\n @pytest.hookimpl(tryfirst=True)\n def pytest_runtestloop(self, session):\n  \
        return all(it.ihook.pytest_runtest_protocol(item=it, nextitem=None) for it in session.items)\n\
        def pytest_configure(config): config.pluginmanager.register(Loop())"
    );
    let table = [
        (slow, "sh -c 'env -i PATH=$PATH pytest -qq'", NO_EVIDENCE, "could reach"),
        (own_path, "env PYTHONPATH=src pytest -c own.ini", passed(1, 0), "1 passed"),
        (
            exits,
            "pytest",
            (1, "tests-failed", Some([0, 1, 0, 0])),
            "1 test did not run: pytest was stopped early by Exit: bye",
        ),
        (two, "sh -c 'pytest; pytest'", NO_EVIDENCE, "more than 1 pytest"),
        (&own_loop, "python -m pytest -p test_x", NO_EVIDENCE, "a loop of its own"),
        (differs, "pytest", NO_EVIDENCE, "has test_x.py::test_a["),
        (two, "sh -c 'test {each.slot} = 0 && pytest'", passed(2, 0), "slot 1 takes no further"),
        (two, "sh -c 'pytest; exit 7'", (1, "command-failed", None), "outside any test"),
        (two, "pytest -k nothing", no_tests(0), "nothing was collected"),
        ("import no_such_module", "pytest", (1, "collection-error", None), "no_such_module"),
        (late, "pytest", failed(0, 1), "OSError"),
        (crashes, "pytest", (1, "tests-failed", None), "keeps crashing"),
    ];
    for (source, command, expected, text) in table {
        let sandbox = project(&[("test_x.py", source), ("lib/helper.py", "")]);
        sandbox.write("own.ini", "[pytest]\npythonpath = lib");
        let run = script(&sandbox, "", &format!("guard --jobs 2 -- {command}"));
        expect(run.expect_text(text), expected);
    }
}

#[test]
fn a_retry_gets_a_fresh_process_and_a_skip_clears_nothing() {
    let source = "def first(name): return not os.path.exists(name) and open(name, 'w')\n\
        def test_flaky(): note(os.getpid()); assert not first('a')\n\
        def test_gone():\n assert not first('b')\n pytest.skip()";
    let sandbox = project(&[("test_x.py", source)]);
    let run = script(
        &sandbox,
        "",
        "guard --jobs 1 --retries 2 --retry-on tests-failed -- pytest --junitxml=r.xml",
    );
    let report = script(&sandbox, "", "guard --report-only --junit r.xml");
    expect(&report, (1, "tests-failed", Some([1, 1, 0, 1])));
    let result = expect(&run, (1, "tests-failed", Some([1, 1, 0, 1])));
    assert_eq!(result["flaky_tests"], json!(["test_x.py::test_flaky"]));
    let notes = read(sandbox.path("notes"));
    assert!(matches!(notes.lines().collect::<Vec<_>>()[..], [first, second] if first != second));
}

#[test]
fn one_slot_keeps_pytests_order_and_outlasts_a_process_that_hangs_on_its_way_out() {
    let model =
        "@pytest.fixture(scope='session', params='xy')\ndef model(request): note(request.param)";
    let poison = "import atexit\ndef test_1():\n atexit.register(time.sleep, 600)\n raise OSError('NCCL error')";
    let sandbox = project(&[
        ("conftest.py", model),
        ("test_a.py", "def test_1(model): note('a')"),
        ("test_b.py", "def test_1(model): note('b')\ndef test_2(model): note('c')"),
        ("test_c.py", &format!("{poison}\ndef test_2(): note('d')")),
    ]);
    let run = script(&sandbox, "", "guard --test-timeout 2s -- sh -c 'python -m pytest -q'");
    assert_eq!(
        expect(&run, failed(7, 1))["failures"][0]["rerun"],
        "python -m pytest -q test_c.py::test_1"
    );
    assert_eq!(read(sandbox.path("notes")).replace('\n', ""), "xabcyabcd");
}

#[test]
fn the_coverage_of_all_slots_is_one_in_spite_of_a_crash() {
    let test = |name| format!("import kernels\ndef test_it(): kernels.{name}()");
    let crash = test("b") + "\ndef test_crash(): os._exit(1)";
    for run in [
        "coverage run --include kernels.py -m pytest",
        "pytest -p pytest_cov --cov kernels --cov-fail-under 100",
    ] {
        let sandbox = project(&[("test_a.py", &test("a")), ("test_b.py", &crash)]);
        sandbox.write("kernels.py", "def a():\n return 1\ndef b():\n return 2\n");
        let path = format!("PATH={}:$PATH", repo().join(".tools/coverage/bin").display());
        let guarded = script(&sandbox, "", &format!("{path} guard --jobs 2 -- {run}"));
        expect(guarded.expect_no_text("not reached"), failed(2, 1));
        script(&sandbox, "", &format!("{path} coverage report --fail-under 100")).expect_exit(0);
    }
}

#[test]
fn the_plugin_works_in_the_oldest_python_and_pytest() {
    let source = "def test_a(): pass\ndef test_b(): assert 0\ndef test_c(): os._exit(0)";
    let (sandbox, pytest) =
        (project(&[("test_x.py", source)]), repo().join(".tools/oldest/bin/pytest"));
    for (flags, expected) in [("", failed(1, 1)), ("--jobs 1 --junit r.xml", failed(1, 2))] {
        let command = format!("guard {flags} -- {} -qq --junitxml=r.xml", pytest.display());
        expect(&script(&sandbox, "", &command), expected);
    }
}

#[test]
fn flags_that_cannot_work_test_by_test_are_refused() {
    let table = [
        ("--jobs 2 --no-plugin -- pytest", "need a pytest command"),
        ("--jobs 2 -- pytest {}", "{} needs --each"),
        ("--jobs 2 --preload torch -- pytest", "need --each"),
        ("--each a --test-timeout 1s -- pytest {}", "--timeout bounds each item"),
    ];
    for (flags, text) in table {
        in_folder(&Sandbox::default())
            .args(flags.split(' '))
            .run()
            .expect_exit(2)
            .expect_text(text);
    }
}

#[test]
fn a_long_output_is_never_cut_inside_a_word() {
    let source = r#"
WORDS = " ".join(["<a-secret-of-23-letters>"] * 20_000)
def test_fails(): print(WORDS); assert False
def test_crashes(): print(WORDS, flush=True); os.abort()"#;
    let run = script(&project(&[("test_it.py", source)]), "", "guard --jobs 1 -- pytest -q");
    let log = run.expect_exit(1).log();
    let is_part =
        |word: &&str| word.starts_with("<a-s") != word.ends_with("rs>") && word.len() < 24;
    assert!(log.matches("<a-secret-of-23-letters>").count() > 10_000, "{run}");
    assert_eq!(log.split_whitespace().find(is_part), None);
}

#[test]
fn no_process_overwrites_the_report_of_another() {
    // Each test waits for the other, so that both slots get one.
    let test = |own, other| {
        format!(
            "import logging\ndef test_{own}(benchmark):\n open('{own}', 'w')\n while not os.path.exists('{other}'): time.sleep(0.01)\n logging.warning('from {own}')\n benchmark.pedantic(int)"
        )
    };
    let sandbox = project(&[("test_a.py", &test("a", "b")), ("test_b.py", &test("b", "a"))]);
    sandbox.write("pytest.ini", "[pytest]\nlog_file = run.log");
    sandbox.write("run-2.log", "the user's own");
    let pytest = repo().join(".tools/coverage/bin/pytest");
    let run = format!("{} -p pytest_benchmark.plugin --benchmark-json b.json", pytest.display());
    expect(&script(&sandbox, "", &format!("guard --jobs 2 -- {run}")), passed(2, 0));
    let report: serde_json::Value = serde_json::from_str(&read(sandbox.path("b.json"))).unwrap();
    let results = report["benchmarks"].as_array().unwrap();
    let mut names = Vec::from_iter(results.iter().map(|it| it["name"].as_str().unwrap()));
    names.sort();
    assert_eq!(names, ["test_a", "test_b"]);
    sandbox.write("test_c.py", "def test_it(): pass");
    script(&sandbox, "", "guard --jobs 1 --list -- pytest test_c.py").expect_exit(0);
    let logs = read(sandbox.path("run.log")) + &read(sandbox.path("run-3.log"));
    assert!(logs.contains("from a") && logs.contains("from b"), "{logs}");

    expect(&script(&sandbox, "", "guard --jobs 1 -- pytest test_c.py"), passed(1, 0));
    assert!(!sandbox.path("run-3.log").exists());
    assert_eq!(read(sandbox.path("run-2.log")), "the user's own");
}

#[test]
fn a_benchmark_outlives_its_process_and_the_next_one_needs_none() {
    let source = "def test_a(benchmark): benchmark.pedantic(int)
def test_b():
 if not os.path.exists('notes'): note(1); os._exit(1)";
    let sandbox = project(&[("test_a.py", source)]);
    let pytest = repo().join(".tools/coverage/bin/pytest");
    let run = format!(
        "guard --jobs 1 --retries 1 --retry-on tests-failed -- {} -p pytest_benchmark.plugin --benchmark-json b.json -W error::pytest_benchmark.logger.PytestBenchmarkWarning",
        pytest.display()
    );
    expect(&script(&sandbox, "", &run), (0, "tests-passed", Some([2, 0, 0, 1])));
    assert!(read(sandbox.path("b.json")).contains("test_a.py::test_a"));
}

#[test]
fn a_resumed_run_still_sees_a_required_line() {
    let source = "def test_a(): print('on the GPU')\ndef test_b(): assert os.path.exists('mended')";
    let run = "guard --record r.json --resume --require-log GPU -- pytest";
    let twice = format!("{run} >first; touch mended; {run}");
    expect(&script(&project(&[("test_a.py", source)]), "", &twice), passed(2, 0));
}

#[test]
fn tests_whose_names_differ_only_in_a_secret_stay_apart() {
    let source = "@pytest.mark.parametrize('key', ['abcdefgh12345', 'zyxwvuts98765'])
def test_it(key): assert key[0] == 'z' or os.path.exists('mended')";
    for (flags, item) in [("--jobs 1", ""), ("--each-test test_a.py", "{}")] {
        let sandbox = project(&[("test_a.py", source)]);
        let secrets = "export A_TOKEN=abcdefgh12345 B_TOKEN=zyxwvuts98765";
        let run = format!("{secrets}; guard {flags} --record r.json --resume -- pytest {item}");
        expect(&script(&sandbox, "", &format!("{run} >first; {run}")), failed(1, 1));
        let merged = format!("touch mended; {run} >last; guard --merge r.json");
        expect(&script(&sandbox, "", &merged), passed(2, 0));
    }
}

#[test]
fn an_outer_guard_counts_a_test_that_crashed_in_a_slot() {
    let source = "def test_a(): pass\ndef test_b(): os._exit(1)\ndef test_c(): pass";
    let run = r#"guard -- "$GUARD" --jobs 1 -- pytest"#;
    expect(&script(&project(&[("test_a.py", source)]), "", run), failed(2, 1));
}

#[test]
fn a_scripts_default_for_the_python_path_holds() {
    let sandbox = project(&[("test_a.py", "import kernels\ndef test_it(): pass")]);
    sandbox.write("src/kernels.py", "");
    sandbox.write("test.sh", "PYTHONPATH=${PYTHONPATH:-src} pytest");
    sandbox.write("ci/all", "bash ci/inner");
    sandbox.write("ci/inner", "[ -z \"$PYTHONPATH\" ] && export PYTHONPATH=src; pytest");
    for run in [
        "-- bash test.sh",
        "-- bash ci/all",
        "-- sh -c \"$(cat test.sh)\"",
        "--jobs 2 -- bash test.sh",
    ] {
        expect(&script(&sandbox, "", &format!("unset PYTHONPATH; guard {run}")), passed(1, 0));
    }
}

#[test]
fn too_little_coverage_is_named() {
    let sandbox = project(&[("test_a.py", "def test_it(): pass")]);
    let pytest = repo().join(".tools/coverage/bin/pytest");
    let run = format!(
        "guard --jobs 1 -- {} -p pytest_cov --cov . --cov-fail-under 100",
        pytest.display()
    );
    sandbox.write("unused.py", "print()");
    let result = expect(&script(&sandbox, "", &run), (1, "command-failed", Some([1, 0, 0, 0])));
    assert!(
        result["message"].as_str().unwrap().contains("coverage of 100% not reached"),
        "{result}"
    );
}

#[test]
fn a_slots_coverage_is_readable_from_its_start_and_a_limit_needs_every_test() {
    let source = "import coverage, sqlite3
def test_it():
 share = coverage.Coverage.current()._collector.covdata.data_filename()
 assert share.endswith('.share') and sqlite3.connect(share).execute('select * from coverage_schema').fetchone()";
    let (sandbox, pytest) =
        (project(&[("test_a.py", source)]), repo().join(".tools/coverage/bin/pytest"));
    let run = format!(
        "guard --jobs 1 --record r.json --resume -- {} -p pytest_cov --cov . --cov-fail-under 50",
        pytest.display()
    );
    expect(&script(&sandbox, "", &run), passed(1, 0));
    expect(
        script(&sandbox, "", &run).expect_text("needs the coverage of every test"),
        passed(1, 0),
    );
}

#[test]
fn a_resumed_run_is_held_to_a_coverage_limit_from_any_settings() {
    let (tools, cov) = (repo().join(".tools/coverage/bin"), "pytest -p pytest_cov --cov kernels");
    let limit = "[report]\nfail_under = 100";
    let table = [
        (".coveragerc", limit, cov, true),
        (".coveragerc", limit, "sh -c 'coverage run -m pytest && coverage report'", true),
        ("pytest.ini", "[pytest]\naddopts = --cov-fail-under 100", cov, true),
        (".coveragerc", "", cov, false),
    ];
    for (file, settings, command, is_afresh) in table {
        let sandbox = project(&[("test_a.py", "import kernels\ndef test_it(): kernels.run()")]);
        sandbox.write("kernels.py", "def run():\n return");
        sandbox.write(file, settings);
        let run = format!(
            "PATH={}:$PATH; guard --jobs 1 --record r.json --resume -- {command}",
            tools.display()
        );
        expect(&script(&sandbox, "", &run), passed(1, 0));
        let again = script(&sandbox, "", &run);
        expect(&again, passed(1, 0));
        again.expect_text(if is_afresh {
            "coverage of every test"
        } else {
            "1 test passed before"
        });
        script(&sandbox, "", "guard --merge r.json").expect_exit(0);
    }
}

#[test]
fn a_cancelled_items_report_adds_no_test() {
    let source = "def test_a(): pass\ndef test_b(): os.kill(int(open('.own/guard').read()), 2); time.sleep(30)";
    let run = "guard --each test_a.py --junit r.xml -- pytest {} --junitxml r.xml";
    expect(
        &script(&project(&[("test_a.py", source)]), "", run),
        (130, "cancelled", Some([1, 0, 0, 0])),
    );
}

#[test]
fn the_plugin_is_no_part_of_the_coverage_data() {
    let path = format!("PATH={}:$PATH", repo().join(".tools/coverage/bin").display());
    for run in [
        "-- coverage run -m pytest",
        "--jobs 1 -- coverage run -m pytest",
        "--jobs 1 -- pytest -p pytest_cov --cov",
    ] {
        let sandbox = project(&[("test_a.py", "def test_it(): note(1)")]);
        let report = format!("{path}; guard {run} >/dev/null && coverage report");
        let report = script(&sandbox, "", &report);
        assert_eq!(report.expect_exit(0).stdout.matches(".py ").count(), 1, "{report}");
    }
}

#[test]
fn a_hook_before_pytests_loop_is_called() {
    let sandbox = project(&[
        ("conftest.py", "def pytest_runtestloop(): os.environ['STRICT'] = '1'"),
        ("test_a.py", "def test_it(): assert 'STRICT' not in os.environ"),
    ]);
    expect(&script(&sandbox, "", "guard --jobs 1 -- pytest"), failed(0, 1));
}

#[test]
fn a_resumed_run_trusts_no_pass_after_a_failure_outside_the_tests_or_with_another_server() {
    let sandbox = project(&[("test_a.py", "def test_it(): note(1); print('LEAK')")]);
    let serve = |word| format!("--serve 'echo {word}; sleep 60' --ready log:up -- pytest");
    for (first, second, code) in [
        ("--forbid-log LEAK -- pytest -s", None, 1),
        ("-- sh -c 'rm -f notes; pytest; ! test -e notes'", None, 1),
        (&*serve("up"), Some(&*serve("up again")), 0),
    ] {
        let run = |words| script(&sandbox, "", &format!("guard --record r.json --resume {words}"));
        run(first).expect_exit(code);
        run(second.unwrap_or(first)).expect_exit(code).expect_text("starting afresh");
    }
}

#[test]
fn an_inner_merge_adds_no_tests_and_a_report_of_a_part_is_red() {
    let sandbox =
        project(&[("test_a.py", "def test_it(): pass"), ("test_b.py", "def test_it(): pass")]);
    let shards = "for n in 1 2; do $GUARD --shard $n/2 --record $n.json -- pytest; done; $GUARD --merge \\?.json";
    expect(&script(&sandbox, "", &format!("guard -- bash -ec '{shards}'")), passed(2, 0));

    sandbox.write(
        "test_b.py",
        "import os, time\ndef test_it(): os.kill(int(open('.own/guard').read()), 15); time.sleep(60)",
    );
    script(&sandbox, "", "guard --jobs 1 -- pytest --junitxml r.xml").expect_exit(143);
    script(&sandbox, "", "guard --report-only --junit r.xml")
        .expect_exit(1)
        .expect_text("1 test did not run");
}

#[test]
fn a_doctests_message_is_what_went_wrong() {
    let sandbox = Sandbox::default();
    sandbox.write("m.py", "def f():\n    \'\'\'\n    >>> 1 / 0\n    \'\'\'\n");
    let run = script(&sandbox, "", "guard --jobs 1 -- pytest --doctest-modules");
    run.expect_exit(1).expect_text("tests-failed: UNEXPECTED EXCEPTION: ZeroDivisionError");
}
