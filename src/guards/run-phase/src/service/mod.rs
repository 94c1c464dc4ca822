//! Runs servers beside the tests: starts them in order, watches them, and leaves nothing of them.

mod failure;
mod group;
mod listener;
mod log;
mod memory;
mod port;
mod ready;
mod server;
mod shares;
pub(crate) mod spec;

use ci_guards_core::Verdict;
use ci_guards_gpu::Device;

use crate::launch::Launch;
use group::Group;
use memory::Baseline;
use shares::Shares;

/// Calls `tests` while the phase's services are ready, with the ports and the GPUs that are left.
/// An error is the verdict of a phase that ended early, as it is for `tests`.
pub(crate) fn around(
    launch: &Launch,
    devices: Vec<Device>,
    tests: impl FnOnce(&Launch, Vec<Device>) -> Result<Verdict, Verdict>,
) -> Result<Verdict, Verdict> {
    if launch.run.services.services.is_empty() {
        return tests(launch, devices);
    }
    let Shares { starts, tests: run, devices, blocks: _claimed } = Shares::of(launch, devices)?;
    let baseline =
        Baseline::take(launch).map_err(|halt| Verdict::halted(&halt, "no service was started"))?;
    let mut group = Group::new(launch);
    let tests = || tests(&Launch { run: &run, ..*launch }, devices);
    let result = group.start(starts).and_then(|()| group.watch(tests));
    group.finish(result, &baseline)
}
