//! The Node handler's own failures.

use ci_guards_tests::azure::{Log, Task};
use ci_guards_tests::{Start, command, isolated};

fn task() -> Task {
    Task::staged("ReclaimSlurmJobs", "reclaim-slurm-jobs")
}

#[test]
fn a_guard_that_cannot_start_or_is_killed_is_query_failed() {
    let task = task();
    let fails = |folder: &str, reason: &str| {
        let mut node = command("node");
        let run = task.apply(&mut node, &[]).env("CI_GUARDS_BIN_DIR", folder).run();
        let log = Log::of(run.expect_exit(4));
        assert_eq!(
            (log.outputs["state"].as_str(), log.outputs["reason"].as_str()),
            ("query-failed", reason)
        );
        log.errors.concat()
    };
    let own = task.sandbox.folder("own");
    assert!(fails(own.to_str().unwrap(), "install-failed").contains("ENOENT"));
    task.sandbox.script("own/reclaim-slurm-jobs", "kill -KILL $$");
    assert!(fails(own.to_str().unwrap(), "guard-killed").contains("SIGKILL"));

    command("bash").args(["-c", "rm ./*-linux"]).current_dir(&task.folder).run().expect_exit(0);
    assert!(fails("", "install-failed").contains("carries no binary for linux"));
}

#[test]
fn a_task_on_a_read_only_mount_still_starts() {
    isolated(|| {
        let task = task();
        let mut node = command("unshare");
        node.args(["--mount", "bash", "-ec", r#"mount -o bind,ro "$0" "$0"; node "$1""#])
            .arg(&task.folder);
        task.apply(&mut node, &[]).run().expect_exit(2).expect_text("no prefix");
    });
}

#[test]
fn a_task_of_the_arm64_extension_starts_the_same_guard() {
    let task = task();
    let rename = ["-i", r#"s/"ReclaimSlurmJobs"/"ReclaimSlurmJobsArm64"/"#, "task.json"];
    command("sed").args(rename).current_dir(&task.folder).run().expect_exit(0);
    assert_eq!(task.definition()["name"], "ReclaimSlurmJobsArm64");
    task.apply(&mut command("node"), &[]).run().expect_exit(2).expect_text("no prefix");
}
