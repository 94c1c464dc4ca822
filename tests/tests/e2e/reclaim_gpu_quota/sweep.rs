//! The fault sweep, over every request of a recovery.

use ci_guards_tests::Start;
use ci_guards_tests::arm::{Arm, TOKEN, machine};
use ci_guards_tests::sweep::{require, sweep};
use serde_json::json;

use super::{command, create_on};

/// The oldest VM is protected by a lock, so a lost list of locks would show.
fn with_a_lock() -> Arm {
    let (locked, free) = (machine("locked", 2019), machine("free", 2020));
    let lock = json!({ "id": format!("{}/providers/Microsoft.Authorization/locks/l", locked["id"].as_str().unwrap()) });
    let arm = Arm::full_of(&[locked, free]);
    arm.world().locks.push(lock);
    arm
}

#[test]
fn no_fault_deletes_what_is_protected_or_after_a_partial_inventory() {
    sweep(&[], |case| {
        let arm = with_a_lock();
        arm.server.inject(case);
        let run = create_on(
            &arm,
            &case.sandbox,
            if case.plan.is_some() {
                "--delete --any-group --timeout=1.5"
            } else {
                "--delete --any-group"
            },
        );
        let (deletes, is_gone) = (arm.deletes(), arm.world().resources.len() == 1);
        // The inventory takes six requests.
        let was_partial = case.plan.is_some_and(|plan| plan.first <= 6 && !case.can_recover());
        require(
            deletes.is_empty() || deletes == ["free"] && !was_partial,
            "only the eligible VM goes, once",
            run.expect_no_text(TOKEN),
        )?;
        require(
            run.code == 0 && is_gone || run.code == 4 && case.plan.is_some(),
            "0 means that room was made",
            &run,
        )
    });
}

#[test]
fn no_fault_makes_the_list_empty() {
    sweep(&[], |case| {
        let arm = with_a_lock();
        arm.server.inject(case);
        let run = command(&arm, &case.sandbox, "list --timeout=1").run();
        require(
            run.code == 0 && run.stderr.contains("1 resource with")
                || run.code == 4 && case.plan.is_some(),
            "the list is true",
            run.expect_within(1),
        )
    });
}
