//! The user's regular expressions, and what they find in a log.

use std::collections::BTreeSet;
use std::str::FromStr;

use ci_guards_core::{State, Verdict};
use ci_guards_diagnose::{Lines, Reason};
use regex::bytes::{Regex, RegexBuilder};

#[derive(Clone, Default)]
pub(crate) struct Patterns {
    pub(crate) reasons: Vec<Pattern>,
    pub(crate) retry_if: Vec<LogRegex>,
    pub(crate) retry_unless: Vec<LogRegex>,
    pub(crate) required: Vec<LogRegex>,
    pub(crate) forbidden: Vec<LogRegex>,
}

impl Patterns {
    pub(crate) fn has_demands(&self) -> bool {
        self.required.len() + self.forbidden.len() > 0
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Matches {
    /// The first line of the strongest `--pattern`. It can explain a failure, but never makes one.
    pub(crate) sign: Option<(Reason, String)>,
    pub(crate) retry_if: bool,
    pub(crate) retry_unless: bool,
    /// The numbers of the `--require-log` patterns that matched.
    required: BTreeSet<usize>,
    /// The first line that a `--forbid-log` pattern matched.
    forbidden: Option<String>,
}

impl Matches {
    /// Searches `text` from the offset `fresh`.
    pub(crate) fn search(&mut self, patterns: &Patterns, text: &[u8], fresh: usize) {
        for pattern in &patterns.reasons {
            if let Some(line) = pattern.regex.first_line(text, fresh) {
                self.add(pattern.reason, &line);
            }
        }
        self.search_demands(patterns, text, fresh);
        let any =
            |regexes: &[LogRegex]| regexes.iter().any(|regex| regex.0.is_match_at(text, fresh));
        self.retry_if = self.retry_if || any(&patterns.retry_if);
        self.retry_unless = self.retry_unless || any(&patterns.retry_unless);
    }

    /// Searches for `--require-log` and `--forbid-log` alone.
    pub(crate) fn search_demands(&mut self, patterns: &Patterns, text: &[u8], fresh: usize) {
        self.match_demands(patterns, text, fresh);
        // Sanitizers colour their reports.
        if patterns.has_demands() && memchr::memchr(0x1b, &text[fresh..]).is_some() {
            let plain = anstream::adapter::strip_bytes(&text[fresh..]).into_vec();
            self.match_demands(patterns, &plain, 0);
        }
    }

    fn match_demands(&mut self, patterns: &Patterns, text: &[u8], fresh: usize) {
        for (number, regex) in patterns.required.iter().enumerate() {
            if !self.required.contains(&number) && regex.0.is_match_at(text, fresh) {
                self.required.insert(number);
            }
        }
        let forbidden = || patterns.forbidden.iter().find_map(|it| it.first_line(text, fresh));
        self.forbidden = self.forbidden.take().or_else(forbidden);
    }

    pub(crate) fn merge(&mut self, other: Self) {
        other.sign.into_iter().for_each(|(reason, line)| self.add(reason, &line));
        self.retry_if |= other.retry_if;
        self.retry_unless |= other.retry_unless;
        self.required.extend(other.required);
        self.forbidden = self.forbidden.take().or(other.forbidden);
    }

    pub(crate) fn has_forbidden(&self) -> bool {
        self.forbidden.is_some()
    }

    /// Fails a process that would pass, by `--forbid-log` and `--require-log`.
    pub(crate) fn enforce(&self, patterns: &Patterns, verdict: Verdict) -> Verdict {
        let mut required = patterns.required.iter().enumerate();
        let missing = required.find(|(number, _)| !self.required.contains(number));
        let failed = |reason, problem: &str| {
            Verdict::new(State::Failed, reason, format!("{}, but {problem}", verdict.message))
        };
        match (&self.forbidden, missing) {
            (Some(line), _) if verdict.state.reassures() => {
                failed("forbidden-log", "the log matches --forbid-log")
                    .quote("the log says", line)
                    .advise("fix what this line of the log reports")
            }
            (_, Some((_, LogRegex(regex)))) if verdict.state.reassures() => {
                failed("required-log-missing", &format!("no line matches --require-log {regex}"))
                    .advise("check that the tool which prints that line ran, and that the test runner does not capture its output")
            }
            _ => verdict,
        }
    }

    fn add(&mut self, reason: Reason, line: &str) {
        let strength = |reason| REASONS.iter().position(|other| *other == reason);
        if self.sign.as_ref().is_none_or(|(known, _)| strength(reason) > strength(*known)) {
            self.sign = Some((reason, line.to_owned()));
        }
    }
}

/// The reasons that a pattern can give, from the weakest to the strongest.
const REASONS: [Reason; 3] = [Reason::CollectionError, Reason::Infrastructure, Reason::GpuOom];

#[derive(Debug, Clone)]
pub(crate) struct Pattern {
    reason: Reason,
    regex: LogRegex,
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (reason, regex) = text.split_once('=').ok_or("write it as REASON=REGEX")?;
        let reason = reason.parse()?;
        if !REASONS.contains(&reason) {
            return Err("the reason must be infrastructure, gpu-oom or collection-error".to_owned());
        }
        Ok(Self { reason, regex: regex.parse()? })
    }
}

/// A user's regular expression for the lines of a log.
#[derive(Debug, Clone)]
pub(crate) struct LogRegex(Regex);

impl LogRegex {
    fn first_line(&self, text: &[u8], fresh: usize) -> Option<String> {
        let line = Lines::around(text, self.0.find_at(text, fresh)?.start());
        Some(String::from_utf8_lossy(&text[line]).trim().to_owned())
    }
}

impl FromStr for LogRegex {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let regex = RegexBuilder::new(text).multi_line(true).crlf(true).unicode(false).build();
        match regex.map_err(|error| error.to_string())? {
            regex if regex.is_match(b"") => Err("this pattern matches every log".to_owned()),
            regex => Ok(Self(regex)),
        }
    }
}

/// A user's regular expression for the reason of a skip.
#[derive(Debug, Clone)]
pub(crate) struct SkipRegex(regex::Regex);

impl SkipRegex {
    pub(crate) fn matches(&self, reason: &str) -> bool {
        self.0.is_match(reason)
    }
}

impl FromStr for SkipRegex {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "" => Err("the pattern is empty; `.*` matches every reason".to_owned()),
            _ => text.parse().map(Self).map_err(|error: regex::Error| error.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_first_line_of_the_strongest_reason() {
        let reasons = ["collection-error=a", "gpu-oom=b", "infrastructure=c"];
        let reasons = reasons.map(|pattern| pattern.parse().unwrap()).into();
        let (patterns, mut matches) =
            (Patterns { reasons, ..Patterns::default() }, Matches::default());
        for line in ["a\n", "c\n", "  b 1\r\n", "b 2\n", "c\n"] {
            matches.search(&patterns, line.as_bytes(), 0);
        }
        assert_eq!(matches.sign, Some((Reason::GpuOom, "b 1".to_owned())));
    }
}
