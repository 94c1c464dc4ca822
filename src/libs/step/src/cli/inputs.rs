//! Turns the inputs of an action or task into a command line, so that both meet one parser.

use std::collections::BTreeMap;
use std::ffi::OsString;

use crate::interface::{BASH, INPUT_PREFIX, Interface, Kind, NOT_SET, Parameter};
use crate::{EmptyIs, Spec};

pub(super) fn arguments(
    spec: &Spec,
    variables: impl IntoIterator<Item = (OsString, OsString)>,
) -> Result<Vec<OsString>, String> {
    let mut given = input_variables(variables)?;
    let mut subcommand = None;
    let (mut flags, mut positionals, mut trailing) = (Vec::new(), Vec::new(), Vec::new());

    for (input, default) in Interface::of(spec).inputs() {
        let raw = given.remove(&input.variable()).unwrap_or_else(|| default.to_owned());
        // Azure trims inputs, and a YAML block ends in a line break.
        let value = match raw.trim() {
            "" if input.name == "empty-ok" => {
                if spec.empty_is(subcommand.as_deref()) == EmptyIs::Green {
                    "true"
                } else {
                    "false"
                }
            }
            "" if default != NOT_SET => continue,
            NOT_SET => continue,
            value => value,
        };
        let items: Vec<&str> = match input.kind {
            Kind::Subcommand => {
                subcommand = Some(choice(input, value)?);
                continue;
            }
            Kind::Switch => {
                flags.extend(is_on(input, value)?.then(|| format!("--{}", input.flag)));
                continue;
            }
            Kind::TrailingCommand => {
                let script = raw.replace("\r\n", "\n");
                trailing = [&["--"], &BASH[..], &[&script]]
                    .concat()
                    .into_iter()
                    .map(str::to_owned)
                    .collect();
                continue;
            }
            Kind::List if !value.is_empty() => {
                value.lines().map(str::trim).filter(|item| !item.is_empty()).collect()
            }
            Kind::List | Kind::Value => vec![value],
        };
        for item in items {
            match input.positional {
                true if item.starts_with('-') => {
                    return Err(format!(
                        "the input {} must not start with a dash: {item}",
                        input.name
                    ));
                }
                true => positionals.push(item.to_owned()),
                false => flags.push(format!("--{}={item}", input.flag)),
            }
        }
    }

    // Ignoring an input such as a newer dry run would do what the user ruled out.
    let is_set = |value: &str| !["", "false", NOT_SET].contains(&value.trim());
    if let Some((name, _)) = given.iter().find(|(_, value)| is_set(value)) {
        return Err(format!(
            "this binary does not know {name}: it is older than its action or task"
        ));
    }
    let words = subcommand.into_iter().chain(flags).chain(positionals).chain(trailing);
    Ok(words.map(OsString::from).collect())
}

fn input_variables(
    variables: impl IntoIterator<Item = (OsString, OsString)>,
) -> Result<BTreeMap<String, String>, String> {
    let mut inputs = BTreeMap::new();
    for (name, value) in variables {
        if let Some(name) = name.to_str().filter(|name| name.starts_with(INPUT_PREFIX)) {
            let value = value.into_string().map_err(|_| format!("{name} is not UTF-8"))?;
            inputs.insert(name.to_owned(), value);
        }
    }
    Ok(inputs)
}

fn choice(input: &Parameter, value: &str) -> Result<String, String> {
    let known = input.choices.iter().find(|choice| *choice == value).cloned();
    known.ok_or_else(|| {
        format!("the input {} is '{value}'; it takes {}", input.name, input.choices.join(", "))
    })
}

fn is_on(input: &Parameter, value: &str) -> Result<bool, String> {
    let parsed = value.to_ascii_lowercase().parse();
    parsed.map_err(|_| format!("the input {} is '{value}'; it takes true or false", input.name))
}
