//! Runs a CI step on a Slurm cluster and never leaks it, and sweeps up after dead runners.

mod args;
mod cause;
mod cluster;
mod drive;
mod follow;
#[cfg(fuzzing)]
pub mod fuzz;
mod leave;
mod log;
mod machine;
mod mode;
mod policy;
mod records;
mod report;
mod reservation;
mod run;
mod sbatch;
mod spec;
mod sweep;

pub use args::Args;
use ci_guards_step::{Report, Step};
pub use spec::spec;

use crate::args::{Command, RunArgs};
use crate::policy::JobKind;

/// Carries out one subcommand.
pub fn run(args: Args, step: &Step) -> Report {
    let timeout = args.timeout;
    let (report, unknown) = match &args.command {
        Command::Run { job, run, access } => {
            (run::run(JobKind::Run, job, run, access, timeout, step), "nothing was submitted")
        }
        Command::Hold { job, access } => {
            let run = RunArgs::default();
            (run::run(JobKind::Hold, job, &run, access, timeout, step), "nothing was submitted")
        }
        Command::Follow(job) => (follow::run(job, timeout, step), "the job was not taken over"),
        Command::Reservation(named) => (
            reservation::run(named, timeout, step),
            "could not tell whether the reservation exists",
        ),
        Command::Sweep(what) => (sweep::run(what, timeout, step), "nothing was cancelled"),
    };
    report.unwrap_or_else(|halt| Report::halted(&halt, unknown))
}
