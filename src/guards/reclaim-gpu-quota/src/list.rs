//! `list`: each GPU resource as eligible or protected, and the quota in use.

use std::time::Duration;

use ci_guards_core::{Halt, State, text};
use ci_guards_step::{Report, Step, Table, Wait};
use serde_json::{Value, json};

use crate::args::Scope;
use crate::arm::Arm;
use crate::inventory::{Inventory, Item};
use crate::policy::Policy;
use crate::pool::Pool;
use crate::time;

pub(crate) fn run(scope: &Scope, step: &Step) -> Result<Report, String> {
    let (arm, policy) = (Arm::new(scope)?, Policy::new(scope, time::start_of_run())?);
    step.waiting_for("the inventory");
    let inventory =
        Inventory::read(&arm, &policy, &Wait::new(step, scope.timeout, Duration::from_secs(5)));
    Ok(inventory
        .and_then(|inventory| report(&inventory, scope, step))
        .unwrap_or_else(|halt| Report::halted(&halt, "could not read the inventory")))
}

fn report(inventory: &Inventory, scope: &Scope, step: &Step) -> Result<Report, Halt> {
    let pools = Pool::all_of(&inventory.size, scope.priority);
    let usages =
        pools.iter().map(|pool| pool.usage(&inventory.usages)).collect::<Result<Vec<_>, _>>()?;
    let eligible = inventory.eligible().count();
    let report = match eligible {
        // A hidden VM of this size would show in its family's quota.
        0 => inventory.nothing_eligible(&pools[..1])?,
        _ => {
            let cores: u64 = inventory.eligible().map(Item::cores).sum();
            Report::new(
                State::Ok,
                "eligible",
                format!(
                    "{} with {cores} cores could be deleted",
                    text::count(eligible, "resource")
                ),
            )
        }
    };
    let rows = usages.iter().map(|usage| {
        [usage.name.value.clone(), usage.current_value.to_string(), usage.limit.to_string()]
    });
    let quotas = usages.iter().map(|usage| json!({ "name": usage.name.value, "used": usage.current_value, "limit": usage.limit }));
    Ok(inventory
        .describe(report, step.prints_json())
        .table(Table::new(["QUOTA", "IN USE", "LIMIT"], rows))
        .field("quotas", quotas.collect::<Value>())
        .output("eligible", eligible.to_string()))
}
