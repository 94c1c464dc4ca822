//! A guard's `main`: from the command line or a wrapper's inputs to an exit code.

mod inputs;
mod run;
mod values;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use ci_guards_ci::{Platform, secrets};
use ci_guards_core::{State, text};
use clap::{Command, FromArgMatches};

use crate::deliver::deliver;
use crate::interface::{DESCRIBE_FLAG, INPUTS_FLAG, Interface};
use crate::spec::ci_choices;
use crate::{EmptyIs, Report, Spec, Step};

/// Parses the arguments, runs `guard`, and delivers its report.
pub fn main<A: FromArgMatches>(spec: Spec, guard: impl FnOnce(A, &Step) -> Report) -> ExitCode {
    text::cut_around(secrets::across);
    let given: Vec<OsString> = std::env::args_os().skip(1).collect();
    let describe =
        || printed(serde_json::to_writer(std::io::stdout(), &Interface::of(&spec)).is_ok());
    let describes = given.first().is_some_and(|flag| flag == DESCRIBE_FLAG);
    let (mut step, arguments) = match &given[usize::from(describes)..] {
        [] if describes => return describe(),
        [flag, ci] if flag == INPUTS_FLAG => {
            let step = Step::new(chosen_platform(&ci.to_string_lossy()), false);
            (step, inputs::arguments(&spec, std::env::vars_os()))
        }
        words => (step_for(words), Ok(words.to_vec())),
    };
    let parsed = arguments.map_err(Refusal::Value).and_then(|words| parse(&spec, words));
    if spec.command.get_arguments().any(clap::Arg::is_last_set) {
        step.reserve_stdout();
    }
    let report = match parsed {
        Ok(_) if describes => return describe(),
        Ok((arguments, common)) => {
            step.empty_ok = common.empty_ok;
            // An outer guard reads this one's output, and minds the log's limit itself.
            step.minds_log_limit = !spec.relays_data && crate::nested::outer().is_none();
            step.is_verbose =
                common.verbose || Platform::KNOWN.iter().any(|known| known.is_debugging());
            return ExitCode::from(run::to_the_end(&step, &spec, |step| guard(arguments, step)));
        }
        Err(Refusal::Clap(help)) if !help.use_stderr() => return printed(help.print().is_ok()),
        Err(refusal) => refusal.into_report(spec.name()),
    };
    ExitCode::from(deliver(&step, &spec, report))
}

fn printed(whole: bool) -> ExitCode {
    let whole = whole && std::io::stdout().flush().is_ok();
    ExitCode::from(if whole { State::Ok } else { State::QueryFailed }.exit_code(false))
}

/// Finds `--json` and `--ci` without the parser, so that its errors honour them too.
fn step_for(arguments: &[OsString]) -> Step {
    let own: Vec<_> =
        arguments.iter().map(|w| w.to_string_lossy()).take_while(|w| w != "--").collect();
    let apart = own.windows(2).find(|pair| pair[0] == "--ci").map(|pair| pair[1].as_ref());
    let ci = apart.or_else(|| own.iter().find_map(|word| word.strip_prefix("--ci=")));
    Step::new(chosen_platform(ci.unwrap_or("auto")), own.iter().any(|word| word == "--json"))
}

/// The platform for a value of `--ci`. Anything but a system's name detects it.
fn chosen_platform(choice: &str) -> Platform {
    let none = (choice == Platform::Local.name()).then_some(Platform::Local);
    Platform::named(choice).or(none).unwrap_or_else(Platform::detect)
}

/// The flags that every guard has.
#[derive(Debug, PartialEq, Eq)]
struct Common {
    empty_ok: bool,
    verbose: bool,
}

enum Refusal {
    Clap(clap::Error),
    Value(String),
}

impl Refusal {
    fn into_report(self, guard: &str) -> Report {
        let report = match self {
            Self::Value(message) => Report::usage(message),
            Self::Clap(error) => {
                let rendered = error.to_string();
                let mut paragraphs = rendered.trim_start_matches("error: ").split("\n\n");
                let message: Vec<_> =
                    paragraphs.next().unwrap_or("").lines().map(str::trim).collect();
                let tips =
                    paragraphs.flat_map(str::lines).filter_map(|l| l.trim().strip_prefix("tip: "));
                tips.fold(Report::usage(message.join(" ")), Report::advise)
            }
        };
        report.advise(format!("`{guard} --help` has the flags and examples"))
    }
}

fn parse<A: FromArgMatches>(spec: &Spec, words: Vec<OsString>) -> Result<(A, Common), Refusal> {
    let mut command =
        without_empty_env(spec.full_command()).no_binary_name(true).bin_name(spec.name());
    let matches = command
        .try_get_matches_from_mut(with_default_subcommand(spec, words))
        .map_err(Refusal::Clap)?;
    values::check(spec, &command, &matches).map_err(Refusal::Value)?;
    let empty_ok = matches.get_flag("empty-ok");
    if empty_ok && spec.empty_is(matches.subcommand_name()) == EmptyIs::AlwaysRed {
        return Err(Refusal::Value(
            "--empty-ok is refused here: an empty result is never a success".to_owned(),
        ));
    }
    Ok((
        A::from_arg_matches(&matches).map_err(Refusal::Clap)?,
        Common { empty_ok, verbose: matches.get_flag("verbose") },
    ))
}

/// A command line that names no subcommand is for that of the first contract.
fn with_default_subcommand(spec: &Spec, mut words: Vec<OsString>) -> Vec<OsString> {
    let is_common = |word: &str| {
        ["--json", "--empty-ok", "--verbose"].contains(&word)
            || word.starts_with("--ci")
            || ci_choices().any(|choice| choice == word)
    };
    let first = words.iter().map(|word| word.to_string_lossy()).find(|word| !is_common(word));
    let is_own_flag =
        |word: &str| word.starts_with('-') && !["-h", "--help", "-V", "--version"].contains(&word);
    if first.is_none_or(|word| is_own_flag(&word)) {
        words.splice(
            ..0,
            spec.contracts
                .first()
                .and_then(|contract| contract.subcommand.as_ref())
                .map(Into::into),
        );
    }
    words
}

/// An empty variable counts as unset, as in the shell's `${NAME:-default}`.
fn without_empty_env(command: Command) -> Command {
    let is_empty = |name| std::env::var_os(name).is_some_and(|value| value.is_empty());
    command.mut_subcommands(without_empty_env).mut_args(|arg| {
        if arg.get_env().map(ToOwned::to_owned).is_some_and(is_empty) { arg.env(None) } else { arg }
    })
}

#[cfg(test)]
mod tests;
