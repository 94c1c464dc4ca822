//! Runs a CI step on a Slurm cluster and never leaks it, and sweeps up after dead runners.

mod args;
mod cancel;
mod dispatch;
mod folder;
mod follow;
mod hold;
mod placement;
mod report;
mod reservation;
mod sbatch;
mod sweep;
mod verdict;

pub use args::{Args, spec};
use ci_guards_step::{Report, Step};

use crate::args::Command;
use crate::dispatch::Kind;

pub fn run(args: Args, step: &Step) -> Report {
    let report = ci_guards_slurm::check_one_cluster().and_then(|()| match &args.command {
        Command::Run(job) => dispatch::run(job, Kind::Run, args.timeout, step),
        Command::Hold(job) => dispatch::run(job, Kind::Hold, args.timeout, step),
        Command::Reservation(named) => {
            named.name().map(|name| reservation::run(name, args.timeout, step))
        }
        Command::Sweep(what) => sweep::run(what, args.timeout, step),
    });
    report.unwrap_or_else(Report::usage)
}
