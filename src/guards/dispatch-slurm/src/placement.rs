//! Where a job goes: the reservation, or the open partition.

use std::time::Duration;

use ci_guards_slurm::{self as slurm, Job, Show, Tag};
use ci_guards_step::{Answer, Call, Halt, Signal, Wait};

use crate::dispatch::{Dispatch, Kind};
use crate::reservation;

/// A placement question has a safe reading, so it is not worth a long wait.
const TRIES: u32 = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Open,
    Reserved,
    Borrowed,
    Queued,
    ReservationGone,
    ReservationUnknown,
    CountUnknown,
}

impl Mode {
    /// Its name, and what the log says.
    pub(crate) fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Open => ("open", "no reservation was asked for"),
            Self::Reserved => ("reserved", "the reservation has room"),
            Self::Borrowed => {
                ("borrowed", "the reservation is full, so it borrows from the open partition")
            }
            Self::Queued => (
                "queued",
                "the reservation is full and no more may be borrowed, so it queues there",
            ),
            Self::ReservationGone => {
                ("reservation-gone", "the reservation is confirmed gone, so it runs without")
            }
            Self::ReservationUnknown => {
                ("reservation-unknown", "the reservation could not be read, so it is kept")
            }
            Self::CountUnknown => (
                "count-unknown",
                "the borrowed jobs could not be counted, so it queues on the reservation",
            ),
        }
    }

    pub(crate) fn uses_reservation(self) -> bool {
        !matches!(self, Self::Open | Self::Borrowed | Self::ReservationGone)
    }

    /// Whether a job that waits in this mode should give up its place for `better`.
    pub(crate) fn gives_way_to(self, better: Self) -> bool {
        match better {
            Self::Borrowed | Self::ReservationGone => self.uses_reservation(),
            Self::Reserved => self == Self::Borrowed,
            _ => false,
        }
    }
}

/// The live jobs that borrow in place of this reservation.
pub(crate) fn borrowed<'j>(jobs: &'j [Job], reservation: &str) -> impl Iterator<Item = &'j Job> {
    let borrows = move |job: &Job| {
        Tag::of(job).is_some_and(|tag| tag.borrowed_for.as_deref() == Some(reservation))
    };
    jobs.iter().filter(move |job| !job.has_ended() && borrows(job))
}

impl Dispatch<'_> {
    /// Asks a question that has a safe reading.
    pub(crate) fn aside<T>(
        &self,
        question: &str,
        assumed: &str,
        ask: impl FnMut(Call) -> Result<T, Halt>,
    ) -> Result<Option<T>, Signal> {
        match Wait::new(self.step, self.timeout, Duration::from_secs(1)).tries(TRIES).retry(ask) {
            Ok(answer) => Ok(Some(answer)),
            Err(Halt::Signal(signal)) => Err(signal),
            Err(Halt::Query(error)) => {
                self.step.degrade(question, &error, assumed);
                Ok(None)
            }
        }
    }

    pub(crate) fn place(&mut self) -> Result<Mode, Signal> {
        let args = self.args;
        let has_room = |free: &[String]| {
            free.iter().filter(|node| !self.excluded.contains(node)).count() >= args.nodes as usize
        };
        let Some(name) = &args.reservation else {
            if self.kind == Kind::Hold {
                let free =
                    self.aside("whether nodes are free", "queueing all the same", |call| {
                        self.free_open_nodes(call)
                    })?;
                self.saw_room |= free.is_some_and(|free| has_room(&free));
            }
            return Ok(Mode::Open);
        };
        match self.aside(
            &format!("whether the reservation {name} exists and has room"),
            "keeping it",
            |call| reservation::ask(name, call),
        )? {
            None => return Ok(Mode::ReservationUnknown),
            Some(Answer::Empty) => return Ok(Mode::ReservationGone),
            Some(Answer::Found((_, free))) if has_room(&free) => {
                self.saw_room = true;
                return Ok(Mode::Reserved);
            }
            Some(Answer::Found(_)) if args.spill_cap == 0 => return Ok(Mode::Queued),
            Some(Answer::Found(_)) => {}
        }
        let jobs = self.aside("how many jobs are borrowed", "borrowing none", |call| {
            slurm::jobs_in_detail(&self.user, Show::Live, call)
        })?;
        Ok(match jobs.map(|jobs| borrowed(jobs.items(), name).count()) {
            None => Mode::CountUnknown,
            Some(count) if count < args.spill_cap => Mode::Borrowed,
            Some(_) => Mode::Queued,
        })
    }

    /// A node in someone's reservation is not free.
    fn free_open_nodes(&self, call: Call) -> Result<Vec<String>, Halt> {
        let reserved: Vec<_> = slurm::reservations(call)?
            .into_iter()
            .filter(|r| r.is_active)
            .flat_map(|r| r.nodes)
            .collect();
        let is_in_partition = |node: &slurm::Node| {
            self.args.partition.as_ref().is_none_or(|wanted| {
                wanted.split(',').any(|name| node.partitions.iter().any(|has| has == name))
            })
        };
        let nodes = slurm::nodes(&[], call)?.into_iter();
        Ok(nodes
            .filter(|node| node.is_free && is_in_partition(node) && !reserved.contains(&node.name))
            .map(|node| node.name)
            .collect())
    }
}
