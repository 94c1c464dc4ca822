//! Deletes one resource, and confirms it with a later read.

use ci_guards_core::{Answer, Fault, Halt, QueryError};
use ci_guards_http::Response;
use serde::Deserialize;

use crate::arm::{self, Arm, Resource};
use crate::poll::Poll;

pub(crate) enum DeleteOutcome {
    Deleted,
    /// Someone else was first.
    WasGone,
    /// Azure said no, or the operation failed.
    Refused(QueryError),
    /// The request was throttled, or never left this machine.
    NotStarted(QueryError),
}

pub(crate) struct Deletion<'a> {
    pub(crate) arm: &'a Arm<'a>,
    pub(crate) resource: &'a Resource,
    pub(crate) poll: &'a Poll<'a>,
}

#[derive(Deserialize)]
struct Operation {
    status: String,
}

impl Deletion<'_> {
    /// After an error, the deletion may still be under way.
    pub(crate) fn run(&self) -> Result<DeleteOutcome, Halt> {
        match self.arm.delete(self.resource, &self.poll.wait) {
            Ok(response) => match response.status() {
                200 => {}
                202 => match self.follow(response) {
                    Ok(None) => {}
                    // An operation can fail on a disk or a network interface after the VM is gone.
                    Ok(Some(failure)) if self.is_gone()? => return Ok(self.gone_despite(&failure)),
                    Ok(Some(failure)) => return Ok(DeleteOutcome::Refused(failure)),
                    // If this read fails too, the first error says more.
                    Err(Halt::Query(error)) if self.is_gone() == Ok(true) => {
                        return Ok(self.gone_despite(&error));
                    }
                    Err(halt) => return Err(halt),
                },
                204 | 404 if self.is_gone()? => return Ok(DeleteOutcome::WasGone),
                400..500 => return Ok(DeleteOutcome::Refused(arm::refusal(&response))),
                _ => self.after_lost_reply(arm::refusal(&response))?,
            },
            Err(Halt::Query(error))
                if error.fault == Fault::Status(429) || error.fault.is_permanent() =>
            {
                return Ok(DeleteOutcome::NotStarted(error));
            }
            Err(Halt::Query(error)) => self.after_lost_reply(error)?,
            Err(signal) => return Err(signal),
        }
        if self.poll.until(|| self.is_gone())? {
            Ok(DeleteOutcome::Deleted)
        } else {
            Err(self.timed_out("the resource still exists"))
        }
    }

    fn gone_despite(&self, error: &QueryError) -> DeleteOutcome {
        let assumed = "the resource is gone, but its disks may remain";
        self.poll.wait.step().degrade("whether the whole deletion succeeded", error, assumed);
        DeleteOutcome::Deleted
    }

    /// It is never sent again: the name may be a new machine's by then.
    fn after_lost_reply(&self, error: QueryError) -> Result<(), Halt> {
        match self.arm.resource(&self.resource.id, &self.poll.wait)? {
            Answer::Found(now)
                if now.identity() == self.resource.identity() && !now.is_deleting() =>
            {
                Err(error.into())
            }
            _ => Ok(()),
        }
    }

    fn is_gone(&self) -> Result<bool, Halt> {
        let Resource { id, .. } = self.resource;
        self.arm.is_gone(id, self.resource.identity(), &self.poll.wait)
    }

    fn timed_out(&self, still: &str) -> Halt {
        QueryError::new("the deletion", Fault::TimedOut(self.arm.scope.timeout), still).into()
    }

    /// Returns the failure of an operation that did not succeed. That polls as HTTP 200 too.
    fn follow(&self, mut last: Response) -> Result<Option<QueryError>, Halt> {
        let operation =
            last.header("Azure-AsyncOperation").map(|link| self.arm.link(link)).transpose()?;
        let mut location = None;
        loop {
            if operation.is_none() {
                location = last
                    .header("Location")
                    .map(|link| self.arm.link(link))
                    .transpose()?
                    .or(location);
            }
            let Some(url) = operation.clone().or(location.clone()) else { return Ok(None) };
            // The client itself waits out a `Retry-After`.
            let must_pause = last.header("Retry-After").is_none_or(|seconds| seconds == "0");
            if self.poll.wait.is_over() || must_pause && !self.poll.pause()? {
                return Err(self.timed_out("the operation is still running"));
            }
            last = self.arm.get(url, &self.poll.wait, Ok)?;
            match (operation.is_some(), last.status()) {
                (true, _) => {
                    match arm::parsed::<Operation>(&last)?.status.to_lowercase().as_str() {
                        "succeeded" => return Ok(None),
                        status @ ("failed" | "canceled" | "cancelled") => {
                            let fault = Fault::Refused(format!("the operation {status}"));
                            return Ok(Some(
                                last.error_saying(fault, &arm::error_in(&last).join(" ")),
                            ));
                        }
                        _ => {}
                    }
                }
                (false, 200 | 204) => return Ok(None),
                (false, 202) => {}
                (false, _) => return Err(arm::refusal(&last).into()),
            }
        }
    }
}
