//! A trial simulates a function or script from one command on, assuming that this command fails. It
//! ends with no result if a branch that the failure chose holds something undecidable.

mod control;
mod dependence;
mod filters;
mod simple;
mod state;

use super::site::Site;
pub(crate) use state::{Branching, Ending, Goal, Leave};
use state::{Frame, State, Stop, Trial};

/// How the site's scope reaches `goal` if its command exits with `failure` and prints nothing.
pub(crate) fn try_failing(site: &Site, failure: i64, goal: &Goal) -> Option<Ending> {
    let state = State { options: site.options, ..State::default() };
    let mut trial = Trial { site, failure, goal, is_seeking: true, steps: 0, state };
    let stop = match trial.run(site.scope, Frame::default()) {
        Ok(status) => trial.leave(Leave::End, status, &site.span, Frame::default()),
        Err(stop) => stop,
    };
    if let Stop::Reached(ending) = stop { Some(ending) } else { None }
}
