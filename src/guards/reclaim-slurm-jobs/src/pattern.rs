//! Which jobs are this run's.

use std::collections::BTreeSet;
use std::fmt;

use ci_guards_core::text;
use ci_guards_slurm::{Job, JobId, Owner, Tag};

#[derive(Debug, Clone)]
pub(crate) enum Selection {
    Named(NamePattern),
    Exact(Vec<String>),
    Numbered {
        ids: BTreeSet<JobId>,
        cluster: Option<String>,
    },
    /// What dispatch-slurm submitted for this CI job.
    DispatchedBy {
        owner: Owner,
        earlier_attempts: bool,
    },
}

impl Selection {
    /// `here` is the CI job that the guard runs in.
    pub(crate) fn takes(&self, job: &Job, here: Option<&Owner>) -> bool {
        match (self, job.dispatched_as()) {
            (Self::Numbered { ids, .. }, _) => {
                ids.contains(&job.id) || ids.contains(&job.parent_id())
            }
            (Self::DispatchedBy { owner, earlier_attempts }, _) => {
                owner.owns(job) || *earlier_attempts && owner.succeeds(job)
            }
            // Under the same name, another CI job's dispatcher may still be following its job.
            (_, Some((given, _)))
                if self.names(given) && here.is_some_and(|ci| ci.owns(job) || ci.succeeds(job)) =>
            {
                true
            }
            // The end of such a name is a random token and a count, which the user did not choose.
            (Self::Named(pattern), Some(_)) if !pattern.suffix.is_empty() => false,
            _ => self.names(&job.name),
        }
    }

    /// Whether a clean-up by name that leaves this job has left a job of its run.
    pub(crate) fn misses(&self, job: &Job, here: Option<&Owner>) -> bool {
        let texts = match self {
            _ if job.is_completing() => return false,
            Self::Named(NamePattern { prefix, suffix }) => vec![prefix, suffix],
            Self::Exact(names) => names.iter().collect(),
            Self::Numbered { .. } | Self::DispatchedBy { .. } => return false,
        };
        let is_foreign = here
            .zip(Tag::of(job).and_then(|tag| tag.owner))
            .is_some_and(|(ci, other)| ci.repository != other.repository);
        let is_meant = |run: &str| {
            let mut numbers = texts.iter().flat_map(|text| text.split(|c| !is_digit(c)));
            here.is_some_and(|ci| ci.run == run) || numbers.any(|number| number == run)
        };
        here.is_some_and(|ci| ci.owns(job))
            || job.dispatched_as().is_some_and(|(given, run)| {
                self.names(given) && run.is_some_and(is_meant) && !is_foreign
            })
    }

    fn names(&self, name: &str) -> bool {
        match self {
            Self::Named(pattern) => pattern.matches(name),
            Self::Exact(names) => names.iter().any(|wanted| wanted == name),
            Self::Numbered { .. } | Self::DispatchedBy { .. } => false,
        }
    }

    /// The flags that make this selection, for a shell.
    pub(crate) fn flags(&self) -> Vec<String> {
        let flag = |name: &str, value: &str| match value {
            "" => format!("--any-{name}"),
            value => format!("--{name}={}", text::shell_word(value)),
        };
        match self {
            Self::Named(pattern) => {
                vec![flag("prefix", &pattern.prefix), flag("suffix", &pattern.suffix)]
            }
            Self::Exact(names) => names.iter().map(|name| flag("name", name)).collect(),
            Self::Numbered { ids, cluster } => {
                let place = cluster.as_ref().map(|name| format!(";{name}")).unwrap_or_default();
                ids.iter().map(|id| flag("job-id", &format!("{id}{place}"))).collect()
            }
            Self::DispatchedBy { earlier_attempts, .. } => {
                let earlier = earlier_attempts.then_some("--earlier-attempts");
                ["--this-job"].into_iter().chain(earlier).map(str::to_owned).collect()
            }
        }
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(pattern) => write!(f, "named {pattern}"),
            Self::Exact(names) => write!(f, "named {}", names.join(" or ")),
            Self::Numbered { ids, .. } => {
                let ids: Vec<_> = ids.iter().map(ToString::to_string).collect();
                write!(f, "of this user with the id {}", text::excerpt(&ids.join(" or "), 200))
            }
            Self::DispatchedBy { .. } => f.write_str("dispatched by this CI job"),
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct NamePattern {
    pub(crate) prefix: String,
    pub(crate) suffix: String,
}

fn is_digit(c: char) -> bool {
    c.is_ascii_digit()
}

impl NamePattern {
    /// A number is matched whole, so that run 123 never takes the jobs of run 9123 or 1239.
    fn matches(&self, name: &str) -> bool {
        let Self { prefix, suffix } = self;
        let middle = name.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix));
        middle.is_some_and(|middle| {
            let splits_first = prefix.ends_with(is_digit) && middle.starts_with(is_digit);
            let splits_last = middle.ends_with(is_digit) && suffix.starts_with(is_digit);
            !splits_first && !splits_last
        })
    }

