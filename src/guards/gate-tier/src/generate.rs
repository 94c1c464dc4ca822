//! The pipeline for a plan, on a system that cannot skip a job by another's output. Whatever would
//! let a planned job be skipped or forgiven is overridden, so a green pipeline is the verdict.

use std::collections::HashSet;
use std::path::Path;

use ci_guards_ci::{GITLAB_KEYWORDS, Platform};
use ci_guards_core::files;
use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use crate::decide::Decision;
use crate::settings::{Settings, merge_job};

/// With one of these, a Buildkite step that did not pass can leave its build green.
const LOOPHOLES: [&str; 6] = ["if", "if_changed", "skip", "branches", "soft_fail", "async"];
const VERDICT: &str = "verdict";

#[derive(Default)]
struct Job {
    is_planned: bool,
    shards: Option<u8>,
    is_merge: bool,
}

type Jobs = IndexMap<String, Job>;

pub(crate) fn pipeline(
    platform: Platform,
    jobs_file: &Path,
    settings: &Settings,
    decisions: &[Decision],
) -> Result<Value, String> {
    let (mut jobs, mut waiting) = (Jobs::new(), Vec::new());
    for ((tier_name, tier), decision) in settings.tiers.iter().zip(decisions) {
        waiting.extend(decision.held.as_ref().map(|_| tier_name.as_str()));
        for name in &tier.jobs {
            let job = jobs.entry(name.clone()).or_default();
            job.is_planned |= decision.run;
            job.shards = job.shards.max(tier.shards.map(u8::from));
            if tier.shards.is_some() {
                let merge = jobs.entry(merge_job(name)).or_default();
                (merge.is_planned, merge.is_merge) = (merge.is_planned || decision.run, true);
            }
        }
    }
    if jobs.contains_key(VERDICT) {
        return Err(format!(
            "the generated pipeline has its own job `{VERDICT}`: rename the tier's"
        ));
    }
    // A tier's name is a plain word. A pipeline without a job is an error on both systems.
    let verdict = if !waiting.is_empty() {
        Some(format!(
            "echo The plan says why these tiers have not run - {}; exit 1",
            waiting.join(", ")
        ))
    } else {
        jobs.values().all(|job| !job.is_planned).then(|| "echo No tier was planned".to_owned())
    };
    let text = files::read_text(jobs_file, 16).and_then(|text| text.or_missing(jobs_file));
    let text = text.map_err(|error| error.in_full())?;
    let in_file = |problem| format!("{}: {problem}", jobs_file.display());
    let written = || parse(&text).map_err(in_file);
    match platform {
        Platform::GitLab => gitlab(jobs_file, &written()?, &jobs, verdict),
        Platform::Buildkite => buildkite(written()?, &jobs, verdict).map_err(in_file),
        _ => Err("--pipeline-file is for GitLab and Buildkite: name one with --ci".to_owned()),
    }
}

/// The last document, since GitLab allows a header. Words such as `ON` and `no` stay text.
fn parse(text: &str) -> Result<Map<String, Value>, String> {
    let budget =
        serde_saphyr::budget! { enforce_alias_anchor_ratio: false, max_merge_keys: usize::MAX };
    let options = serde_saphyr::options! {
        strict_booleans: true,
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        budget: budget,
    };
    let documents = serde_saphyr::from_multiple_with_options(text, options);
    Ok(documents.map_err(|error| error.to_string())?.pop().unwrap_or_default())
}

/// A job's value for `key`: its own, or else that of the last job it extends that has one.
fn inherited<'a>(written: &'a Map<String, Value>, job: &'a str, key: &str) -> Option<&'a Value> {
    let (mut pending, mut seen) = (vec![job], HashSet::new());
    while let Some(name) = pending.pop() {
        let Some(job) = written.get(name).filter(|_| seen.insert(name)) else { continue };
        if let Some(value) = job.get(key) {
            return Some(value);
        }
        pending.extend(items(&job["extends"]).iter().filter_map(Value::as_str));
    }
    None
}

fn items(one_or_list: &Value) -> &[Value] {
    one_or_list.as_array().map_or(std::slice::from_ref(one_or_list), Vec::as_slice)
}

/// The manual jobs of no tier that `job` waits for, directly or through others.
fn manual_needs<'a>(written: &'a Map<String, Value>, job: &'a str, jobs: &Jobs) -> Vec<&'a str> {
    let (mut pending, mut seen, mut manual) = (vec![job], HashSet::new(), Vec::new());
    while let Some(name) = pending.pop() {
        let needs = inherited(written, name, "needs").map_or(&[][..], items);
        let names = needs.iter().filter_map(|need| need.as_str().or(need["job"].as_str()));
        for need in names.filter(|need| !jobs.contains_key(*need) && seen.insert(*need)) {
            pending.push(need);
            if inherited(written, need, "when").is_some_and(|when| when == "manual") {
                manual.push(need);
            }
        }
    }
    manual
}

