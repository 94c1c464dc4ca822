//! One recovery: confirm the quota error, choose one resource, and delete it.

use std::fs::File;
use std::time::{Duration, SystemTime};

use ci_guards_core::{Answer, Fault, Halt, QueryError, State, duration, text};
use ci_guards_step::{Report, Step, Wait};

use crate::args::Create;
use crate::arm::{Arm, Resource};
use crate::delete::{DeleteOutcome, Deletion};
use crate::inventory::{Inventory, Item};
use crate::ledger::{self, BUDGET, Entry, Ledger};
use crate::policy::{self, Policy};
use crate::poll::Poll;
use crate::pool::Pool;
use crate::record;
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

/// How far one pool is from having room.
struct Shortfall {
    pool: Pool,
    /// The cores in use when the inventory was read.
    used: u64,
    cores: u64,
    cause: String,
}

impl From<Report> for Recovered {
    fn from(report: Report) -> Self {
        Self::Stop(Box::new(report))
    }
}

fn stop(state: State, reason: &str, message: String) -> Recovered {
    Report::new(state, reason, message).into()
}

pub(crate) fn not_curable(NoTrigger { reason, why }: NoTrigger) -> Report {
    Report::new(
        State::Failed,
        reason,
        format!("the command failed, and nothing is deleted for this error: {why}"),
    )
}

