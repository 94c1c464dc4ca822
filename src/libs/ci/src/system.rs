//! The questions that every CI system answers. The defaults are for one that cannot tell.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::time::SystemTime;

use ci_guards_core::QueryError;
use serde_json::{Value, json};

use crate::annotation::{Annotation, Outcome, Output};
use crate::event::Event;
use crate::job::{Api, Job, Proxy, Repository, Run, Stamp};
use crate::variable::{Setting, Variable};

/// The variables for the facts that every system gives in the same way.
pub struct Variables {
    /// True in every step.
    pub(crate) mark: Variable,
    /// True in a run with debug logging.
    pub(crate) debug: Variable,
    pub(crate) server: Variable,
    pub(crate) run: Variable,
    pub(crate) attempt: Variable,
    pub(crate) commit: Variable,
    pub(crate) job: Variable,
    pub(crate) runner: Variable,
    pub(crate) tracking_id: Variable,
    /// With the runner's name, these tell it from every other runner.
    pub(crate) runner_keys: [Variable; 2],
    pub(crate) checkout: Variable,
    pub(crate) temp: Variable,
    pub(crate) tool_cache: Variable,
    /// The path on the runner through which a step writes its summary.
    pub(crate) summary: Variable,
    /// Those that tell people which job this is.
    pub(crate) titles: &'static [Variable],
}

impl Variables {
    pub(crate) const NONE: Self = Self {
        mark: Variable::NONE,
        debug: Variable::NONE,
        server: Variable::NONE,
        run: Variable::NONE,
        attempt: Variable::NONE,
        commit: Variable::NONE,
        job: Variable::NONE,
        runner: Variable::NONE,
        tracking_id: Variable::NONE,
        runner_keys: [Variable::NONE; 2],
        checkout: Variable::NONE,
        temp: Variable::NONE,
        tool_cache: Variable::NONE,
        summary: Variable::NONE,
        titles: &[],
    };

    fn job_in(&self, value: &dyn Fn(&str) -> Option<String>) -> Job {
        let [run, attempt, job, runner, tracking_id] =
            [self.run, self.attempt, self.job, self.runner, self.tracking_id].map(|v| value(v.0));
        Job { run, attempt, job, runner, tracking_id }
    }
}

/// A CI system. Its answers come from its variables, which a hook or a user may have set outside a step.
pub trait System {
    /// Its name in `--ci` and in what the guards store.
    fn name(&self) -> &'static str;

