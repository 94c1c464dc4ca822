//! What a run left behind to show which tests ran.

pub(crate) mod console;
mod kept;
pub(crate) mod reports;

pub(crate) use ci_guards_runners::junit::{self, Hints};
pub(crate) use ci_guards_runners::{Counts, Evidence, Gap, Tally};
