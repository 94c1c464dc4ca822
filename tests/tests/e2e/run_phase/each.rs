//! One process for each file or line.

use ci_guards_tests::{Run, Sandbox, Start, bin_dir, command, isolated, read};
use serde_json::json;

use super::{GUARD, NO_EVIDENCE, PASS, column, expect, in_folder, passed, phase};

const PASSING: &str = "def test_a(): pass\n";

fn each_file(sandbox: &Sandbox, flags: &[&str]) -> Run {
    let command = ["--", "pytest", "--junitxml=r.xml", "{}"];
    in_folder(sandbox).args(["--json", "--each", "t/test_*.py"]).args(flags).args(command).run()
}

#[test]
fn a_file_that_collects_nothing_makes_the_phase_red_and_is_labelled() {
    let sandbox = Sandbox::default();
    sandbox.write("t/test_a b.py", PASSING);
    sandbox.write("t/test_z.py", PASSING);
    for flags in [&[][..], &["--junit", "r.xml"]] {
        let result = expect(&each_file(&sandbox, flags), passed(2, 0));
        assert_eq!(column(&result, "item"), json!(["t/test_a b.py", "t/test_z.py"]));
    }
    sandbox.write("t/test_empty.py", "");
    sandbox.write("t/test_gpu.py", "import pytest\npytest.importorskip('torch_x')");
    let run = each_file(&sandbox, &["--empty-ok", "--junit", "r.xml"]);
    run.expect_text("t/test_empty.py  no-tests: collected nothing")
        .expect_text("t/test_gpu.py    no-tests: all skipped");
    let result = expect(&run, (1, "no-tests", Some([2, 0, 1, 0])));
    assert_eq!(column(&result, "exit_code"), json!([0, 5, 5, 0]));
}

#[test]
fn the_worst_process_decides_and_the_rest_still_run() {
    let script =
        format!("case {{}} in fails) exit 1;; hangs) sleep 60;; silent) ;; *) {PASS};; esac");
    let run = |items: &str| {
        phase(
            &Sandbox::default(),
            &["--each-from", &format!("printf '%s\\n' {items}"), "--timeout=2"],
            &script,
        )
        .run()
    };
    let result = expect(&run("hangs fails ok"), (1, "timeout", Some([2, 0, 0, 0])));
    assert_eq!(column(&result, "reason"), json!(["timeout", "command-failed", "tests-passed"]));
    expect(&run("fails silent"), NO_EVIDENCE);
}

#[test]
fn an_empty_scope_and_an_unreadable_one_differ() {
    isolated(|| {
        let sandbox = Sandbox::default();
        expect(each_file(&sandbox, &["--empty-ok"]).expect_text("No such file"), NO_EVIDENCE);
        sandbox.folder("t");
        each_file(&sandbox, &[]).expect_result(3, "no-tests");

        sandbox.write("t/test_a.py", PASSING);
        each_file(&sandbox, &["--each", "t/gpu_*.py", "--empty-ok"]).expect_result(1, "no-tests");
        command("chmod").arg("0").arg(sandbox.folder("t/locked")).run().expect_exit(0);
        let mut unprivileged = command("setpriv");
        unprivileged
            .current_dir(sandbox.root())
            .args(["--bounding-set", "-dac_override,-dac_read_search"]);
        // The checkout may be another user's, and closed.
        command("install").arg(bin_dir().join(GUARD)).arg(sandbox.root()).run().expect_exit(0);
        let run = unprivileged
            .arg(sandbox.path(GUARD))
            .args(["--json", "--each", "t/**/*.py", "--", "touch", "{}.ran"])
            .run();
        expect(run.expect_text("Permission denied").expect_text("t/locked"), NO_EVIDENCE);
        assert!(!sandbox.path("t/test_a.py.ran").exists());
    });
}

#[test]
fn each_from_takes_lines_only_from_a_script_that_succeeded() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "test_x.py",
        "import pytest\n@pytest.mark.parametrize('p', ['a b', 'c'])\ndef test_a(p): pass",
    );
    let run = |lister: &str| {
        in_folder(&sandbox).args(["--json", "--each-from", lister, "--", "pytest", "{}"]).run()
    };
    let result =
        expect(&run("pytest --collect-only -q | grep :: | sed 's/$/\\r\\n/'"), passed(2, 0));
    assert_eq!(column(&result, "item"), json!(["test_x.py::test_a[a b]", "test_x.py::test_a[c]"]));
    run("echo").expect_result(3, "no-tests");
    expect(run(r"printf '%s\0' 1 2 3").expect_text("not lines of UTF-8 text"), NO_EVIDENCE);
    expect(
        run("(echo test_x.py; echo broke >&2; exit 2) | sort").expect_text("> broke"),
        NO_EVIDENCE,
    );
}

