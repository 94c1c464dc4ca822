//! Evaluates `[ … ]`, `[[ … ]]`, `(( … ))` and `test`, as far as their words are known.

use super::value::{Cause, Status, Value};
use crate::wildcard::wildcard;

/// `words` are those between the brackets.
pub(super) fn evaluate(words: &[Value], is_arithmetic: bool) -> Status {
    let is = |word: &Value, texts: &[&str]| {
        word.cause.is_none() && word.text.as_deref().is_some_and(|t| texts.contains(&t))
    };
    for (operators, decisive) in [(["||", "-o"], true), (["&&", "-a"], false)] {
        let mut depth = 0;
        let at = words.iter().position(|word| {
            depth += i32::from(is(word, &["(", "\\("])) - i32::from(is(word, &[")", "\\)"]));
            depth == 0 && is(word, &operators)
        });
        if let Some(at) = at {
            return either(
                evaluate(&words[..at], is_arithmetic),
                evaluate(&words[at + 1..], is_arithmetic),
                decisive,
            );
        }
    }
    let is_filled = |word: &Value| word.text.as_ref().map(|text| !text.is_empty());
    match words {
        [first, rest @ ..] if is(first, &["!"]) => evaluate(rest, is_arithmetic).negated(),
        [first, inner @ .., _] if is(first, &["(", "\\("]) => evaluate(inner, is_arithmetic),
        [word] if is_arithmetic => Status::of(word.number().map(|number| number != 0), word.cause),
        [word] => Status::of(is_filled(word), word.cause),
        [operator, word] => match operator.text.as_deref() {
            Some("-n") => Status::of(is_filled(word), word.cause),
            Some("-z") => Status::of(is_filled(word), word.cause).negated(),
            // No file has the empty name.
            Some("-x" | "-e" | "-f") if is_filled(word) == Some(false) => {
                Status::of(Some(false), word.cause)
            }
            _ => Status::of(None, word.cause),
        },
        [a, operator, b] => {
            Status::of(compare(a, operator, b, is_arithmetic), a.cause.max(b.cause))
        }
        _ => Status::of(None, words.iter().find_map(|word| word.cause)),
    }
}

/// `a || b` if `decisive` is true, and `a && b` if it is false.
pub(super) fn either(a: Status, b: Status, decisive: bool) -> Status {
    match (a.succeeded(), b.succeeded()) {
        (Some(holds), _) if holds == decisive => a,
        (_, Some(holds)) if holds == decisive => b,
        (Some(_), Some(_)) => Status { cause: joint(a.cause, b.cause), ..b },
        _ => Status { code: None, cause: joint(a.cause, b.cause) },
    }
}

/// A branch that looked at the status has not lost it, whatever else it looked at.
pub(super) fn joint(a: Option<Cause>, b: Option<Cause>) -> Option<Cause> {
    a.into_iter().chain(b).min()
}

fn compare(a: &Value, operator: &Value, b: &Value, is_arithmetic: bool) -> Option<bool> {
    let order = || Some(a.number()?.cmp(&b.number()?));
    Some(match (operator.text.as_deref()?, is_arithmetic) {
        ("=" | "==", false) => wildcard(b.text.as_ref()?, a.text.as_ref()?),
        ("!=", false) => !wildcard(b.text.as_ref()?, a.text.as_ref()?),
        ("-eq", _) | ("==", true) => order()?.is_eq(),
        ("-ne", _) | ("!=", true) => order()?.is_ne(),
        ("-gt", _) | (">", true) => order()?.is_gt(),
        ("-ge", _) | (">=", true) => order()?.is_ge(),
        ("-lt", _) | ("<", true) => order()?.is_lt(),
        ("-le", _) | ("<=", true) => order()?.is_le(),
        _ => return None,
    })
}
