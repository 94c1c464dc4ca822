//! As a GitHub action and as an Azure task.

use ci_guards_tests::act::Act;
use ci_guards_tests::azure::{self, Task};
use ci_guards_tests::cluster::{Cluster, with_cluster};
use ci_guards_tests::{Run, Start, github, read};
use rustix::process::Signal;

use super::{GUARD, PATTERN, reclaim};

const HOSTILE: &str =
    "ci-\n::add-mask::a\r::stop-commands::b ##[group]c ##vso[task.complete]%0A|\u{1b}[2J-1";

fn workflow(cluster: &Cluster, job: &str) -> Run {
    let conf = format!("--env=SLURM_CONF={}", cluster.conf().display());
    Act::default().job("reclaim.yml", job).arg(conf).run()
}

#[test]
fn the_action_is_green_for_0_and_3_and_red_for_4() {
    with_cluster("MessageTimeout=2", |cluster| {
        let ours = cluster.start_job("ci-a-1 $x `id`\"");
        let other = cluster.start_job("ci-a-2");
        let seen = format!("seen: ok reclaimed [{ours}] []");
        workflow(cluster, "reclaim").expect_exit(0).expect_text(&seen);
        assert_eq!(cluster.queue(), [other]);
        workflow(cluster, "reclaim")
            .expect_exit(0)
            .expect_text("seen: confirmed-empty no-match [] []");
        workflow(cluster, "unset").expect_exit(1).expect_text("--user is empty");
        assert_eq!(cluster.queue(), [other]);

        cluster.controller("stop");
        let run = workflow(cluster, "reclaim");
        run.expect_exit(1).expect_text("seen: query-failed query-error [] [unknown]");
        run.expect_text("::error title=reclaim-slurm-jobs%3A query-failed::");
    });
}

#[test]
fn the_root_action_puts_the_guard_on_path() {
    with_cluster("", |cluster| {
        cluster.submit("ci-a-1", &["--hold"]);
        workflow(cluster, "on-path").expect_exit(0).expect_text("seen: ok");
        assert_eq!(cluster.queue(), [0; 0]);
    });
}

#[test]
fn a_job_name_is_only_text_to_both_runners() {
    with_cluster("", |cluster| {
        let id = cluster.submit(HOSTILE, &["--hold"]).to_string();
        cluster.wrap("scancel", "printf '::notice::a\\r::notice::b ##vso[task.complete]' >&2");

        let step = github::Step::default();
        let run = step.apply(reclaim(cluster).arg("--timeout=3")).run();
        assert_eq!(run.expect_exit(1).expect_no_text("\u{1b}").json()["jobs"][0]["name"], HOSTILE);
        let [(command, text)] = github::commands(&run).try_into().unwrap();
        assert_eq!(command, "error");
        assert!(text.contains("PENDING") && text.contains(&format!("scancel {id}")), "{text}");
        assert_eq!(
            step.outputs().into_values().collect::<Vec<_>>(),
            ["", "jobs-survived", &id, "failed"]
        );
        let summary = step.summary();
        // No Markdown table can hold the name's `|` literally, so the table is one fenced block.
        let table = summary.split("```").find(|block| block.contains("JobHeldUser")).unwrap();
        assert!(table.starts_with("text\n  ID ") && table.lines().count() == 3, "{summary}");

        let run =
            cluster.guard(GUARD).args(PATTERN).arg("--timeout=3").env("TF_BUILD", "True").run();
        let log = azure::Log::of(&run);
        assert_eq!((log.errors.len(), log.outputs.len()), (1, 4));
    });
}

#[test]
fn the_task_is_green_for_0_and_3_and_red_for_4() {
    with_cluster("MessageTimeout=2", |cluster| {
        let task = Task::staged("ReclaimSlurmJobs", GUARD);
        let run = |inputs: &[(&str, &str)], code, state: &str| {
            let inputs = [&[("prefix", "ci-"), ("suffix", " -1 ")], inputs].concat();
            let log = azure::Log::of(
                task.apply(&mut cluster.command("node"), &inputs).run().expect_exit(code),
            );
            assert_eq!(
                (log.outputs["state"].as_str(), log.errors.len()),
                (state, usize::from(code != 0))
            );
            assert!(log.summaries[0].starts_with(&format!("### {GUARD}: {state}")));
            log
        };
        let id = cluster.start_job("ci-a-1");
        run(&[("suffix", "-$(Typo)")], 2, "usage");
        run(&[("suffix", "")], 2, "usage");
        run(&[("dryRun", "True")], 0, "ok");
        assert_eq!(run(&[("suffix", "-$RUN")], 0, "confirmed-empty").warnings.len(), 1);
        assert_eq!(cluster.queue(), [id]);

        assert_eq!(run(&[], 0, "ok").outputs["cancelled"], id.to_string());
        run(&[], 0, "confirmed-empty");
        run(&[("emptyOk", "false")], 3, "confirmed-empty");
        cluster.controller("stop");
        let log = run(&[("timeout", "4s")], 4, "query-failed");
        assert!(log.errors[0].contains("Unable to contact slurm controller"));
    });
}

#[test]
fn the_task_passes_a_cancel_on_and_the_agents_secrets_not() {
    with_cluster("", |cluster| {
        cluster.submit("ci-a-1", &["--hold"]);
        cluster.wrap("squeue", r#"env >environment; real "$@""#);
        cluster.wrap("scancel", "sleep 600");
        let task = Task::staged("ReclaimSlurmJobs", GUARD);
        let node = task
            .apply(&mut cluster.command("node"), &[("prefix", "ci-"), ("suffix", "-1")])
            .start();
        node.await_text("cancelling").signal(Signal::INT);
        assert_eq!(azure::Log::of(node.finish().expect_exit(130)).outputs["state"], "interrupted");

        let environment = read(cluster.sandbox.path("environment"));
        assert!(environment.contains("TF_BUILD=True"));
        assert!(
            !environment.contains(azure::SECRET) && !environment.contains("INPUT_"),
            "{environment}"
        );
    });
}
