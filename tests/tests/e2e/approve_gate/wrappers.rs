//! The action under `act`, and the Azure task.

use ci_guards_tests::act::Act;
use ci_guards_tests::azure::{Log, SECRET, Task};
use ci_guards_tests::devops::{HEAD, PROJECT, TOKEN};
use ci_guards_tests::{Start, command, isolated};

use super::{GUARD, gated, page_of};

#[test]
fn the_action_approves_and_refuses_an_empty_commit() {
    isolated(|| {
        let (devops, act) = (gated(), Act::default());
        let run = |commit: &str| {
            let mut act = act.workflow("approve-gate.yml");
            act.args([
                "workflow_dispatch",
                &format!("--secret=PAT={TOKEN}"),
                &format!("--env=COMMIT={commit}"),
            ]);
            act.arg(format!("--env=BUILD={}", page_of(&devops, 7))).run()
        };
        run("").expect_exit(1).expect_text("a variable is unset");
        run(HEAD).expect_exit(0).expect_text("| seen approved 7 confirmed-empty");
    });
}

#[test]
fn the_task_uses_the_jobs_own_token() {
    let (devops, task) = (gated(), Task::staged("ApproveGate", GUARD));
    let outputs = |inputs: &[(&str, &str)], code| {
        let mut node = command("node");
        node.envs([("SYSTEM_COLLECTIONURI", &*devops.org()), ("SYSTEM_TEAMPROJECT", PROJECT)]);
        Log::of(task.apply(&mut node, inputs).run().expect_exit(code).expect_no_text(SECRET))
            .outputs
    };
    assert_eq!(outputs(&[], 0)["builds"], "7");
    assert_eq!(outputs(&[("command", "triage"), ("build", "7")], 0)["reason"], "awaiting-approval");
    assert_eq!(outputs(&[("command", "approve"), ("build", "$(id)")], 2)["state"], "usage");
    assert_eq!(
        outputs(&[("command", "approve"), ("build", "7"), ("wait", "1m")], 0)["reason"],
        "approved"
    );
    assert_eq!(outputs(&[("command", "approve"), ("build", "7")], 3)["state"], "confirmed-empty");
    assert_eq!(outputs(&[("command", "list")], 0)["state"], "confirmed-empty");
}
