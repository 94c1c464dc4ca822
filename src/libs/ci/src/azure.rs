//! Azure Pipelines.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use ci_guards_core::text::is_commit_id;
use ci_guards_core::{QueryError, files};
use serde_json::{Value, json};

use crate::annotation::{Annotation, Output};
use crate::event::{Base, Event, EventKind, on_origin, required, short_name};
use crate::job::{Api, Proxy, Repository, Token};
use crate::system::{System, Variables};
use crate::variable::{Variable, shard_in};

const PROJECT: Variable = Variable("SYSTEM_TEAMPROJECT");
const REPOSITORY: Variable = Variable("BUILD_REPOSITORY_NAME");
/// The job's token, where the pipeline maps it.
const ACCESS_TOKEN: Variable = Variable("SYSTEM_ACCESSTOKEN");
/// The personal access token that `az devops` uses.
const CLI_TOKEN: Variable = Variable("AZURE_DEVOPS_EXT_PAT");
const PIPELINE_START: Variable = Variable("SYSTEM_PIPELINESTARTTIME");
const REASON: Variable = Variable("BUILD_REASON");
const SOURCE_BRANCH: Variable = Variable("BUILD_SOURCEBRANCH");
const PULL_REQUEST_TARGET: Variable = Variable("SYSTEM_PULLREQUEST_TARGETBRANCH");
const PULL_REQUEST_HEAD: Variable = Variable("SYSTEM_PULLREQUEST_SOURCECOMMITID");
const PULL_REQUEST_IS_FORK: Variable = Variable("SYSTEM_PULLREQUEST_ISFORK");
const PROXY_USER: Variable = Variable("AGENT_PROXYUSERNAME");
const PROXY_PASSWORD: Variable = Variable("AGENT_PROXYPASSWORD");
const BUILD_ID: Variable = Variable("BUILD_BUILDID");
const AGENT_NAME: Variable = Variable("AGENT_NAME");
const AGENT_HOME: Variable = Variable("AGENT_HOMEDIRECTORY");
const AGENT_TEMP: Variable = Variable("AGENT_TEMPDIRECTORY");
const VARIABLES: Variables = Variables {
    mark: Variable("TF_BUILD"),
    debug: Variable("SYSTEM_DEBUG"),
    server: Variable("SYSTEM_COLLECTIONURI"),
    run: BUILD_ID,
    attempt: Variable("SYSTEM_JOBATTEMPT"),
    commit: Variable("BUILD_SOURCEVERSION"),
    job: Variable("SYSTEM_JOBID"),
    runner: AGENT_NAME,
    tracking_id: Variable("VSTS_PROCESS_LOOKUP_ID"),
    runner_keys: [Variable("AGENT_ID"), AGENT_HOME],
    checkout: Variable("BUILD_SOURCESDIRECTORY"),
    temp: AGENT_TEMP,
    tool_cache: Variable("AGENT_TOOLSDIRECTORY"),
    summary: AGENT_TEMP,
    titles: &[
        Variable("BUILD_DEFINITIONNAME"),
        Variable("SYSTEM_JOBDISPLAYNAME"),
        BUILD_ID,
        AGENT_NAME,
    ],
};

/// The name of the job's project.
pub fn project() -> Option<String> {
    PROJECT.text()
}

/// The user's token, or else the job's. An error says how to give one.
pub fn token() -> Result<Token, String> {
    let given = |variable: Variable| {
        Some(Token { secret: variable.setting()?, is_personal: variable == CLI_TOKEN })
    };
    given(CLI_TOKEN).or_else(|| given(ACCESS_TOKEN)).ok_or(format!(
        "there is no token: set {CLI_TOKEN}, or in a script step map `{ACCESS_TOKEN}: $(System.AccessToken)` under `env:`"
    ))
}

/// The variable in which a user gives a token of their own.
pub fn personal_token_variable() -> &'static str {
    CLI_TOKEN.0
}

/// The variables for the user's name and the password at the agent's proxy.
pub fn proxy_login_variables() -> [&'static str; 2] {
    [PROXY_USER.0, PROXY_PASSWORD.0]
}

/// The folder that the agent is installed in.
pub fn agent_home() -> Option<String> {
    AGENT_HOME.text()
}

/// Where the agent's worker writes its logs, from the agent's own folder.
pub fn agent_logs() -> PathBuf {
    Variable("WORKER_DIAGLOGPATH").path().unwrap_or("_diag".into())
}