impl<'a> Recovery<'a> {
    fn poll(&self) -> Poll<'a> {
        Poll::new(self.args, self.step)
    }

    fn used(&self, pool: &Pool, wait: &Wait) -> Result<u64, Halt> {
        Ok(pool.usage(&self.arm.usages(wait)?)?.current_value)
    }

    pub(crate) fn recover(&mut self, claims: &[Claim]) -> Result<Recovered, Halt> {
        if self.args.delete && self.turn.is_none() {
            let (turn, has_waited) =
                ledger::take_turn(self.args.scope.timeout * BUDGET as u32, self.step)?;
            self.turn = Some(turn);
            if has_waited {
                return Ok(Recovered::TryAgain("another reclaim-gpu-quota has just finished"));
            }
        }
        self.ledger.load()?;
        let poll = self.poll();
        self.step.waiting_for("the inventory");
        let inventory = Inventory::read(&self.arm, &self.policy, &poll.wait)?;
        Ok(match self.act_on(&inventory, claims, &poll)? {
            Recovered::Stop(report) => inventory.describe(*report, true).into(),
            recovered => recovered,
        })
    }

    fn act_on(
        &mut self,
        inventory: &Inventory,
        claims: &[Claim],
        poll: &Poll,
    ) -> Result<Recovered, Halt> {
        let mut shortfalls = Vec::new();
        for claim in claims {
            match claim.pool(&inventory.size, self.args.scope.priority) {
                Ok(pool) => shortfalls.extend(shortfall(claim, pool, inventory)?),
                Err(why) => return Ok(not_curable(why).into()),
            }
        }
        let pools: Vec<_> = shortfalls.iter().map(|short| short.pool.clone()).collect();
        let Some(short) = shortfalls.into_iter().max_by_key(|short| short.cores) else {
            return Ok(Recovered::TryAgain("the usage API does not show the shortfall"));
        };
        let is_leaving = |item: &&Item| item.resource.is_deleting() && !item.resource.is_hosted();
        let leaving: Vec<_> = inventory.drawing_on(&short.pool).filter(is_leaving).collect();
        let needed = short.cores.saturating_sub(leaving.iter().map(|item| item.cores()).sum());
        if needed == 0 {
            return self.await_deletions(&leaving, &short);
        }
        for Entry { id, identity, .. } in self.ledger.entries.iter().filter(|entry| !entry.settled)
        {
            if !self.arm.is_gone(id, identity.as_deref(), &poll.wait)? {
                let message = format!(
                    "an earlier deletion of {id} is still unconfirmed, so nothing more is deleted"
                );
                return Ok(stop(State::QueryFailed, "deletion-unconfirmed", message));
            }
        }

        let mut candidates: Vec<_> = inventory.eligible().collect();
        if candidates.is_empty() {
            return Ok(inventory.nothing_eligible(&pools)?.into());
        }
        loop {
            let cores: Vec<_> = candidates.iter().map(|item| item.cores()).collect();
            let Some(index) = policy::next_to_delete(&cores, needed, self.ledger.left()) else {
                return Ok(beyond_budget(&short.cause, self.ledger.left()));
            };
            let listed = &candidates.remove(index).resource;
            if !self.args.delete {
                let message =
                    format!("{}; with --delete, {} would be deleted first", short.cause, listed.id);
                let report = Report::new(State::Failed, "would-delete", message);
                return Ok(report.field("would_delete", listed.id.as_str()).into());
            }
            if let Some(recovered) = self.try_candidate(listed, &short, inventory, poll)? {
                return Ok(recovered);
            }
        }
    }

    /// Waits for deletions that this call did not start. The usage can fall later than a VM
    /// disappears, and a recovery in between would delete another for nothing.
    fn await_deletions(&self, leaving: &[&Item], short: &Shortfall) -> Result<Recovered, Halt> {
        let names: Vec<_> = leaving.iter().map(|item| item.resource.name.as_str()).collect();
        let (names, poll) = (names.join(", "), self.poll());
        self.step
            .say(&format!("resources that are already being deleted will free enough: {names}"));
        self.step.waiting_for(&format!("the deletion of {names}"));
        let has_ended = poll.until(|| {
            for item in leaving {
                let now = self.arm.resource(&item.resource.id, &poll.wait)?;
                // Its deletion has failed, or a new machine has its name.
                if now.found().is_some_and(|now| !now.is_deleting()) {
                    return Ok(true);
                }
            }
            Ok(short.used.saturating_sub(self.used(&short.pool, &poll.wait)?) >= short.cores)
        })?;
        Ok(match has_ended {
            true => Recovered::TryAgain("a deletion that was under way has ended"),
            false => {
                self.quota_not_freed(&format!("the deletion of {names} was already under way"))
            }
        })
    }

    fn quota_not_freed(&self, deletion: &str) -> Recovered {
        let timeout = duration::display(self.args.scope.timeout);
        let message = format!("{deletion}, but the quota was not released within {timeout}");
        Report::new(State::QueryFailed, "quota-unconfirmed", message)
            .advise("another pipeline may have taken the cores. Nothing more was deleted: run the step again")
            .into()
    }

    /// `None` if the candidate is passed over.
    fn try_candidate(
        &mut self,
        listed: &Resource,
        short: &Shortfall,
        inventory: &Inventory,
        poll: &Poll,
    ) -> Result<Option<Recovered>, Halt> {
        let (wait, mut is_recorded) = (&poll.wait, false);
        loop {
            // All that takes long comes before the last read of the resource.
            self.arm.session(self.args.scope.timeout + Duration::from_secs(5), wait)?;
            let used = self.used(&short.pool, wait)?;
            if used < short.used {
                return Ok(Some(Recovered::TryAgain("some quota has been released")));
            }
            let (locks, group) =
                (self.arm.locks(wait)?, self.arm.group(listed.group(), wait)?.found());
            let now = match self.arm.resource(&listed.id, wait)? {
                Answer::Found(now) if !now.is_deleting() => now,
                _ => {
                    return Ok(Some(Recovered::TryAgain("someone else is deleting the candidate")));
                }
            };
            let protection = match self.policy.protection(
                &now,
                group.as_ref(),
                &locks,
                &inventory.earlier_jobs,
                SystemTime::now(),
            )? {
                None if !is_unchanged(listed, &now) => {
                    Some("differs from what was listed".to_owned())
                }
                None => inventory.protection_by_details(&self.arm, &now, wait)?,
                why => why,
            };
            if let Some(why) = protection {
                self.step.say(&format!("skipping {}, which now {why}", listed.id));
                return Ok(None);
            }
            self.step.checkpoint()?;
            if !std::mem::replace(&mut is_recorded, true) {
                let recorded = self
                    .step
                    .record("reclaim-gpu-quota is deleting", &record::of(&now, &short.cause));
                recorded.map_err(|error| {
                    QueryError::new("the job summary", Fault::Unwritable, error.to_string())
                })?;
            }
            let deleting = self.poll();
            return Ok(Some(match self.delete(&now, &deleting)? {
                DeleteOutcome::NotStarted(error)
                    if error.fault.is_permanent() || !poll.pause()? =>
                {
                    return Err(error.into());
                }
                DeleteOutcome::NotStarted(error) => {
                    self.step.say(&format!("{error}; retrying if the resource is unchanged"));
                    continue;
                }
                DeleteOutcome::WasGone => {
                    Recovered::TryAgain("someone else has deleted the candidate")
                }
                DeleteOutcome::Refused(error) => Report::new(
                    State::Failed,
                    "delete-refused",
                    format!("Azure did not delete {}", now.id),
                )
                .quote("error output", &error.in_full())
                .into(),
                DeleteOutcome::Deleted => {
                    match deleting.until(|| Ok(self.used(&short.pool, &deleting.wait)? < used))? {
                        true => Recovered::Deleted,
                        false => self.quota_not_freed(&format!("{} is deleted", now.id)),
                    }
                }
            }));
        }
    }

    /// Sends one DELETE. The ledger has it first, so that it counts even if the guard is killed.
    fn delete(&mut self, resource: &Resource, poll: &Poll) -> Result<DeleteOutcome, Halt> {
        let (id, identity) = (resource.id.clone(), resource.identity().map(str::to_owned));
        self.ledger.entries.push(Entry { id: id.clone(), identity, settled: false });
        self.ledger.save()?;
        self.step.waiting_for(&format!("the deletion of {}", resource.name));

        self.under_way = Some(id.clone());
        let outcome = Deletion { arm: &self.arm, resource, poll }.run()?;
        self.under_way = None;

        match outcome {
            DeleteOutcome::Deleted => self.deleted.push(id),
            DeleteOutcome::NotStarted(_) => drop(self.ledger.entries.pop()),
            DeleteOutcome::WasGone | DeleteOutcome::Refused(_) => {}
        }
        self.ledger.entries.iter_mut().for_each(|entry| entry.settled = true);
        if let Err(error) = self.ledger.save() {
            self.step.degrade("later calls how the deletion ended", &error, "they will ask Azure");
        }
        Ok(outcome)
    }
}

