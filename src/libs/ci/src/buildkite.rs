//! Buildkite. It takes results through its program `buildkite-agent`.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::process::{Child, Command};
use std::time::{Duration, Instant, SystemTime};

use ci_guards_core::{Answer, QueryError, duration, files, text};

use crate::annotation::{Outcome, Output};
use crate::birth;
use crate::event::{Base, Event, EventKind, labels_in};
use crate::job::{Api, Repository, Run, Token};
use crate::system::{System, Variables};
use crate::variable::{Setting, Variable, shard_in};

const ORGANIZATION: Variable = Variable("BUILDKITE_ORGANIZATION_SLUG");
const PIPELINE: Variable = Variable("BUILDKITE_PIPELINE_SLUG");
const BUILD_NUMBER: Variable = Variable("BUILDKITE_BUILD_NUMBER");
const JOB: Variable = Variable("BUILDKITE_JOB_ID");
const LABEL: Variable = Variable("BUILDKITE_LABEL");
const PARALLEL_JOB: Variable = Variable("BUILDKITE_PARALLEL_JOB");
const AGENT_NAME: Variable = Variable("BUILDKITE_AGENT_NAME");
const API_URL: Variable = Variable("BUILDKITE_REST_API_ENDPOINT");
/// A user's token with `read_builds`. The agent's own is for another API.
const TOKEN: Variable = Variable("BUILDKITE_API_TOKEN");
const VARIABLES: Variables = Variables {
    mark: Variable("BUILDKITE"),
    run: Variable("BUILDKITE_BUILD_ID"),
    attempt: Variable("BUILDKITE_RETRY_COUNT"),
    commit: Variable("BUILDKITE_COMMIT"),
    job: JOB,
    runner: AGENT_NAME,
    tracking_id: JOB,
    // A host has many agents, whose names may be the same. Each has its own id, and one job at a time.
    runner_keys: [Variable("BUILDKITE_BUILD_PATH"), Variable("BUILDKITE_AGENT_ID")],
    checkout: Variable("BUILDKITE_BUILD_CHECKOUT_PATH"),
    titles: &[PIPELINE, LABEL, BUILD_NUMBER, AGENT_NAME],
    ..Variables::NONE
};

const AGENT: &str = "buildkite-agent";
/// The agent retries by itself for much longer.
const AGENT_TIME: Duration = Duration::from_secs(15);

pub(crate) struct Buildkite;

