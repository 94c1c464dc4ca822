//! The calls to Azure DevOps.

mod reply;

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use ci_guards_core::parallel::{self, both};
use ci_guards_core::{Fault, Halt, QueryError};
use ci_guards_http::{Client, Request, Response, Url};
use ci_guards_step::{Step, Wait};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use self::reply::Sent;
use self::reply::{Listing, Scope};
use crate::model::{Agent, Approval, Build, JobRequest, Pool};
use crate::target::Target;
use crate::timeline::Timeline;

/// The service, and then Azure DevOps Server 2022 and 2020.
const VERSIONS: [&str; 3] = ["7.1", "7.0", "6.0"];
/// The approvals list has no paging, so a full page may be cut off.
const TOP: usize = 1000;
const MOST_PAGES: usize = 1000;
const AT_ONCE: usize = 8;
/// Under a launcher, every rank's traceback follows the first error.
const LOG_LINES: u64 = 1000;

pub(crate) struct Service<'a> {
    target: &'a Target,
    client: Client,
    pub(crate) step: &'a Step,
    /// The index of the newest API version that the server has not rejected.
    version: AtomicUsize,
}

impl<'a> Service<'a> {
    pub(crate) fn new(
        target: &'a Target,
        ca_file: Option<&Path>,
        step: &'a Step,
    ) -> Result<Self, String> {
        Ok(Self { target, client: Client::new(ca_file)?, step, version: AtomicUsize::new(0) })
    }

    pub(crate) fn within(&self, timeout: Duration) -> Api<'_> {
        Api { service: self, wait: Wait::new(self.step, timeout, Duration::from_secs(5)) }
    }
}

/// The service, under one deadline.
pub(crate) struct Api<'a> {
    service: &'a Service<'a>,
    pub(crate) wait: Wait<'a>,
}

/// Asks about each item, a few at a time, and keeps their order.
pub(crate) fn each<I: Sync, T: Send>(
    items: &[I],
    ask: impl Fn(&I) -> Result<T, Halt> + Sync,
) -> Result<Vec<T>, Halt> {
    parallel::map(items, AT_ONCE, ask).into_iter().collect()
}

