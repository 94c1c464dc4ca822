//! One place in a pool, with the GPUs that are its own.

use std::thread;

use ci_guards_core::{State, Verdict, text};
use ci_guards_diagnose::Reason;
use ci_guards_gpu::Device;
use ci_guards_process::Program;
use ci_guards_step::Step;

use super::cards::Cards;
use crate::launch::Launch;
use crate::outcome::ProcessOutcome;
use crate::plan::{Jobs, Schedule};
use crate::queue::Floor;
use crate::verdict::failed;

#[derive(Clone)]
pub(crate) struct Slot {
    pub(crate) number: usize,
    /// `None` leaves the GPUs as the step has them.
    pub(crate) devices: Option<Vec<Device>>,
    pub(crate) has_neighbours: bool,
}

impl Slot {
    /// As many as the schedule wants and the GPUs have room for, and at most `most`.
    pub(crate) fn all(schedule: &Schedule, cards: &Cards, most: usize, step: &Step) -> Vec<Self> {
        let groups = schedule.gpus_each.map(|each| cards.in_groups(each));
        let room = groups.as_ref().map(|groups| groups.len().saturating_mul(schedule.jobs_per_gpu));
        #[expect(clippy::disallowed_methods, reason = "fewer workers are only slower")]
        let wanted = match schedule.jobs {
            Some(Jobs::Auto) => {
                room.unwrap_or_else(|| thread::available_parallelism().map_or(1, usize::from))
            }
            Some(Jobs::Exactly(jobs)) => jobs,
            None => 1,
        };
        if let Some(room) = room.filter(|room| *room < wanted) {
            let room = text::count(room, "job");
            step.warn(&format!("--jobs is {wanted}, but the GPUs have room for {room}"));
        }
        let count = wanted.min(room.unwrap_or(wanted)).min(most).min(Jobs::MOST);
        let slot = |number: usize| Self {
            number,
            devices: groups.as_ref().map(|groups| groups[number % groups.len()].clone()),
            has_neighbours: count > 1,
        };
        (0..count).map(slot).collect()
    }

    /// The only slot, with every working GPU.
    pub(crate) fn alone(schedule: &Schedule, cards: &Cards) -> Self {
        let devices = schedule.gpus_each.map(|_| cards.usable());
        Self { number: 0, devices, has_neighbours: false }
    }

    /// The machines of `slots`, which are numbered from 0.
    pub(crate) fn floor(slots: &[Self], schedule: &Schedule, cards: &Cards) -> Floor<Device> {
        let homes = slots.iter().map(|slot| (0, slot.devices.clone().unwrap_or_default()));
        Floor::new(vec![cards.usable()], homes.collect(), schedule.jobs_per_gpu)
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

    pub(crate) fn ranks(&self, schedule: &Schedule, launch: &Launch) -> Option<u32> {
        let own = self.gpus().filter(|_| schedule.ranks_follow_gpus);
        own.map(|gpus| gpus.max(1) as u32).or(launch.run.evidence.ranks)
    }

    pub(crate) fn check_cards(&self, cards: &Cards) -> Result<(), Verdict> {
        let Some(devices) = &self.devices else { return Ok(()) };
        let problem = match cards.first_failed(devices) {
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
    pub(crate) fn review_cards(&self, cards: &Cards, outcome: &ProcessOutcome, launch: &Launch) {
        let Some(devices) = &self.devices else { return };
        if !outcome.survivors.is_empty() {
            cards.retire(devices);
        }
        cards.probe(outcome.verdict.state != State::Ok, launch);
    }
}
