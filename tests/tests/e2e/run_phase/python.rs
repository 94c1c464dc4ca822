//! `--each-test` and `--preload`, with real pytest.

use ci_guards_tests::{Run, Sandbox, Start, command, is_alive, isolated, read};
use serde_json::json;

use super::{NO_EVIDENCE, column, expect, in_folder, passed};

fn run(sandbox: &Sandbox, flags: &[&str], command: &[&str]) -> Run {
    let mut guard = in_folder(sandbox);
    guard.env("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1").env("PYTHONPATH", sandbox.root());
    guard.arg("--json").args(flags).arg("--").args(command).run()
}

#[test]
fn each_test_lists_ids_that_work_from_this_folder() {
    let sandbox = Sandbox::default();
    sandbox.write("pytest.ini", "[pytest]\naddopts = -vv\nmarkers = alone");
    let tests = "import pytest, warnings
warnings.warn('see t/test_a.py::test_ghost')
@pytest.mark.alone
@pytest.mark.parametrize('p', ['a b', 'c::d'])
def test_a(p): pass
def test_other(): assert False";
    sandbox.write("sub/t/test_a.py", tests);
    sandbox.write("sub/t/test_gpu.py", "import pytest\npytest.importorskip('torch_x')");
    let each = |arguments: &str| {
        let flags = ["--working-directory=sub", "--each-test", arguments, "--jobs=2"];
        run(&sandbox, &flags, &["python", "-m", "pytest", "{}"])
    };
    let result = expect(each("-m alone t").expect_text("could not import 'torch_x'"), passed(2, 1));
    assert_eq!(
        column(&result, "item"),
        json!(["t/test_a.py::test_a[a b]", "t/test_a.py::test_a[c::d]", "t/test_gpu.py"])
    );
    each("-k 'no and such' t").expect_result(3, "no-tests");
    expect(each("renamed").expect_text("not found: renamed"), NO_EVIDENCE);
    sandbox.write("sub/t/test_broken.py", "import torch_x");
    each("-m alone t")
        .expect_result(1, "collection-error")
        .expect_text("No module named 'torch_x'");
}

#[test]
fn a_preloaded_item_is_a_fresh_process_that_skips_the_import() {
    isolated(|| {
        let sandbox = Sandbox::default();
        sandbox.write("heavy.py", "open('imports', 'a').write('.')\nprint('imported')\nusers = []");
        let test = |name: &str, body: &str| {
            let head = "import heavy, os, subprocess, sys, time\ndef test_it():\n    assert not heavy.users\n    heavy.users.append(1)";
            let own =
                format!("assert os.environ['CI_GUARDS_EACH'] == sys.argv[-1] == 'test_{name}.py'");
            sandbox.write(&format!("test_{name}.py"), format!("{head}\n    {own}\n    {body}"));
        };
        test("a", "pass");
        test("b", "assert False");
        test("c", "os.kill(os.getpid(), 9)");
        test(
            "d",
            "open('child', 'w').write(str(subprocess.Popen(['setsid', 'sleep', '100']).pid))",
        );
        let commands: [&[&str]; 2] = [
            &["python", "-u", "-m", "pytest", "{}"],
            &["bash", "-eo", "pipefail", "-c", "pytest -k 'it or (x)' {}\n"],
        ];
        for command in commands {
            sandbox.write("imports", "");
            let run = run(&sandbox, &["--each=test_*.py", "--preload=heavy,json"], command);
            let result =
                expect(run.expect_no_text("imported"), (1, "tests-failed", Some([2, 1, 0, 0])));
            assert_eq!(
                (column(&result, "exit_code"), column(&result, "signal")),
                (json!([0, 1, null, 0]), json!([null, null, 9, null]))
            );
            assert!(
                read(sandbox.path("imports")) == "." && !is_alive(&read(sandbox.path("child"))),
                "{run}"
            );
        }
        test("a", "time.sleep(100)");
        run(&sandbox, &["--each=test_a.py", "--preload=heavy", "--timeout=1"], &["pytest", "{}"])
            .expect_result(1, "timeout");
    });
}

