//! All that the region holds, read to the last page and judged.

use std::collections::HashMap;
use std::thread::{self, ScopedJoinHandle};
use std::time::SystemTime;

use ci_guards_step::{Fault, Halt, QueryError, Report, State, Table, Wait, duration};
use serde_json::{Value, json};

use crate::arm::{Arm, Catalogue, Instance, Resource, Size, Usage};
use crate::policy::{self, Policy, Pool};

pub(crate) struct Item {
    pub(crate) resource: Resource,
    /// `None` if the catalogue lacks it.
    size: Option<Size>,
    pub(crate) protection: Option<String>,
}

impl Item {
    pub(crate) fn cores(&self) -> u64 {
        self.size.as_ref().map_or(0, |size| size.cores * self.resource.count())
    }

    pub(crate) fn draws_on(&self, pool: &Pool) -> bool {
        self.size.as_ref().is_some_and(|size| pool.is_drawn_on_by(size, self.resource.priority()))
    }
}

pub(crate) struct Inventory {
    /// Oldest first.
    pub(crate) items: Vec<Item>,
    pub(crate) usages: Vec<Usage>,
    /// The size that is asked for.
    pub(crate) size: Size,
}

fn joined<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Azure deletes a set whatever its instances' protection says.
pub(crate) fn instance_protection(
    arm: &Arm,
    resource: &Resource,
    wait: &Wait,
) -> Result<Option<String>, Halt> {
    if !resource.is_set() {
        return Ok(None);
    }
    let instances = arm.instances(resource, wait)?;
    let why = if instances.iter().any(Instance::is_protected) {
        Some("has a protected instance")
    } else {
        ((instances.len() as u64) < resource.count()).then_some("has instances that cannot be read")
    };
    Ok(why.map(str::to_owned))
}

pub(crate) fn usage_of<'u>(pool: &Pool, usages: &'u [Usage]) -> Result<&'u Usage, QueryError> {
    pool.usage(usages).ok_or_else(|| {
        QueryError::new(
            "the list of quotas",
            Fault::Withheld("it lacks this size's".to_owned()),
            "",
        )
    })
}

impl Inventory {
    pub(crate) fn read(arm: &Arm, policy: &Policy, wait: &Wait) -> Result<Self, Halt> {
        arm.session(std::time::Duration::ZERO, wait)?;
        let (machines, catalogue, rest) = thread::scope(|scope| {
            let (machines, catalogue) =
                (scope.spawn(|| arm.machines(wait)), scope.spawn(|| arm.catalogue(wait)));
            let rest = || {
                Ok::<_, Halt>((
                    arm.usages(wait)?,
                    arm.scale_sets(wait)?,
                    arm.groups(wait)?,
                    arm.locks(wait)?,
                ))
            };
            let rest = rest();
            (joined(machines), joined(catalogue), rest)
        });
        let (catalogue, (usages, sets, groups, locks)): (Catalogue, _) = (catalogue?, rest?);
        let size = catalogue.get(&arm.scope.size).cloned().ok_or_else(|| {
            let fault = Fault::Unavailable(format!(
                "the catalogue of {} does not list it",
                arm.scope.location
            ));
            QueryError::new(format!("the size {}", arm.scope.size), fault, "")
        })?;

        let groups: HashMap<_, _> =
            groups.iter().map(|group| (group.name.to_lowercase(), group)).collect();
        let (now, mut seen, mut items) =
            (SystemTime::now(), std::collections::HashSet::new(), Vec::new());
        // A list that changes between two pages can show a resource twice.
        for resource in machines?
            .into_iter()
            .chain(sets)
            .filter(|resource| seen.insert(resource.id.to_lowercase()))
        {
            let group = groups.get(&resource.group().to_lowercase()).copied();
            let protection = match policy.protection(&resource, group, &locks, now) {
                _ if size.gpus == 0 => Some("has no GPU".to_owned()),
                None => instance_protection(arm, &resource, wait)?,
                protection => protection,
            };
            items.push(Item {
                size: catalogue.get(resource.size()).cloned(),
                resource,
                protection,
            });
        }
        items.sort_by_cached_key(|item| std::cmp::Reverse(policy::age(&item.resource, now)));
        Ok(Self { items, usages, size })
    }

    pub(crate) fn eligible(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(|item| item.protection.is_none())
    }

    /// Azure leaves out what the caller may not see, so "none" needs the visible to explain the usage.
    pub(crate) fn nothing_eligible(&self, pools: &[Pool]) -> Result<Report, Halt> {
        for pool in pools {
            let usage = usage_of(pool, &self.usages)?;
            let visible: u64 =
                self.items.iter().filter(|item| item.draws_on(pool)).map(Item::cores).sum();
            if visible < usage.current_value {
                let message = format!(
                    "nothing visible is eligible, but {} of the {} cores in use of `{}` are unexplained",
                    usage.current_value - visible,
                    usage.current_value,
                    usage.name.value
                );
                return Ok(Report::new(State::QueryFailed, "inventory-incomplete", message)
                    .advise("give the caller the Reader role on the whole subscription, and look for capacity reservations and dedicated hosts"));
            }
        }
        Ok(Report::new(
            State::ConfirmedEmpty,
            "nothing-eligible",
            "every resource that holds this quota is protected",
        ))
    }

    /// Adds the GPU resources, as a table and as JSON.
    pub(crate) fn describe(&self, report: Report, with_json: bool) -> Report {
        let (now, mut items) = (
            SystemTime::now(),
            self.items
                .iter()
                .filter(|item| item.size.as_ref().is_none_or(|size| size.gpus > 0))
                .collect::<Vec<_>>(),
        );
        items.sort_by_key(|item| item.protection.is_some());
        let row = |item: &&Item| {
            let resource = &item.resource;
            let verdict = item
                .protection
                .as_ref()
                .map_or_else(|| "eligible".to_owned(), |why| format!("protected: {why}"));
            [
                format!("{}/{}", resource.group(), resource.name),
                resource.size().to_owned(),
                item.cores().to_string(),
                duration::display(policy::age(resource, now)),
                verdict,
            ]
        };
        let object = |item: &&Item| {
            let resource = &item.resource;
            json!({
                "id": resource.id, "name": resource.name, "size": resource.size(), "cores": item.cores(),
                "age_seconds": policy::age(resource, now).as_secs(), "eligible": item.protection.is_none(), "protection": item.protection,
            })
        };
        let report = report.table(Table::new(
            ["RESOURCE", "SIZE", "CORES", "AGE", "VERDICT"],
            items.iter().map(row),
        ));
        if with_json {
            report.field("resources", items.iter().map(object).collect::<Value>())
        } else {
            report
        }
    }
}