impl System for Buildkite {
    fn name(&self) -> &'static str {
        "buildkite"
    }

    fn variables(&self) -> &'static Variables {
        &VARIABLES
    }

    fn event(&self) -> Result<Event, QueryError> {
        Ok(Event { head: Some("HEAD".to_owned()), ..read_event() })
    }

    fn run(&self) -> Run {
        // It says `HEAD` until the agent has resolved the commit.
        let commit = VARIABLES.commit.text().filter(|commit| text::is_commit_id(commit));
        Run { id: VARIABLES.run.text(), attempt: VARIABLES.attempt.number(), commit }
    }

    /// The API finds a build only by its number.
    fn run_id(&self) -> Result<String, String> {
        BUILD_NUMBER.text().ok_or_else(|| format!("{BUILD_NUMBER} is not set"))
    }

    fn shard(&self) -> Result<(usize, usize), String> {
        shard_in(PARALLEL_JOB, 0, Variable("BUILDKITE_PARALLEL_JOB_COUNT"))
    }

    fn job_path(&self) -> Option<String> {
        let [part, label] = [PARALLEL_JOB, LABEL].map(|name| name.text().unwrap_or_default());
        Some(format!("{}.{part}.{label}", Variable("BUILDKITE_STEP_ID").text()?))
    }

    fn repository(&self) -> Option<Repository> {
        let server = "https://buildkite.com".to_owned();
        Some(Repository { server, project: Some(ORGANIZATION.text()?), name: PIPELINE.text() })
    }

    fn repository_variables(&self) -> String {
        format!("{ORGANIZATION} and {PIPELINE}")
    }

    fn api(&self) -> Option<Api> {
        let value = API_URL.text().unwrap_or("https://api.buildkite.com".into());
        let token = TOKEN.setting().map(|secret| Token { secret, is_personal: false });
        Some(Api { root: Setting { name: API_URL.0, value }, token })
    }

    fn run_start(&self) -> Result<Option<SystemTime>, QueryError> {
        self.job_start()
    }

    /// The agent makes this file before the job's first hook.
    fn job_start(&self) -> Result<Option<SystemTime>, QueryError> {
        Ok(Variable("BUILDKITE_ENV_FILE").path().and_then(|file| birth::of(&file)))
    }

    /// The agent looks for no process by the job's id.
    fn tracking_variable(&self) -> &'static str {
        ""
    }

    /// A group lasts until the next, so an open one keeps what follows in sight.
    fn fold(&self, title: &str) -> Option<[String; 2]> {
        Some([format!("--- {title}\n"), "+++ continued\n".to_owned()])
    }

    fn reads_as_command(&self, line: &str) -> bool {
        ["---", "+++", "~~~", "^^^"].iter().any(|mark| line.starts_with(mark))
    }

    /// All jobs of a build share its meta-data. The agent refuses an empty value.
    fn set_outputs(&self, guard: &str, outputs: &[Output]) -> io::Result<String> {
        let step = Variable("BUILDKITE_STEP_KEY").text().or_else(|| JOB.text());
        let scope = Vec::from_iter(step.into_iter().chain(PARALLEL_JOB.text())).join(".");
        let given = outputs.iter().filter(|output| !output.value.trim().is_empty());
        call_agent(given.map(|Output { name, value, .. }| {
            let key = format!("{scope}.{guard}.{name}");
            (vec!["meta-data".into(), "set".into(), key], value.clone())
        }))?;
        Ok(String::new())
    }

    fn add_to_summary(&self, name: &str, markdown: &dyn Fn() -> String) -> io::Result<String> {
        annotate(name, "info", &markdown()).map(|()| String::new())
    }

    /// Annotations head the whole build's page, so a plain success makes none.
    fn publish_result(&self, outcome: &Outcome) -> io::Result<String> {
        if outcome.error.is_some() {
            annotate(outcome.guard, "error", &(outcome.markdown)())?;
            return Ok("^^^ +++\n".to_owned());
        }
        if outcome.has_warnings {
            annotate(outcome.guard, "warning", &(outcome.markdown)())?;
        }
        Ok(String::new())
    }
}

fn read_event() -> Event {
    let value = |name| Variable(name).text();
    let unknown = || Event::unknown("this build does not tell what it was started for");
    if let branch @ Some(_) = value("BUILDKITE_MERGE_QUEUE_BASE_BRANCH") {
        // The base commit is the entry in front, and this build may merge that one too.
        let base = Base::of_branch(branch.clone());
        return Event { branch, base, ..Event::new(EventKind::MergeQueue) };
    }
    let Some(request) = value("BUILDKITE_PULL_REQUEST") else { return unknown() };
    if request != "false" {
        let branch = value("BUILDKITE_PULL_REQUEST_BASE_BRANCH");
        let repositories = value("BUILDKITE_PULL_REQUEST_REPO").zip(value("BUILDKITE_REPO"));
        let labels = std::env::var_os("BUILDKITE_PULL_REQUEST_LABELS");
        return Event {
            base: Base::of_branch(branch.clone()),
            branch,
            fork: repositories.and_then(|(head, base)| is_fork(&head, &base)),
            draft: Some(Variable("BUILDKITE_PULL_REQUEST_DRAFT").is_true()),
            labels: labels.map(|list| labels_in(&list.to_string_lossy())),
            is_replayed: VARIABLES.attempt.number() > Some(0)
                || value("BUILDKITE_REBUILT_FROM_BUILD_ID").is_some(),
            ..Event::new(EventKind::PullRequest)
        };
    }
    // These are a request's or a queue's code, in a build that does not say so.
    let is_disguised = |name: &String| {
        let starts = ["refs/", "pull/", "gh-readonly-queue/"];
        name.contains(':') || starts.iter().any(|start| name.starts_with(start))
    };
    let branch = value("BUILDKITE_BRANCH").filter(|name| !is_disguised(name));
    match (value("BUILDKITE_SOURCE").as_deref(), value("BUILDKITE_TAG")) {
        (Some("webhook"), Some(_)) => Event::new(EventKind::Tag),
        _ if branch.is_none() => unknown(),
        (Some("webhook"), None) => Event {
            branch,
            default_branch: value("BUILDKITE_PIPELINE_DEFAULT_BRANCH"),
            ..Event::new(EventKind::Push)
        },
        (Some("ui"), _) => Event::new(EventKind::Manual),
        (Some("schedule"), _) => Event::new(EventKind::Schedule),
        _ => unknown(),
    }
}

