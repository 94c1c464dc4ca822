//! The pipeline for a settings file. A template's `#PART` lines split it into its start, a plain
//! job, a sharded job with its merge, and its end.

use std::num::NonZeroU8;

use ci_guards_ci::EventKind;
use indexmap::{IndexMap, IndexSet};

use crate::inert;
use crate::settings::{Settings, merge_job};

const IS_FORK: &str = "github.event.pull_request && \
    github.event.pull_request.head.repo.full_name != github.repository || ";

#[derive(Default)]
struct Job<'s> {
    /// The tiers that start it.
    tiers: Vec<&'s str>,
    shards: Option<NonZeroU8>,
}

pub(super) fn github(settings: &Settings) -> String {
    let condition = |tiers: &[&str]| {
        let each: Vec<_> =
            tiers.iter().map(|tier| format!("fromJSON(needs.plan.outputs.tiers).{tier}")).collect();
        each.join(" || ")
    };
    let has_skip_label = settings.tiers.values().any(|tier| !tier.skip_label.is_empty());
    let forks_wait = !settings.pull_request_branches.is_empty()
        && settings.tiers.values().any(|tier| tier.forks == Some(false));
    let template = with_events(include_str!("github.yml"), settings)
        .replace("PUSHES", &as_items(pushes(settings)))
        .replace("UNLABELED", only_if(has_skip_label, ", unlabeled"))
        .replace("IS_FORK", only_if(forks_wait, IS_FORK))
        .replace(
            "FORK_NOTE",
            only_if(forks_wait, " So does a fork's run, since its copy's run decides."),
        );
    fill_in(&template, settings, str::to_owned, condition).replace("IS_IDLE", &is_idle(settings))
}

pub(super) fn azure(settings: &Settings) -> String {
    let condition = |tiers: &[&str]| {
        let each: Vec<_> =
            tiers.iter().map(|tier| format!("dependencies.plan.outputs['plan.{tier}']")).collect();
        format!("in('true', {})", each.join(", "))
    };
    let template = with_events(include_str!("azure.yml"), settings)
        .replace("PUSHES", &as_items(pushes(settings)).replace("**", "*"));
    fill_in(&template, settings, |job| job.replace('-', "_"), condition)
}

pub(super) fn gitlab(settings: &Settings) -> String {
    let rule = |glob: &String| {
        let regex = glob.replace("**", "*").chars().fold(String::new(), |regex, c| match c {
            '*' => regex + ".*",
            _ if c.is_ascii_punctuation() => format!("{regex}\\{c}"),
            _ => format!("{regex}{c}"),
        });
        format!("\n    - if: $CI_COMMIT_BRANCH =~ /^{regex}$/")
    };
    with_events(include_str!("gitlab.yml"), settings)
        .replace("PUSHES", &pushes(settings).iter().map(rule).collect::<String>())
}

fn only_if(applies: bool, text: &str) -> &str {
    if applies { text } else { "" }
}

/// Keeps a line that starts with `#tag ` or `#schedule ` only if a tier names that event.
fn with_events(template: &str, settings: &Settings) -> String {
    let line = |line: &str| {
        for kind in [EventKind::Tag, EventKind::Schedule] {
            if let Some(rest) = line.strip_prefix(&format!("#{} ", kind.name())) {
                let is_named = settings.tiers.values().any(|tier| tier.events.contains(&kind));
                return only_if(is_named, rest).to_owned();
            }
        }
        line.to_owned()
    };
    template.split_inclusive('\n').map(line).collect()
}

/// The branches whose pushes must start the pipeline. The CI systems share only `*`, so any other
/// pattern is widened, and the plan decides.
fn pushes(settings: &Settings) -> IndexSet<String> {
    let lists = settings.tiers.values().map(|tier| &tier.branches);
    let patterns =
        lists.chain([&settings.pull_request_branches]).flat_map(|list| list.iter().enumerate());
    let widened = patterns.filter_map(|(place, pattern)| {
        if pattern.negated {
            return (place == 0).then(|| "**".to_owned());
        }
        let name = pattern.text.trim_start_matches("./").trim_start_matches('/');
        let name = name.trim_start_matches("refs/heads/");
        let cuts = [
            name.find(['?', '[', '{', '\\', '+']),
            name.find("**"),
            name.ends_with('/').then_some(name.len()),
        ];
        Some(match cuts.into_iter().flatten().min() {
            Some(cut) => format!("{}**", name[..cut].trim_end_matches('*')),
            None => name.to_owned(),
        })
    });
    widened.collect()
}

/// To follow `main` in a list.
fn as_items(globs: IndexSet<String>) -> String {
    globs.iter().filter(|glob| *glob != "main").map(|glob| format!(", {glob:?}")).collect()
}

/// For a system whose pipeline is generated from the plan, so that no job has a condition.
pub(super) fn jobs(template: &str, settings: &Settings) -> String {
    fill_in(template, settings, str::to_owned, |_| String::new())
}

fn fill_in(
    template: &str,
    settings: &Settings,
    name_of: fn(&str) -> String,
    condition: fn(&[&str]) -> String,
) -> String {
    let mut jobs: IndexMap<_, Job> = IndexMap::new();
    for (tier_name, tier) in &settings.tiers {
        for name in &tier.jobs {
            let job = jobs.entry(name_of(name)).or_default();
            job.tiers.push(tier_name);
            job.shards = job.shards.max(tier.shards);
        }
    }
    let [start, plain, sharded, end] =
        [0, 1, 2, 3].map(|part| template.split("#PART\n").nth(part).unwrap_or(""));
    let (mut text, mut names) = (start.to_owned(), Vec::new());
    for (name, job) in jobs {
        names.push(name.clone());
        let block = match job.shards {
            None => plain.to_owned(),
            Some(count) => {
                names.push(merge_job(&name));
                sharded
                    .replace("SHARD_LIST", &format!("{:?}", Vec::from_iter(1..=count.get())))
                    .replace("SHARD_COUNT", &count.to_string())
                    .replace("MERGE_NAME", &merge_job(&name))
            }
        };
        text += &block.replace("CONDITION", &condition(&job.tiers)).replace("JOB_NAME", &name);
    }
    let repository = env!("CARGO_PKG_REPOSITORY").trim_start_matches("https://github.com/");
    (text + end).replace("ALL_JOBS", &names.join(", ")).replace("REPOSITORY", repository)
}

/// The expression for an event that cannot change the plan: an edit of the title or the text, or a
/// label that no tier heeds.
fn is_idle(settings: &Settings) -> String {
    let tiers = || settings.tiers.values();
    let skipping = || tiers().flat_map(|tier| &tier.skip_label);
    let starting = tiers().flat_map(|tier| tier.needs_label.iter().chain(&tier.labels));
    let other_label = |action: &str, labels: IndexSet<&String>| {
        let is_action = format!("github.event.action == '{action}'");
        if labels.is_empty() {
            return is_action;
        }
        let list = inert::json(&labels.into_iter().map(String::as_str).collect(), "':#$}");
        format!("{is_action} && !contains(fromJSON('{list}'), github.event.label.name)")
    };
    let mut cases = vec![
        "github.event.action == 'edited' && !github.event.changes.base".to_owned(),
        other_label("labeled", starting.chain(skipping()).collect()),
    ];
    cases.extend(skipping().next().map(|_| other_label("unlabeled", skipping().collect())));
    cases.join(" || ")
}
