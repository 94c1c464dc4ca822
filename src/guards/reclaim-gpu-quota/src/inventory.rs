//! All that the region holds, read to the last page and judged.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, SystemTime};

use ci_guards_core::{Answer, Fault, Halt, QueryError, State, duration, parallel};
use ci_guards_step::{Report, Table, Wait};
use serde_json::{Value, json};

use crate::arm::{Arm, Instance, Resource, Size, Usage};
use crate::earlier_jobs::EarlierJobs;
use crate::policy::{self, Policy};
use crate::pool::Pool;

const AT_ONCE: usize = 8;
const DEALLOCATED: &str = "is deallocated, and the usage shows that not every VM holds quota";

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

    fn draws_on(&self, pool: &Pool) -> bool {
        self.size.as_ref().is_some_and(|size| pool.is_drawn_on_by(size, self.resource.priority()))
    }
}

pub(crate) struct Inventory {
    /// Oldest first.
    pub(crate) items: Vec<Item>,
    pub(crate) usages: Vec<Usage>,
    /// The size that is asked for.
    pub(crate) size: Size,
    /// The visible resources have more cores than Azure counts, so some of them hold no quota.
    is_overcounted: bool,
    pub(crate) earlier_jobs: EarlierJobs,
}

impl Inventory {
    pub(crate) fn read(arm: &Arm, policy: &Policy, wait: &Wait) -> Result<Self, Halt> {
        arm.session(Duration::ZERO, wait)?;
        let earlier_jobs = EarlierJobs::read(arm.scope, wait)?;
        let small_lists = || {
            Ok::<_, Halt>((
                arm.usages(wait)?,
                arm.scale_sets(wait)?,
                arm.groups(wait)?,
                arm.locks(wait)?,
            ))
        };
        let (machines, (catalogue, rest)) = parallel::both(
            || arm.machines(wait),
            || parallel::both(|| arm.catalogue(wait), small_lists),
        );
        let (catalogue, (usages, sets, groups, locks)) = (catalogue?, rest?);
        let size = catalogue.get(&arm.scope.size).cloned().ok_or_else(|| {
            let fault = Fault::Unavailable(format!(
                "the catalogue of {} does not list it",
                arm.scope.location
            ));
            QueryError::new(format!("the size {}", arm.scope.size), fault, "")
        })?;

        let groups: HashMap<_, _> =
            groups.iter().map(|group| (group.name.to_lowercase(), group)).collect();
        let (now, mut seen, mut items) = (SystemTime::now(), HashSet::new(), Vec::new());
        // A list that changes between two pages can show a resource twice.
        for resource in
            machines?.into_iter().chain(sets).filter(|one| seen.insert(one.id.to_lowercase()))
        {
            let group = groups.get(&resource.group().to_lowercase()).copied();
            let protection = match size.gpus {
                0 => Some("has no GPU".to_owned()),
                _ => policy.protection(&resource, group, &locks, &earlier_jobs, now)?,
            };
            items.push(Item {
                size: catalogue.get(resource.size()).cloned(),
                resource,
                protection,
            });
        }
        items.sort_by_cached_key(|item| std::cmp::Reverse(policy::age(&item.resource, now)));

        let mut inventory = Self { items, usages, size, is_overcounted: false, earlier_jobs };
        for pool in Pool::all_of(&inventory.size, arm.scope.priority) {
            let visible: u64 = inventory.drawing_on(&pool).map(Item::cores).sum();
            inventory.is_overcounted |= visible > pool.usage(&inventory.usages)?.current_value;
        }
        inventory.protect_by_details(arm, wait)?;
        Ok(inventory)
    }

    /// The lists have neither instances nor power states, so these are read for the eligible only.
    fn protect_by_details(&mut self, arm: &Arm, wait: &Wait) -> Result<(), Halt> {
        let needs_details = |item: &Item| {
            item.protection.is_none() && (item.resource.is_set() || self.is_overcounted)
        };
        let open: Vec<_> =
            (0..self.items.len()).filter(|at| needs_details(&self.items[*at])).collect();
        let verdicts = parallel::map(&open, AT_ONCE, |at| match &self.items[*at].resource {
            set if set.is_set() => self.protection_by_details(arm, set, wait),
            listed => match arm.resource(&listed.id, wait)? {
                Answer::Found(machine) => self.protection_by_details(arm, &machine, wait),
                Answer::Empty => Ok(Some("has just been deleted".to_owned())),
            },
        });
        for (at, verdict) in open.into_iter().zip(verdicts) {
            self.items[at].protection = verdict?;
        }
        Ok(())
    }

    /// Why a resource that the policy allows must stay. A VM must have been read by its id.
    pub(crate) fn protection_by_details(
        &self,
        arm: &Arm,
        resource: &Resource,
        wait: &Wait,
    ) -> Result<Option<String>, Halt> {
        let instances = match resource.is_set() {
            true => arm.instances(resource, self.is_overcounted, wait)?,
            false => Vec::new(),
        };
        let is_deallocated =
            resource.is_deallocated() || instances.iter().any(Instance::is_deallocated);
        let rules = [
            // Azure deletes a set whatever its instances' protection says.
            (instances.iter().any(Instance::is_protected), "has a protected instance"),
            (
                resource.is_set() && (instances.len() as u64) < resource.count(),
                "has instances that cannot be read",
            ),
            (self.is_overcounted && is_deallocated, DEALLOCATED),
        ];
        Ok(rules.into_iter().find(|(applies, _)| *applies).map(|(_, why)| why.to_owned()))
    }

    pub(crate) fn drawing_on(&self, pool: &Pool) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(move |item| item.draws_on(pool))
    }

    pub(crate) fn eligible(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(|item| item.protection.is_none())
    }

    /// Azure leaves out what the caller may not see, so "none" needs the visible to explain the usage.
    pub(crate) fn nothing_eligible(&self, pools: &[Pool]) -> Result<Report, Halt> {
        for pool in pools {
            let usage = pool.usage(&self.usages)?;
            let holders = self
                .drawing_on(pool)
                .filter(|item| item.protection.as_deref() != Some(DEALLOCATED));
            let visible: u64 = holders.map(Item::cores).sum();
            if visible < usage.current_value {
                let message = format!(
                    "nothing visible is eligible, but {} of the {} cores in use of `{}` are unexplained",
                    usage.current_value - visible,
                    usage.current_value,
                    usage.name.value
                );
                return Ok(Report::new(State::QueryFailed, "inventory-incomplete", message)
                    .advise("give the caller the Reader role on the whole subscription, and check for capacity reservations and dedicated hosts"));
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