/// Both are on one provider, which has several schemes and host names. So their paths decide.
fn is_fork(head: &str, base: &str) -> Option<bool> {
    let path = |address: &str| {
        let (_, path) = match address.split_once("://") {
            Some((_, rest)) => rest.split_once('/')?,
            None => address.split_once(':')?,
        };
        Some(format!("/{}", path.trim_matches('/').trim_end_matches(".git").to_lowercase()))
    };
    let (head, base) = (path(head)?, path(base)?);
    // A mirror, or a provider's path for one scheme, only puts folders in front.
    let may_be_same = head != base && (head.ends_with(&base) || base.ends_with(&head));
    (!may_be_same).then_some(head != base)
}

/// An annotation replaces the one with its context, so each has its own.
fn annotate(name: &str, style: &str, markdown: &str) -> io::Result<()> {
    let context = format!("{name}-{:016x}", fastrand::u64(..));
    let link = JOB.text().map(|job| format!("[The job's log](#{job})\n")).unwrap_or_default();
    let words = ["annotate", "--style", style, "--context", &context].map(str::to_owned);
    call_agent([(words.to_vec(), format!("{markdown}{link}"))])
}

/// Runs the agent once for each list of arguments and its input, side by side. A container or a
/// compute node often has neither the agent nor its token, and then nobody is reading.
fn call_agent(calls: impl IntoIterator<Item = (Vec<String>, String)>) -> io::Result<()> {
    if Variable("BUILDKITE_AGENT_ACCESS_TOKEN").text().is_none() {
        return Ok(());
    }
    let found = files::find_program(AGENT).map_err(|error| io::Error::other(error.in_full()))?;
    let Answer::Found(program) = found else { return Ok(()) };
    let mut running = Vec::new();
    for (words, input) in calls {
        let (mut stdin, said) = (tempfile::tempfile()?, tempfile::tempfile()?);
        stdin.write_all(input.as_bytes())?;
        stdin.rewind()?;
        #[expect(clippy::disallowed_methods, reason = "`Program` is built on this crate")]
        let mut command = Command::new(&program);
        command.args(&words).stdin(stdin).stdout(said.try_clone()?).stderr(said.try_clone()?);
        running.push(Call { child: command.spawn()?, said });
    }
    let deadline = Instant::now() + AGENT_TIME;
    running.iter_mut().try_for_each(|call| call.finish(deadline))
}

/// A run of the agent, which ends when this is dropped.
struct Call {
    child: Child,
    said: File,
}

impl Call {
    fn finish(&mut self, deadline: Instant) -> io::Result<()> {
        let problem = loop {
            match self.child.try_wait()? {
                Some(status) if status.success() => return Ok(()),
                Some(status) => break format!("failed ({status})"),
                None if Instant::now() >= deadline => {
                    break format!("did not answer in {}", duration::display(AGENT_TIME));
                }
                None => std::thread::sleep(Duration::from_millis(5)),
            }
        };
        let mut said = Vec::new();
        self.said.rewind()?;
        (&self.said).take(1 << 16).read_to_end(&mut said)?;
        let said = String::from_utf8_lossy(&said);
        let last = crate::secrets::mask(said.trim().lines().last().unwrap_or(""));
        Err(io::Error::other(format!("{AGENT} {problem}: {}", text::excerpt(&last, 300))))
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        // One that has ended needs neither.
        let _ = self.child.kill().and_then(|()| self.child.try_wait());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fork_is_told_by_its_path_in_any_form_of_address() {
        let table = [
            ("https://git.test/Team/app.git", Some(false)),
            ("git://git.test/team/app", Some(false)),
            ("ssh://git@ssh.git.test:443/team/app.git/", Some(false)),
            ("https://git.test/other-team/app.git", Some(true)),
            ("https://git.test/stranger/team/app.git", None),
            ("app", None),
        ];
        for (head, expected) in table {
            assert_eq!(is_fork(head, "git@git.test:team/app.git"), expected, "{head}");
        }
    }
}
