//! Follows a command's status outwards, to the place that drops it.

use super::programs::{has_any, is_listed, mentions};
use super::work::has_tests;
use crate::shell::{Command, Form, Simple, Site, Word};

/// These pass their input on, and succeed whatever it says.
const PASS_THROUGH: &str = "tee tail head cat sed ts cut tr sort";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Loss {
    /// By `|| true`, or by a branch that only prints and then succeeds.
    Forgiven,
    Piped,
    /// A later command replaces it before anything has looked.
    Overwritten,
}

/// How the failure of the first of these nested commands is lost, if it is.
pub(super) fn loss(enclosing: &[&Command], site: &Site) -> Option<Loss> {
    let (mut is_fatal, mut is_negated) = (site.options.errexit, false);
    let overwritten = || {
        let is_trapped = site.remembered("a trap", || mentions(site.script_text(), &["ERR"]));
        (!is_trapped).then_some(Loss::Overwritten)
    };
    for pair in enclosing.windows(2) {
        let is_inner = |one: &Command| std::ptr::eq(one, pair[0]);
        match &pair[1].form {
            Form::Chain(both, false) if is_inner(&both[0]) => {
                let saves = both[1].simple().is_some_and(|it| it.words.is_empty());
                let shrugs = only_shrugs(&both[1])
                    || saves && !site.later().is_empty() && only_reports(site);
                return (!is_negated && shrugs).then_some(Loss::Forgiven);
            }
            // What its success starts may be how the script tells the two cases apart.
            Form::Chain(both, true) if is_inner(&both[0]) => {
                (!records(&both[1]) || has_tests(&both[1])).then_some(())?;
                // `-e` spares all but the last command of an `&&` list.
                is_fatal = false;
            }
            Form::Not(_) => (is_fatal, is_negated) = (false, !is_negated),
            Form::If(parts) if is_inner(&parts[0]) => {
                let [passed, failed] =
                    [is_negated, !is_negated].map(|it| &parts[1 + usize::from(it)]);
                let shrugs = !failed.statements().is_empty() && only_shrugs(failed);
                return (shrugs && !records(passed)).then_some(Loss::Forgiven);
            }
            Form::Pipe(stages) if !site.options.pipefail && passes_on(stages.last()?) => {
                return (!is_inner(stages.last()?)).then_some(Loss::Piped);
            }
            Form::Subshell(_) => is_fatal = site.options.errexit,
            Form::Block(all) if !is_fatal => {
                let next = all.partition_point(|one| one.span.start <= pair[0].span.start);
                if let Some(next) = all.get(next) {
                    return overwritten()
                        .filter(|_| !takes_status(next, site) || only_reports(site));
                }
            }
            Form::Loop { body, .. } if !is_inner(body) => return None,
            Form::Loop { variable: Some(_), .. } if !is_fatal => return overwritten(),
            Form::Simple(_) | Form::Background(_) => return None,
            _ => {}
        }
    }
    None
}

fn passes_on(stage: &Command) -> bool {
    let is_filter = |it: &Simple| match it.program() {
        Some("grep") => it.has_word("-v"),
        name => name.is_some_and(|name| is_listed(name, PASS_THROUGH)),
    };
    stage.simple().is_some_and(is_filter)
}

fn takes_status(next: &Command, site: &Site) -> bool {
    let leaves = |it: &Simple| matches!(it.name(), Some("exit" | "return")) && !it.has_word("0");
    next.simple().is_some_and(leaves) || reads(next, &["$?", "PIPESTATUS", "ERRORLEVEL"], site)
}

/// Whether it uses one of these variables, other than in a message for the log.
pub(super) fn reads(command: &Command, variables: &[&str], site: &Site) -> bool {
    let text = site.text_of(&command.span);
    let is_message = |it: &Simple| {
        let is_sentence = it.name() == Some("echo") && text.split_whitespace().count() > 2;
        is_sentence && it.output.is_none() && !has_any(text, &["##vso[task.", "::set-", "$("])
    };
    has_any(text, variables) && !command.simple().is_some_and(is_message)
}

fn records(branch: &Command) -> bool {
    branch.any_simple(&mut |simple| {
        matches!(simple.name(), Some("exit" | "return" | "break" | "continue" | "touch"))
            || simple.words.is_empty()
            || simple.output.is_some()
    })
}

fn only_shrugs(branch: &Command) -> bool {
    branch.statements().iter().all(|one| one.simple().is_some_and(shrugs))
}

/// What goes into a file or a pipeline variable may be checked later, but a summary is only read.
fn shrugs(command: &Simple) -> bool {
    let sets = |word: &Word| has_any(&word.sketch(), &["vso[task.set", "task.complete", "::set-"]);
    let is_kept = command.output.iter().any(|file| !file.sketch().contains("STEP_SUMMARY"));
    match command.name().unwrap_or("") {
        "exit" | "return" => command.has_word("0"),
        _ if is_kept || command.words.iter().any(sets) => false,
        name => is_listed(name, "true : echo printf cat tail set"),
    }
}

/// Whether a script that saves a status only prints from there on, so that nothing can fail.
fn only_reports(site: &Site) -> bool {
    let is_idle = |it: &Simple| shrugs(it) || it.words.is_empty() || it.is_test();
    let decides = |one: &&Command| {
        one.first_simple().is_some_and(Simple::is_test) || one.any_simple(&mut |it| !is_idle(it))
    };
    site.ends_the_script()
        && !site.later().iter().any(decides)
        && !site.remembered("any trap", || site.script_text().contains("trap "))
}
