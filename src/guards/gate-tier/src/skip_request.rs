//! `skip-label` and `skip-text`: skips that a maintainer or an author asks for.

use ci_guards_ci::{Base, Event, EventKind};
use ci_guards_core::{Answer, Halt, Signal};
use ci_guards_git::Git;

use crate::compare;
use crate::decide::{Decision, Held};
use crate::settings::{Settings, Tier, first_among};

/// What this run asks for. It is empty where no request counts.
#[derive(Debug, Default)]
pub(crate) struct Requests {
    labels: Vec<String>,
    /// Those of them that are known to be still set.
    current_labels: Vec<String>,
    /// The head commit's message, folded.
    message: String,
    /// That of the commit before a push. `None` if it could not be read.
    previous: Option<String>,
}

impl Requests {
    fn none() -> Self {
        Self { previous: Some(String::new()), ..Self::default() }
    }

    pub(crate) fn read(settings: &Settings, event: &Event, git: Git) -> Result<Self, Signal> {
        let has_texts = settings.tiers.values().any(|tier| !tier.skip_text.is_empty());
        let mut requests = Self::none();
        match event.kind {
            EventKind::PullRequest => {
                requests.labels.extend(event.labels.iter().flatten().cloned());
                let current =
                    if event.is_replayed { &event.added_labels } else { &requests.labels };
                requests.current_labels = current.clone();
            }
            EventKind::Push if has_texts && is_side_branch(event, git)? => {}
            _ => return Ok(requests),
        }
        let message = |revision: &str, question| {
            let message = compare::message(revision, event, git);
            Ok(or_degraded(message, question, git)?.map(|message| folded(&message)))
        };
        if has_texts {
            let head = event.head.as_deref().unwrap_or("HEAD");
            requests.message = message(head, "the head commit's message")?.unwrap_or_default();
        }
        let filters = |tier: &Tier| tier.filter_pushes == Some(true) && !tier.skip_text.is_empty();
        if let Base::Before(before) = &event.base
            && settings.tiers.values().any(filters)
        {
            requests.previous = message(before, "whether the last push skipped a tier")?;
        }
        Ok(requests)
    }

    /// A push is compared with the one before it, so what that one skipped would never be tested.
    pub(crate) fn catch_up(&self, by_paths: Decision, tier: &Tier) -> Decision {
        let may_be_owed = match &self.previous {
            Some(previous) => text_in(previous, tier).is_some(),
            None => !tier.skip_text.is_empty(),
        };
        if by_paths.run || !may_be_owed {
            return by_paths;
        }
        Decision::run("the last push may have skipped it on request")
    }

    /// Only maintainers can label, so this skip passes.
    pub(crate) fn by_label(&self, decision: Decision, tier: &Tier) -> Decision {
        match first_among(&tier.skip_label, &self.current_labels) {
            Some(label) if self.may_skip(&decision, tier) => {
                let why = format!("skipped by the label {label} ({})", decision.why);
                Decision { skip_label: Some(label.to_string()), ..Decision::skip(why) }
            }
            _ => decision,
        }
    }

    /// Any author can write the text, so this skip does not pass.
    pub(crate) fn by_text(&self, decision: Decision, tier: &Tier) -> Decision {
        match text_in(&self.message, tier) {
            Some(text) if self.may_skip(&decision, tier) => {
                let why = format!("the commit's message has {text} ({})", decision.why);
                Decision { held: Some(Held::ByText), ..Decision::skip(why) }
            }
            _ => decision,
        }
    }

    /// A label that forces the tier outranks both requests.
    fn may_skip(&self, decision: &Decision, tier: &Tier) -> bool {
        decision.run && first_among(&tier.labels, &self.labels).is_none()
    }
}

/// Letter case and the kind of space do not count.
fn folded(text: &str) -> String {
    text.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ")
}

fn text_in<'t>(message: &str, tier: &'t Tier) -> Option<&'t String> {
    tier.skip_text.iter().find(|text| message.contains(&folded(text)))
}

/// Whether a push is known not to be to the default branch.
fn is_side_branch(event: &Event, git: Git) -> Result<bool, Signal> {
    let default = match &event.default_branch {
        Some(name) => Ok(Answer::Found(name.clone())),
        None if event.is_local => git.default_branch(),
        None => git.remote_default_branch().map(Answer::Found),
    };
    let default = or_degraded(default, "which branch is the default", git)?;
    let (Some(Answer::Found(default)), Some(branch)) = (default, &event.branch) else {
        return Ok(false);
    };
    let short =
        default.trim_start_matches("refs/remotes/origin/").trim_start_matches("refs/heads/");
    // Locally, `origin/HEAD` stands for a branch whose name is not known.
    Ok(short != branch && short != "HEAD")
}

fn or_degraded<T>(result: Result<T, Halt>, question: &str, git: Git) -> Result<Option<T>, Signal> {
    result.map(Some).or_else(|halt| {
        git.step().degrade(question, &halt.into_failure()?, "no tier is skipped because of it");
        Ok(None)
    })
}
