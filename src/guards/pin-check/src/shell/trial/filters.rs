//! What the usual filters print when their input is empty.

use crate::shell::options::is_short_flag;
use crate::shell::syntax::{Command, Form, Simple, Word};
use crate::shell::value::{Cause, Status, Value};

/// With no input, these print nothing and succeed.
const FILTERS: [&str; 19] = [
    "awk", "gawk", "sed", "cut", "tr", "head", "tail", "sort", "uniq", "xargs", "jq", "yq", "tee",
    "cat", "paste", "column", "rev", "tac", "base64",
];

/// What the later stages of a pipe make of `input`, and the status of the last.
pub(super) fn filter(input: Value, stages: &[Command], reads_sums: bool) -> (Value, Status) {
    stages.iter().fold((input, Status::SUCCESS), |(input, _), stage| {
        let cause = input.cause;
        let (Some(simple), Some("")) = (stage.first_simple(), input.text.as_deref()) else {
            let passes_on = stage
                .first_simple()
                .and_then(Simple::name)
                .is_some_and(|name| ["tr", "xargs", "tee"].contains(&name));
            return if passes_on {
                (input, Status::SUCCESS)
            } else {
                (Value::default(), Status::default())
            };
        };
        let literals = || simple.words.iter().skip(1).filter_map(Word::literal);
        let has_flag = |letter| literals().any(|word| is_short_flag(word, &[letter]));
        let no_match = Status::of(Some(false), Some(Cause::Status));
        match simple.unwrapped().first().and_then(Word::literal).unwrap_or("") {
            "wc" => (Value::known("0", cause), Status::SUCCESS),
            "grep" | "egrep" if matches!(stage.form, Form::Simple(_)) => {
                (Value::known(if has_flag('c') { "0" } else { "" }, cause), no_match)
            }
            "grep" | "egrep" => (input, Status::SUCCESS),
            "jq" if has_flag('e') => (input, no_match),
            "jq" if has_flag('s') || has_flag('n') => (Value::default(), Status::SUCCESS),
            "awk" | "gawk" if reads_sums && literals().any(ends_in_sum) => {
                (Value::known("0", cause), Status::SUCCESS)
            }
            "awk" | "gawk" if reads_sums && literals().any(ends_in_unset) => {
                (input, Status::SUCCESS)
            }
            "awk" | "gawk" if literals().any(|program| program.contains("END")) => {
                (Value::default(), Status::SUCCESS)
            }
            name if FILTERS.contains(&name) => (input, Status::SUCCESS),
            // It may well refuse an empty input, but makes up no answer.
            _ if reads_sums => (input, Status::of(Some(false), None)),
            _ => (Value::default(), Status::default()),
        }
    })
}

/// As in `END { print n }`, which prints an empty line if no line has set `n`.
fn ends_in_unset(program: &str) -> bool {
    let program: String = program.split_whitespace().collect();
    let printed = program.rsplit_once("END{print").filter(|_| !program.contains("BEGIN"));
    printed.is_some_and(|(_, name)| name.chars().all(|c| c.is_alphabetic() || "_;}".contains(c)))
}

/// As in `END { print n + 0 }`, or `BEGIN { n = 0 } … END { print n }`.
fn ends_in_sum(program: &str) -> bool {
    let program: String = program.split_whitespace().collect();
    let Some((before, printed)) = program.rsplit_once("END{print") else { return false };
    let printed = printed.trim_matches([';', '}', '(', ')']);
    printed.ends_with("+0")
        || printed == "NR"
        || printed.starts_with("f\"%d\"")
        || before.contains(&format!("BEGIN{{{printed}=0"))
}
