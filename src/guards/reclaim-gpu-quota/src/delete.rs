//! Deletes one resource, and proves it: by the operation, by a read, and by the quota.

use std::time::Duration;

use ci_guards_http::Response;
use ci_guards_step::{Fault, Halt, QueryError, Wait};
use serde::Deserialize;

use crate::arm::{self, Arm, Resource};
use crate::inventory::usage_of;
use crate::policy::Pool;

pub(crate) enum Outcome {
    Deleted,
    /// Someone else was first.
    WasGone,
    /// Azure said no, or the operation failed.
    Refused(QueryError),
}

pub(crate) struct Deletion<'a> {
    pub(crate) arm: &'a Arm<'a>,
    pub(crate) resource: &'a Resource,
    pub(crate) interval: Duration,
    pub(crate) wait: &'a Wait<'a>,
}

#[derive(Deserialize)]
struct Operation {
    status: String,
}

impl Deletion<'_> {
    /// `used` is what `pool` had in use before.
    pub(crate) fn run(&self, pool: &Pool, used: u64) -> Result<Outcome, Halt> {
        match self.arm.delete(self.resource, self.wait) {
            Ok(response) if response.status() == 204 && self.is_gone()? => {
                return Ok(Outcome::WasGone);
            }
            Ok(response) if response.status() == 202 => {
                if let Some(failure) = self.follow(response)? {
                    return Ok(Outcome::Refused(failure));
                }
            }
            Ok(response) if response.status() == 200 => {}
            Ok(response) if self.is_gone()? && response.status() == 404 => {
                return Ok(Outcome::WasGone);
            }
            Ok(response) if (400..500).contains(&response.status()) => {
                return Ok(Outcome::Refused(arm::refusal(&response)));
            }
            Ok(response) => self.after_lost_reply(arm::refusal(&response))?,
            Err(Halt::Query(error)) => self.after_lost_reply(error)?,
            Err(signal) => return Err(signal),
        }
        self.until("the resource still exists", || self.is_gone())?;
        self.until("its quota has not come free", || {
            Ok(usage_of(pool, &self.arm.usages(self.wait)?)?.current_value < used)
        })?;
        Ok(Outcome::Deleted)
    }

    /// It is never sent again: the name may be a new machine's by then.
    fn after_lost_reply(&self, error: QueryError) -> Result<(), Halt> {
        match self.arm.resource(&self.resource.id, self.wait)? {
            Some(now)
                if now.identity() == self.resource.identity()
                    && now.properties.provisioning_state.as_deref() != Some("Deleting") =>
            {
                Err(error.into())
            }
            _ => Ok(()),
        }
    }

    fn is_gone(&self) -> Result<bool, Halt> {
        let is_another =
            |now: Resource| now.identity().is_some() && now.identity() != self.resource.identity();
        Ok(self.arm.resource(&self.resource.id, self.wait)?.is_none_or(is_another))
    }

    fn pause(&self, still: &str) -> Result<(), Halt> {
        if self.wait.is_over() {
            let fault = Fault::TimedOut(self.arm.scope.timeout);
            return Err(QueryError::new("the deletion", fault, still).into());
        }
        Ok(self.wait.step().sleep(self.interval.min(self.wait.left()))?)
    }

    fn until(&self, still: &str, holds: impl Fn() -> Result<bool, Halt>) -> Result<(), Halt> {
        while !holds()? {
            self.pause(still)?;
        }
        Ok(())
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
            if last.header("Retry-After").is_none_or(|seconds| seconds == "0")
                || self.wait.is_over()
            {
                self.pause("the operation is still running")?;
            }
            last = self.arm.get(url, self.wait, Ok)?;
            match (operation.is_some(), last.status()) {
                (true, _) => {
                    match arm::parsed::<Operation>(&last)?.status.to_lowercase().as_str() {
                        "succeeded" => return Ok(None),
                        status @ ("failed" | "canceled") => {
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
