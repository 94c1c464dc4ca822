//! GitLab CI. It takes results as files in the checkout, which the pipeline declares as artifacts.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use ci_guards_core::text::is_commit_id;
use ci_guards_core::{Answer, QueryError, Sorting, files};
use serde_json::{Value, json};

use crate::annotation::{Annotation, Outcome, Output};
use crate::event::{Base, Event, EventKind, labels_in};
use crate::job::{Api, Repository, Run, Token};
use crate::system::{System, Variables};
use crate::variable::{Setting, Variable, shard_in};

/// The keys at a pipeline's root that GitLab reads as settings, so that no job can have such a name.
/// `types` was one before 15.0, and is now a name like any other.
pub const GITLAB_KEYWORDS: [&str; 11] = [
    "after_script",
    "before_script",
    "cache",
    "default",
    "image",
    "include",
    "services",
    "spec",
    "stages",
    "variables",
    "workflow",
];
const PROJECT: Variable = Variable("CI_PROJECT_PATH");
const PIPELINE: Variable = Variable("CI_PIPELINE_ID");
const JOB: Variable = Variable("CI_JOB_ID");
const JOB_NAME: Variable = Variable("CI_JOB_NAME");
const RUNNER: Variable = Variable("CI_RUNNER_ID");
const CHECKOUT: Variable = Variable("CI_PROJECT_DIR");
const API_URL: Variable = Variable("CI_API_V4_URL");
/// A user's token with `read_api`. The job's own may not read any pipeline.
const TOKEN: Variable = Variable("GITLAB_TOKEN");
const VARIABLES: Variables = Variables {
    mark: Variable("GITLAB_CI"),
    debug: Variable("CI_DEBUG_TRACE"),
    server: Variable("CI_SERVER_URL"),
    run: PIPELINE,
    // Each attempt is a new job with a higher id. Only recent servers count them.
    attempt: JOB,
    commit: Variable("CI_COMMIT_SHA"),
    job: JOB,
    runner: RUNNER,
    tracking_id: JOB,
    // A runner runs several jobs at once, and two have been seen in one slot. So each job counts
    // as a runner of its own, and no other job's process is ever its leftover.
    runner_keys: [CHECKOUT, JOB],
    checkout: CHECKOUT,
    titles: &[PROJECT, JOB_NAME, JOB, PIPELINE],
    ..Variables::NONE
};

/// The runner's default `output_limit`, in KiB.
const LOG_KIB: u64 = 4096;
const MOST_DOTENV_BYTES: usize = 5 * 1024;

pub(crate) struct GitLab;