/// `None` unless the usage API shows the limit that the error names, and too little room under it.
fn shortfall(claim: &Claim, pool: Pool, inventory: &Inventory) -> Result<Option<Shortfall>, Halt> {
    let usage = pool.usage(&inventory.usages)?;
    let (used, wanted) = (usage.current_value, claim.wanted);
    let cause = format!(
        "`{}` has {used} of {} cores in use, and {wanted} more are needed",
        usage.name.value, usage.limit
    );
    let cores = used.saturating_add(wanted).saturating_sub(claim.limit);
    let is_shown = u64::try_from(usage.limit) == Ok(claim.limit) && cores > 0;
    Ok(is_shown.then_some(Shortfall { pool, used, cores, cause }))
}

fn beyond_budget(cause: &str, left: usize) -> Recovered {
    if left == 0 {
        let message = format!("{cause}, and this CI attempt has used its {BUDGET} deletions");
        return stop(State::Failed, "budget-spent", message);
    }
    let deletions = text::count(left, "deletion");
    let message = format!("{cause}; {deletions} of what is eligible would not cover that");
    stop(State::Failed, "not-enough-eligible", message)
}

fn is_unchanged(listed: &Resource, now: &Resource) -> bool {
    let tags = |resource: &Resource| resource.tags.clone().unwrap_or_default();
    listed.id.to_lowercase() == now.id.to_lowercase()
        && (listed.identity(), listed.count(), tags(listed))
            == (now.identity(), now.count(), tags(now))
}
