//! Shell completions. They are made here, so that no guard carries the code that writes them.

use ci_guards_step::interface::{Interface, Kind, Parameter};
use clap::{Arg, ArgAction, Command, ValueHint};
use clap_complete::Shell;

/// Each shell's path below a prefix's `share` folder, and its script.
pub fn for_guard(guard: &Interface) -> [(String, String); 3] {
    let name = &guard.name;
    let files = [
        (Shell::Bash, format!("bash-completion/completions/{name}")),
        (Shell::Fish, format!("fish/vendor_completions.d/{name}.fish")),
        (Shell::Zsh, format!("zsh/site-functions/_{name}")),
    ];
    files.map(|(shell, file)| {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command(guard), name, &mut script);
        // For a name with a dash, bash's script would look for its subcommands under other labels.
        let labels = ["__subcmd__", "__"].map(|dash| name.replace('-', dash));
        let script = String::from_utf8_lossy(&script);
        let script = if shell == Shell::Bash {
            script.replace(&labels[0], &labels[1])
        } else {
            script.into_owned()
        };
        (file, script)
    })
}

fn command(guard: &Interface) -> Command {
    let flags_of = |subcommand: Option<&String>| {
        let is_taken = move |flag: &&Parameter| {
            !flag.positional
                && (flag.subcommands.is_empty()
                    || subcommand.is_none_or(|name| flag.subcommands.contains(name)))
        };
        guard.parameters.iter().filter(is_taken).map(flag).collect::<Vec<_>>()
    };
    let names =
        guard.parameters.iter().filter(|p| p.kind == Kind::Subcommand).flat_map(|p| &p.choices);
    let subcommands = names.map(|name| Command::new(name).args(flags_of(Some(name))));
    // Without a subcommand, the line is for that of the first contract.
    let default = guard.contracts.first().and_then(|contract| contract.subcommand.as_ref());
    Command::new(&guard.name)
        .version("")
        .disable_help_subcommand(true)
        .args(flags_of(default))
        .subcommands(subcommands)
}

fn flag(parameter: &Parameter) -> Arg {
    let arg = Arg::new(&parameter.flag).long(&parameter.flag).help(&parameter.help);
    let action = match parameter.kind {
        Kind::Switch => return arg.action(ArgAction::SetTrue),
        Kind::List => ArgAction::Append,
        _ => ArgAction::Set,
    };
    let arg = arg.action(action).value_names(&parameter.value_name);
    match parameter.value_name.as_deref() {
        _ if !parameter.choices.is_empty() => arg.value_parser(parameter.choices.clone()),
        Some("FILE") => arg.value_hint(ValueHint::FilePath),
        Some("DIR") => arg.value_hint(ValueHint::DirPath),
        _ => arg.value_hint(ValueHint::Other),
    }
}
