//! The words that several generated files share.

use ci_guards_step::interface::{Kind, Parameter};

pub const NOTICE: &str = "Written by `cargo xtask generate`. Do not edit.";

pub fn input_help(input: &Parameter) -> String {
    match input.kind {
        Kind::List => format!("{} One item per line.", help(input)),
        Kind::TrailingCommand => format!("{} A script, run with `bash -eo pipefail`.", help(input)),
        _ => help(input),
    }
}

pub fn help(parameter: &Parameter) -> String {
    let listed = |words: &[String]| format!("`{}`", words.join("`, `"));
    let mut help = format!("{}.", parameter.help.trim_end_matches('.'));
    if !parameter.choices.is_empty() {
        help.push_str(&format!(" One of {}.", listed(&parameter.choices)));
    }
    match (&parameter.env, &parameter.default) {
        (Some(env), Some(default)) => {
            help.push_str(&format!(" Default: `{env}`, or else `{default}`."))
        }
        (Some(default), None) | (None, Some(default)) => {
            help.push_str(&format!(" Default: `{default}`."))
        }
        (None, None) => {}
    }
    if !parameter.subcommands.is_empty() {
        help.push_str(&format!(" For {}.", listed(&parameter.subcommands)));
    }
    help
}

/// A JSON string is a YAML string.
pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
