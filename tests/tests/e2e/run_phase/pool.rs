//! Items side by side: `--jobs`, `--gpus-each` and their kin.

use std::net::TcpListener;
use std::process::Command;

use ci_guards_tests::gpu_host::{GpuHost, Interface};
use ci_guards_tests::{
    Sandbox, Start, bin_dir, command, eventually, github, is_alive, isolated, read,
};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{GUARD, NO_EVIDENCE, PASS, column, expect, in_folder, passed, phase};

/// Shell functions: `hold NAME…` fails if another item holds one of the names, and `meet N` waits
/// until N items have got that far.
const TOOLS: &str = r#"set -e
    hold() { for name; do mkdir "held-$name"; held+=" held-$name"; done; trap 'rmdir $held' EXIT; }
    meet() { echo >>met; until (($(wc -l <met) >= $1)); do sleep 0.02; done; }"#;

fn pool(sandbox: &Sandbox, items: &str, flags: &[&str], script: &str) -> Command {
    let list = format!("--each-from=printf '%s\\n' {items}");
    phase(sandbox, &[&[&*list], flags].concat(), &format!("{TOOLS}\n: {{}}\n{script}"))
}

fn on_gpus(host: &GpuHost, items: &str, flags: &[&str], script: &str) -> Command {
    let mut guard = pool(&host.0, items, flags, script);
    guard.envs(host.variables());
    guard
}

fn sorted_lines(sandbox: &Sandbox, file: &str) -> Vec<String> {
    let mut lines: Vec<_> = read(sandbox.path(file)).lines().map(str::to_owned).collect();
    lines.sort();
    lines.dedup();
    lines
}

