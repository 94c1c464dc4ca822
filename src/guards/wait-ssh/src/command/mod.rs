//! The trailing command, with the guard's keys and settings.

mod launch;
mod pool;
mod repeat;
mod task;

use std::time::Duration;

use ci_guards_core::{Halt, State, text};
use ci_guards_ssh::Client;
use ci_guards_step::{Report, Step};

use crate::Args;
use task::{Task, Workspace};

const MOST_TRIES: u32 = 4;

pub(crate) fn run(args: &Args, client: &Client, hosts: &[String], step: &Step) -> Report {
    let is_for_each = args.words.iter().any(|word| word.to_string_lossy().contains("{}"));
    let targets: Vec<_> = if is_for_each {
        hosts.iter().map(|host| Some(host.as_str())).collect()
    } else {
        vec![None]
    };
    let codes = match exit_codes(args, client, &targets, step) {
        Ok(codes) => codes,
        Err(halt) => {
            return Report::halted(&halt, "the hosts are ready, but the command has no result");
        }
    };
    let failed: Vec<_> = targets.iter().zip(codes).filter(|(_, code)| *code != 0).collect();
    let Some((_, first_code)) = failed.first() else {
        let message =
            format!("{} ready, and the command succeeded", text::count(hosts.len(), "host"));
        return Report::new(State::Ok, "ready", message).field("exit_code", 0);
    };
    let failures: Vec<_> = failed
        .iter()
        .map(|(host, code)| format!("exited with code {code}{}", label(**host)))
        .collect();
    let failures = text::excerpt(&failures.join(", and "), 2000);
    Report::new(
        State::Failed,
        "command-failed",
        format!("the hosts are ready, but the command {failures}"),
    )
    .field("exit_code", *first_code)
}

fn label(host: Option<&str>) -> String {
    host.iter().map(|host| format!(" for {host}")).collect()
}

/// Runs the command for each target, and then again for those whose connection failed.
fn exit_codes(
    args: &Args,
    client: &Client,
    targets: &[Option<&str>],
    step: &Step,
) -> Result<Vec<i32>, Halt> {
    let mut codes = vec![0; targets.len()];
    let mut pending: Vec<_> = (0..targets.len()).collect();
    for tries in 1..=MOST_TRIES {
        let workspace = Workspace::new(client)?;
        let task = |&index: &usize| {
            step.checkpoint()?;
            Ok(workspace.task(index, targets[index], &args.words)?)
        };
        let tasks: Vec<Task> = pending.iter().map(task).collect::<Result<_, Halt>>()?;
        let ends = match &tasks[..] {
            [only] if only.host.is_none() => vec![launch::directly(only, step)?],
            tasks => pool::run(tasks, workspace.path(), step)?,
        };
        pending.clear();
        for (task, end) in tasks.iter().zip(ends) {
            codes[task.index] = end.code;
            if tries < MOST_TRIES
                && end.code != 0
                && repeat::is_safe(args, &end, task.last_login()?)
            {
                step.say(&format!(
                    "the command's connection failed{}; trying again",
                    label(task.host)
                ));
                pending.push(task.index);
            }
        }
        if pending.is_empty() {
            break;
        }
        step.sleep(Duration::from_secs(1 << (tries - 1)))?;
    }
    Ok(codes)
}