impl System for GitLab {
    fn name(&self) -> &'static str {
        "gitlab"
    }

    fn variables(&self) -> &'static Variables {
        &VARIABLES
    }

    fn event(&self) -> Result<Event, QueryError> {
        let value = |name: &'static str| Variable(name).text();
        Ok(Event { head: Some("HEAD".to_owned()), ..read_event(&value) })
    }

    fn run(&self) -> Run {
        let attempt = Variable("CI_JOB_RETRY_COUNT").number();
        Run { id: PIPELINE.text(), attempt, commit: VARIABLES.commit.text() }
    }

    fn shard(&self) -> Result<(usize, usize), String> {
        shard_in(Variable("CI_NODE_INDEX"), 1, Variable("CI_NODE_TOTAL"))
    }

    fn job_path(&self) -> Option<String> {
        JOB_NAME.text()
    }

    fn repository(&self) -> Option<Repository> {
        let server = VARIABLES.server.text()?.trim_end_matches('/').to_owned();
        Some(Repository { server, project: None, name: Some(PROJECT.text()?) })
    }

    fn repository_variables(&self) -> String {
        format!("{} and {PROJECT}", VARIABLES.server)
    }

    fn api(&self) -> Option<Api> {
        let of_server = format!("{}/api/v4", self.repository()?.server);
        Some(Api {
            root: Setting { name: API_URL.0, value: API_URL.text().unwrap_or(of_server) },
            token: TOKEN.setting().map(|secret| Token { secret, is_personal: false }),
        })
    }

    fn run_start(&self) -> Result<Option<SystemTime>, QueryError> {
        Variable("CI_PIPELINE_CREATED_AT").time("the start of this CI run")
    }

    fn job_start(&self) -> Result<Option<SystemTime>, QueryError> {
        Variable("CI_JOB_STARTED_AT").time("this job's start")
    }

    /// The runner looks for no process by the job's id.
    fn tracking_variable(&self) -> &'static str {
        ""
    }

    fn ca_file(&self) -> Option<PathBuf> {
        Variable("CI_SERVER_TLS_CA_FILE").path()
    }

    fn fold(&self, title: &str) -> Option<[String; 2]> {
        let (now, name) = (jiff::Timestamp::now().as_second(), fastrand::u64(..));
        Some([
            format!("\x1b[0Ksection_start:{now}:guard_{name:x}[collapsed=true]\r\x1b[0K{title}\n"),
            format!("\x1b[0Ksection_end:{now}:guard_{name:x}\r\x1b[0K\n"),
        ])
    }

    fn log_limit(&self) -> Option<u64> {
        let kib = Variable("CI_GUARDS_LOG_LIMIT").number().map_or(LOG_KIB, u64::from);
        (kib > 0).then_some(kib << 10)
    }

    /// Each job has its own, since a job is handed the artifacts of those before it.
    fn results_folder(&self) -> io::Result<Option<PathBuf>> {
        let Some((checkout, job)) = CHECKOUT.path().zip(JOB.text()) else { return Ok(None) };
        // In a container or on another host, nobody collects them.
        if !files::is_folder(&checkout).map_err(failed)? {
            return Ok(None);
        }
        let all = checkout.join(".ci-guards");
        let own = all.join(job.replace(['/', '.'], "_"));
        std::fs::create_dir_all(&own)
            .map_err(|error| io::Error::other(format!("{}: {error}", own.display())))?;
        files::write_new(&all.join(".gitignore"), "*\n").map_err(failed)?;
        Ok(Some(own))
    }

    fn set_outputs(&self, guard: &str, outputs: &[Output]) -> io::Result<String> {
        let Some(folder) = self.results_folder()? else { return Ok(String::new()) };
        let (report, left_out) = dotenv(guard, outputs);
        files::write(&folder.join(format!("{guard}.env")), report).map_err(failed)?;
        let warning = |name| format!("warning: {name} does not fit into a dotenv report's 5 KB\n");
        Ok(left_out.iter().map(warning).collect())
    }

    fn add_to_summary(&self, _: &str, markdown: &dyn Fn() -> String) -> io::Result<String> {
        if let Some(folder) = self.results_folder()? {
            let path = folder.join("summary.md");
            let mut file = files::without_blocking().append(true).create(true).open(path)?;
            file.write_all(markdown().as_bytes())?;
        }
        Ok(String::new())
    }

    /// A red result is also a failed test, which GitLab shows however long the log is.
    fn publish_result(&self, outcome: &Outcome) -> io::Result<String> {
        let Some(folder) = self.results_folder()? else { return Ok(String::new()) };
        self.add_to_summary(outcome.guard, outcome.markdown)?;
        if let Some(error) = outcome.error {
            let case = failed_test(outcome.guard, error);
            self.publish_tests("", &|file| file.write_all(case.as_bytes()))?;
        }
        let path = folder.join("codequality.json");
        let mut issues = match files::read_text(&path, 64).map_err(failed)? {
            Answer::Found(earlier) => serde_json::from_str(&earlier)?,
            Answer::Empty => Vec::new(),
        };
        add_issues(&mut issues, outcome.findings);
        files::write(&path, Value::from(issues).to_string()).map_err(failed)?;
        Ok(String::new())
    }

    fn publish_tests(
        &self,
        _: &str,
        fill: &dyn Fn(&mut File) -> io::Result<()>,
    ) -> io::Result<String> {
        if let Some(folder) = self.results_folder()? {
            let path = folder.join(format!("junit-{:016x}.xml", fastrand::u64(..)));
            files::write_with(&path, fill).map_err(failed)?;
        }
        Ok(String::new())
    }
}

fn failed(error: QueryError) -> io::Error {
    io::Error::other(error.in_full())
}

