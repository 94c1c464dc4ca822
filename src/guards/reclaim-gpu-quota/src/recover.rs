//! One recovery: confirm the quota error, choose one resource, and delete it.

use std::fs::File;
use std::time::{Duration, SystemTime};

use ci_guards_step::{Fault, Halt, QueryError, Report, State, Step, Wait, duration, text};

use crate::args::Create;
use crate::arm::{Arm, Resource};
use crate::delete::{Deletion, Outcome};
use crate::inventory::{self, Inventory, Item, usage_of};
use crate::ledger::{self, BUDGET, Entry, Ledger};
use crate::policy::{self, Policy, Pool};
use crate::trigger::{Claim, NoTrigger};

pub(crate) enum Recovered {
    Deleted,
    /// Nothing was deleted, for this reason, and the create may work now.
    TryAgain(&'static str),
    Stop(Box<Report>),
}

pub(crate) struct Recovery<'a> {
    pub(crate) args: &'a Create,
    pub(crate) step: &'a Step,
    pub(crate) arm: Arm<'a>,
    pub(crate) policy: Policy<'a>,
    pub(crate) ledger: Ledger,
    /// Held until the end, so that the quota that comes free goes to this create.
    pub(crate) turn: Option<File>,
    pub(crate) deleted: Vec<String>,
    pub(crate) under_way: Option<String>,
}

/// The pool that is furthest short.
struct Shortfall {
    pool: Pool,
    cores: u64,
    cause: String,
}

fn stop(state: State, reason: &str, message: String) -> Recovered {
    Recovered::Stop(Box::new(Report::new(state, reason, message)))
}

pub(crate) fn not_curable(NoTrigger { reason, why }: NoTrigger) -> Report {
    Report::new(
        State::Failed,
        reason,
        format!("the command failed, and nothing is deleted for it: {why}"),
    )
}

