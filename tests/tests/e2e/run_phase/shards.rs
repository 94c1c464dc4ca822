//! `--timings`, `--shard`, `--record` and `--merge`.

use ci_guards_tests::git::in_repository;
use ci_guards_tests::{Run, Sandbox, Start, eventually, read, repo};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{PASS, column, expect, in_folder, passed, phase};

const ITEMS: &str = "--each-from=printf '%s\\n' a b c d e";

fn shard(sandbox: &Sandbox, number: u32, count: u32, flags: &[&str], script: &str) -> Run {
    let own = [format!("--shard={number}/{count}"), format!("--record=records/{number}.json")];
    let flags = [&[ITEMS, &own[0], &own[1]], flags].concat();
    phase(sandbox, &flags, &format!("echo {{}} >>ran; {script}")).run()
}

fn merge(sandbox: &Sandbox, flags: &[&str]) -> Run {
    in_folder(sandbox).args(["--json", "--merge=records/*.json"]).args(flags).run()
}

fn timed_items(sandbox: &Sandbox) -> Vec<String> {
    let timings: Value = serde_json::from_str(&read(sandbox.path("timings.json"))).unwrap();
    timings["seconds"].as_object().unwrap().keys().cloned().collect()
}

#[test]
fn the_merge_is_green_only_when_every_shard_has_passed() {
    let sandbox = Sandbox::default();
    merge(&sandbox, &[]).expect_result(4, "record-unreadable");
    sandbox.folder("records");
    merge(&sandbox, &[]).expect_result(4, "record-missing").expect_text("no record matches");
    for number in 1..=6 {
        shard(&sandbox, number, 7, &["--timings=timings.json", "--min-passed=10"], PASS)
            .expect_exit(0);
    }
    merge(&sandbox, &["--timings=timings.json"])
        .expect_result(4, "record-missing")
        .expect_text("shard 7/7");
    assert!(!sandbox.path("timings.json").exists());
    shard(&sandbox, 7, 7, &[], PASS).expect_result(0, "empty-shard");
    expect(
        merge(&sandbox, &["--timings=timings.json"]).expect_text("5 items in 7 shards"),
        passed(10, 0),
    );
    assert_eq!(
        (timed_items(&sandbox).concat(), read(sandbox.path("ran")).len()),
        ("abcde".to_owned(), 10)
    );
    merge(&sandbox, &["--min-passed=11"]).expect_result(1, "too-few-tests");

    shard(&sandbox, 1, 7, &[], "echo 'FAILED t.py::test_x - no'; echo '== 1 failed in 0.01s =='")
        .expect_exit(1);
    expect(&merge(&sandbox, &[]), (1, "tests-failed", Some([8, 1, 0, 0])));
    sandbox.write(
        "timings.json",
        r#"{"version": 1, "seconds": {"a": 5, "b": 4, "c": 3, "d": 2, "e": 1}}"#,
    );
    shard(&sandbox, 1, 7, &["--timings=timings.json"], PASS).expect_exit(0);
    merge(&sandbox, &[]).expect_result(4, "record-mismatch").expect_text("different timings");
}

#[test]
fn the_merge_refuses_records_of_another_run_or_commit() {
    let sandbox = Sandbox::default();
    type Variables<'a> = &'a [(&'a str, &'a str)];
    let record = |variables: Variables, flags: &[&str]| {
        let mut guard = phase(
            &sandbox,
            &[&[ITEMS, "--record=1.json"], flags].concat(),
            ": {}; echo '== 1 passed in 0.01s =='",
        );
        guard.envs(variables.iter().copied()).run().expect_exit(0);
    };
    let merge = |variables: Variables, flags: &[&str]| {
        let mut guard = in_folder(&sandbox);
        guard.args(["--json", "--merge=1.json"]).args(flags).envs(variables.iter().copied()).run()
    };
    let github = |id| [("GITHUB_ACTIONS", "true"), ("GITHUB_RUN_ID", id)];
    let gitlab = |id| [("GITLAB_CI", "true"), ("CI_PIPELINE_ID", id)];
    let buildkite = |id| [("BUILDKITE", "true"), ("BUILDKITE_BUILD_ID", id)];
    let jenkins = |id| [("JENKINS_URL", "http://ci.test"), ("BUILD_TAG", id)];
    for system in [&github as &dyn Fn(_) -> _, &gitlab, &buildkite, &jenkins] {
        record(&system("7"), &[]);
        merge(&system("7"), &[]).expect_exit(0);
        merge(&system("8"), &[]).expect_result(4, "record-mismatch").expect_text("from run 7");
        merge(&system("8"), &["--run-id=7"]).expect_exit(0);
    }
    record(&[], &[]);
    merge(&[], &[]).expect_exit(0);
    merge(&github("7"), &[]).expect_exit(4).expect_text("names no run");
    merge(&[("CI", "true")], &[]).expect_exit(4).expect_text("names no commit");

    in_repository(sandbox.root(), "git init -q; git commit -q --allow-empty -m one");
    record(&[], &[]);
    merge(&[("CI", "true")], &[]).expect_exit(0);
    in_repository(sandbox.root(), "git commit -q --allow-empty -m two");
    merge(&[], &[]).expect_result(4, "record-mismatch").expect_text("and this is commit");
}

