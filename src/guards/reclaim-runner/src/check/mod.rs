//! Whether the runner is fit. This changes nothing.

pub(crate) mod disks;
mod gpus;
mod holders;

use ci_guards_core::text::count;

use crate::args::CheckArgs;
use crate::engine::Engines;
use crate::findings::Findings;
use crate::place::Place;

pub(crate) fn run(args: &CheckArgs, place: &Place, engines: &Engines, findings: &mut Findings) {
    if args.gpus != Some(0) {
        let busy = gpus::check(args, place, findings);
        holders::name(&busy, place, engines, findings);
    }
    for engine in &engines.answered {
        findings.row(engine.client.0, "answers", count(engine.containers.len(), "container"));
    }
    disks::check(args.free_disk, engines, findings);
}