impl<'a> Recovery<'a> {
    fn wait(&self) -> Wait<'a> {
        Wait::new(self.step, self.args.scope.timeout, Duration::from_secs(5))
    }

    pub(crate) fn recover(&mut self, claims: &[Claim]) -> Result<Recovered, Halt> {
        if self.args.delete && self.turn.is_none() {
            let (turn, has_waited) =
                ledger::take_turn(self.args.scope.timeout * BUDGET as u32, self.step)?;
            self.turn = Some(turn);
            if has_waited {
                return Ok(Recovered::TryAgain("another recovery has just ended"));
            }
        }
        self.ledger.load()?;
        let wait = self.wait();
        self.step.waiting_for("the inventory");
        for Entry { id, .. } in self.ledger.entries.iter().filter(|entry| !entry.settled) {
            if self.arm.resource(id, &wait)?.is_some() {
                let message = format!(
                    "an earlier deletion of {id} is still unconfirmed, so nothing more is deleted"
                );
                return Ok(stop(State::QueryFailed, "deletion-unconfirmed", message));
            }
        }
        let inventory = Inventory::read(&self.arm, &self.policy, &wait)?;
        Ok(match self.act_on(&inventory, claims, &wait)? {
            Recovered::Stop(report) => Recovered::Stop(Box::new(inventory.describe(*report, true))),
            recovered => recovered,
        })
    }

    fn act_on(
        &mut self,
        inventory: &Inventory,
        claims: &[Claim],
        wait: &Wait,
    ) -> Result<Recovered, Halt> {
        let mut shortfalls = Vec::new();
        for claim in claims {
            let pool = match claim.pool(&inventory.size, self.args.scope.priority) {
                Ok(pool) => pool,
                Err(why) => return Ok(Recovered::Stop(Box::new(not_curable(why)))),
            };
            let usage = usage_of(&pool, &inventory.usages)?;
            let cause = format!(
                "`{}` has {} of {} cores in use, and {} more are needed",
                usage.name.value, usage.current_value, usage.limit, claim.wanted
            );
            let cores =
                usage.current_value.saturating_add(claim.wanted).saturating_sub(claim.limit);
            if u64::try_from(usage.limit) == Ok(claim.limit) && cores > 0 {
                shortfalls.push(Shortfall { pool, cores, cause });
            }
        }
        let pools: Vec<_> = shortfalls.iter().map(|short| short.pool.clone()).collect();
        let Some(short) = shortfalls.into_iter().max_by_key(|short| short.cores) else {
            return Ok(Recovered::TryAgain("the usage API does not show the shortfall"));
        };
        let is_leaving = |item: &&Item| {
            item.draws_on(&short.pool)
                && item.resource.properties.provisioning_state.as_deref() == Some("Deleting")
        };
        if inventory.items.iter().filter(is_leaving).map(Item::cores).sum::<u64>() >= short.cores {
            return Ok(Recovered::TryAgain(
                "resources that are already being deleted will free enough",
            ));
        }

        let mut candidates: Vec<_> = inventory.eligible().collect();
        if candidates.is_empty() {
            return Ok(Recovered::Stop(Box::new(inventory.nothing_eligible(&pools)?)));
        }
        loop {
            let cores: Vec<_> = candidates.iter().map(|item| item.cores()).collect();
            let Some(index) = policy::next_to_delete(&cores, short.cores, self.ledger.left())
            else {
                return Ok(match self.ledger.left() {
                    0 => stop(
                        State::Failed,
                        "budget-spent",
                        format!(
                            "{}, and this CI attempt has used its {BUDGET} deletions",
                            short.cause
                        ),
                    ),
                    left => {
                        let message = format!(
                            "{}; {} of what is eligible would not cover that",
                            short.cause,
                            text::count(left, "deletion")
                        );
                        stop(State::Failed, "not-enough-eligible", message)
                    }
                });
            };
            let listed = &candidates.remove(index).resource;
            if !self.args.delete {
                let report = Report::new(
                    State::Failed,
                    "would-delete",
                    format!("{}; with --delete, {} would go first", short.cause, listed.id),
                );
                return Ok(Recovered::Stop(Box::new(
                    report.field("would_delete", listed.id.as_str()),
                )));
            }
            // All that takes long comes before the last look at the resource.
            self.arm.session(self.args.scope.timeout + Duration::from_secs(5), wait)?;
            let used = usage_of(&short.pool, &self.arm.usages(wait)?)?.current_value;
            if used < usage_of(&short.pool, &inventory.usages)?.current_value {
                return Ok(Recovered::TryAgain("some quota has come free"));
            }
            match self.read_again(listed, wait)? {
                None => return Ok(Recovered::TryAgain("the candidate has vanished")),
                Some(Err(why)) => {
                    self.step.say(&format!("passing over {}, which now {why}", listed.id))
                }
                Some(Ok(resource)) => return self.delete(&resource, &short, used),
            }
        }
    }

    /// The resource as it is now, or why it is no longer eligible. `None` if it is gone.
    fn read_again(
        &self,
        listed: &Resource,
        wait: &Wait,
    ) -> Result<Option<Result<Resource, String>>, Halt> {
        let (locks, group) = (self.arm.locks(wait)?, self.arm.group(listed.group(), wait)?);
        let Some(now) = self.arm.resource(&listed.id, wait)? else { return Ok(None) };
        let facts = |resource: &Resource| {
            (
                resource.id.to_lowercase(),
                resource.identity().map(str::to_owned),
                resource.count(),
                resource.tags.clone().unwrap_or_default(),
            )
        };
        let why = match self.policy.protection(&now, group.as_ref(), &locks, SystemTime::now()) {
            None if facts(&now) != facts(listed) => Some("differs from what was listed".to_owned()),
            None => inventory::instance_protection(&self.arm, &now, wait)?,
            why => why,
        };
        Ok(Some(why.map_or(Ok(now), Err)))
    }

    fn delete(
        &mut self,
        resource: &Resource,
        short: &Shortfall,
        used: u64,
    ) -> Result<Recovered, Halt> {
        self.step.checkpoint()?;
        let unrecorded = |error: std::io::Error| {
            QueryError::new("the job summary", Fault::Inaccessible, error.to_string())
        };
        self.step
            .record("reclaim-gpu-quota is deleting", &record(resource, &short.cause))
            .map_err(unrecorded)?;
        self.ledger.entries.push(Entry { id: resource.id.clone(), settled: false });
        self.ledger.save()?;

        self.under_way = Some(resource.id.clone());
        self.step.waiting_for(&format!("the deletion of {}", resource.name));
        let outcome =
            Deletion { arm: &self.arm, resource, interval: self.args.interval, wait: &self.wait() }
                .run(&short.pool, used)?;
        self.under_way = None;
        self.deleted.extend(matches!(outcome, Outcome::Deleted).then(|| resource.id.clone()));
        self.ledger.entries.iter_mut().for_each(|entry| entry.settled = true);
        self.ledger.save()?;
        Ok(match outcome {
            Outcome::Deleted => Recovered::Deleted,
            Outcome::WasGone => Recovered::TryAgain("the candidate has vanished"),
            Outcome::Refused(error) => {
                let report = Report::new(
                    State::Failed,
                    "delete-refused",
                    format!("Azure did not delete {}", resource.id),
                );
                Recovered::Stop(Box::new(report.quote("what came back", &error.in_full())))
            }
        })
    }
}

fn record(resource: &Resource, cause: &str) -> String {
    let tags = resource
        .tags
        .iter()
        .flatten()
        .map(|(key, value)| format!("{key}={}", value.as_deref().unwrap_or("")));
    let or_none =
        |items: Vec<&str>| if items.is_empty() { "none".to_owned() } else { items.join(", ") };
    let tags: Vec<_> = tags.collect();
    let lines = [
        ("id", resource.id.clone()),
        ("size", format!("{} x {}", resource.count(), resource.size())),
        ("tags", or_none(tags.iter().map(String::as_str).collect())),
        ("age", duration::display(policy::age(resource, SystemTime::now()))),
        ("power state", resource.power_state().unwrap_or("not known").to_owned()),
        (
            "goes with it",
            if resource.is_set() {
                "its instances and their disks".to_owned()
            } else {
                or_none(resource.attached(true))
            },
        ),
        ("stays, and is billed", or_none(resource.attached(false))),
        ("cause", cause.to_owned()),
    ];
    lines.map(|(name, value)| format!("{name}: {}", text::line(&value))).join("\n")
}