#[test]
fn items_run_cold_if_the_interpreter_cannot_serve() {
    isolated(|| {
        let sandbox = Sandbox::default();
        sandbox.write("test_a.py", "def test_it(): pass");
        sandbox.write("threaded.py", "import threading\nthreading.Timer(99, print).start()");
        sandbox.write("piped.py", "import os\nos.pipe()");
        sandbox.write("stuck.py", "import time\ntime.sleep(99)");
        let start = "subprocess.Popen(['setsid', 'sleep', '99']).pid";
        sandbox.write(
            "parent.py",
            format!("import subprocess\nopen('child', 'w').write(str({start}))"),
        );
        sandbox.write("eager.py", "device = open('/dev/nvidia0')");
        let own_dev = "mount -t tmpfs none /dev; touch /dev/nvidia0; mknod -m 666 /dev/null c 1 3";
        command("bash").args(["-ec", own_dev]).run().expect_exit(0);
        let table: [(_, &[&str], _); 6] = [
            ("--preload=absent", &["pytest", "{}"], "`import absent` failed"),
            ("--preload=eager", &["pytest", "{}"], "opened /dev/nvidia0"),
            ("--preload=threaded", &["pytest", "{}"], "started the thread"),
            ("--preload=piped", &["pytest", "{}"], "left pipe:"),
            ("--preload=parent", &["pytest", "{}"], "started a process"),
            ("--preload=json", &["bash", "-c", "pytest {} | cat"], "not a plain `pytest"),
        ];
        for (flag, command, why) in table {
            expect(
                run(&sandbox, &["--each=test_*.py", flag], command)
                    .expect_text("starts a new interpreter")
                    .expect_text(why),
                passed(1, 0),
            );
        }
        assert!(!is_alive(&read(sandbox.path("child"))));
        run(&sandbox, &["--each=test_*.py", "--preload=stuck", "--timeout=3"], &["pytest", "{}"])
            .expect_text("did not answer in time")
            .expect_within(30);
    });
}

#[test]
fn a_preloaded_module_is_what_a_cold_import_would_give() {
    const LIBRARY: &str = "import os, sys, tempfile, warnings
sys.path.append('site')
import dependency
CHECKS, SLOT = os.environ.get('CHECKS'), os.environ.get('CACHE')
os.environ.setdefault('MODE', 'fast')
SETTINGS = os.path.exists('settings') and open('settings').read()
scratch = tempfile.TemporaryDirectory()
warnings.warn('old', FutureWarning)";
    // A conftest, what the test then expects, and why the items run cold.
    let table = [
        (
            "os.environ['OTHER'] = '1'",
            "library.SLOT == 'slot-0' and os.environ['MODE'] == 'fast'",
            "",
        ),
        ("os.environ['CHECKS'] = '1'", "library.CHECKS", "its own CHECKS"),
        ("os.environ.setdefault('MODE', 'safe')", "os.environ['MODE'] == 'safe'", "its own MODE"),
        (
            "sys.path.insert(0, 'src')",
            "library.dependency.IS_NEW",
            "finds dependency in another place",
        ),
        ("sys.modules['dependency'] = os", "library.dependency is os", "its own module dependency"),
        ("open('settings', 'w').write('newer')", "library.SETTINGS == 'newer'", "settings changes"),
        (
            "def pytest_configure(config): config.addinivalue_line('filterwarnings', 'error')",
            "False",
            "warn with",
        ),
    ];
    for (conftest, expected, why) in table {
        let sandbox = Sandbox::default();
        let files = [
            ("library.py", LIBRARY),
            ("site/dependency.py", "IS_NEW = False"),
            ("src/dependency.py", "IS_NEW = True"),
            ("settings", "old"),
            ("conftest.py", &format!("import os, sys\n{conftest}")),
            ("test_1.py", &format!("import library, os, sys
def test_it():
    sys.stderr.reconfigure(encoding='utf-8')
    open(library.scratch.name + '/kernel', 'x').close()
    assert {expected}")),
            (".ci-guards.yml", "version: 1
phases:
  p: {each-from: echo test_1.py; echo test_1.py, env: {CACHE: 'slot-{each.slot}'}, preload: library}"),
        ];
        files.iter().for_each(|(name, text)| drop(sandbox.write(name, text)));
        let run = run(&sandbox, &["--phase=p"], &["pytest", "-qs", "{}"]);
        match expected {
            "False" => expect(&run, (1, "collection-error", None)),
            _ => expect(&run, passed(2, 0)),
        };
        assert_eq!(run.stderr.contains("--preload has no effect"), !why.is_empty(), "{run}");
        run.expect_text(why);
    }
}

#[test]
fn one_process_for_each_test_or_file_gives_the_verdict_of_one_pytest() {
    let sandbox = Sandbox::default();
    sandbox.write("test_cpu.py", "def test_cpu(): pass");
    let tests = "import pytest
@pytest.mark.parametrize('case', {('fp16',), ('bf16',), ('fp32',), ('int8',)})
def test_gpu(case): open('ran', 'a').write(case[0])
@pytest.mark.skip(reason='slow')
def test_gpu_skipped(): pass
@pytest.mark.xfail
def test_gpu_known(): assert False";
    sandbox.write("test_a.py", tests);
    for listing in ["--each-test=.", "--each=test_*.py"] {
        sandbox.write("ran", "");
        let run = run(&sandbox, &[listing, "--jobs=2"], &["pytest", "-k", "gpu", "{}"]);
        expect(run.expect_text("ok: all deselected"), passed(4, 2));
        let ran = read(sandbox.path("ran"));
        assert!(["fp16", "bf16", "fp32", "int8"].iter().all(|case| ran.contains(case)), "{ran}");
    }
    run(&sandbox, &["--each=test_cpu.py"], &["pytest", "-k", "gpu", "{}"])
        .expect_result(3, "no-tests");
}
