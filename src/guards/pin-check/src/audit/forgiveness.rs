//! Tells whether shell drops a command's status on purpose.

use crate::shell::{Command, Form};

/// Whether the failure of the first of these nested commands leads to `|| true`, or to a branch that
/// only prints and then succeeds.
pub(super) fn is_forgiven(enclosing: &[&Command]) -> bool {
    let mut is_negated = false;
    for pair in enclosing.windows(2) {
        let (inner, outer) = (pair[0], pair[1]);
        match &outer.form {
            Form::Chain(both, false) if std::ptr::eq(&both[0], inner) => {
                return !is_negated && only_shrugs(&both[1]);
            }
            // What its success starts may be how the script tells the two cases apart.
            Form::Chain(both, true) if std::ptr::eq(&both[0], inner) && records(&both[1]) => {
                return false;
            }
            Form::Not(_) => is_negated = !is_negated,
            Form::If(parts) if std::ptr::eq(&parts[0], inner) => {
                let [passed, failed] =
                    if is_negated { [&parts[2], &parts[1]] } else { [&parts[1], &parts[2]] };
                return !failed.statements().is_empty() && only_shrugs(failed) && !records(passed);
            }
            Form::Pipe(_) | Form::Chain(..) | Form::Subshell(_) => {}
            Form::Block(all) if all.len() == 1 => {}
            _ => return false,
        }
    }
    false
}

pub(super) fn records(branch: &Command) -> bool {
    branch.any_simple(&mut |simple| {
        matches!(simple.name(), Some("exit" | "return" | "break" | "continue" | "touch"))
            || simple.words.is_empty()
            || simple.output.is_some()
    })
}

fn only_shrugs(branch: &Command) -> bool {
    branch.statements().iter().all(|one| {
        one.simple().is_some_and(|simple| match simple.name() {
            Some("true" | ":") => true,
            // What goes into a file or a pipeline variable may be checked later.
            Some("echo" | "printf") => {
                simple.output.is_none()
                    && !simple.arguments().any(|text| {
                        text.contains("##vso[task.set") || text.contains("task.complete")
                    })
            }
            Some("exit" | "return") => simple.has_word("0"),
            _ => false,
        })
    })
}
