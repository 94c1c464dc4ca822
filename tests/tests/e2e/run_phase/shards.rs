//! `--timings`, `--shard`, `--record` and `--merge`.

use ci_guards_tests::git::in_repository;
use ci_guards_tests::{Run, Sandbox, Start, read};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{PASS, expect, in_folder, passed, phase};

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
    for system in [&github as &dyn Fn(_) -> _, &gitlab] {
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
