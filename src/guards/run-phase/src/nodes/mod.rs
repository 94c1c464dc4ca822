//! `--all-nodes`: puts the slots on every node of a Slurm allocation. Each node gets one `srun`, whose
//! task is an agent. All talk goes through that task's stdin and stdout.

pub(crate) mod agent;
mod desk;
pub(crate) mod node;
pub(crate) mod seat;
mod uplink;
pub(crate) mod wire;

use std::sync::Arc;
use std::time::Duration;

use ci_guards_core::{Halt, QueryError, Sorting, State, Verdict, parallel, text};
use ci_guards_diagnose::Reason;
use ci_guards_process::Program;
use ci_guards_slurm::{Allocation, Allotment};
use ci_guards_step::{Step, Wait};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::gpus::Probe;
use crate::launch::Launch;
use crate::plan::Gpus;
use crate::pool::host::Host;
use crate::verdict::{halted, red, worst};
use node::Node;
use wire::{AGENT_FLAG, Question};

const CONTROLLER_TIME: Duration = Duration::from_secs(60);

/// Calls `tests` with the nodes that can take them. An error is the verdict of a phase that ended early.
pub(crate) fn around(
    launch: &Launch,
    tests: impl FnOnce(&[Host]) -> Result<Verdict, Verdict>,
) -> Result<Verdict, Verdict> {
    let step = launch.step;
    let allocation = Allocation::current().ok_or_else(|| {
        Verdict::usage("--all-nodes needs a Slurm allocation, and SLURM_JOB_ID is not set")
            .advise("start run-phase with dispatch-slurm run, sbatch or salloc")
    })?;
    if allocation.has_siblings() {
        let message = "run-phase is one of several tasks of srun, and with --all-nodes each would run every test";
        return Err(Verdict::usage(message).advise("start run-phase once, without srun"));
    }
    let mut wait = Wait::new(step, launch.deadline.cap(CONTROLLER_TIME), Duration::from_secs(2));
    let allotments = wait.retry(|call| allocation.allotments(call)).map_err(|halt| {
        let advice = "check the controller with `scontrol ping`";
        halted(&halt, Reason::Infrastructure, "could not list the job's nodes", advice)
    })?;
    // Each node takes three descriptors, and each slot four.
    let files = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }) {
        step.trace(|| format!("the limit on open files stays: {error}"));
    }
    step.waiting_for("the nodes");
    let joined = parallel::map(&allotments, allotments.len(), |one| join(&allocation, one, launch));
    step.done_waiting();
    let (mut hosts, mut refusals) = (Vec::new(), Vec::new());
    joined.into_iter().for_each(|it| it.map_or_else(|why| refusals.push(why), |it| hosts.push(it)));
    // Few items get slots on the first hosts only, and one of them may need the largest.
    hosts.order_by_key(|host| std::cmp::Reverse(host.cards.usable().len()));
    let nodes: Vec<_> = hosts.iter().filter_map(|host| host.node.clone()).collect();
    let result = match worst(&refusals, |why| why.state.rank()) {
        Some(why) if hosts.is_empty() || why.is_interrupted() => Err(why.clone()),
        _ => {
            for why in &refusals {
                let said =
                    why.quotes.iter().map(|quote| format!(": {}", quote.words.replace('\n', "; ")));
                step.warn(&format!(
                    "a node takes no test: {}{}",
                    why.message,
                    String::from_iter(said)
                ));
            }
            let (used, all) = (hosts.len(), text::count(allotments.len(), "node"));
            step.say(&format!("run-phase: {}: using {used} of {all}", launch.name));
            tests(&hosts)
        }
    };
    parallel::map(&nodes, nodes.len(), |node| node.release());
    result
}

/// For a pool without `--all-nodes`.
pub(crate) fn mention_others(phase: &str, step: &Step) {
    if let Some(nodes @ 2..) =
        Allocation::current().filter(|it| !it.has_siblings()).and_then(|it| it.nodes())
    {
        step.say(&format!(
            "run-phase: {phase}: using 1 of the allocation's {nodes} nodes; --all-nodes uses all"
        ));
    }
}

fn join(allocation: &Allocation, allotment: &Allotment, launch: &Launch) -> Result<Host, Verdict> {
    let unusable = |error: QueryError| match launch.step.checkpoint() {
        Err(signal) => Verdict::halted(&Halt::Signal(signal), "no test was started"),
        Ok(()) => red(State::QueryFailed, Reason::Infrastructure, error.to_string())
            .quote("srun said", &error.said)
            .advise("every node needs run-phase and the working folder at the same paths"),
    };
    let guard = std::env::current_exe().map_err(|error| {
        unusable(ci_guards_core::files::unreadable("run-phase".as_ref(), error))
    })?;
    let start = |srun: Program| {
        let srun = srun.args([&guard]).args([AGENT_FLAG]);
        launch.step.trace(|| format!("run: {}", srun.shown()));
        let node = Node::start(&allotment.node, &srun)?;
        let host = meet(&node, launch);
        if !matches!(host, Ok(Ok(_))) {
            node.release();
        }
        host
    };
    let (first, second) = allocation.steps_on(allotment, "run-phase");
    let host = match (start(first), second) {
        (Err(refusal), Some(second)) if refusal.said.contains("(gres)") => start(second),
        (host, _) => host,
    };
    host.map_err(unusable)?
}

/// The outer error is the node's loss.
fn meet(node: &Arc<Node>, launch: &Launch) -> Result<Result<Host, Verdict>, QueryError> {
    let (conversation, step) = (node.open(), launch.step);
    let folder = crate::paths::resolved(".".as_ref());
    let cores: Result<usize, QueryError> = conversation.ask(Question::Enter(folder), step)?;
    let cores = cores.map_err(|it| QueryError {
        asked: format!("on node {}, {}", node.name(), it.asked),
        ..it
    })?;
    let devices: Result<_, Verdict> = match launch.run.gpus {
        Some(Gpus::AtLeast(wanted)) => {
            conversation.ask(Question::RequiredGpus(Probe::of(launch), wanted), step)?
        }
        _ => Ok(Vec::new()),
    };
    Ok(devices.map(|devices| Host::new(Some(node.clone()), cores, devices)).map_err(|why| {
        Verdict { message: format!("on node {}, {}", node.name(), why.message), ..why }
    }))
}
