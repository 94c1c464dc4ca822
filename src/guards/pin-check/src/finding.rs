//! The rules, and the results that a check can return.

use std::fmt;
use std::str::FromStr;

use ci_guards_ci::Place;
use ci_guards_step::Excerpt;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rule {
    UnpinnedAction,
    UnpinnedImage,
    UnpinnedTemplate,
    VersionMismatch,
    DoubleRun,
    SharedConcurrency,
    CalledAndTriggered,
    DraftNeverReruns,
    FailedQueryAsEmpty,
    SilentSkip,
    FailedQueryAsAnswer,
    HiddenQueryError,
    BlindCleanup,
    RetryFallsThrough,
    SkippedTests,
    IgnoredTestFailure,
    GateAcceptsSkip,
    UnpinnedScript,
    UnpinnedDockerRun,
}

impl Rule {
    /// Each rule, its name and what it finds, in the order of the variants.
    pub(crate) const ALL: [(Self, &str, &str); 19] = [
        (
            Self::UnpinnedAction,
            "unpinned-action",
            "An action, reusable workflow or Buildkite plugin without a full commit SHA",
        ),
        (Self::UnpinnedImage, "unpinned-image", "A container image without a digest"),
        (
            Self::UnpinnedTemplate,
            "unpinned-template",
            "An Azure repository resource or a GitLab include on a branch or tag",
        ),
        (
            Self::VersionMismatch,
            "version-mismatch",
            "A version comment that does not match its SHA",
        ),
        (Self::DoubleRun, "double-run", "A workflow that runs twice for a push to a pull request"),
        (
            Self::SharedConcurrency,
            "shared-concurrency",
            "A cancel-in-progress concurrency group that two forks can share",
        ),
        (
            Self::CalledAndTriggered,
            "called-and-triggered",
            "A workflow that is called and triggered for one event",
        ),
        (
            Self::DraftNeverReruns,
            "draft-never-reruns",
            "Work that is skipped for a draft and not run when it is ready",
        ),
        (
            Self::FailedQueryAsEmpty,
            "failed-query-as-empty",
            "Shell code that treats a failed query as an empty result",
        ),
        (Self::SilentSkip, "silent-skip", "A missing tool, or no test at all, turned into success"),
        (
            Self::FailedQueryAsAnswer,
            "failed-query-as-answer",
            "A failed query that skips work, passes a check or ends a wait",
        ),
        (
            Self::HiddenQueryError,
            "hidden-query-error",
            "A query whose failure looks like an empty answer",
        ),
        (
            Self::BlindCleanup,
            "blind-cleanup",
            "A clean-up that passes when its listing fails, or deletes without confirming the cause",
        ),
        (
            Self::RetryFallsThrough,
            "retry-falls-through",
            "A retry loop that carries on after its last failure",
        ),
        (
            Self::SkippedTests,
            "skipped-tests",
            "Tests that a broken driver or an empty run turns into a pass",
        ),
        (
            Self::IgnoredTestFailure,
            "ignored-test-failure",
            "A test command whose exit status is lost",
        ),
        (
            Self::GateAcceptsSkip,
            "gate-accepts-skip",
            "A job that sums up other jobs, and is green although one failed",
        ),
        (
            Self::UnpinnedScript,
            "unpinned-script",
            "A script that is downloaded from a mutable URL and run",
        ),
        (
            Self::UnpinnedDockerRun,
            "unpinned-docker-run",
            "A `docker run` or `docker pull` of an image without a digest",
        ),
    ];

    /// Whether its findings are only warnings without `--strict`. That is true of every rule added
    /// after a release, so that an update fails no pipeline.
    pub(crate) fn is_advisory(self) -> bool {
        self > Self::SilentSkip
    }

    pub(crate) fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::ALL.iter().find(|(_, known, _)| *known == name);
        found.map(|(rule, ..)| *rule).ok_or_else(|| {
            let hint = ci_guards_core::text::suggestion(name, Self::ALL.map(|(_, name, _)| name));
            format!("there is no rule `{name}`; {hint}")
        })
    }
}

/// A stretch of one line of a file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Spot {
    pub(crate) path: String,
    pub(crate) line: u32,
    /// In characters, from 1.
    pub(crate) column: u32,
    pub(crate) excerpt: Excerpt,
    /// The rules that a comment switches off here.
    pub(crate) ignored: Vec<Rule>,
}

impl Spot {
    pub(crate) fn order(&self) -> (&str, u32, u32) {
        (&self.path, self.line, self.column)
    }

    pub(crate) fn place(&self) -> Place {
        Place::new(&self.path, Some(self.line)).at_column(self.column)
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Finding {
    pub(crate) rule: Rule,
    pub(crate) spot: Spot,
    pub(crate) problem: String,
    pub(crate) fix: String,
    /// The name and the whole text of an image or address that `allow` may list.
    pub(crate) subject: Option<[String; 2]>,
}

impl Finding {
    pub(crate) fn new(
        rule: Rule,
        spot: Spot,
        problem: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self { rule, spot, problem: problem.into(), fix: fix.into(), subject: None }
    }

    pub(crate) fn about(self, name: &str, whole: &str) -> Self {
        Self { subject: Some([name, whole].map(str::to_owned)), ..self }
    }

    pub(crate) fn message(&self) -> String {
        format!("{}. Fix: {}", self.problem, self.fix)
    }
}

/// Something that could not be checked.
#[derive(Debug, Clone)]
pub(crate) struct Unchecked {
    pub(crate) spot: Spot,
    pub(crate) why: String,
}

/// A file that could not be read, or a lookup that failed.
#[derive(Debug, Clone)]
pub(crate) struct Failure {
    pub(crate) reason: &'static str,
    pub(crate) place: Place,
    pub(crate) excerpt: Option<Excerpt>,
    pub(crate) message: String,
}

impl Failure {
    pub(crate) const UNREADABLE: &str = "unreadable-file";
    pub(crate) const LOOKUP: &str = "lookup-failed";
    pub(crate) const NOT_WRITTEN: &str = "not-written";

    pub(crate) fn unreadable(path: &str, cause: impl fmt::Display) -> Self {
        let (place, message) = (Place::new(path, None), format!("could not be read: {cause}"));
        Self { reason: Self::UNREADABLE, place, excerpt: None, message }
    }

    pub(crate) fn at(reason: &'static str, spot: &Spot, message: String) -> Self {
        Self { reason, place: spot.place(), excerpt: Some(spot.excerpt.clone()), message }
    }
}

/// All the results of a check.
#[derive(Debug, Default)]
pub(crate) struct Remarks {
    pub(crate) findings: Vec<Finding>,
    pub(crate) unchecked: Vec<Unchecked>,
    pub(crate) failures: Vec<Failure>,
    /// About comments that were meant to switch a rule off.
    pub(crate) warnings: Vec<String>,
}

impl Remarks {
    pub(crate) fn absorb(&mut self, more: Self) {
        self.findings.extend(more.findings);
        self.unchecked.extend(more.unchecked);
        self.failures.extend(more.failures);
        self.warnings.extend(more.warnings);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_in_the_order_of_the_variants() {
        for (rule, name, _) in Rule::ALL {
            assert_eq!((rule.name(), name.parse()), (name, Ok(rule)));
        }
    }
}
