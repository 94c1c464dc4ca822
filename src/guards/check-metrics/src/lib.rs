//! Checks benchmark and accuracy numbers, and never passes because one is missing.

mod args;
mod check;
mod confirm;
#[cfg(fuzzing)]
pub mod fuzz;
mod judge;
mod load;
mod metric;
mod plot;
mod read;
mod report;
mod rule;
mod run;
mod stored;
mod track;
mod unit;
mod update;

pub use args::{Args, spec};
pub use run::run;
