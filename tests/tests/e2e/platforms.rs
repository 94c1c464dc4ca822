//! Results, shards and clean-ups on GitLab and Buildkite.

use std::process::Command;

use ci_guards_tests::cluster::with_cluster;
use ci_guards_tests::http::{Reply, Server};
use ci_guards_tests::{
    Sandbox, Start, bin_dir, buildkite, command, gitlab, guard, is_alive, isolated, read,
};
use serde_json::{Value, json};

fn in_folder(name: &str, sandbox: &Sandbox) -> Command {
    let mut guard = guard(name);
    guard.current_dir(sandbox.root());
    guard
}

fn results(sandbox: &Sandbox, glob: &str) -> String {
    let mut cat = command("bash");
    cat.args(["-c", &format!("cat {glob}")]).current_dir(gitlab::results(sandbox.root()));
    cat.run().expect_exit(0).stdout.clone()
}

#[test]
fn gitlab_gets_sections_outputs_and_reports() {
    let sandbox = Sandbox::default();
    let run = |name: &str, words: &[&str]| {
        gitlab::job(in_folder(name, &sandbox).args(words), sandbox.root()).run()
    };
    let script = r#"echo '<testsuite><testcase name="own"/></testsuite>' >{}.xml"#;
    let phase = run(
        "run-phase",
        &["--each-from=echo a", "--jobs=2", "--junit={}.xml", "--", "sh", "-c", script],
    );
    phase
        .expect_exit(0)
        .expect_text("[collapsed=true]\r\x1b[0K")
        .expect_text("\x1b[0Ksection_end:");
    assert!(results(&sandbox, "run-phase.env").contains("RUN_PHASE_STATE=ok\n"));

    sandbox.write(
        ".github/workflows/ci.yml",
        "on: push\njobs: {a: {steps: [{uses: 'o/a@v1'}, {uses: 'o/a@v1'}]}}",
    );
    run("pin-check", &[]).expect_exit(1);
    let issues: Value = serde_json::from_str(&results(&sandbox, "codequality.json")).unwrap();
    assert_eq!(
        issues[0]["location"],
        json!({ "path": ".github/workflows/ci.yml", "lines": { "begin": 2 } })
    );
    assert!(
        issues[1]["fingerprint"].is_string()
            && issues[0]["fingerprint"] != issues[1]["fingerprint"]
    );
    let tests = results(&sandbox, "junit-*.xml");
    assert!(
        tests.contains(r#"name="own""#) && tests.contains(r#"name="pin-check: failed: 2 findings"#),
        "{tests}"
    );
}

#[test]
fn the_verdicts_of_a_job_fit_into_gitlabs_log_and_no_output_is_lost() {
    let sandbox = Sandbox::default();
    let flood = "yes $(printf %099d 0) | head -n 50000; echo the last line; exit 1";
    let mut log = String::new();
    for _ in 0..2 {
        let mut phase = in_folder("run-phase", &sandbox);
        let run =
            gitlab::job(phase.args(["--no-tests", "--", "sh", "-c", flood]), sandbox.root()).run();
        run.expect_exit(1).expect_text("\nthe last line\n").expect_text("run-phase: failed");
        log += &run.log();
    }
    assert!(log.len() + 32 * log.lines().count() < 4 << 20);
    let count =
        |text: &str| text.lines().filter(|line| line.len() >= 99 && line.starts_with('0')).count();
    assert!(count(&log) + count(&results(&sandbox, "run-phase-*.log")) >= 100_000);

    let mut bash = command("bash");
    bash.args(["-c", r#""$0" --no-tests -- sh -c "$1" >whole"#])
        .arg(bin_dir().join("run-phase"))
        .arg(flood);
    gitlab::job(bash.current_dir(sandbox.root()), sandbox.root()).run().expect_exit(1);
    assert_eq!(count(&read(sandbox.path("whole"))), 50_000);
}

#[test]
fn buildkite_gets_groups_meta_data_and_annotations() {
    let sandbox = Sandbox::default();
    let run = |script: &str| {
        let mut phase = in_folder("run-phase", &sandbox);
        phase.args([
            "--no-tests",
            "--each-from=echo a",
            "--jobs=2",
            "--",
            "sh",
            "-c",
            script,
            "{}",
        ]);
        buildkite::job(&mut phase, &sandbox).run()
    };
    run("true").expect_exit(0).expect_text("--- ").expect_text("\n+++ ");
    assert_eq!(buildkite::recorded(&sandbox, "test.run-phase.state"), "ok");
    assert!(!sandbox.path("agent/annotation-error").exists());
    run("false").expect_exit(1).expect_text("^^^ +++\n");
    assert!(buildkite::recorded(&sandbox, "annotation-error").starts_with("### run-phase: failed"));
    sandbox.write("agent/down", "");
    run("true").expect_exit(4).expect_text("503 Service Unavailable");
}

#[test]
fn buildkites_pseudo_terminal_gets_no_status_line() {
    let sandbox = Sandbox::default();
    let run = |mark: &str| {
        let mut python = command("python3");
        python
            .args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])"])
            .arg(bin_dir().join("run-phase"));
        python.args([
            "--no-tests",
            "--each-from=echo a; echo b",
            "--jobs=2",
            "--",
            "sh",
            "-c",
            "sleep 1.5",
            "{}",
        ]);
        python.env("BUILDKITE", mark).current_dir(sandbox.root()).start()
    };
    let (job, laptop) = (run("true"), run("false"));
    job.finish().expect_text("run-phase: ok").expect_no_text("\r\x1b[K");
    laptop.finish().expect_text("\r\x1b[K");
}

#[test]
fn each_system_numbers_its_parallel_jobs_in_its_own_way() {
    let sandbox = Sandbox::default();
    let table = [
        ("GITLAB_CI=true CI_NODE_INDEX=2 CI_NODE_TOTAL=3", Some("2/3")),
        ("GITLAB_CI=true CI_NODE_TOTAL=1", Some("1/1")),
        ("GITLAB_CI=true CI_NODE_TOTAL=3", None),
        ("GITLAB_CI=true CI_NODE_INDEX=0 CI_NODE_TOTAL=3", None),
        ("BUILDKITE=true BUILDKITE_PARALLEL_JOB=2 BUILDKITE_PARALLEL_JOB_COUNT=3", Some("3/3")),
        ("BUILDKITE=true BUILDKITE_PARALLEL_JOB=3 BUILDKITE_PARALLEL_JOB_COUNT=3", None),
        ("TF_BUILD=True SYSTEM_JOBPOSITIONINPHASE=1 SYSTEM_TOTALJOBSINPHASE=3", Some("1/3")),
        ("GITHUB_ACTIONS=true", None),
    ];
    for (variables, expected) in table {
        let mut phase = in_folder("run-phase", &sandbox);
        phase.args([
            "--no-tests",
            "--each-from=seq 3",
            "--shard=auto",
            "--record=r.json",
            "--",
            "true",
            "{}",
        ]);
        let run = phase.envs(variables.split(' ').filter_map(|pair| pair.split_once('='))).run();
        run.expect_exit(if expected.is_some() { 0 } else { 2 });
        assert!(
            expected.is_none_or(|shard| read(sandbox.path("r.json")).contains(shard)),
            "{variables}"
        );
    }
}

#[test]
fn a_job_that_may_still_run_on_this_host_keeps_its_processes() {
    isolated(|| {
        let sandbox = Sandbox::default();
        let on_gitlab = |job: &str, command: &mut Command| {
            gitlab::job(command, sandbox.root()).env("CI_JOB_ID", job);
            command.env("CI_JOB_STARTED_AT", "2020-01-01T00:00:00Z");
        };
        // The first letter of a job's id is its agent.
        let on_buildkite = |job: &str, command: &mut Command| {
            command.envs([
                ("BUILDKITE", "true"),
                ("BUILDKITE_BUILD_PATH", "/builds"),
                ("BUILDKITE_AGENT_NAME", "gpu"),
            ]);
            command.envs([("BUILDKITE_AGENT_ID", &job[..1]), ("BUILDKITE_JOB_ID", job)]);
            command.env("BUILDKITE_ENV_FILE", sandbox.write(job, ""));
        };
        let check = |system: &dyn Fn(&str, &mut Command), expected: [bool; 3]| {
            let pids = ["a1", "b1", "a2"].map(|job| {
                let mut shell = command("sh");
                system(job, shell.args(["-c", "setsid sleep 100 >/dev/null 2>&1 & echo $!"]));
                shell.run().stdout
            });
            let mut clean = guard("reclaim-runner");
            system(
                "a2",
                clean.args(["clean", "--this-job", "--gpus=0"]).env("PATH", sandbox.folder("none")),
            );
            clean.run().expect_exit(0);
            assert_eq!(pids.map(|pid| is_alive(&pid)), expected);
            let blind = clean.env_remove("CI_JOB_STARTED_AT").env_remove("BUILDKITE_ENV_FILE");
            blind.run().expect_exit(4);
        };
        check(&on_gitlab, [true, true, false]);
        check(&on_buildkite, [false, true, false]);
    });
}

#[test]
fn slurm_jobs_are_cancelled_for_their_own_job_or_a_run_that_is_confirmed_over() {
    with_cluster("", |cluster| {
        let sandbox = Sandbox::default();
        let api = Server::start(|request| {
            let (path, id) = request.path.rsplit_once('/').unwrap();
            let (id, is_over) = (id.parse::<u64>().unwrap(), id == "5");
            let body = match path {
                _ if request.header("authorization") != "Bearer reader" => {
                    return Reply::new(404, "");
                }
                "/projects/lab/solver/pipelines" => {
                    json!({ "id": id, "status": if is_over { "canceled" } else { "manual" } })
                }
                "/v2/organizations/lab/pipelines/solver/builds" => {
                    json!({ "number": id, "state": "passed", "blocked": !is_over, "finished_at": "2020-01-01T00:00:00Z" })
                }
                _ => return Reply::new(404, ""),
            };
            Reply::json(200, &body)
        });
        for (system, server, attempt) in
            [("gitlab", "http://127.0.0.1:1", "11"), ("buildkite", "https://buildkite.com", "")]
        {
            let own = if system == "gitlab" { "11" } else { "job-1" };
            let [_, _, sibling, waiting] = [("5", "1"), ("7", own), ("7", "2"), ("6", "3")].map(|(run, job)| {
                let owner = format!("system={system};server={server};repository=lab/solver;run={run};attempt={attempt};job={job};runner=");
                cluster.submit("t", &["--hold", &format!("--comment=ci-guards:1;token={job};{owner}")])
            });
            let run = |name: &str, word: &str, token: &str| {
                let mut guard = cluster.guard(name);
                guard.arg(word).current_dir(sandbox.root()).env("CI_JOB_TOKEN", "reader");
                if system == "gitlab" {
                    gitlab::job(&mut guard, sandbox.root())
                } else {
                    buildkite::job(&mut guard, &sandbox)
                };
                guard.envs(
                    ["CI_API_V4_URL", "BUILDKITE_REST_API_ENDPOINT"].map(|name| (name, &api.url)),
                );
                guard.envs(["GITLAB_TOKEN", "BUILDKITE_API_TOKEN"].map(|name| (name, token))).run()
            };
            run("dispatch-slurm", "sweep", "").expect_exit(4);
            assert_eq!(cluster.queue().len(), 4);
            run("dispatch-slurm", "sweep", "reader").expect_exit(0);
            run("reclaim-slurm-jobs", "--this-job", "").expect_exit(0);
            assert_eq!(cluster.queue(), [sibling, waiting]);
            cluster.command("scancel").arg("--me").run().expect_exit(0);
        }
    });
}
