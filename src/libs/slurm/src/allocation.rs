//! The allocation that this process runs in, and steps on its single nodes.

use ci_guards_core::{Fault, Halt, QueryError, text};
use ci_guards_host::Here;
use ci_guards_process::Program;
use ci_guards_step::Call;

use crate::{Slurm, hostlist};

/// What srun would read as its flags, by the start of the name after `SLURM_`.
const STEP_SETTINGS: &str = "CPUS_PER CPU_BIND DEBUG DISTRIBUTION EXACT EXCLUSIVE GPU GRES HINT LABELIO MEM_BIND \
    MEM_PER NPROCS NTASKS STDERRMODE STDINMODE STDOUTMODE THREADS_PER_CORE TRES UNBUFFEREDIO WAIT";

/// A job, as its variables name it.
#[derive(Debug)]
pub struct Allocation {
    slurm: Slurm,
    job: u64,
}

/// A node of an allocation.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Allotment {
    /// The node's name.
    pub node: String,
    /// The job's GPUs there. `None` where the job asks for them by the node, or not at all.
    gpus: Option<u32>,
}

impl Allocation {
    /// `None` outside an allocation.
    pub fn current() -> Option<Self> {
        let slurm = Slurm::new(Box::new(Here), Here::environment(), Vec::new());
        let job = text::number(slurm.variables().get("SLURM_JOB_ID")?)?;
        Some(Self { slurm, job })
    }

    /// How many nodes it was given.
    pub fn nodes(&self) -> Option<usize> {
        self.number("SLURM_JOB_NUM_NODES")
    }

    /// Whether this process is one of a step's several tasks, which all run the same command.
    pub fn has_siblings(&self) -> bool {
        self.number("SLURM_STEP_NUM_TASKS") > Some(1)
    }

    fn number(&self, variable: &str) -> Option<usize> {
        text::number(self.slurm.variables().get(variable)?)
    }

    /// Makes an MPI launcher take this node for the whole job, so that its ranks stay there.
    pub fn confine(program: Program, node: &str) -> Program {
        let program = program.env("SLURM_NODELIST", node).env("SLURM_JOB_NODELIST", node);
        program.env("SLURM_NNODES", "1").env("SLURM_JOB_NUM_NODES", "1")
    }

    /// The nodes that the job has now, which leaves out those that have failed.
    pub fn allotments(&self, call: Call) -> Result<Vec<Allotment>, Halt> {
        let show = ["--details", "show", "job", &self.job.to_string()];
        let reply = self.slurm.ask("scontrol", show, call)?;
        parse(&reply, self.job).ok_or_else(|| {
            let fault = Fault::Unreadable("it does not list the nodes of a running job".to_owned());
            QueryError::new("scontrol", fault, reply).into()
        })
    }

    /// `srun`, for one task with all that the job has on the node. The command's words follow.
    /// The second form is for when Slurm refuses the GPUs of the first.
    pub fn steps_on(&self, allotment: &Allotment, name: &str) -> (Program, Option<Program>) {
        let is_setting = |name: &str| {
            let rest = name.strip_prefix("SLURM_").unwrap_or("");
            name.starts_with("SRUN_") || STEP_SETTINGS.split(' ').any(|it| rest.starts_with(it))
        };
        let srun = (self.slurm.aim(Program::new("srun"), is_setting))
            .args(["--nodes=1", "--ntasks=1", "--overlap", "--mem=0"])
            .args(["--mpi=none", "--export=ALL", "--quiet"])
            .args([format!("--nodelist={}", allotment.node), format!("--job-name={name}")]);
        // A step that names no GPUs asks for what the job did, which may be more than one node has.
        // Of an uneven split, Slurm 22.05 refuses the first form, and 24.11 never starts the second.
        match allotment.gpus {
            None => (srun, None),
            Some(0) => (srun.args(["--gres=none"]), None),
            Some(gpus) => (
                srun.clone().args([format!("--gres=gpu:{gpus}")]),
                Some(srun.args([format!("--gpus={gpus}")])),
            ),
        }
    }
}

/// The id of an array's last task also shows the other tasks.
pub(crate) fn parse(reply: &str, job: u64) -> Option<Vec<Allotment>> {
    let start = format!("JobId={job} ");
    let lines = reply.lines().skip_while(|line| !line.starts_with(&start)).skip(1);
    let (mut all, mut is_spread) = (Vec::new(), false);
    for line in lines.take_while(|line| !line.starts_with("JobId=")) {
        let request = line.trim_start().strip_prefix("TresPer");
        is_spread |= request.is_some_and(|it| !it.starts_with("Node=") && it.contains("gpu"));
        let Some((nodes, rest)) =
            line.trim_start().strip_prefix("Nodes=").and_then(|it| it.split_once(" CPU_IDs="))
        else {
            continue;
        };
        // As in `gpu:a100:2(IDX:0,3),gpu:h100:1(IDX:2)`.
        let gres = rest.split_once("GRES=").map_or("", |it| it.1).split(',');
        let counts = gres.filter_map(|it| it.strip_prefix("gpu:")?.split('(').next());
        let gpus = counts.map(|it| text::number::<u32>(it.rsplit(':').next()?)).sum();
        all.extend(hostlist::expand(nodes)?.into_iter().map(|node| Allotment { node, gpus }));
    }
    if !is_spread {
        all.iter_mut().for_each(|it| it.gpus = None);
    }
    (!all.is_empty()).then_some(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_node_has_its_own_count_of_gpus() {
        let read = |details: &str| {
            let other = "JobId=70 JobName=a\n     Nodes=x1 CPU_IDs=0 Mem=0 GRES=\n\n";
            let all =
                parse(&format!("{other}JobId=7 JobName=a\n   NumNodes=3\n{details}\n{other}"), 7)?;
            Some(
                Vec::from_iter(all.iter().map(|it| format!("{} {:?}", it.node, it.gpus)))
                    .join(", "),
            )
        };
        let uneven = "     Nodes=n[1-2] CPU_IDs=0-3 Mem=0 GRES=gpu:a100:2(IDX:0,3),gpu:h100:1(IDX:2),nic:1\n     \
                      Nodes=n3 CPU_IDs=0 Mem=0 GRES=";
        let asking = |request: &str| read(&format!("{uneven}\n   {request}")).unwrap();
        assert_eq!(asking("TresPerJob=gres:gpu:6"), "n1 Some(3), n2 Some(3), n3 Some(0)");
        assert_eq!(
            asking("TresPerNode=gres/gpu:3\n   TresPerTask=cpu=4"),
            "n1 None, n2 None, n3 None"
        );
        assert_eq!(read("   NodeList=(null)"), None);
    }
}
