//! Waits for something that Azure does in the background, for at most `--timeout`.

use std::time::Duration;

use ci_guards_core::Halt;
use ci_guards_step::{Step, Wait};

use crate::args::Create;

pub(crate) struct Poll<'a> {
    pub(crate) wait: Wait<'a>,
    interval: Duration,
}

impl<'a> Poll<'a> {
    pub(crate) fn new(args: &Create, step: &'a Step) -> Self {
        let wait = Wait::new(step, args.scope.timeout, Duration::from_secs(5));
        Self { wait, interval: args.interval }
    }

    /// Sleeps until the next poll, and returns whether there is time for one.
    pub(crate) fn pause(&self) -> Result<bool, Halt> {
        let has_time = !self.wait.is_over();
        self.wait.step().sleep(self.interval.min(self.wait.left()))?;
        Ok(has_time)
    }

    /// Returns whether `holds` became true in time.
    pub(crate) fn until(&self, holds: impl Fn() -> Result<bool, Halt>) -> Result<bool, Halt> {
        while !holds()? {
            if !self.pause()? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
