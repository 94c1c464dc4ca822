//! The flag reference.

use ci_guards_ci::azure::camel_case;
use ci_guards_step::EmptyIs;
use ci_guards_step::interface::{Interface, Kind, Parameter};

use crate::wording::{NOTICE, help};
use crate::workspace::Workspace;
use crate::{component, task};

pub fn page(guard: &Interface, workspace: &Workspace) -> String {
    let name = &guard.name;
    let folder = guard.aliases.first().cloned().unwrap_or_else(|| format!("actions/{name}"));
    let component = match component::suits(guard) {
        true => format!("\n[GitLab component](../install.md#gitlab-components): `{name}`."),
        false => String::new(),
    };
    let mut lines = vec![
        format!("<!-- {NOTICE} -->\n# {name} reference\n"),
        format!("{}. The [guide](../{name}.md) explains how.\n", guard.about),
        format!("```text\n{}\n```\n", guard.usage),
        format!("GitHub action: `{}/{folder}@<sha>`.", workspace.slug()),
        format!("Azure task: `{}@{}`.{component}\n", task::name(guard), workspace.major()),
        "## Flags and inputs\n".to_owned(),
        "| Command line | Action input | Task input | Meaning |\n| --- | --- | --- | --- |"
            .to_owned(),
    ];
    for parameter in &guard.parameters {
        let input = |name: &str| {
            parameter.input_default.as_ref().map_or(String::new(), |_| format!("`{name}`"))
        };
        let (action, task) = (input(&parameter.name), input(&camel_case(&parameter.name)));
        lines.push(row(&[&format!("`{}`", syntax(parameter)), &action, &task, &help(parameter)]));
    }
    lines.push("\n## Outputs\n\n| Action | Task | Meaning |\n| --- | --- | --- |".to_owned());
    for output in &guard.outputs {
        lines.push(row(&[
            &format!("`{}`", output.name),
            &format!("`{}`", camel_case(&output.name)),
            &output.help,
        ]));
    }
    for contract in &guard.contracts {
        let of: String = contract.subcommand.iter().map(|name| format!(" of `{name}`")).collect();
        lines.push(format!(
            "\n## Exit codes{of}\n\n| Code | State | Meaning |\n| --- | --- | --- |"
        ));
        lines.extend(
            contract
                .exits()
                .map(|(code, state, meaning)| row(&[code, &format!("`{state}`"), meaning])),
        );
        let colour = match contract.empty_is {
            EmptyIs::Green => "green, unless `empty-ok` is `false`",
            EmptyIs::Red => "red, unless `empty-ok` is `true`",
            EmptyIs::AlwaysRed => "always red",
        };
        let can_be_empty = contract.exits().any(|(code, ..)| code == "3");
        lines.extend(
            can_be_empty.then(|| format!("\nAs an action or task, `confirmed-empty` is {colour}.")),
        );
    }
    lines.join("\n") + "\n"
}

fn syntax(parameter: &Parameter) -> String {
    let (name, value) = (&parameter.flag, parameter.value_name.as_deref().unwrap_or("VALUE"));
    match (parameter.kind, parameter.positional) {
        (Kind::TrailingCommand, _) => format!("-- {value}…"),
        (Kind::Switch, _) => format!("--{name}"),
        (Kind::List, true) => format!("{value}…"),
        (Kind::List, false) => format!("--{name} {value}…"),
        (_, true) => value.to_owned(),
        (_, false) => format!("--{name} {value}"),
    }
}

fn row(cells: &[&str]) -> String {
    let cells: Vec<_> = cells.iter().map(|cell| cell.replace('|', "\\|")).collect();
    format!("| {} |", cells.join(" | "))
}
