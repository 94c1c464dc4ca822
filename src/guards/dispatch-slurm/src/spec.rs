//! What the guard's help, action and task are generated from.

use ci_guards_slurm::Access;
use ci_guards_step::{Contract, EmptyIs, Spec};
use clap::CommandFactory;

use crate::args::Args;

/// The guard's flags, outputs and exit codes.
pub fn spec() -> Spec {
    let job = [
        "the command exited 0",
        "a guard inside the command found nothing",
        "the job's result is unknown",
        "the job failed, or never started",
    ];
    let contracts = [
        ("run", EmptyIs::Red, job),
        ("hold", EmptyIs::Red, job),
        (
            "follow",
            EmptyIs::Red,
            [
                "every task exited 0",
                "",
                "the job or its final state is unknown",
                "a task failed, or never started",
            ],
        ),
        (
            "reservation",
            EmptyIs::Red,
            [
                "the reservation exists",
                "the reservation does not exist",
                "the scheduler did not answer",
                "",
            ],
        ),
        (
            "sweep",
            EmptyIs::Green,
            [
                "the orphaned jobs were cancelled, and have left the queue",
                "there is no orphaned job",
                "the state of a job or a CI run is unknown",
                "orphaned jobs are still in the queue",
            ],
        ),
    ];
    let spec =
        Spec::new(Args::command(), "Dispatch to Slurm", "c7e25b19-0a64-4d38-9f71-52b8e6d3a04c");
    contracts
        .into_iter()
        .fold(spec, |spec, (name, empty_is, meanings)| {
            spec.contract(Contract::new(empty_is, meanings).for_subcommand(name))
        })
        .narrowing(&["name", "reservation", "word", "partition", "spill_partition", "pattern"])
        .narrowing(&["account", "qos", "job_log", "array", "fetch"])
        .narrowing(&Access::NARROWING)
        .scripts(&["node_check", "cleanup"])
        .output("job-id", "run, hold, follow: the id of the last job")
        .output("job-state", "run, hold, follow: the job's last listed state, such as `TIMEOUT`, or empty")
        .output("mode", "run, hold: where the job was placed, such as `open`, `reserved` or `borrowed`")
        .output("nodes", "The job's or the reservation's nodes, separated by commas")
        .output("exit-code", "run, hold, follow: the command's exit code")
        .output(
            "cause",
            "run, hold, follow: the category of the failure, such as `driver-mismatch`, or empty",
        )
        .output("free-nodes", "reservation: its free nodes, separated by commas")
        .output(
            "cancelled",
            "sweep: the ids of the jobs that were cancelled and have left the queue, separated by spaces",
        )
        .example(
            "Run the tests on a GPU node",
            "dispatch-slurm run --name e2e --time 1h --gpus 8 -- run-phase -- pytest",
        )
        .example(
            "Submit a batch script through a login host",
            "dispatch-slurm run --login ci@login1 --send . --fetch '*.xml' --script job.sh",
        )
        .example("Take over a job that is already queued", "dispatch-slurm follow 4711")
        .example(
            "Hold two nodes for a script that calls srun",
            "dispatch-slurm hold --name pair --time 1h --nodes 2 -- ./two-node.sh",
        )
        .example("See what dead runners left behind", "dispatch-slurm sweep --dry-run")
}