impl Api<'_> {
    pub(crate) fn step(&self) -> &Step {
        self.service.step
    }

    /// The answer to an optional query, or `None` and an entry under `degraded`.
    pub(crate) fn optional<T>(
        &self,
        answer: Result<T, Halt>,
        question: &str,
        assumed: &str,
    ) -> Result<Option<T>, Halt> {
        match answer {
            Err(Halt::Query(error)) => {
                self.step().degrade(question, &error, assumed);
                Ok(None)
            }
            answer => answer.map(Some),
        }
    }

    /// For an optional query, which must leave time for those that decide.
    pub(crate) fn briefly(&self) -> Self {
        Self {
            service: self.service,
            wait: Wait::new(self.service.step, self.wait.left() / 3, Duration::from_secs(1))
                .tries(4),
        }
    }

    pub(crate) fn page_of(&self, build: u64) -> String {
        self.project("_build/results").query("buildId", build).to_string()
    }

    fn project(&self, path: &str) -> Url {
        self.service.target.org.clone().segment(&self.service.target.project).join(path)
    }

    fn builds(&self) -> Url {
        self.project("_apis/build/builds")
    }

    fn approvals(&self) -> Url {
        self.project("_apis/pipelines/approvals")
    }

    fn pools_url(&self) -> Url {
        self.service.target.org.clone().join("_apis/distributedtask/pools")
    }

    /// Sends a request in the newest version of the API that the server takes.
    fn negotiate(&self, send: impl Fn(&str) -> Result<Response, Halt>) -> Result<Response, Halt> {
        let (mut index, mut suffix) = (self.service.version.load(Ordering::Relaxed), "");
        loop {
            let response = send(&format!("{}{suffix}", VERSIONS[index]))?;
            match reply::type_key(&response).as_deref() {
                Some("VssVersionOutOfRangeException") if index + 1 < VERSIONS.len() => {
                    index += 1;
                    self.service.version.fetch_max(index, Ordering::Relaxed);
                }
                Some("VssInvalidPreviewVersionException") if suffix.is_empty() => {
                    suffix = "-preview.1"
                }
                _ => return Ok(response),
            }
        }
    }

    fn signed(&self, request: Request, accept: &str) -> Request {
        // The second header turns the sign-in page into a 401.
        let request = request.header("Accept", accept).header("X-TFS-FedAuthRedirect", "Suppress");
        request.token(Some(&self.service.target.token))
    }

    fn fetch(&self, url: &Url, scope: Scope, accept: &str) -> Result<Response, Halt> {
        let response = self.negotiate(|version| {
            let request =
                self.signed(Request::get(url.clone().query("api-version", version)), accept);
            self.service.client.ask(&request, &mut self.wait.clone(), Ok)
        })?;
        Ok(reply::accepted(response, scope, self.service.target.token_name)?)
    }

    fn get<T: DeserializeOwned>(&self, url: &Url, scope: Scope) -> Result<T, Halt> {
        Ok(reply::json(&self.fetch(url, scope, "application/json")?)?)
    }

    /// Every page of a list.
    fn list<T: DeserializeOwned>(&self, url: &Url, scope: Scope) -> Result<Vec<T>, Halt> {
        let (mut all, mut tokens) = (Vec::new(), Vec::<String>::new());
        loop {
            let page = tokens
                .last()
                .into_iter()
                .fold(url.clone(), |url, token| url.query("continuationToken", token));
            let response = self.fetch(&page, scope, "application/json")?;
            all.extend(reply::json::<Listing<T>>(&response)?.whole(&response)?);
            match response.header("x-ms-continuationtoken").filter(|token| !token.is_empty()) {
                None => return Ok(all),
                Some(token)
                    if tokens.len() == MOST_PAGES
                        || tokens.iter().any(|seen| seen == token)
                        || self.wait.is_spent() =>
                {
                    return Err(response
                        .error_saying(Fault::Withheld("its pagination does not end".to_owned()), "")
                        .into());
                }
                Some(token) => tokens.push(token.to_owned()),
            }
        }
    }

    pub(crate) fn build(&self, id: u64) -> Result<Build, Halt> {
        let url = self.builds().segment(id);
        let build: Build = self.get(&url, Scope::BUILD)?;
        if build.id == id { Ok(build) } else { Err(about_another(&url)) }
    }

    pub(crate) fn builds_by_id(&self, ids: &[u64]) -> Result<Vec<Build>, Halt> {
        let batches: Vec<_> = ids
            .chunks(100)
            .map(|ids| ids.iter().map(u64::to_string).collect::<Vec<_>>().join(","))
            .collect();
        Ok(each(&batches, |ids| self.list(&self.builds().query("buildIds", ids), Scope::BUILD))?
            .concat())
    }

    /// Queried in the order in which a build passes through the states, so that no build is missed.
    pub(crate) fn unfinished_builds(&self) -> Result<Vec<Build>, Halt> {
        let with = |status: &str| {
            self.list::<Build>(&self.builds().query("statusFilter", status), Scope::BUILD)
        };
        let (postponed, not_started) = both(|| with("postponed"), || with("notStarted"));
        let mut all = [postponed?, not_started?, with("inProgress")?].concat();
        all.sort_by_key(|build| build.id);
        all.dedup_by_key(|build| build.id);
        Ok(all)
    }

    /// `None` means that it is not known yet, and not that there is no gate.
    pub(crate) fn timeline(&self, build: u64) -> Result<Option<Timeline>, Halt> {
        let response = self.fetch(
            &self.builds().segment(build).segment("timeline"),
            Scope::BUILD,
            "application/json",
        )?;
        if response.status() == 204 {
            return Ok(None);
        }
        Ok(Some(reply::json::<Timeline>(&response)?)
            .filter(|timeline| !timeline.records.is_empty()))
    }

    pub(crate) fn build_and_timeline(&self, id: u64) -> Result<(Build, Option<Timeline>), Halt> {
        let (timeline, build) = both(|| self.timeline(id), || self.build(id));
        let (build, timeline) = (build?, timeline?);
        // The build may have ended between the two reads.
        let is_behind = build.is_finished()
            && timeline.iter().flat_map(|t| &t.records).any(|record| record.is_open());
        Ok((build, if is_behind { self.timeline(id)? } else { timeline }))
    }

    pub(crate) fn log_tail(&self, build: u64, log: u64) -> Result<String, Halt> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Log {
            id: u64,
            line_count: u64,
        }
        let logs = self.builds().segment(build).segment("logs");
        let Some(Log { line_count, .. }) =
            self.list::<Log>(&logs, Scope::BUILD)?.into_iter().find(|l| l.id == log)
        else {
            return Err(QueryError::new(
                logs.to_string(),
                Fault::Withheld(format!("log {log} is not listed")),
                "",
            )
            .into());
        };
        let tail = logs
            .segment(log)
            .query("startLine", line_count.saturating_sub(LOG_LINES) + 1)
            .query("endLine", line_count);
        Ok(String::from_utf8_lossy(self.fetch(&tail, Scope::BUILD, "text/plain")?.body())
            .into_owned())
    }

    /// `None` on a server that cannot list them.
    pub(crate) fn pending_approvals(&self) -> Result<Option<Vec<Approval>>, Halt> {
        let url =
            self.approvals().query("state", "pending").query("$expand", "steps").query("top", TOP);
        let listed = self.list::<Approval>(&url, Scope::BUILD);
        match listed {
            Err(halt @ (Halt::Signal(_) | Halt::Usage(_))) => Err(halt),
            _ if self.service.version.load(Ordering::Relaxed) > 0 => Ok(None),
            Ok(all) if all.len() >= TOP => {
                let fault =
                    Fault::Withheld(format!("a full page of {TOP} entries may be truncated"));
                Err(QueryError::new("the list of approvals", fault, "").into())
            }
            listed => Ok(Some(listed?.into_iter().filter(Approval::is_open).collect())),
        }
    }

    pub(crate) fn approval(&self, id: &str) -> Result<Approval, Halt> {
        let url = self.approvals().segment(id).query("$expand", "steps");
        let approval: Approval = self.get(&url, Scope::BUILD)?;
        if approval.id.eq_ignore_ascii_case(id) { Ok(approval) } else { Err(about_another(&url)) }
    }

    /// Sends the updates once. Only a later read confirms their effect.
    pub(crate) fn update_approvals(&self, updates: &Value) -> Result<Sent, Halt> {
        let response = self.negotiate(|version| {
            let request =
                Request::patch(self.approvals().query("api-version", version), updates.to_string());
            self.service
                .client
                .change(&self.signed(request, "application/json"), &mut self.wait.clone())
        });
        match response {
            Ok(response) => Ok(reply::sent(response, self.service.target.token_name)),
            Err(Halt::Query(error)) if error.fault.is_permanent() => Ok(Sent::Blocked(error)),
            Err(Halt::Query(error)) => Ok(Sent::Lost(error)),
            Err(signal) => Err(signal),
        }
    }

    pub(crate) fn parents(&self, repository: &str, commit: &str) -> Result<Vec<String>, Halt> {
        #[derive(Deserialize)]
        struct Commit {
            parents: Vec<String>,
        }
        let url = self
            .project("_apis/git/repositories")
            .segment(repository)
            .segment("commits")
            .segment(commit);
        Ok(self.get::<Commit>(&url, Scope::CODE)?.parents)
    }

    /// A queue's id is not its pool's.
    pub(crate) fn pool_of_queue(&self, queue: u64) -> Result<Pool, Halt> {
        #[derive(Deserialize)]
        struct Queue {
            pool: Pool,
        }
        Ok(self
            .get::<Queue>(
                &self.project("_apis/distributedtask/queues").segment(queue),
                Scope::POOLS,
            )?
            .pool)
    }

    pub(crate) fn pools(&self) -> Result<Vec<Pool>, Halt> {
        self.list(&self.pools_url(), Scope::POOLS)
    }

    pub(crate) fn pool(&self, id: u64) -> Result<Pool, Halt> {
        self.get(&self.pools_url().segment(id), Scope::POOLS)
    }

    pub(crate) fn agents(&self, pool: u64, with_capabilities: bool) -> Result<Vec<Agent>, Halt> {
        let url =
            self.pools_url().segment(pool).segment("agents").query("includeAssignedRequest", true);
        self.list(
            &if with_capabilities { url.query("includeCapabilities", true) } else { url },
            Scope::POOLS,
        )
    }

    /// With `$top` the reply loses `matchedAgents`, and with no parameter it is the whole history.
    pub(crate) fn job_requests(&self, pool: u64) -> Result<Vec<JobRequest>, Halt> {
        self.list(
            &self
                .pools_url()
                .segment(pool)
                .segment("jobrequests")
                .query("completedRequestCount", 0),
            Scope::POOLS,
        )
    }
}

fn about_another(url: &Url) -> Halt {
    QueryError::new(url.to_string(), Fault::Unreadable("it is about another object".to_owned()), "")
        .into()
}