#[test]
fn the_merge_keeps_skip_reasons_and_the_names_of_flaky_tests() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "report",
        r#"<testsuite><testcase name="shaky"><flakyFailure/></testcase>
           <testcase name="new"><skipped message="needs sm90"/></testcase></testsuite>"#,
    );
    for number in 1..=2 {
        shard(&sandbox, number, 2, &["--junit={}.xml"], "cp report {}.xml").expect_exit(0);
    }
    let merged = merge(&sandbox, &[]).expect_exit(0).json();
    assert_eq!(merged["skip_reasons"], json!({ "needs sm90": 5 }));
    assert_eq!(merged["flaky_tests"][0], "shaky");
    merge(&sandbox, &["--forbid-skip=sm\\d+"]).expect_result(1, "forbidden-skip");
}

#[test]
fn an_empty_shard_is_red_without_a_record() {
    for (flags, code) in [(&[][..], 3), (&["--empty-ok"], 1)] {
        let flags = [&[ITEMS, "--shard=7/7"], flags].concat();
        phase(&Sandbox::default(), &flags, ": {}").run().expect_result(code, "no-tests");
    }
}

#[test]
fn a_killed_shard_does_not_leave_an_earlier_record_standing() {
    let sandbox = Sandbox::default();
    shard(&sandbox, 1, 1, &[], PASS).expect_exit(0);
    let flags = [ITEMS, "--record=records/1.json"];
    let guard = phase(&sandbox, &flags, "echo {} runs; while echo; do sleep 0.05; done").start();
    guard.await_text("a runs").signal(Signal::KILL);
    guard.finish();
    merge(&sandbox, &[]).expect_result(4, "record-missing").expect_text("did not finish");
}

