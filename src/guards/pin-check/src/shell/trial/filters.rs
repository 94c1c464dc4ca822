//! What the usual filters print when their input is empty.

use crate::shell::options::is_short_flag;
use crate::shell::syntax::{Command, Form, Simple};
use crate::shell::value::{Cause, Status, Value};

/// With no input, these print nothing and succeed.
const FILTERS: [&str; 20] = [
    "awk", "gawk", "sed", "cut", "tr", "head", "tail", "sort", "uniq", "xargs", "jq", "yq", "tee",
    "cat", "paste", "column", "rev", "tac", "base64", "ts",
];

/// What the later stages of a pipe make of `input`, and the status of the last.
pub(super) fn filter(input: Value, stages: &[Command], reads_sums: bool) -> (Value, Status) {
    stages.iter().fold((input, Status::SUCCESS), |(input, _), stage| {
        let cause = input.cause;
        let (Some(simple), Some("")) = (stage.first_simple(), input.text.as_deref()) else {
            let passes_on = |it: &Simple| match it.name() {
                Some("grep") => input.text.as_deref().is_some_and(|text| it.has_word(text)),
                name => matches!(name, Some("tr" | "xargs" | "tee")),
            };
            return match stage.first_simple().is_some_and(passes_on) {
                true if stage.calls("grep") => (input, Status::of(Some(true), cause)),
                true => (input, Status::SUCCESS),
                false if reads_sums && input.text.is_none() && !only_filters(stage) => {
                    (input, Status::of(None, cause))
                }
                false => (Value { text: None, cause }, Status::default()),
            };
        };
        let has_flag = |letter| simple.arguments().any(|word| is_short_flag(word, &[letter]));
        let no_match = Status::of(Some(false), Some(Cause::Status));
        match simple.program().unwrap_or("") {
            "wc" => (Value::known("0", cause), Status::SUCCESS),
            "grep" | "egrep" if matches!(stage.form, Form::Simple(_)) => {
                (Value::known(if has_flag('c') { "0" } else { "" }, cause), no_match)
            }
            "grep" | "egrep" => (input, Status::SUCCESS),
            "jq" if has_flag('e') => (input, no_match),
            "jq" if has_flag('s') || has_flag('n') => (Value::default(), Status::SUCCESS),
            "awk" | "gawk" if simple.arguments().any(|program| program.contains("END")) => {
                let text = simple.arguments().find_map(printed_at_end).filter(|_| reads_sums);
                (text.map_or(Value::default(), |text| Value::known(text, cause)), Status::SUCCESS)
            }
            name if FILTERS.contains(&name) || simple.accepts_nothing() => (input, Status::SUCCESS),
            // It may well refuse an empty input, but makes up no answer.
            _ if reads_sums => (input, Status::of(Some(false), None)),
            _ => (Value::default(), Status::default()),
        }
    })
}

/// Whether it succeeds whatever its input says.
fn only_filters(stage: &Command) -> bool {
    let is_listed = |it: &Simple| it.program().is_some_and(|name| FILTERS.contains(&name));
    stage.simple().is_some_and(|it| is_listed(it) || stage.calls("grep") && it.has_word("-v"))
}

/// What awk's `END { print … }` prints if there was no line: 0 for a sum, and nothing for a variable.
fn printed_at_end(program: &str) -> Option<&'static str> {
    let program: String = program.split_whitespace().collect();
    let (before, printed) = program.rsplit_once("END{print")?;
    let printed = printed.trim_matches([';', '}', '(', ')']);
    let is_sum = printed.ends_with("+0")
        || printed == "NR"
        || printed.starts_with("f\"%d\"")
        || before.contains(&format!("BEGIN{{{printed}=0"));
    let is_name = printed.chars().all(|c| c.is_alphabetic() || c == '_');
    is_sum.then_some("0").or((is_name && !before.contains("BEGIN")).then_some(""))
}
