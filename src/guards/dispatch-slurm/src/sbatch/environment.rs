//! Which variables reach a job, and which describe an allocation.

use ci_guards_host::Variables;

/// What salloc gives its command, by the start of the name after `SLURM_`.
const OF_ALLOCATION: [&str; 27] = [
    "CLUSTER_NAME",
    "CPUS_PER_",
    "DISTRIBUTION",
    "DIST_PLANESIZE",
    "GPUS_PER_",
    "GPU_BIND",
    "GPU_FREQ",
    "JOBID",
    "JOB_ACCOUNT",
    "JOB_CPUS_PER_NODE",
    "JOB_END_TIME",
    "JOB_ID",
    "JOB_NAME",
    "JOB_NODELIST",
    "JOB_NUM_NODES",
    "JOB_PARTITION",
    "JOB_QOS",
    "JOB_RESERVATION",
    "JOB_START_TIME",
    "MEM_",
    "NNODES",
    "NODELIST",
    "NODE_ALIASES",
    "NPROCS",
    "NTASKS",
    "OVERCOMMIT",
    "SUBMIT_",
];
const ALSO_OF_ALLOCATION: [&str; 5] =
    ["GPUS", "PROFILE", "TASKS_PER_NODE", "THREADS_PER_CORE", "TRES_PER_TASK"];

/// What a batch script or a step gets beyond that.
const OF_JOB: [&str; 19] = [
    "ARRAY_",
    "CPUS_ON_NODE",
    "CPU_BIND",
    "EXPORT_ENV",
    "GPUS_ON_NODE",
    "GTIDS",
    "HET_",
    "JOB_",
    "LAUNCH_NODE_",
    "LOCALID",
    "NODEID",
    "PROCID",
    "PTY_",
    "RESTART_COUNT",
    "SRUN_COMM_",
    "STEP",
    "TASK_PID",
    "TOPOLOGY_ADDR",
    "TRES_",
];
const OF_NODE: [&str; 8] = [
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "ROCR_VISIBLE_DEVICES",
    "ZE_AFFINITY_MASK",
    "SLURMD_NODENAME",
    "PMI_FD",
    "PMI_RANK",
    "PMI_SIZE",
];

/// Whether salloc would set this variable too.
pub(crate) fn describes_allocation(name: &str) -> bool {
    name.strip_prefix("SLURM_").is_some_and(|rest| {
        ALSO_OF_ALLOCATION.contains(&rest)
            || OF_ALLOCATION.iter().any(|start| rest.starts_with(start))
    })
}

/// The variables of a job that the guard itself runs in. srun would read them as its flags.
pub(crate) fn of_outer_job(variables: &Variables) -> impl Iterator<Item = &str> {
    let is_in_job =
        ["SLURM_JOB_ID", "SLURM_JOBID"].iter().any(|name| variables.contains_key(*name));
    variables.keys().map(String::as_str).filter(move |name| {
        let rest = name.strip_prefix("SLURM_").unwrap_or("");
        let is_of_job =
            OF_JOB.iter().any(|start| rest.starts_with(start)) || OF_NODE.contains(name);
        is_in_job && (is_of_job || describes_allocation(name))
    })
}

/// Whether the scheduler must not store this variable with the job, unless the user names it.
pub(crate) fn is_private(name: &str) -> bool {
    ci_guards_ci::secrets::is_credential(name) || name.starts_with("CI_GUARDS_SSH_")
}

/// Whether this variable ties a process to the runner, which the job's processes are not on.
pub(crate) fn is_runners(name: &str) -> bool {
    ci_guards_ci::Platform::KNOWN.iter().any(|known| known.tracking_variable() == name)
        || name.starts_with("CI_GUARDS_OUTER")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outer_jobs_layout_stays_behind_and_the_users_settings_do_not() {
        let outer = [
            "CUDA_VISIBLE_DEVICES",
            "SLURM_CPU_BIND_LIST",
            "SLURM_GPUS",
            "SLURM_JOB_ID",
            "SLURM_MEM_PER_CPU",
            "SLURM_NTASKS",
            "SLURM_STEP_ID",
        ];
        let settings =
            ["PATH", "SLURM_CLUSTERS", "SLURM_CONF", "SLURM_HINT", "SLURM_JWT", "SLURM_MPI_TYPE"];
        let mut all: Variables =
            outer.iter().chain(&settings).map(|name| (name.to_string(), String::new())).collect();
        assert_eq!(of_outer_job(&all).collect::<Vec<_>>(), outer);
        all.remove("SLURM_JOB_ID");
        assert_eq!(of_outer_job(&all).count(), 0);
    }
}