#[test]
fn timings_put_the_longest_first_and_a_damaged_file_is_a_warning() {
    let sandbox = Sandbox::default();
    let run = || {
        phase(&sandbox, &[ITEMS, "--timings=timings.json"], &format!("printf {{}} >>ran; {PASS}"))
            .run()
    };
    let text =
        "\u{feff}{\"version\": 1,\r\n\"seconds\": {\"e\": 9, \"a\": 1, \"c\": 2, \"other\": 3}}";
    sandbox
        .write("timings.json", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert_eq!(expect(&run(), passed(10, 0))["warnings"], json!([]));
    assert_eq!(
        (read(sandbox.path("ran")), timed_items(&sandbox).concat()),
        ("ebcda".into(), "abcdeother".into())
    );

    sandbox.write("timings.json", "{\"version\": 1, \"sec");
    assert_eq!(expect(&run(), passed(10, 0))["degraded"][0]["question"], "how long the items take");
    assert_eq!(
        (timed_items(&sandbox).len(), read(sandbox.path("timings.json.unreadable")).len()),
        (5, 19)
    );
}

#[test]
fn a_killed_run_resumes_unless_the_code_or_the_command_differs() {
    let sandbox = Sandbox::default();
    sandbox.write("data", "1");
    in_repository(
        sandbox.root(),
        "git init -q; git add data; git commit -q -m one; echo '*s-?' >.gitignore; echo 1 >input; echo 0 >output",
    );
    let script = format!(
        "printf {{}} >>ran; [[ ! -e fails-{{}} ]] || exit 1; [[ {{}} != e ]] || echo $$ >>output
        while [[ -e hangs-{{}} ]] && echo {{}} hangs; do sleep 0.05; done; {PASS}"
    );
    let guard = |flags: &[&str]| {
        sandbox.write("ran", "");
        phase(&sandbox, &[&[ITEMS, "--record=records/1.json", "--resume"], flags].concat(), &script)
    };
    let marks = ["fails-b", "hangs-d"].map(|name| sandbox.write(name, ""));
    let first = guard(&[]).start();
    first.await_text("there is no record at").await_text("d hangs").signal(Signal::KILL);
    first.finish();
    marks.iter().for_each(|mark| std::fs::remove_file(mark).unwrap());
    merge(&sandbox, &[]).expect_result(4, "record-missing");

    let record = read(sandbox.path("records/1.json"));
    guard(&["--list"]).run().expect_text("3 items would run");
    assert_eq!(read(sandbox.path("records/1.json")), record);
    let resumed = expect(guard(&["--jobs=1"]).run().expect_text("2 of 5 items"), passed(10, 0));
    assert_eq!(column(&resumed, "item"), json!(["a", "b", "c", "d", "e"]));
    assert_eq!(read(sandbox.path("ran")), "bde");
    guard(&["--list", "--jobs=2"]).run().expect_text("0 items would run");
    expect(&merge(&sandbox, &[]), passed(10, 0));
    let table: [(_, &[&str], _, _); 11] = [
        ("echo log >untracked.txt; touch input; cp records/1.json other", &[], "5 of 5 items", ""),
        ("echo >>other", &[], "5 of 5 items", ""),
        ("echo 2 >input", &[], "/input has changed", "abcde"),
        (":", &[], "5 of 5 items", ""),
        ("rm input", &[], "an untracked file is gone", "abcde"),
        ("echo 2 >data", &[], "the work tree differs", "abcde"),
        ("echo 3 >data", &[], "the work tree differs", "abcde"),
        ("touch conftest.py", &[], "the work tree differs", "abcde"),
        ("git commit -q --allow-empty -m two", &[], "the commit differs", "abcde"),
        (":", &["--forbid-log=leak"], "the command or its settings differ", "abcde"),
        ("sed -i 3s/ok/\\\"/ records/1.json", &["--forbid-log=leak"], "at line 3", "abcde"),
    ];
    for (change, flags, words, ran) in table {
        in_repository(sandbox.root(), change);
        expect(guard(flags).run().expect_text(words), passed(10, 0));
        assert_eq!(read(sandbox.path("ran")), ran, "{change}");
    }
}

#[test]
fn a_failed_shard_that_is_run_again_merges_whatever_became_of_the_timings() {
    let sandbox = Sandbox::default();
    let in_run = |mut guard: std::process::Command| {
        guard.envs([("GITHUB_ACTIONS", "true"), ("GITHUB_RUN_ID", "7")]).run()
    };
    let shard = |number: u32| {
        let own = [format!("--shard={number}/2"), format!("--record=records/{number}.json")];
        let script = format!("[[ ! -e fails-{{}} ]] && {PASS}");
        in_run(phase(&sandbox, &[ITEMS, &own[0], &own[1], "--timings=timings.json"], &script))
    };
    let flaky = sandbox.write("fails-c", "");
    let red = [1, 2].map(|number| (shard(number).code, number)).into_iter().max().unwrap().1;
    merge(&sandbox, &["--timings=timings.json"]).expect_exit(1);
    let timings: Value = serde_json::from_str(&read(sandbox.path("timings.json"))).unwrap();
    assert_eq!(timings, json!({"version": 1, "seconds": {}, "failed": ["c"]}));

    std::fs::remove_file(flaky).unwrap();
    std::fs::remove_file(sandbox.path(&format!("records/{red}.json"))).unwrap();
    shard(red).expect_exit(0).expect_text("[1/").expect_text("] c");
    expect(&merge(&sandbox, &["--timings=timings.json"]), passed(10, 0));
    sandbox.write("timings.json", r#"{"version": 1, "seconds": {"a": 99, "b": 1, "c": 1}}"#);
    shard(red).expect_exit(0);
    expect(&merge(&sandbox, &[]), passed(10, 0));
}

#[test]
fn steps_that_end_together_keep_each_others_timings() {
    let sandbox = Sandbox::default();
    let names = ["a", "b", "c", "d", "e", "f"];
    let steps = names.map(|name| {
        let flags = ["--no-tests", "--timings=timings.json", &format!("--each-from=echo {name}")];
        phase(&sandbox, &flags, "touch {}; until [[ -e go ]]; do sleep 0.01; done").start()
    });
    eventually("all run", || names.iter().all(|name| sandbox.path(name).exists()));
    sandbox.write("go", "");
    for step in steps {
        step.finish().expect_exit(0);
    }
    assert_eq!(timed_items(&sandbox), names);
}

#[test]
fn a_record_that_the_command_removes_is_written_again() {
    let sandbox = Sandbox::default();
    shard(&sandbox, 1, 1, &[], &format!("rm -rf records; {PASS}")).expect_exit(0);
    expect(&merge(&sandbox, &[]), passed(10, 0));
}

/// Release 1.0.0 wrote the files, in run 7 on GitHub.
#[test]
fn the_records_and_timings_of_the_first_release_open_whole() {
    let sandbox = Sandbox::default();
    for name in ["records/1.json", "records/2.json", "timings.json"] {
        sandbox.write(name, read(repo().join("tests/fixtures/released").join(name)));
    }
    let timings = read(sandbox.path("timings.json"));
    let mut guard = in_folder(&sandbox);
    guard.envs([("GITHUB_ACTIONS", "true"), ("GITHUB_RUN_ID", "7"), ("GITHUB_SHA", "abc")]);
    let merged = guard.args(["--json", "--merge=records/*.json"]).run();
    let merged = expect(&merged, (1, "tests-failed", Some([4, 1, 1, 1])));
    let failure = json!({"name": "t.test_sum", "file": "t.py", "line": 7, "message": "assert 1 == 2", "rerun": null});
    assert_eq!(merged["failures"], json!([failure]));
    assert_eq!(
        json!([merged["flaky_tests"], merged["skip_reasons"]]),
        json!([["shaky"], {"needs sm90": 1}])
    );

    let flags = [
        "--no-tests",
        "--each-from=echo z",
        "--timings=timings.json",
        "--resume",
        "--record=records/1.json",
    ];
    phase(&sandbox, &flags, ": {}").run().expect_exit(0).expect_text("an earlier release wrote");
    let [old, mut new] = [timings, read(sandbox.path("timings.json"))]
        .map(|text| serde_json::from_str::<Value>(&text).unwrap());
    assert!(new["seconds"].as_object_mut().unwrap().remove("z").is_some());
    assert_eq!(new, old);
}