/// Each job extends the hidden job of its name. GitLab refuses the pipeline if that is missing.
fn gitlab(
    jobs_file: &Path,
    written: &Map<String, Value>,
    jobs: &Jobs,
    verdict: Option<String>,
) -> Result<Value, String> {
    if let Some(name) =
        jobs.keys().find(|name| GITLAB_KEYWORDS.contains(&name.as_str()) || name.starts_with('.'))
    {
        return Err(format!("GitLab runs no job named `{name}`: rename it in the tier's `jobs`"));
    }
    let job = |name: &str, when: &str| json!({ "extends": format!(".{name}"), "rules": [{ "when": when }], "allow_failure": false });
    let local = jobs_file.to_string_lossy();
    let mut pipeline = json!({
        "include": [{ "local": local.trim_start_matches("./") }],
        // Without a rule, a merge request's child pipeline has no job.
        "workflow": { "rules": [{ "when": "always" }] },
    });
    for (name, Job { shards, is_merge, .. }) in jobs.iter().filter(|(_, job)| job.is_planned) {
        pipeline[name] = job(name, if *is_merge { "always" } else { "on_success" });
        if let Some(shards @ 2..) = shards {
            pipeline[name]["parallel"] = json!(shards);
        }
        let hidden = format!(".{name}");
        // Without a strategy, a trigger job passes as soon as its pipeline starts.
        match inherited(written, &hidden, "trigger") {
            Some(Value::String(project)) => {
                pipeline[name]["trigger"] = json!({ "project": project, "strategy": "depend" });
            }
            Some(Value::Object(trigger)) if !trigger.contains_key("strategy") => {
                pipeline[name]["trigger"] = json!({ "strategy": "depend" });
            }
            _ => {}
        }
        // A pipeline passes without an optional manual job, and without the jobs that need it.
        for need in manual_needs(written, &hidden, jobs) {
            pipeline[need] = json!({ "allow_failure": false });
        }
    }
    if let Some(script) = verdict {
        pipeline[VERDICT] = job(VERDICT, "always");
        pipeline[VERDICT]["script"] = json!([script]);
    }
    Ok(pipeline)
}

/// The file is a pipeline, in which each job is the step with its name as the key.
fn buildkite(
    mut pipeline: Map<String, Value>,
    jobs: &Jobs,
    verdict: Option<String>,
) -> Result<Value, String> {
    let steps =
        pipeline.get_mut("steps").and_then(Value::as_array_mut).ok_or("it has no `steps`")?;
    let (mut found, mut dropped) = (HashSet::new(), HashSet::new());
    select(steps, jobs, &mut found, &mut dropped);
    if let Some(name) = jobs.keys().find(|name| !found.contains(*name)) {
        return Err(format!("no step has the key `{name}`, which is a tier's job"));
    }
    forget(steps, &dropped);
    steps.extend(
        verdict.map(|command| json!({ "label": VERDICT, "command": command, "depends_on": null })),
    );
    Ok(pipeline.into())
}

/// Drops the jobs that are not planned, and returns whether a planned one is left.
fn select(
    steps: &mut Vec<Value>,
    jobs: &Jobs,
    found: &mut HashSet<String>,
    dropped: &mut HashSet<String>,
) -> bool {
    let mut has_planned = false;
    steps.retain_mut(|step| {
        if step == "block" || step == "input" {
            *step = json!({ "block": "Continue" });
        }
        let Some(step) = step.as_object_mut() else { return true };
        // By default, a build that waits for someone counts as passed.
        if step.contains_key("block") || step.contains_key("input") {
            step.insert("blocked_state".into(), json!("running"));
        }
        let key = ["key", "id", "identifier"].iter().find_map(|name| step.get(*name)?.as_str());
        let key = key.unwrap_or("").to_owned();
        let job = jobs.get(&key);
        found.insert(key.clone());
        let (mut is_planned, mut stays) =
            job.map_or((false, true), |job| (job.is_planned, job.is_planned));
        if let Some(group) = step.get_mut("steps").and_then(Value::as_array_mut) {
            is_planned |= select(group, jobs, found, dropped);
            if job.is_some_and(|job| job.is_planned) {
                group.iter_mut().filter_map(Value::as_object_mut).for_each(close_loopholes);
            }
            stays = is_planned || stays && !group.is_empty();
        }
        if is_planned {
            close_loopholes(step);
            step.extend(job.and_then(|job| job.shards).map(|n| ("parallelism".into(), json!(n))));
        }
        dropped.extend((!stays).then_some(key));
        has_planned |= is_planned;
        stays
    });
    has_planned
}

fn close_loopholes(step: &mut Map<String, Value>) {
    step.retain(|name, _| !LOOPHOLES.contains(&name.as_str()));
    // An adjustment's `skip` stays, since it only says which combinations exist.
    let adjustments = step.get_mut("matrix").and_then(|matrix| matrix.get_mut("adjustments"));
    let adjustments = adjustments.and_then(Value::as_array_mut).into_iter().flatten();
    for adjustment in adjustments.filter_map(Value::as_object_mut) {
        adjustment.retain(|name, _| name != "soft_fail");
    }
}

/// A step that depends on a missing one fails the build.
fn forget(steps: &mut [Value], dropped: &HashSet<String>) {
    let is_dropped = |need: &Value| {
        need.as_str().or(need["step"].as_str()).is_some_and(|key| dropped.contains(key))
    };
    for step in steps {
        match step.get_mut("depends_on") {
            Some(Value::Array(needs)) => needs.retain(|need| !is_dropped(need)),
            Some(need) if is_dropped(need) => *need = json!([]),
            _ => {}
        }
        if let Some(group) = step.get_mut("steps").and_then(Value::as_array_mut) {
            forget(group, dropped);
        }
    }
}
