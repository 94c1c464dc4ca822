//! One place in a pool, with the GPUs that are its own.

use ci_guards_core::{Sorting, State, Verdict, text};
use ci_guards_diagnose::Reason;
use ci_guards_gpu::Device;
use ci_guards_process::Program;
use ci_guards_step::Step;

use super::host::Host;
use crate::launch::Launch;
use crate::outcome::ProcessOutcome;
use crate::plan::{Jobs, Schedule};
use crate::queue::Floor;
use crate::verdict::failed;

#[derive(Clone)]
pub(crate) struct Slot<'a> {
    pub(crate) number: usize,
    pub(crate) host: &'a Host,
    /// `None` leaves the GPUs as the step has them.
    pub(crate) devices: Option<Vec<Device>>,
    pub(crate) has_neighbours: bool,
}

impl<'a> Slot<'a> {
    /// On each host that is left, as many as the schedule wants and the GPUs have room for. At most `most` in all.
    pub(crate) fn all(
        schedule: &Schedule,
        hosts: impl IntoIterator<Item = &'a Host>,
        most: usize,
        step: &Step,
    ) -> Vec<Self> {
        let mut all: Vec<_> = hosts
            .into_iter()
            .filter(|host| !host.is_lost())
            .flat_map(|host| Self::of_host(host, schedule, most, step))
            .collect();
        // Few items are spread over the hosts.
        all.order_by_key(|slot| slot.number);
        (0..most).zip(all).map(|(number, slot)| Self { number, ..slot }).collect()
    }

    fn of_host(host: &'a Host, schedule: &Schedule, most: usize, step: &Step) -> Vec<Self> {
        let groups = schedule.gpus_each.map(|each| host.cards.in_groups(each));
        let room = groups.as_ref().map(|groups| groups.len().saturating_mul(schedule.jobs_per_gpu));
        let wanted = match schedule.jobs {
            Some(Jobs::Auto) => room.unwrap_or(host.cores),
            Some(Jobs::Exactly(jobs)) => jobs,
            None => 1,
        };
        if let Some(room) = room.filter(|room| *room < wanted) {
            let room = text::count(room, "job");
            step.warn(&format!(
                "--jobs is {wanted}, but the GPUs{} have room for {room}",
                host.place()
            ));
        }
        let count = wanted.min(room.unwrap_or(wanted)).min(most).min(Jobs::MOST);
        let slot = |number: usize| Self {
            number,
            host,
            devices: groups.as_ref().map(|groups| groups[number % groups.len()].clone()),
            has_neighbours: count > 1,
        };
        (0..count).map(slot).collect()
    }

    /// The only slot, with every working GPU of the host that has most.
    pub(crate) fn alone(
        schedule: &Schedule,
        hosts: impl IntoIterator<Item = &'a Host>,
    ) -> Option<Self> {
        let left = hosts.into_iter().filter(|host| !host.is_lost());
        let host = left.min_by_key(|host| std::cmp::Reverse(host.cards.usable().len()))?;
        let devices = schedule.gpus_each.map(|_| host.cards.usable());
        Some(Self { number: 0, host, devices, has_neighbours: false })
    }

    /// The machines of `slots`, which are numbered from 0.
    pub(crate) fn floor(slots: &[Self], schedule: &Schedule) -> Floor<Device> {
        let mut hosts: Vec<&Host> = Vec::new();
        let home = |slot: &Self| {
            let known = hosts.iter().position(|host| std::ptr::eq(*host, slot.host));
            hosts.extend(known.is_none().then_some(slot.host));
            (known.unwrap_or(hosts.len() - 1), slot.devices.clone().unwrap_or_default())
        };
        let homes = slots.iter().map(home).collect();
        Floor::new(
            hosts.iter().map(|host| host.cards.usable()).collect(),
            homes,
            schedule.jobs_per_gpu,
        )
    }

    /// The slot with the GPUs that it holds for its next process.
    pub(crate) fn on(&self, floor: &Floor<Device>) -> Self {
        let held = self.devices.as_ref().and(floor.held(self.number));
        Self { devices: held.map(|(_, devices)| devices.to_vec()), ..self.clone() }
    }

    /// `None` unless the guard shares the GPUs out.
    pub(crate) fn gpus(&self) -> Option<usize> {
        self.devices.as_ref().map(Vec::len)
    }

    /// `{each.gpus}`. Where a launcher takes it for its ranks, a test without a GPU still needs one.
    pub(crate) fn size(&self, schedule: &Schedule) -> Option<usize> {
        self.gpus().map(|gpus| gpus.max(schedule.ranks_follow_gpus.into()))
    }

    pub(crate) fn ranks(&self, schedule: &Schedule, launch: &Launch) -> Option<u32> {
        let own = self.size(schedule).filter(|_| schedule.ranks_follow_gpus);
        own.map(|ranks| ranks as u32).or(launch.run.evidence.ranks)
    }

    /// What messages call it.
    pub(crate) fn name(&self) -> String {
        format!("slot {}{}", self.number, self.host.place())
    }

    /// Says why it takes no further test or item. A lost node says so once, for all its slots.
    pub(crate) fn give_up(&self, noun: &str, why: &Verdict, step: &Step) {
        match self.host.node.as_ref().filter(|_| self.host.is_lost()) {
            Some(node) => node.mourn(step),
            None => step.warn(&format!("{} takes no further {noun}: {}", self.name(), why.message)),
        }
    }

    pub(crate) fn check(&self) -> Result<(), Verdict> {
        self.host.node.as_ref().and_then(|node| node.verdict()).map_or(Ok(()), Err)?;
        let Some(devices) = &self.devices else { return Ok(()) };
        let problem = match self.host.cards.first_failed(devices) {
            Some(gpu) => {
                format!("{gpu} has failed, or is held by a process that could not be killed")
            }
            None if devices.is_empty() => "no GPU is left".to_owned(),
            None => return Ok(()),
        };
        Err(failed(Reason::Infrastructure, problem))
    }

    pub(crate) fn with_cards(&self, program: Program) -> Program {
        if self.gpus() == Some(0) {
            let hiding = ci_guards_gpu::HIDE_ALL.into_iter();
            return hiding.fold(program, |program, (name, value)| program.env(name, value));
        }
        let variables = self.devices.iter().flat_map(|devices| ci_guards_gpu::only(devices));
        variables.fold(program, |program, (name, value)| program.env(name, value))
    }

    /// After a process has ended, takes out of use the GPUs that have failed or are still held.
    pub(crate) fn review_cards(&self, outcome: &ProcessOutcome, launch: &Launch) {
        let Some(devices) = &self.devices else { return };
        if !outcome.survivors.is_empty() {
            self.host.cards.retire(devices);
        }
        self.host.cards.probe(outcome.verdict.state != State::Ok, self.host.node.as_ref(), launch);
    }
}
