//! Asks an engine about a command's containers, and stops or removes them.

use std::time::{Duration, SystemTime};

use ci_guards_core::{Fault, Halt, QueryError};
use ci_guards_step::{Call, Step};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::proof::Record;
use crate::ask::Attempt;
use crate::program::Program;

const PATIENCE: Duration = Duration::from_secs(30);
/// A runner soon follows a cancel with harder signals.
const AFTER_CANCEL: Duration = Duration::from_secs(2);

/// Containers that a command started in one engine.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Started {
    pub(super) engine: Program,
    pub(super) ids: Vec<String>,
}

/// Removes the containers of an attempt, so that the next finds their names and GPUs free. Returns
/// whether all were seen gone.
pub fn remove(all: &[Started], step: &Step) -> bool {
    all.iter().all(|started| started.change(&["rm", "--force", "--volumes"], |_| true, step))
}

impl Started {
    /// One that was run with `--rm` is awaited until it is gone. Any other keeps its files and log.
    pub(super) fn stop(&self, step: &Step) {
        let grace = if step.signals.received().is_some() { "0" } else { "1" };
        let is_left = |one: &Value| {
            one["State"]["Running"] != false || one["HostConfig"]["AutoRemove"] == true
        };
        self.change(&["stop", "-t", grace], is_left, step);
    }

    /// Returns whether none is left.
    fn change(&self, request: &[&str], is_left: impl Fn(&Value) -> bool, step: &Step) -> bool {
        let until_done = || {
            let (call, mut request) = (call(step), request);
            loop {
                let mut left = inspect(&self.engine, &self.ids, call)?;
                left.retain(&is_left);
                if left.is_empty() {
                    return Ok(());
                }
                // The engine removes a container for `--rm` only if it has run.
                if left.iter().all(|one| one["State"]["Running"] == false) {
                    request = &["rm", "--force", "--volumes"];
                }
                let ids = left.iter().filter_map(|one| one["Id"].as_str());
                let reply = self.engine.clone().args(request).args(ids).attempt(b"", call)?;
                if reply.fault.is_some() {
                    step.sleep(Duration::from_millis(100))?;
                }
                if call.is_over() {
                    let fault = Fault::TimedOut(call.limit());
                    return Err(QueryError::new(&self.engine.name, fault, reply.stderr).into());
                }
            }
        };
        let result = step.clean_up(until_done);
        if let Err(Halt::Query(error)) = &result {
            let ids: Vec<_> = self.ids.iter().map(|id| format!("{id:.12}")).collect();
            let question =
                format!("whether the command's containers have ended ({})", ids.join(", "));
            step.degrade(&question, error, "they may still hold a GPU");
        }
        result.is_ok()
    }
}

pub(super) fn call(step: &Step) -> Call<'_> {
    Call::within(step, if step.signals.received().is_some() { AFTER_CANCEL } else { PATIENCE })
}

/// The ids of the running containers.
pub(super) fn running(engine: &Program, call: Call) -> Result<Vec<String>, Halt> {
    let reply = engine.clone().args(["ps", "--quiet", "--no-trunc"]).ask(call)?;
    Ok(String::from_utf8_lossy(&reply.stdout).lines().map(str::to_owned).collect())
}

/// Those of `ids` that the engine still has.
pub(super) fn records(engine: &Program, ids: &[String], call: Call) -> Result<Vec<Record>, Halt> {
    let record = |one: &Value| {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let time = |value: &Value| match value.as_str()?.parse::<jiff::Timestamp>() {
            Ok(time) => Some(SystemTime::from(time)),
            Err(_) => None,
        };
        let (config, created) = (&one["Config"], time(&one["Created"])?);
        Some(Record {
            id: text(&one["Id"])?,
            name: one["Name"].as_str()?.trim_start_matches('/').to_owned(),
            created,
            began: time(&one["State"]["StartedAt"]).map_or(created, |time| time.max(created)),
            image: text(&config["Image"])?,
            command: config["Cmd"].as_array().into_iter().flatten().filter_map(text).collect(),
            is_attached: config["AttachStdout"] == true,
        })
    };
    let records: Option<_> = inspect(engine, ids, call)?.iter().map(record).collect();
    records.ok_or_else(|| unreadable(engine, ""))
}

/// No error quotes stdout, which holds the containers' variables.
fn inspect(engine: &Program, ids: &[String], call: Call) -> Result<Vec<Value>, Halt> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let Attempt { stdout, stderr, fault, .. } =
        engine.clone().args(["container", "inspect"]).args(ids).attempt(b"", call)?;
    let words = stderr.to_lowercase();
    let is_gone = |id: &&String| {
        words.lines().any(|line| line.contains("no such container") && line.contains(*id))
    };
    let gone = ids.iter().filter(is_gone).count();
    match (serde_json::from_slice::<Vec<Value>>(&stdout), fault) {
        (Ok(found), _) if found.len() + gone == ids.len() => Ok(found),
        (_, Some(fault)) => Err(QueryError::new(&engine.name, fault, stderr).into()),
        (_, None) => Err(unreadable(engine, &stderr)),
    }
}

fn unreadable(engine: &Program, said: &str) -> Halt {
    let fault = Fault::Unreadable("it does not describe the containers".to_owned());
    QueryError::new(&engine.name, fault, said).into()
}