    /// Its table of variables, which only this crate can read.
    fn variables(&self) -> &'static Variables {
        &Variables::NONE
    }

    /// What started the run.
    fn event(&self) -> Result<Event, QueryError>;

    /// Whether this run was started with debug logging.
    fn is_debugging(&self) -> bool {
        self.variables().debug.is_true()
    }

    /// The job that this process runs in.
    fn job(&self) -> Job {
        self.variables().job_in(&ci_guards_core::text::variable)
    }

    /// The run that this process belongs to.
    fn run(&self) -> Run {
        let Variables { run, attempt, commit, .. } = self.variables();
        Run { id: run.text(), attempt: attempt.number(), commit: commit.text() }
    }

    /// The run's id. An error names the variable that is missing.
    fn run_id(&self) -> Result<String, String> {
        let run = self.variables().run;
        run.text().ok_or_else(|| format!("{run} is not set"))
    }

    /// This job's part, from 1, and the number of parallel jobs. A job on its own is the whole.
    fn shard(&self) -> Result<(usize, usize), String> {
        Err("this CI system does not number its parallel jobs".to_owned())
    }

    /// A name that the job keeps across its attempts, where its id changes.
    fn job_path(&self) -> Option<String> {
        None
    }

    /// `NAME=value` for the variables that tell people which job this is.
    fn job_titles(&self) -> Vec<String> {
        let titles = self.variables().titles.iter();
        titles.filter_map(|name| Some(format!("{name}={}", name.text()?))).collect()
    }

    /// The stamp in an environment, if that names one of this system's runners.
    fn stamp_in(&self, value: &dyn Fn(&str) -> Option<String>) -> Option<Stamp> {
        let [key, home] = self.variables().runner_keys.map(|name| value(name.0));
        let (key, home) = (key?, home?);
        let Job { run, job, runner, tracking_id, .. } = self.variables().job_in(value);
        let parts = [("job", &job), ("run", &run), ("runner", &runner)];
        let parts = parts.iter().filter_map(|(word, id)| Some(format!("{word} {}", id.as_ref()?)));
        let title = parts.collect::<Vec<_>>().join(", ");
        Some(Stamp {
            system: self.name(),
            runner: [Some(key), Some(home), runner],
            id: tracking_id,
            title,
        })
    }

    /// `None` if its variables are not set.
    fn repository(&self) -> Option<Repository> {
        None
    }

    /// The variables that name a repository, for a message.
    fn repository_variables(&self) -> String {
        String::new()
    }

    /// The variable with the server's address, for a flag that defaults to it.
    fn server_variable(&self) -> &'static str {
        self.variables().server.0
    }

    /// The server's address.
    fn server(&self) -> Option<Setting> {
        self.variables().server.setting()
    }

    /// Where and how to ask about runs.
    fn api(&self) -> Option<Api> {
        None
    }

    /// A time at which this run had begun, and none of this job's steps had.
    fn run_start(&self) -> Result<Option<SystemTime>, QueryError> {
        Ok(None)
    }

    /// When this job began, as far as files show. It may be too early, and is never too late.
    fn job_start(&self) -> Result<Option<SystemTime>, QueryError> {
        Ok(None)
    }

    /// When this step began, where the system leaves a trace of that.
    fn step_start(&self) -> Result<Option<SystemTime>, QueryError> {
        Ok(None)
    }

    /// The folder of tools that all of a runner's jobs share.
    fn tool_cache(&self) -> Option<PathBuf> {
        self.variables().tool_cache.path()
    }

    /// The job's checkout.
    fn checkout(&self) -> Option<PathBuf> {
        self.variables().checkout.path()
    }

    /// The folder that lasts as long as this job.
    fn temp_folder(&self) -> Option<PathBuf> {
        self.variables().temp.path()
    }

    /// The folder in which the runner keeps all of its checkouts.
    fn work_folder(&self) -> Option<PathBuf> {
        None
    }

    /// The name of the process that the runner starts for each job.
    fn worker_name(&self) -> Option<&'static str> {
        None
    }

    /// The variable with which the runner finds a job's processes.
    fn tracking_variable(&self) -> &'static str {
        self.variables().tracking_id.0
    }

    /// The variable with the path through which a step writes its summary.
    fn summary_variable(&self) -> &'static str {
        self.variables().summary.0
    }

    /// The runner's own proxy.
    fn proxy(&self) -> Option<Proxy> {
        None
    }

    /// The runner's private CA.
    fn ca_file(&self) -> Option<PathBuf> {
        None
    }

    /// The log line that makes an annotation.
    fn annotation(&self, _: Annotation) -> Option<String> {
        None
    }

    /// The log lines that open and close a fold. `title` is already safe for a log.
    fn fold(&self, _title: &str) -> Option<[String; 2]> {
        None
    }

    /// Whether it would act on this line of a log, although `text::line` has made that safe.
    fn reads_as_command(&self, _line: &str) -> bool {
        false
    }

    /// The bytes after which it drops the rest of a job's log.
    fn log_limit(&self) -> Option<u64> {
        None
    }

    /// Makes the folder from which the pipeline collects this job's results.
    fn results_folder(&self) -> io::Result<Option<PathBuf>> {
        Ok(None)
    }

    /// Sets step outputs. Returns the log lines that this takes, as the next three do.
    fn set_outputs(&self, _guard: &str, _: &[Output]) -> io::Result<String> {
        Ok(String::new())
    }

    /// Adds to the job summary.
    fn add_to_summary(&self, _name: &str, _markdown: &dyn Fn() -> String) -> io::Result<String> {
        Ok(String::new())
    }

    /// Shows a guard's result apart from the log.
    fn publish_result(&self, outcome: &Outcome) -> io::Result<String> {
        self.add_to_summary(outcome.guard, outcome.markdown)
    }

    /// Shows a JUnit report, which `fill` writes, among the run's test results.
    fn publish_tests(
        &self,
        _title: &str,
        _fill: &dyn Fn(&mut File) -> io::Result<()>,
    ) -> io::Result<String> {
        Ok(String::new())
    }

    /// The value from which the system makes one job for each of `values`, named `key` in the job.
    fn matrix(&self, _key: &str, values: &[&str]) -> Value {
        json!(values)
    }

    /// Whether stdout is the step's log itself, on a system where any byte of stderr can fail a step.
    fn must_log_to_stdout(&self) -> bool {
        false
    }
}
