//! Which jobs are this run's.

use std::collections::BTreeSet;
use std::fmt;

use ci_guards_core::text;
use ci_guards_slurm::{Job, JobId, Owner};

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
    pub(crate) fn takes(&self, job: &Job) -> bool {
        match self {
            Self::Named(pattern) => pattern.matches(&job.name),
            Self::Exact(names) => names.contains(&job.name),
            Self::Numbered { ids, .. } => ids.contains(&job.id) || ids.contains(&job.parent_id()),
            Self::DispatchedBy { owner, earlier_attempts } => {
                owner.owns(job) || *earlier_attempts && owner.succeeds(job)
            }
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

impl NamePattern {
    pub(crate) fn matches(&self, name: &str) -> bool {
        name.strip_prefix(&self.prefix).is_some_and(|rest| rest.ends_with(&self.suffix))
    }

    /// Signs that the pattern matches more, or less, than its author meant.
    pub(crate) fn risks(&self) -> Vec<String> {
        let Self { prefix, suffix } = self;
        let mut risks = Vec::new();
        if suffix.starts_with(|c: char| c.is_ascii_digit()) {
            risks.push(format!(
                "the suffix {suffix} starts with a digit, so it also matches another run's \
                 9{suffix}; put a separator first"
            ));
        }
        if suffix.is_empty() && prefix.ends_with(|c: char| c.is_ascii_digit()) {
            risks.push(format!(
                "the prefix {prefix} ends with a digit, so it also matches another run's \
                 {prefix}9; put a separator last"
            ));
        }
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
            ("c.*", "[1]", "ci-1", false),
            ("c.*", "[1]", "c.*x[1]", true),
        ];
        for (prefix, suffix, name, expected) in table {
            assert_eq!(pattern(prefix, suffix).matches(name), expected, "{name}");
        }
    }

    #[test]
    fn names_each_risk() {
        assert_eq!(pattern("h100", "-123-x").risks(), [""; 0]);
        let table = [
            ("ci-", "123-x", "9123-x"),
            ("ci-123", "", "ci-1239"),
            ("ci-", "--x", "two dashes"),
            ("ci-", "-$RUN_ID", "not expanded"),
        ];
        for (prefix, suffix, expected) in table {
            let risks = pattern(prefix, suffix).risks();
            assert!(risks.len() == 1 && risks[0].contains(expected), "{risks:?}");
        }
    }
}
