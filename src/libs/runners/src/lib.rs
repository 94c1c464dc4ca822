//! What test runners report. pytest's plugin, a log and a JUnit file each yield [`Run`]s, and
//! [`judge`] makes one [`Account`] of them. Nothing here reads a file or a clock.

mod hosted;
mod judge;
pub mod junit;
mod log;
mod names;
mod places;
mod retried;
mod run;
mod tally;
mod test;

pub use judge::{Account, Sources, judge};
pub use log::{BROKEN_CONFTEST, Log};
pub use retried::Retried;
pub use run::{Ended, Evidence, Gap, Parent, Run, Runner, Scope, Span};
pub use tally::{Failure, Tally};
pub use test::{Counts, Outcome, Test, TestFault, TestList, Tests};
