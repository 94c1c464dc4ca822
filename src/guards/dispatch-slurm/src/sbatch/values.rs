//! The values of those sbatch flags that the guard has to understand.

use std::time::Duration;

use ci_guards_core::text;
use ci_guards_slurm::JobId;

/// A `--time` in one of Slurm's six forms. `None` for any other text, and for no limit.
pub(crate) fn time(given: &str) -> Option<Duration> {
    let (days, clock) =
        given.split_once('-').map_or((None, given), |(days, clock)| (Some(days), clock));
    let number = |digits: &str| text::number::<u32>(digits).map(u64::from);
    let numbers: Vec<_> = clock.split(':').map(number).collect::<Option<_>>()?;
    let (hours, minutes, seconds) = match (days, &numbers[..]) {
        (None, &[minutes]) => (0, minutes, 0),
        (None, &[minutes, seconds]) => (0, minutes, seconds),
        (Some(_), &[hours]) => (hours, 0, 0),
        (Some(_), &[hours, minutes]) => (hours, minutes, 0),
        (_, &[hours, minutes, seconds]) => (hours, minutes, seconds),
        _ => return None,
    };
    let total = ((days.map_or(Some(0), number)? * 24 + hours) * 60 + minutes) * 60 + seconds;
    (total > 0).then(|| Duration::from_secs(total))
}

/// A `--signal`, which Slurm sends some time before the limit.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Warning {
    /// A name or number that bash's `trap` takes.
    pub(crate) signal: String,
    /// It goes to the batch script, and not to the job's steps.
    pub(crate) is_for_script: bool,
}

impl Warning {
    pub(crate) fn parse(given: &str) -> Option<Self> {
        let (targets, rest) = given.rsplit_once(':').unwrap_or(("", given));
        let signal = rest.split('@').next()?.to_uppercase();
        let signal = match signal.strip_prefix("SIG").unwrap_or(&signal) {
            "1" => "HUP",
            "2" => "INT",
            "15" => "TERM",
            signal => signal,
        };
        let is_plain = !signal.is_empty() && signal.chars().all(|c| c.is_ascii_alphanumeric());
        is_plain.then(|| Self {
            signal: signal.to_owned(),
            is_for_script: targets.contains(['B', 'b']),
        })
    }

    /// Whether a cancel is told by the same signal.
    pub(crate) fn looks_like_cancel(&self) -> bool {
        ["HUP", "INT", "TERM"].contains(&&*self.signal)
    }
}

/// What the `%` patterns in a log's path stand for.
#[derive(Debug, Clone, Copy)]
pub(crate) struct PathFacts<'a> {
    pub(crate) id: JobId,
    /// The array's id, and the task's index.
    pub(crate) task: Option<(JobId, u64)>,
    pub(crate) name: &'a str,
    pub(crate) user: &'a str,
    pub(crate) first_node: &'a str,
    pub(crate) restarts: u64,
    pub(crate) sluid: Option<&'a str>,
}

/// Whether the pattern has a part that a row of the queue does not tell.
pub(crate) fn needs_record(pattern: &str) -> bool {
    let mut parts = pattern.split('%').skip(1);
    parts.any(|part| part.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with(['r', 'S']))
}

/// Expands an `--output` by the rules of sbatch's "filename pattern".
pub(crate) fn log_path(pattern: &str, facts: &PathFacts) -> String {
    if pattern.contains('\\') {
        return pattern.replace('\\', "");
    }
    // Slurm's "no value" is the index of a job that is no array.
    let (array, index) = facts.task.unwrap_or((facts.id, 4_294_967_294));
    let (mut path, mut rest) = (String::new(), pattern);
    while let Some((before, after)) = rest.split_once('%') {
        let digits = after.find(|c: char| !c.is_ascii_digit()).unwrap_or(after.len());
        let width = text::number::<usize>(&after[..digits]).unwrap_or(0).min(10);
        let padded = |number: u64| Some(format!("{number:0width$}"));
        let value = match after[digits..].chars().next() {
            Some('%') => Some("%".to_owned()),
            Some('j' | 'J') => padded(facts.id),
            Some('A') => padded(array),
            Some('a') => padded(index),
            Some('b') => padded(index % 10),
            Some('r') => padded(facts.restarts),
            Some('S') => facts.sluid.map(str::to_owned),
            Some('n' | 't') => padded(0),
            Some('s') => Some("batch".to_owned()),
            Some('x') => Some(facts.name.to_owned()),
            Some('u') => Some(facts.user.to_owned()),
            Some('N') => Some(facts.first_node.to_owned()),
            _ => None,
        };
        path.extend([before, value.as_deref().unwrap_or("%")]);
        rest = if value.is_some() { &after[digits + 1..] } else { after };
    }
    path + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_has_slurms_six_forms() {
        let table = [
            ("5", 300),
            ("5:01", 301),
            ("1:00:01", 3601),
            ("1-2", 93_600),
            ("1-0:5", 86_700),
            ("1-0:0:5", 86_405),
        ];
        for (given, seconds) in table {
            assert_eq!(time(given), Some(Duration::from_secs(seconds)), "{given}");
        }
        assert_eq!(["0", "UNLIMITED", "-1", "1:2:3:4", ""].map(time), [None; 5]);
    }

    #[test]
    fn a_warning_names_its_signal_and_its_target() {
        let read = |given| {
            Warning::parse(given).map(|w| (w.looks_like_cancel(), w.is_for_script, w.signal))
        };
        assert_eq!(read("RB:SIGusr1@60"), Some((false, true, "USR1".to_owned())));
        assert_eq!(read("15"), Some((true, false, "TERM".to_owned())));
        assert_eq!([read("B:@1"), read("a;b")], [None, None]);
    }

    #[test]
    fn patterns_are_expanded() {
        let facts = PathFacts {
            id: 9,
            task: Some((8, 21)),
            name: "a%j",
            user: "ci",
            first_node: "n1",
            restarts: 2,
            sluid: Some("sX"),
        };
        let table = [
            ("%x-%A_%3a.%j", "a%j-8_021.9"),
            ("%b.%2r.%S", "1.02.sX"),
            ("%u/%N%%j%q%", "ci/n1%j%q%"),
            (r"a\%j", "a%j"),
        ];
        for (pattern, expected) in table {
            assert_eq!(log_path(pattern, &facts), expected);
        }
    }
}
