//! The part of Azure's expression language that the examples use. Anything else panics.

use serde_json::{Value, json};

/// `context` has the named values, and `status`: `Succeeded`, or else what went wrong before.
pub(super) fn evaluate(expression: &str, context: &Value) -> Value {
    let mut rest = expression;
    let value = term(&mut rest, context);
    assert_eq!(rest.trim(), "", "in {expression}");
    value
}

fn term(rest: &mut &str, context: &Value) -> Value {
    if take(rest, "'") {
        let (text, after) = rest.split_once('\'').unwrap();
        *rest = after;
        return json!(text);
    }
    let name = word(rest);
    if take(rest, "(") {
        let mut arguments = Vec::new();
        while !take(rest, ")") {
            arguments.push(term(rest, context));
            take(rest, ",");
        }
        return call(name, &arguments, context["status"].as_str().unwrap());
    }
    let mut value = context.get(name).unwrap_or_else(|| panic!("no value is named {name:?}"));
    loop {
        if take(rest, ".") {
            value = &value[word(rest)];
        } else if take(rest, "[") {
            value = &value[term(rest, context).as_str().unwrap()];
            assert!(take(rest, "]"));
        } else {
            return value.clone();
        }
    }
}

fn call(function: &str, arguments: &[Value], status: &str) -> Value {
    match (function, arguments) {
        ("always", []) => json!(true),
        ("succeeded", []) => json!(status == "Succeeded"),
        ("failed", []) => json!(status == "Failed"),
        ("and", all) => json!(all.iter().all(|value| value.as_bool().unwrap())),
        ("eq", [left, right]) => json!(left == right),
        ("convertToJson", [value]) => json!(format!("{value:#}")),
        _ => panic!("{function} with {} arguments", arguments.len()),
    }
}

fn take(rest: &mut &str, token: &str) -> bool {
    rest.trim_start().strip_prefix(token).inspect(|after| *rest = after).is_some()
}

fn word<'t>(rest: &mut &'t str) -> &'t str {
    let text = rest.trim_start();
    let end = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
    *rest = &text[end..];
    &text[..end]
}