/// `dry-run` as `dryRun`: Azure allows no dash in the name of an input or output.
pub fn camel_case(name: &str) -> String {
    let mut words = name.split('-');
    let mut joined = words.next().unwrap_or(name).to_owned();
    for word in words {
        let mut letters = word.chars();
        joined.extend(letters.next().map(|first| first.to_ascii_uppercase()));
        joined.extend(letters);
    }
    joined
}

pub(crate) struct Azure;

impl System for Azure {
    fn name(&self) -> &'static str {
        "azure"
    }

    fn variables(&self) -> &'static Variables {
        &VARIABLES
    }

    /// No variable tells a draft, a label or a push's base.
    fn event(&self) -> Result<Event, QueryError> {
        let is_fork = match PULL_REQUEST_IS_FORK.text().map(|word| word.to_lowercase()).as_deref() {
            Some("true") => Some(true),
            Some("false") => Some(false),
            _ => None,
        };
        let mut event = match required(REASON)?.as_str() {
            "PullRequest" => {
                let target = required(PULL_REQUEST_TARGET)?;
                Event {
                    draft: None,
                    labels: None,
                    fork: is_fork,
                    branch: Some(short_name(&target).to_owned()),
                    base: Base::Target(on_origin(&target)),
                    head: PULL_REQUEST_HEAD.text().filter(|id| is_commit_id(id)),
                    ..Event::new(EventKind::PullRequest)
                }
            }
            "IndividualCI" | "BatchedCI" => Event::push(&required(SOURCE_BRANCH)?),
            "Manual" => Event::new(EventKind::Manual),
            "Schedule" => Event::new(EventKind::Schedule),
            _ => Event::new(EventKind::Other),
        };
        let is_pull_ref = SOURCE_BRANCH.text().is_some_and(|name| name.starts_with("refs/pull/"));
        if is_pull_ref && event.kind != EventKind::PullRequest {
            // Outside a pull request's own run, `False` is only the variable's default.
            event.fork = is_fork.filter(|is_fork| *is_fork);
        }
        Ok(Event { head: event.head.or_else(|| Some("HEAD".to_owned())), ..event })
    }

    fn shard(&self) -> Result<(usize, usize), String> {
        shard_in(Variable("SYSTEM_JOBPOSITIONINPHASE"), 1, Variable("SYSTEM_TOTALJOBSINPHASE"))
    }

    /// Each attempt of a job has a new id, and keeps these names.
    fn job_path(&self) -> Option<String> {
        let names = ["SYSTEM_STAGENAME", "SYSTEM_PHASENAME", "SYSTEM_JOBNAME"];
        let [stage, phase, leg] = names.map(|name| Variable(name).text());
        Some(format!("{}.{}.{}", stage.unwrap_or_default(), phase?, leg?))
    }

    fn repository(&self) -> Option<Repository> {
        let server = VARIABLES.server.text()?.trim_end_matches('/').to_owned();
        Some(Repository { server, project: Some(project()?), name: REPOSITORY.text() })
    }

    fn repository_variables(&self) -> String {
        format!("{}, {PROJECT} and {REPOSITORY}", VARIABLES.server)
    }

    #[expect(clippy::disallowed_methods, reason = "a public project needs no token")]
    fn api(&self) -> Option<Api> {
        Some(Api { root: self.server()?, token: token().ok() })
    }

    fn run_start(&self) -> Result<Option<SystemTime>, QueryError> {
        PIPELINE_START.time("the start of this CI run")
    }

    /// The run and the agent's temporary folder are both older than the job.
    #[expect(clippy::disallowed_methods, reason = "either time serves without the other")]
    fn job_start(&self) -> Result<Option<SystemTime>, QueryError> {
        let folder = match self.temp_folder() {
            Some(folder) if files::metadata(&folder)?.is_found() => crate::birth::of(&folder),
            _ => None,
        };
        Ok(self.run_start().unwrap_or(None).max(folder))
    }

    fn work_folder(&self) -> Option<PathBuf> {
        Variable("AGENT_WORKFOLDER").path()
    }

    fn worker_name(&self) -> Option<&'static str> {
        Some("Agent.Worker")
    }

    fn proxy(&self) -> Option<Proxy> {
        // A password may start or end with a space.
        let password = PROXY_PASSWORD.raw().map(|raw| raw.to_string_lossy().into_owned());
        Some(Proxy {
            url: Variable("AGENT_PROXYURL").setting()?,
            login: PROXY_USER.text().zip(password),
            bypass: Variable("AGENT_PROXYBYPASSLIST").setting(),
        })
    }

    fn ca_file(&self) -> Option<PathBuf> {
        Variable("AGENT_CAINFO").path()
    }

    fn annotation(
        &self,
        Annotation { level, title, place, message }: Annotation,
    ) -> Option<String> {
        let message = title.map_or(message.to_owned(), |title| format!("{title}: {message}"));
        let mut properties = vec![format!("type={}", level.name())];
        if let Some(place) = place {
            properties
                .push(format!("sourcepath={}", property(&place.file_within(self.checkout()))));
            properties.extend(place.line.map(|line| format!("linenumber={line}")));
            properties.extend(place.column.map(|column| format!("columnnumber={column}")));
        }
        Some(format!("##vso[task.logissue {}]{}\n", properties.join(";"), data(&message)))
    }

    fn fold(&self, title: &str) -> Option<[String; 2]> {
        Some([format!("##[group]{title}\n"), "##[endgroup]\n".to_owned()])
    }

    fn set_outputs(&self, _: &str, outputs: &[Output]) -> io::Result<String> {
        let command = |Output { name, is_users, value }: &Output| {
            let name = property(&if *is_users { name.clone() } else { camel_case(name) });
            format!("##vso[task.setvariable variable={name};isOutput=true]{}\n", data(value))
        };
        Ok(outputs.iter().map(command).collect())
    }

    fn add_to_summary(&self, name: &str, markdown: &dyn Fn() -> String) -> io::Result<String> {
        let fill = |file: &mut File| file.write_all(markdown().as_bytes());
        let upload = new_upload(&format!("{name}-"), ".md", &fill)?;
        Ok(upload.iter().map(|path| format!("##vso[task.uploadsummary]{}\n", data(path))).collect())
    }

    /// It is a copy: the next process may overwrite the report, and the agent splits paths at commas.
    fn publish_tests(
        &self,
        title: &str,
        fill: &dyn Fn(&mut File) -> io::Result<()>,
    ) -> io::Result<String> {
        let Some(copy) = new_upload("tests-", ".xml", fill)? else { return Ok(String::new()) };
        let (title, file) = (property(title), property(&copy));
        Ok(format!(
            "##vso[results.publish type=JUnit;mergeResults=true;runTitle={title};resultFiles={file}]\n"
        ))
    }

    fn matrix(&self, key: &str, values: &[&str]) -> Value {
        values.iter().map(|value| (value.replace('-', "_"), json!({ key: value }))).collect()
    }

    /// Script steps start bash from Node, whose pipes are sockets. So a socket is the step's log,
    /// and not a `$(…)`, a `|` or a file that takes the output.
    #[cfg(unix)]
    fn must_log_to_stdout(&self) -> bool {
        use rustix::fs::{FileType, fstat};
        fstat(io::stdout()).map(|stat| FileType::from_raw_mode(stat.st_mode))
            == Ok(FileType::Socket)
    }
}