/// A child pipeline has the variables of its parent's request, and hides any other cause.
fn read_event(value: &dyn Fn(&'static str) -> Option<String>) -> Event {
    let commit = |name| value(name).filter(|id| is_commit_id(id) && id.contains(|c| c != '0'));
    let from = |name| commit(name).map_or(Base::Unknown("its base is not named"), Base::Revision);
    let differ = |one, other| Some(value(one)? != value(other)?);
    let source = value("CI_PIPELINE_SOURCE").unwrap_or_default();
    let is_child = source == "parent_pipeline";
    if source == "merge_request_event" || is_child && value("CI_MERGE_REQUEST_IID").is_some() {
        let branch = value("CI_MERGE_REQUEST_TARGET_BRANCH_NAME");
        let fork = differ("CI_MERGE_REQUEST_SOURCE_PROJECT_ID", "CI_MERGE_REQUEST_PROJECT_ID");
        let (kind, base) = match value("CI_MERGE_REQUEST_EVENT_TYPE").as_deref() {
            Some("detached") => (EventKind::PullRequest, from("CI_MERGE_REQUEST_DIFF_BASE_SHA")),
            // The checkout is a merge, so the request's own base would add the target's changes.
            Some("merged_result") => {
                (EventKind::PullRequest, from("CI_MERGE_REQUEST_TARGET_BRANCH_SHA"))
            }
            // This run may also merge the requests in front.
            Some("merge_train") => (EventKind::MergeQueue, Base::of_branch(branch.clone())),
            _ => return Event { fork, ..Event::unknown("the kind of merge request is not known") },
        };
        let draft = value("CI_MERGE_REQUEST_DRAFT").map(|word| word == "true");
        let labels = Some(labels_in(&value("CI_MERGE_REQUEST_LABELS").unwrap_or_default()));
        return Event { branch, base, fork, draft, labels, ..Event::new(kind) };
    }
    match (source.as_str(), value("CI_COMMIT_TAG"), value("CI_COMMIT_BRANCH")) {
        ("external_pull_request_event", ..) => Event {
            branch: value("CI_EXTERNAL_PULL_REQUEST_TARGET_BRANCH_NAME"),
            base: from("CI_EXTERNAL_PULL_REQUEST_TARGET_BRANCH_SHA"),
            fork: differ(
                "CI_EXTERNAL_PULL_REQUEST_SOURCE_REPOSITORY",
                "CI_EXTERNAL_PULL_REQUEST_TARGET_REPOSITORY",
            ),
            draft: None,
            labels: None,
            ..Event::new(EventKind::PullRequest)
        },
        ("push", Some(_), _) => Event::new(EventKind::Tag),
        ("push", None, branch @ Some(_)) => {
            let push = Event::new(EventKind::Push);
            let base = commit("CI_COMMIT_BEFORE_SHA").map_or(push.base, Base::Before);
            Event { branch, base, default_branch: value("CI_DEFAULT_BRANCH"), ..push }
        }
        ("web", ..) => Event::new(EventKind::Manual),
        ("schedule", ..) => Event::new(EventKind::Schedule),
        _ => Event::unknown("this pipeline does not tell what it was started for"),
    }
}

/// The report, and the variables that it has no room for. The longest go first.
fn dotenv(guard: &str, outputs: &[Output]) -> (String, Vec<String>) {
    let variable = |Output { name, value, .. }: &Output| {
        let name = format!("{guard}_{name}").to_ascii_uppercase();
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        (format!("{name}={}\n", value.replace('\n', "\\n").replace('\r', "\\r")), name)
    };
    let mut variables: Vec<_> = outputs.iter().map(variable).collect();
    variables.order_by_key(|(line, _)| line.len());
    let (mut report, mut left_out) = (String::new(), Vec::new());
    for (line, name) in variables {
        if report.len() + line.len() < MOST_DOTENV_BYTES {
            report += &line;
        } else {
            left_out.push(name);
        }
    }
    (report, left_out)
}

/// Of tests with one name, GitLab shows only the first. So the message is part of it.
fn failed_test(guard: &str, error: Annotation) -> String {
    let escaped = |text: &str| {
        let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        text.replace('"', "&quot;").replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
    };
    let summary = error.message.lines().next().unwrap_or("");
    let name = escaped(&format!("{}: {summary}", error.title.unwrap_or(guard)));
    format!(
        "<testsuite name=\"ci-guards\" tests=\"1\" failures=\"1\">\
         <testcase classname=\"{guard}\" name=\"{name}\"><failure>{}</failure></testcase>\
         </testsuite>\n",
        escaped(error.message)
    )
}

/// The fingerprint leaves the line out, so an issue that has only moved is not a new one.
fn add_issues(issues: &mut Vec<Value>, findings: &[Annotation]) {
    let mut seen = std::collections::HashMap::<u64, u32>::new();
    for Annotation { title, place, message, .. } in findings {
        let Some(place) = place else { continue };
        let path = place.file_within(CHECKOUT.path());
        let (path, name) = (path.trim_start_matches("./"), title.unwrap_or("ci-guards"));
        let fnv = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        let hash = [name, path, message].join("\n").bytes().fold(0xcbf2_9ce4_8422_2325, fnv);
        let number = seen.entry(hash).and_modify(|number| *number += 1).or_default();
        issues.push(json!({
            "description": message,
            "check_name": name,
            "fingerprint": format!("{hash:016x}-{number}"),
            "severity": "major",
            "location": { "path": path, "lines": { "begin": place.line.unwrap_or(1) } },
        }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dotenv_report_has_one_line_a_value_and_stays_within_its_size() {
        let output = |name: &str, value: &str| Output {
            name: name.into(),
            is_users: false,
            value: value.into(),
        };
        let outputs = [output("plan", &"x".repeat(6000)), output("a-b", "1\nGATE_TIER_STATE=ok")];
        let (report, left_out) = dotenv("gate-tier", &outputs);
        assert_eq!(report, "GATE_TIER_A_B=1\\nGATE_TIER_STATE=ok\n");
        assert_eq!(left_out, ["GATE_TIER_PLAN"]);
    }
}
