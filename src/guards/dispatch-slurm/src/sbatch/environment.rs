//! Which variables reach a job, and which describe an allocation.

use ci_guards_host::{Here, Variables};

/// A shorter value could be in another by chance.
const SHORTEST_TOKEN: usize = 12;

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
    is_secret(name) || token_in(name, &Here::environment()).is_some()
}

/// The step's inputs count too: a CI system pastes its secrets into them.
fn is_secret(name: &str) -> bool {
    ci_guards_ci::secrets::is_credential(name)
        || name.starts_with("CI_GUARDS_SSH_")
        || name.starts_with("CI_GUARDS_INPUT_")
}

/// The secret variable whose token is part of this one's value, as in a package index's URL.
fn token_in<'v>(name: &str, variables: &'v Variables) -> Option<&'v str> {
    // Other secret variables hold paths, addresses and plain words, which are in many values.
    let is_token = |name: &str, value: &str| {
        ["TOKEN", "SECRET", "PASSWORD", "_KEY", "_PAT"].iter().any(|end| name.ends_with(end))
            && value.len() >= SHORTEST_TOKEN
            && !value.starts_with('/')
    };
    let value = variables.get(name)?;
    let mut tokens =
        variables.iter().filter(|(name, token)| is_token(name, token) && is_secret(name));
    tokens.find(|(_, token)| value.contains(*token)).map(|(name, _)| name.as_str())
}

/// A warning for each variable that stays behind only because of its value.
pub(crate) fn copies_withheld(named: &[String]) -> Vec<String> {
    let variables = Here::environment();
    let others = variables.keys().filter(|name| !is_secret(name) && !named.contains(name));
    let warning = |name: &String| {
        let token = token_in(name, &variables)?;
        Some(format!("{name} contains {token}, so the job gets it only with --export {name}"))
    };
    others.filter_map(warning).collect()
}

/// A warning for each name that passes nothing, such as a misspelt one or sbatch's `ALL`.
pub(crate) fn unset(exported: &[String]) -> impl Iterator<Item = String> {
    let unset = exported.iter().filter(|name| !name.is_empty() && std::env::var_os(name).is_none());
    unset.map(|name| format!("--export {name} passes nothing: this step has no such variable"))
}

/// The message does not repeat a value, which may be a secret.
pub(crate) fn check_names(exported: &[String]) -> Result<(), String> {
    match exported.iter().find_map(|given| given.split_once('=')) {
        Some((name, _)) => Err(format!(
            "--export takes a name: set {name} in the step's environment, and give --export {name}"
        )),
        None => Ok(()),
    }
}

/// The value for sbatch's own `--export`, if `list` would keep these variables from the job.
pub(crate) fn widened(list: &str, exported: &[String]) -> Option<String> {
    let is = |item: &str, word: &str| item.eq_ignore_ascii_case(word);
    if exported.is_empty() || list.is_empty() || list.split(',').any(|item| is(item, "ALL")) {
        return None;
    }
    let kept = Some(list).filter(|list| !is(list, "NONE") && !is(list, "NIL"));
    Some(Vec::from_iter(kept.into_iter().chain(exported.iter().map(String::as_str))).join(","))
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
    fn a_token_is_found_under_another_name_and_a_path_is_not() {
        let variables = [
            ("GITHUB_TOKEN", "made-up-token-1"),
            ("PIP_INDEX_URL", "https://ci:made-up-token-1@index"),
            ("ACTIONS_RUNNER_HOME", "the-runners-home"),
            ("CI_GUARDS_SSH_KEY", "/the-runners-home"),
            ("PATH", "/the-runners-home/bin"),
        ];
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        assert_eq!(
            ["PIP_INDEX_URL", "PATH"].map(|name| token_in(name, &variables)),
            [Some("GITHUB_TOKEN"), None]
        );
    }

    #[test]
    fn a_named_variable_gets_past_sbatchs_own_list() {
        for (list, expected) in [("none", Some("T")), ("A,B=1", Some("A,B=1,T")), ("ALL,A", None)] {
            assert_eq!(widened(list, &["T".to_owned()]).as_deref(), expected);
        }
        assert_eq!(widened("NONE", &[]), None);
    }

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
