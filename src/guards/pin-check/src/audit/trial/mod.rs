//! A trial makes one command fail, and simulates the rest of its function, its callers and its job.
//! All that does not depend on the failure is taken to go well. Where something may catch the
//! failure or make up for it, the trial ends, and the step does not count as passed.

mod condition;
mod control;
mod effects;
mod handover;
mod omission;
mod simple;
mod state;
mod story;
mod value;
mod words;

use crate::shell::Site;
use state::{Flow, Frame, Stop, Trial};
pub(super) use story::{Fault, Leave, Loss, Omission, Story};
pub(super) use value::Cause;

pub(super) fn try_failing<'a>(site: &'a Site<'a>, fault: Fault<'a>) -> Story {
    let (is_seeking, leaving, struck, steps, state, story) = Default::default();
    let (level, script) = (site, site.script);
    let mut trial =
        Trial { site, fault, level, script, is_seeking, leaving, struck, steps, state, story };
    trial.story.passes = trial.climb().and_then(|()| trial.hand_over()).is_ok();
    trial.story
}

impl Trial<'_> {
    /// Runs each scope from the site's outwards to its end. One that fails has not lost the failure.
    fn climb(&mut self) -> Flow<()> {
        for level in self.site.levels() {
            (self.level, self.script, self.is_seeking) = (level, level.script, true);
            self.state.options = level.options;
            let status = match self.run(level.scope, Frame::default()) {
                Err(Stop::Left(ending)) => {
                    let goes_on = ending.leave == Leave::Exit && !level.ends_shell;
                    self.leaving = goes_on.then(|| ending.clone());
                    self.arrive(ending)
                }
                flow => flow?,
            };
            // A trap may look at a variable, and so may a caller that is not known.
            let is_seen =
                if level.ends_shell { level.has("trap ") } else { level.caller.is_none() };
            let is_job = |name: &str| name == "!" || name.contains("PID");
            let is_kept =
                self.state.traces().any(|it| it.1.cause == Some(Cause::Status) && !is_job(it.0));
            let is_printed = !level.ends_shell && self.state.stdout.number().is_some();
            if !status.passes() || self.fault.is_test && (is_seen && is_kept || is_printed) {
                return Err(Stop::Caught);
            }
            self.state.variables.retain(|_, _| !level.ends_shell);
            if self.leaving.is_none()
                && self.state.traces().next().is_none()
                && self.engine().is_none()
            {
                break;
            }
        }
        Ok(())
    }
}
