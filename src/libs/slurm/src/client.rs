//! Runs the scheduler's commands, shielded from the caller's settings for them.

use std::ffi::OsString;
use std::sync::{Mutex, MutexGuard, PoisonError};

use ci_guards_core::{Fault, Halt, QueryError, text};
use ci_guards_host::{Host, Variables};
use ci_guards_process::Program;
use ci_guards_step::Call;
use regex::Regex;

/// Under `PrivateData=partitions`, squeue says this and still lists every job.
const NO_PARTITIONS: &str = "slurm_load_partitions: Access/permission denied";

/// One cluster, and the host that runs its commands.
#[derive(Debug)]
pub struct Slurm {
    host: Box<dyn Host>,
    variables: Variables,
    notices: Vec<Regex>,
    /// The cluster to ask, in place of the host's default.
    cluster: Mutex<Option<String>>,
}

impl Slurm {
    pub(crate) fn new(host: Box<dyn Host>, variables: Variables, notices: Vec<Regex>) -> Self {
        // Only sbatch reads SBATCH_CLUSTERS, and the other commands must look where it submits.
        let named =
            ["SLURM_CLUSTERS", "SBATCH_CLUSTERS"].iter().filter_map(|name| variables.get(*name));
        let cluster =
            named.filter(|names| !names.is_empty()).find(|names| Self::is_one_cluster(names));
        Self { cluster: Mutex::new(cluster.cloned()), host, variables, notices }
    }

    /// Where the commands run.
    pub fn host(&self) -> &dyn Host {
        &*self.host
    }

    /// The environment of that host.
    pub fn variables(&self) -> &Variables {
        &self.variables
    }

    /// Whether a value for `--clusters` names just one.
    pub fn is_one_cluster(names: &str) -> bool {
        !names.contains(',') && !names.eq_ignore_ascii_case("all")
    }

    /// Refuses a variable with several clusters: `scancel` would cancel an id on each of them.
    pub fn check_one_cluster(&self, variable: &str) -> Result<(), Halt> {
        match self.variables.get(variable) {
            Some(names) if !Self::is_one_cluster(names) => Err(Halt::Usage(format!(
                "{variable}={names} names several clusters, where the same id can mean different jobs; \
                 run once for each cluster"
            ))),
            _ => Ok(()),
        }
    }

    /// Sends all later commands to this cluster.
    pub fn use_cluster(&self, name: &str) {
        *self.chosen() = Some(name.to_owned());
    }

    /// The cluster that commands are sent to, if it is not the host's default.
    pub fn cluster(&self) -> Option<String> {
        self.chosen().clone()
    }

    fn chosen(&self) -> MutexGuard<'_, Option<String>> {
        self.cluster.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Aims a command at the cluster, and hides the variables that are `unwanted`.
    pub(crate) fn aim(&self, command: Program, unwanted: fn(&str) -> bool) -> Program {
        let names = self.variables.keys().map(String::as_str);
        let command = command.unset(names.filter(|name| unwanted(name)));
        self.cluster()
            .into_iter()
            .fold(command, |command, name| command.env("SLURM_CLUSTERS", name))
    }

    /// The command's stdout, provided that it exited 0 and reported no error.
    pub(crate) fn ask(
        &self,
        program: &str,
        args: impl IntoIterator<Item = impl Into<OsString>>,
        call: Call,
    ) -> Result<String, Halt> {
        self.ask_command(Program::new(program).args(args), call)
    }

    pub(crate) fn ask_command(&self, command: Program, call: Call) -> Result<String, Halt> {
        // Hidden partitions. Spur ignores the variable, and would refuse `--all`.
        let command = command.env("SQUEUE_ALL", "1").env("SCONTROL_ALL", "1");
        // Otherwise a long list of an array's tasks is cut off.
        let command = command.env("SLURM_BITSTR_LEN", "0");
        let command = self.aim(command, changes_the_reply);
        let reply = self.host.run(&command, call)?;
        let remarks = reply.stderr.lines().filter(|line| !self.is_notice(line));
        let remarks: Vec<_> = remarks.filter(|line| !line.ends_with(NO_PARTITIONS)).collect();
        if !remarks.iter().all(|line| is_warning(line)) {
            return Err(QueryError::new(command.name, Fault::Complained, &reply.stderr).into());
        }
        for remark in remarks.iter().take(3) {
            call.step.warn(&text::excerpt(remark, 500));
        }
        Ok(String::from_utf8_lossy(&reply.stdout).into_owned())
    }

    /// Whether a line is blank, or one that the user has declared harmless.
    pub(crate) fn is_notice(&self, line: &str) -> bool {
        line.trim().is_empty() || self.notices.iter().any(|notice| notice.is_match(line.trim_end()))
    }

    /// The reply to `scontrol show config`.
    pub(crate) fn config(&self, call: Call) -> Result<String, Halt> {
        self.ask("scontrol", ["show", "config"], call)
    }
}

/// A value of `scontrol show config`, unless its line is cut off.
pub(crate) fn setting<'c>(config: &'c str, key: &str) -> Option<&'c str> {
    let lines = config.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
    let mut pairs = lines.filter_map(|line| line.split_once('='));
    pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
}

/// Filters, prompts and log levels. What names the cluster, such as `SLURM_CONF`, stays.
pub(crate) fn changes_the_reply(variable: &str) -> bool {
    ["SQUEUE_", "SCANCEL_", "SCONTROL_", "SACCT_"].iter().any(|prefix| variable.starts_with(prefix))
        || [
            "SLURM_DEBUG_FLAGS",
            "SLURM_JSON",
            "SLURM_TIME_FORMAT",
            "SLURM_YAML",
            "RUST_LOG",
            "RUST_BACKTRACE",
        ]
        .contains(&variable)
}

/// Only a line that calls itself a warning is harmless. Any other may mean a partial reply.
fn is_warning(line: &str) -> bool {
    let line = line.to_lowercase();
    let labelled = line.contains("warning:") || line.split_whitespace().any(|word| word == "warn");
    labelled && !["error", "fatal", "fail", "unable"].iter().any(|word| line.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_labelled_warnings_are_harmless() {
        let table = [
            ("bash: warning: setlocale: LC_ALL: cannot change locale (de_DE)", true),
            ("Warning: Permanently added 'login1' to the list of known hosts.", true),
            (" WARN the token expires tomorrow", true),
            ("squeue: error: Invalid user: warning:", false),
            ("warning: failed to reach one controller", false),
            ("slurm_load_jobs: Socket timed out", false),
        ];
        for (line, harmless) in table {
            assert_eq!(is_warning(line), harmless, "{line}");
        }
    }
}
