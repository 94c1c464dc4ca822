//! Which process of a parallel job a file or a line is from.

use ci_guards_core::text;

const RANK_WORDS: [&str; 8] =
    ["rank", "task", "worker", "node", "proc", "process", "gpu", "default"];
/// A number behind one of these counts runs that follow each other.
const RUN_WORDS: [&str; 8] =
    ["attempt", "try", "retry", "restart", "run", "slurm", "epoch", "step"];

/// A whole number in a text.
struct Number<'a> {
    digits: &'a str,
    /// All that stands before it.
    before: &'a str,
}

impl Number<'_> {
    fn follows(&self, words: &[&str]) -> bool {
        let before =
            self.before.strip_suffix(['_', '-', '.', '=', ' ', '/']).unwrap_or(self.before);
        let word = before.rsplit(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or("");
        words.iter().any(|known| word.eq_ignore_ascii_case(known))
    }

    /// A short number that is no part of a word, a date or a time may well be a rank.
    fn is_bare(&self) -> bool {
        let ends_in_digit = |text: &str| text.ends_with(|c: char| c.is_ascii_digit());
        self.digits.len() <= 3
            && !self.before.ends_with(char::is_alphabetic)
            && !self.before.strip_suffix(['-', ':']).is_some_and(ends_in_digit)
            && !self.follows(&RUN_WORDS)
    }
}

fn numbers(text: &str) -> impl Iterator<Item = Number<'_>> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let from = &rest[rest.find(|c: char| c.is_ascii_digit())?..];
        rest = from.trim_start_matches(|c: char| c.is_ascii_digit());
        let (before, digits) = (&text[..text.len() - from.len()], &from[..from.len() - rest.len()]);
        Some(Number { digits, before })
    })
}

/// The numbers that tell a file in a job's folder from those of other ranks, as in `node1/rank_3.log`.
pub(crate) fn of_path(path: &str) -> Vec<u64> {
    let ranks = numbers(path).filter(|number| number.follows(&RANK_WORDS) || number.is_bare());
    ranks.filter_map(|number| text::number(number.digits)).collect()
}

/// The rank that a line is tagged with or tells of, as in `[rank1]: …`, `1: …` or `task 1: Killed`.
pub(crate) fn of_line(line: &str) -> Option<u64> {
    let label = || {
        let start = line.trim_start();
        let (label, _) = match start.strip_prefix('[') {
            Some(rest) => rest.split_once(']')?,
            None => start.split_once(": ")?,
        };
        text::number(label)
    };
    let named = || numbers(line).find(|number| number.follows(&RANK_WORDS));
    label().or_else(|| text::number(named()?.digits))
}

/// Whether two paths differ only in the numbers of their runs, as `attempt_0/1.log` and `attempt_1/1.log` do.
pub(crate) fn are_runs_of_one_log(one: &str, other: &str) -> bool {
    let shape = |path: &str| path.replace(|c: char| c.is_ascii_digit(), "");
    one != other && shape(one) == shape(other) && of_path(one) == of_path(other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_are_told_from_runs_dates_and_names() {
        let paths: [(&str, &[u64]); 8] = [
            ("node2/rank_1024.log", &[2, 1024]),
            ("attempt_0/1/stderr.log", &[1]),
            ("471100_3_log.err", &[3]),
            ("slurm-7_2.out", &[2]),
            ("out.1", &[1]),
            ("slurm-7.out", &[]),
            ("gpt2-fp16.log", &[]),
            ("train-2026-01-05T10:30.log", &[]),
        ];
        for (path, expected) in paths {
            assert_eq!(of_path(path), expected, "{path}");
        }
        let lines = [
            ("[rank3]: KeyError: 7", Some(3)),
            (" 2: KeyError: 7", Some(2)),
            ("[4] KeyError: 7", Some(4)),
            ("srun: error: n1: task 5: Killed", Some(5)),
            ("KeyError: 7", None),
        ];
        for (line, expected) in lines {
            assert_eq!(of_line(line), expected, "{line}");
        }
    }
}
