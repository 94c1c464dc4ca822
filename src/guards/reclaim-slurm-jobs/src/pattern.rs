//! Which jobs are this run's.

use std::fmt;

use ci_guards_slurm::{Job, Owner};

#[derive(Debug, Clone)]
pub(crate) enum Selection {
    Named(NamePattern),
    /// What dispatch-slurm submitted for this CI job.
    DispatchedBy(Owner),
}

impl Selection {
    pub(crate) fn takes(&self, job: &Job) -> bool {
        match self {
            Self::Named(pattern) => pattern.matches(&job.name),
            Self::DispatchedBy(owner) => owner.owns(job),
        }
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(pattern) => write!(f, "named {pattern}"),
            Self::DispatchedBy(_) => f.write_str("dispatched by this CI job"),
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