    /// Signs that the pattern matches less than its author meant.
    pub(crate) fn risks(&self) -> Vec<String> {
        let Self { prefix, suffix } = self;
        let mut risks = Vec::new();
        if suffix.starts_with("--") {
            risks.push(format!("the suffix {suffix} starts with two dashes: is a variable unset?"));
        }
        let names_variable = |part: &&String| {
            part.split('$').skip(1).any(|rest| rest.starts_with(|c: char| c.is_ascii_uppercase()))
        };
        for part in [prefix, suffix].into_iter().filter(names_variable) {
            risks.push(format!("{part} is matched literally: its variable was not expanded"));
        }
        risks
    }
}

impl fmt::Display for NamePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}*{}", self.prefix, self.suffix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pattern(prefix: &str, suffix: &str) -> NamePattern {
        NamePattern { prefix: prefix.to_owned(), suffix: suffix.to_owned() }
    }

    #[test]
    fn matches_literally_and_without_overlap() {
        let table = [
            ("ci-", "-1", "ci-a-1", true),
            ("ci-", "-1", "ci--1", true),
            ("ci-", "-1", "ci-1", false),
            ("ci-", "-1", "ci-a-11", false),
            ("ci-", "-1", "CI-a-1", false),
            ("ci-", "-1", " ci-a-1", false),
            ("ci-", "123", "ci-a-123", true),
            ("ci-", "123", "ci-123", true),
            ("ci-", "123", "ci-a-9123", false),
            ("", "123-x", "9123-x", false),
            ("ci-123", "", "ci-123-a", true),
            ("ci-123", "", "ci-1239", false),
            ("ci-123", "-x", "ci-1239-x", false),
            ("c.*", "[1]", "ci-1", false),
            ("c.*", "[1]", "c.*x[1]", true),
        ];
        for (prefix, suffix, name, expected) in table {
            assert_eq!(pattern(prefix, suffix).matches(name), expected, "{name}");
        }
    }

    #[test]
    fn a_dispatched_job_is_taken_if_it_is_this_ci_jobs_and_missed_if_it_is_the_runs() {
        let tag = |fields: &str| {
            let start = "ci-guards:1;token=0123456789ab-1;system=github;server=s;repository=r";
            Tag::in_comment(&format!("{start};run=77;attempt=2;job=gpu;runner=a;{fields}")).unwrap()
        };
        let named = |prefix, suffix| Selection::Named(pattern(prefix, suffix));
        let table = [
            (named("ci-", "-77"), "ci-gpu-77", "", "taken"),
            (named("ci-", "-77"), "ci-a.b-77", "attempt=1;runner=b", "taken"),
            (Selection::Exact(vec!["e2e".to_owned()]), "e2e", "", "taken"),
            (named("ci-77-", ""), "ci-77-gpu", "job=other", "taken"),
            (named("ci-", "-77"), "e2e", "", "missed"),
            (named("ci-", "-77"), "ci-gpu-77", "runner=b", "missed"),
            (named("ci-", "-76"), "ci-gpu-76", "run=76", "missed"),
            (named("ci-a", "-77"), "ci-b-77", "runner=b", "not ours"),
            (named("ci-", "-77"), "ci-gpu-77", "repository=other", "not ours"),
            (named("ci-", "-1"), "ci-gpu-78", "run=78", "not ours"),
            (Selection::Exact(vec!["e2e".to_owned()]), "e2e", "run=78", "not ours"),
            (Selection::Numbered { ids: [9].into(), cluster: None }, "e2e", "", "not ours"),
        ];
        let here = tag("").owner;
        for (selection, name, fields, expected) in table {
            let mut job =
                Job::new(1, &tag(fields).job_name(name), ci_guards_slurm::JobState::Running);
            job.comment = tag(fields).comment();
            let found = match selection.takes(&job, here.as_ref()) {
                true => "taken",
                false if selection.misses(&job, here.as_ref()) => "missed",
                false => "not ours",
            };
            assert_eq!(found, expected, "{selection}: {name} {fields}");
        }
    }

    #[test]
    fn names_each_risk() {
        assert_eq!(pattern("h100", "-123-x").risks(), [""; 0]);
        let table = [("ci-", "--x", "two dashes"), ("ci-", "-$RUN_ID", "not expanded")];
        for (prefix, suffix, expected) in table {
            let risks = pattern(prefix, suffix).risks();
            assert!(risks.len() == 1 && risks[0].contains(expected), "{risks:?}");
        }
    }
}