/// Uploads are queued, so the file stays. The agent empties its temporary folder after the job.
fn new_upload(
    prefix: &str,
    suffix: &str,
    fill: &dyn Fn(&mut File) -> io::Result<()>,
) -> io::Result<Option<String>> {
    let Some(temp) = AGENT_TEMP.path() else { return Ok(None) };
    let mut upload = tempfile::Builder::new().prefix(prefix).suffix(suffix).tempfile_in(temp)?;
    fill(upload.as_file_mut())?;
    Ok(Some(upload.keep()?.1.to_string_lossy().into_owned()))
}

fn data(text: &str) -> String {
    text.replace('%', "%AZP25").replace('\r', "%0D").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(text).replace(';', "%3B").replace(']', "%5D")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::annotation::{Level, Place};

    #[test]
    fn escapes_commands() {
        let place = Place::new("a;b.py", Some(3));
        let (level, place, message) = (Level::Warning, Some(&place), "100%0A\r\nnext");
        assert_eq!(
            Azure.annotation(Annotation { level, title: None, place, message }).unwrap(),
            "##vso[task.logissue type=warning;sourcepath=a%3Bb.py;linenumber=3]100%AZP250A%0D%0Anext\n"
        );
        let output = Output { name: "a-b;c]".into(), is_users: true, value: "x\ny".into() };
        assert_eq!(
            Azure.set_outputs("", &[output]).unwrap(),
            "##vso[task.setvariable variable=a-b%3Bc%5D;isOutput=true]x%0Ay\n"
        );
    }
}