#[test]
fn an_item_is_one_word_in_whichever_way_a_shell_is_started() {
    let sandbox = Sandbox::default();
    sandbox.write("a b;touch hacked;.t", "x");
    let script = r#"cat "$(realpath {})" >>seen"#;
    let shells: [&[&str]; 4] = [
        &["bash", "-c", "--"],
        &["sh", "-c", "-e"],
        &["env", "bash", "-c", "-o", "pipefail"],
        &["flock", "lock", "-c"],
    ];
    for shell in shells {
        in_folder(&sandbox)
            .args(["--each=*.t", "--no-tests", "--"])
            .args(shell)
            .arg(script)
            .run()
            .expect_exit(0);
    }
    phase(&sandbox, &["--each=*.t", "--no-tests"], "eval cat {}")
        .run()
        .expect_exit(1)
        .expect_text("could run as code");
    assert_eq!(
        (read(sandbox.path("seen")), sandbox.path("hacked").exists()),
        ("x".repeat(4), false)
    );
}

#[test]
fn a_files_name_is_never_code_or_a_flag() {
    let sandbox = Sandbox::default();
    let names = ["$(touch hacked) '\".t", "-rf.t", "a\n::error::b.t"];
    names.iter().for_each(|name| drop(sandbox.write(name, "x")));
    let run = phase(&sandbox, &["--each", "*.t", "--no-tests"], r#"cat {} "{}" '{}' >>seen"#).run();
    assert_eq!(ci_guards_tests::github::commands(run.expect_exit(0)), []);
    assert_eq!(
        (read(sandbox.path("seen")), sandbox.path("hacked").exists()),
        ("x".repeat(9), false)
    );
}

#[test]
fn a_listed_line_stays_a_name_or_is_refused() {
    let sandbox = Sandbox::default();
    sandbox.write("--version", "x");
    sandbox.write("@list", "y");
    let lister = r"printf '%s\n' --version @list --help";
    let run = phase(&sandbox, &["--each-from", lister, "--no-tests"], "cat {} >>seen").run();
    run.expect_exit(1).expect_text("could read it as a flag");
    assert_eq!(read(sandbox.path("seen")), "xy");
}

#[test]
fn a_glob_misses_no_folder_that_is_linked_or_named() {
    let sandbox = Sandbox::default();
    for file in ["t/cpu/a.py", "shared/b.py"] {
        sandbox.write(file, "");
    }
    for (link, target) in [("t/gpu", "../shared"), ("shared/back", "../t"), ("t/data", "gone")] {
        std::os::unix::fs::symlink(target, sandbox.path(link)).unwrap();
    }
    let each = |glob| phase(&sandbox, &["--no-tests", "--each", glob], ": {}").run();
    for glob in ["t/**/*.py", "t/{cpu,gpu}/*.{py,cu}"] {
        assert_eq!(
            column(&each(glob).expect_exit(0).json(), "item"),
            json!(["t/cpu/a.py", "t/gpu/b.py"])
        );
    }
    each("t/**/*.py").expect_text("t/data is a link to gone");
    expect(each("t/{cpu,tpu}/*.py").expect_text("t/tpu/"), NO_EVIDENCE);
    each("t/{cpu,gpu}/a*.py").expect_result(1, "no-tests").expect_text("t/gpu/a*.py");
}

#[test]
fn a_list_may_have_comments_and_has_a_limit() {
    let sandbox = Sandbox::default();
    for file in ["a.py", "#b.py"] {
        sandbox.write(file, "");
    }
    sandbox.write("list", "\u{feff}# slow first\r\n  #a.py\r\na.py  # 5 min\r#b.py\r\na.py::t[1 # 2] # why\r\nshard #7");
    let each = |lister| phase(&sandbox, &["--no-tests", "--each-from", lister], ": {}").run();
    let result = each("cat list").expect_exit(0).expect_text("left out 2 comments").json();
    assert_eq!(column(&result, "item"), json!(["a.py", "#b.py", "a.py::t[1 # 2]", "shard #7"]));
    expect(each("seq 200001").expect_text("more than 200000 lines"), NO_EVIDENCE);
}