#[test]
fn no_card_slot_or_port_ever_has_two_users() {
    isolated(|| {
        let host = GpuHost::new(Interface::NvidiaSmi);
        host.describe(&format!("works{}", "\n0 -1".repeat(6)));
        let _taken = TcpListener::bind("127.0.0.1:12033").unwrap();
        let script = format!(
            r#"hold ${{CUDA_VISIBLE_DEVICES//,/ }} slot$CI_GUARDS_SLOT port{{each.port}} name$CI_GUARDS_NAME
            [[ $CI_GUARDS_PORT != 12020 && $CI_GUARDS_INDEX == {{each.index}} ]]
            echo "{{each.slot}} $CUDA_VISIBLE_DEVICES" >>seen; [[ {{}} == solo/* ]] && tail -n 1 seen >last; meet 2; {PASS}"#
        );
        let flags = ["--jobs=auto", "--gpus-each=2", "--solo=s*x"];
        let run = on_gpus(&host, "solo/x {1..12}", &flags, &script)
            .env("CUDA_VISIBLE_DEVICES", "5,1,2,3,4")
            .run();
        let result = expect(run.expect_no_text("have room"), passed(26, 0));
        assert_eq!(column(&result, "slot")[0], 0);
        assert_eq!(sorted_lines(&host.0, "seen"), ["0 5,1", "0 5,1,2,3,4", "1 2,3"]);
        assert!(read(host.0.path("seen")).ends_with(&read(host.0.path("last"))));
        assert_eq!(
            (&result["phases"][0]["slots"], &column(&result, "item")[0]),
            (&json!(2), &json!("solo/x"))
        );
    });
}

#[test]
fn small_tests_share_a_card_and_too_many_jobs_are_capped() {
    isolated(|| {
        let host = GpuHost::new(Interface::NvidiaSmi);
        host.describe("works\n0 -1\n0 -1");
        let script = format!(
            "echo {{each.slot}} $CUDA_VISIBLE_DEVICES >>seen; echo $PPID >>workers; meet 4; {PASS}"
        );
        let run = on_gpus(&host, "{1..6}", &["--jobs=9", "--jobs-per-gpu=2"], &script).run();
        expect(run.expect_text("the GPUs have room for 4 jobs"), passed(12, 0));
        assert_eq!(sorted_lines(&host.0, "seen"), ["0 0", "1 1", "2 0", "3 1"]);
        assert_eq!(sorted_lines(&host.0, "workers").len(), 4);
        let in_turn = "[[ {} == a && $CUDA_VISIBLE_DEVICES == 0 || {} == b && $CUDA_VISIBLE_DEVICES == 0,1 ]]";
        let flags = ["--gpus-each=1", "--solo=b", "--no-tests"];
        on_gpus(&host, "a b", &flags, in_turn).run().expect_exit(0);
        on_gpus(&host, "1", &["--gpus-each=3"], PASS).run().expect_result(1, "infrastructure");
    });
}

#[test]
fn a_card_that_fails_gets_no_further_item() {
    isolated(|| {
        let host = GpuHost::new(Interface::NvidiaSmi);
        host.describe("works\n0 -1\n0 -1");
        let script = format!(
            r#"meet 2
            if [[ $CUDA_VISIBLE_DEVICES == 1 ]]; then sed -i '3s/$/ reset/' "$GPU_HOST"; exit 1; fi
            until grep -q 'takes no further' log; do sleep 0.02; done; {PASS}"#
        );
        let guard = on_gpus(&host, "{1..6}", &["--jobs=auto", "--gpus-each=1"], &script).start();
        guard.await_text("slot 1 takes no further item: GPU 1 has failed");
        host.0.write("log", "takes no further");
        expect(&guard.finish(), (1, "command-failed", Some([10, 0, 0, 0])));

        let run = on_gpus(
            &host,
            "a b c",
            &["--jobs=auto", "--gpus-each=1"],
            r#"sed -i '2s/$/ reset/' "$GPU_HOST"; exit 1"#,
        )
        .run();
        assert_eq!(run.expect_exit(1).json()["phases"][0]["not_run"], json!(["b", "c"]));
    });
}

#[test]
fn a_card_that_fails_under_a_passing_item_is_noticed_too() {
    isolated(|| {
        let host = GpuHost::new(Interface::NvidiaSmi);
        host.describe("works\n0 -1");
        let script = format!(r#"sed -i '2s/$/ reset/' "$GPU_HOST"; sleep 2; {PASS}"#);
        let run = on_gpus(&host, "a b", &["--jobs=1", "--gpus-each=1", "--solo=b"], &script).run();
        run.expect_result(1, "infrastructure").expect_text("no GPU is left");
    });
}

#[test]
fn an_item_whose_output_is_lost_is_not_recorded_as_passed() {
    let sandbox = Sandbox::default();
    let script = format!("seq 500000; {PASS}; [[ {{}} == good ]]");
    let flags = ["--each-from=echo good; echo bad", "--jobs=1", "--record=record.json"];
    let mut guard = command("bash");
    guard.args(["-c", r#""$@" >/dev/full"#, "-"]).arg(bin_dir().join(GUARD)).args(flags);
    guard.args(["--", "bash", "-c", &script]).current_dir(sandbox.root()).run();
    let record = read(sandbox.path("record.json"));
    let lines = record.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let states: Vec<_> = lines.filter_map(|line| line.pointer("/item/state").cloned()).collect();
    assert_eq!(states, ["query-failed", "failed"], "{record}");
}

#[test]
fn an_item_that_runs_alone_leaves_the_other_slot_idle() {
    let script = format!("sleep 0.3; {PASS}");
    let run = pool(&Sandbox::default(), "a b c", &["--jobs=2", "--solo=c"], &script).run();
    assert!(expect(&run, passed(6, 0))["phases"][0]["idle_share"].as_f64().unwrap() > 0.0, "{run}");
}

#[test]
fn an_item_that_cannot_be_started_is_named() {
    let sandbox = Sandbox::default();
    sandbox.write("taken", "");
    let run = pool(&sandbox, "taken", &["--jobs=1", "--log={}/log"], PASS).run();
    let result = run.expect_exit(1).json();
    assert_eq!(
        ["item", "state"].map(|key| column(&result, key)),
        [json!(["taken"]), json!(["failed"])]
    );
}

#[test]
fn each_items_output_is_printed_whole_and_folded_if_it_passed() {
    let (sandbox, step) = (Sandbox::default(), github::Step::default());
    let script = format!(
        "{TOOLS}\necho {{}} begins; meet 2; echo {{}} ends >&2; {PASS}; printf unfinished; [[ {{}} == good ]]"
    );
    let flags = [
        "--each-from=echo good; echo bad",
        "--jobs=2",
        "--log=logs/{each.name}.log",
        "--",
        "bash",
        "-c",
    ];
    let run = step.apply(in_folder(&sandbox).args(flags).arg(script)).run();
    let output = |item| format!("{item} begins\n{item} ends\n== 2 passed in 0.01s ==\nunfinished");
    run.expect_exit(1)
        .expect_text(&format!(")\n{}\n::endgroup::\n", output("good")))
        .expect_text(&format!(")\n{}\n", output("bad")));
    let groups: Vec<_> = run.stdout.lines().filter(|line| line.starts_with("::group::")).collect();
    assert!(matches!(groups[..], [only] if only.contains("] good: 2 passed")), "{run}");
    assert_eq!(read(sandbox.path("logs/bad.log")), output("bad"));
    assert!(
        ["Timeline of tests", "slot 1", "idle for", "SLOWEST"]
            .iter()
            .all(|part| step.summary().contains(part))
    );
}

#[test]
fn a_log_gets_a_heartbeat_and_a_terminal_a_bar() {
    let sandbox = Sandbox::default();
    let script = "until [[ {} == quick || -e go ]]; do sleep 0.02; done";
    let guard =
        pool(&sandbox, "quick slow", &["--no-tests", "--jobs=2", "--heartbeat=0.1"], script)
            .start();
    guard.await_text("1 of 2 done; running slow (");
    let on_terminal = format!(
        "{} --no-tests --jobs=2 --each-from='echo quick; echo slow' -- bash -c '{script}'",
        bin_dir().join(GUARD).display()
    );
    let terminal = command("script")
        .current_dir(sandbox.root())
        .args(["-qec", &on_terminal, "/dev/null"])
        .start();
    terminal.await_text(&format!("{}{} 1 of 2 done; running slow", "█".repeat(10), "░".repeat(10)));
    sandbox.write("go", "");
    guard.finish().expect_exit(0);
    terminal.finish().expect_exit(0);
}

#[test]
fn one_items_report_never_vouches_for_another() {
    let sandbox = Sandbox::default();
    sandbox.write("green", "<testsuite><testcase name='a'/></testsuite>");
    let run =
        |junit: &str, script: &str| pool(&sandbox, "a 'a[*]'", &["--jobs=2", junit], script).run();
    run("--junit=*.xml", "").expect_result(2, "usage").expect_text("{each.name}");
    expect(&run("--junit={}.xml", "cp green {}.xml"), passed(2, 0));
    expect(&run("--junit={}.xml", "[[ {} != a ]] || cp green a.xml"), NO_EVIDENCE);
    let shared =
        run("--junit={x,{each.slot}}.xml", "meet 2; [[ {} != a ]] || cp green x.xml; meet 4");
    expect(shared.expect_text("has already counted for another item"), NO_EVIDENCE);
}

#[test]
fn a_cancel_or_a_kill_leaves_no_process() {
    isolated(|| {
        for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
            let sandbox = Sandbox::default();
            let script = "(setsid sleep 100 & echo $! >>pids); echo $$ $PPID | xargs -n 1 >>pids; echo >>met; sleep 100";
            let guard = pool(&sandbox, "{1..5}", &["--jobs=3"], script).start();
            eventually("three items run", || {
                std::fs::read(sandbox.path("met")).is_ok_and(|met| met.len() == 3)
            });
            guard.signal(signal);
            let (run, pids) = (guard.finish(), read(sandbox.path("pids")));
            if signal == Signal::KILL {
                eventually("the workers have ended their items", || !pids.lines().any(is_alive));
            } else {
                let result = run.expect_result(128 + signal.as_raw(), "cancelled").json();
                assert_eq!(result["phases"][0]["not_run"], json!(["4", "5"]));
                assert!(!pids.lines().any(is_alive), "{run}");
            }
        }
    });
}

#[test]
fn a_killed_worker_is_red_and_its_item_is_ended_before_the_next() {
    isolated(|| {
        for signal in ["KILL", "TERM"] {
            let script = format!(
                r#"if [[ {{}} == 1 ]]; then {PASS}; echo $$ >first; kill -{signal} $PPID; exec sleep 100; fi
                [[ $(ps -o stat= -p $(<first)) != [^Z]* ]]; {PASS}"#
            );
            let run = pool(&Sandbox::default(), "1 2", &["--jobs=1"], &script).run();
            assert_eq!(
                column(&expect(run.expect_text("the worker"), NO_EVIDENCE), "state"),
                json!(["query-failed", "ok"])
            );
        }
    });
}

#[test]
fn fail_fast_and_a_deadline_name_what_did_not_run() {
    let not_run = |result: Value| result["phases"][0]["not_run"].clone();
    for jobs in [&[][..], &["--jobs=1"]] {
        let run = |flags: &[&str], script: &str| {
            pool(&Sandbox::default(), "a b c", &[flags, jobs].concat(), script).run()
        };
        let stopped = run(&["--fail-fast"], &format!("[[ {{}} == a ]]; {PASS}"));
        assert_eq!(
            not_run(expect(
                stopped.expect_text("NOT RUN"),
                (1, "command-failed", Some([2, 0, 0, 0]))
            )),
            json!(["c"])
        );

        let flags = ["--deadline=2", "--kill-after=0.2", "--retries=9", "--retry-on=timeout"];
        let result = expect(&run(&flags, "trap '' INT TERM; sleep 100"), (1, "timeout", None));
        assert_eq!(
            (column(&result, "signal"), column(&result, "attempts")),
            (json!([9]), json!([1]))
        );
        assert_eq!(not_run(result), json!(["b", "c"]));
    }
}

#[test]
fn a_long_grace_lets_an_item_finish_its_clean_up() {
    let script = "trap '' INT TERM; sleep 7; touch cleaned";
    let sandbox = Sandbox::default();
    pool(&sandbox, "a", &["--jobs=1", "--timeout=2", "--kill-after=60"], script)
        .run()
        .expect_result(1, "timeout");
    assert!(sandbox.path("cleaned").exists());
}

#[test]
fn only_matching_items_may_skip_everything() {
    let script =
        format!("if [[ {{}} == cpu ]]; then {PASS}; else echo '== 3 skipped in 0.01s =='; fi");
    let run = |items: &str| pool(&Sandbox::default(), items, &["--may-skip=*_sm90"], &script).run();
    expect(&run("cpu t/a_sm90"), passed(2, 3));
    run("cpu t/a_sm80").expect_result(1, "no-tests");
    run("t/a_sm90").expect_result(3, "no-tests");
}

#[test]
fn every_flag_is_a_settings_key() {
    let sandbox = Sandbox::default();
    let settings = "version: 1
phases:
  all:
    each-from: echo a; echo b
    jobs: 2
    solo: b
    may-skip: [c]
    fail-fast: true
    deadline: 5m
    kill-after: 10
    timings: timings.json
    shard: 1/1
    record: record.json
    env: {SEEN: '{} {each.name}'}
    run: echo \"$SEEN\" >>seen; echo '== 2 passed in 0.01s =='";
    sandbox.write(".ci-guards.yml", settings);
    expect(&in_folder(&sandbox).args(["--json", "--phase=all"]).run(), passed(4, 0));
    assert_eq!(read(sandbox.path("seen")), "{} a\n{} b\n");
    expect(
        &in_folder(&sandbox).args(["--json", "--phase=all", "--merge=record.json"]).run(),
        passed(4, 0),
    );
    assert!(sandbox.path("timings.json").exists());
}

#[test]
fn an_items_own_log_grows_while_it_runs() {
    let sandbox = Sandbox::default();
    let script = "echo waits; meet 2; until [[ -s logs/{} ]]; do sleep 0.02; done; echo ends";
    pool(&sandbox, "a b", &["--no-tests", "--jobs=2", "--log=logs/{}", "--timeout=60"], script)
        .run()
        .expect_exit(0);
    assert_eq!(read(sandbox.path("logs/a")), "waits\nends\n");
}

#[test]
fn a_full_spool_is_named_and_a_stalled_reader_does_not_outlast_the_deadline() {
    isolated(|| {
        let sandbox = Sandbox::default();
        let prepare = "mkdir temp; mount -t tmpfs -o size=4k none temp; ! cat /dev/zero >temp/full; mkfifo stalled";
        command("bash").args(["-ec", prepare]).current_dir(sandbox.root()).run().expect_exit(0);
        let run =
            pool(&sandbox, "a", &["--jobs=1"], PASS).env("RUNNER_TEMP", sandbox.path("temp")).run();
        run.expect_result(4, "result-not-delivered").expect_text("No space left");
        command("umount").arg(sandbox.path("temp")).run().expect_exit(0);

        let mut guard = command("bash");
        guard.args(["-c", r#"exec 3<>stalled; "$@" >stalled"#, "-"]).arg(bin_dir().join(GUARD));
        guard.args([
            "--no-tests",
            "--each-from=seq 2",
            "--jobs=2",
            "--deadline=1",
            "--",
            "seq",
            "{}",
            "200000",
        ]);
        guard.current_dir(sandbox.root()).run().expect_exit(4).expect_within(30);
    });
}
