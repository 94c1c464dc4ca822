//! `blind-cleanup`: a clean-up that passes when it could not list, or deletes on a guess.

use super::lost_status::{Loss, loss};
use super::programs::{check_the_status, query_at, removes};
use crate::finding::{Finding, Rule};
use crate::shell::{Command, Ending, Form, Goal, Leave, Simple, Site, Word, try_failing};

pub(super) fn check(site: &Site) -> Option<Finding> {
    let at = |problem: String, fix: String| site.finding(Rule::BlindCleanup, problem, fix);
    if removes(site.command) && follows_a_mention_of_quota(site) {
        let problem =
            "this deletes resources whenever the word \"quota\" is printed, whichever quota it is";
        let fix = "use the guard reclaim-gpu-quota, which deletes only after a confirmed core-quota error";
        return Some(at(problem.to_owned(), fix.to_owned()));
    }
    let query = query_at(site)?;
    let passes = match site.starts_substitution {
        Some(_) => feeds_a_forgiven_removal(site),
        None => is_piped_into_a_removal(site),
    };
    passes.then(|| {
        let problem =
            format!("if `{query}` fails, nothing is removed, and the clean-up still passes");
        at(problem, check_the_status(query, site))
    })
}

fn follows_a_mention_of_quota(site: &Site) -> bool {
    let mut seeks_quota = |simple: &Simple| {
        simple.program() == Some("grep")
            && simple.arguments().any(|word| word.to_lowercase().contains("quota"))
    };
    site.enclosing().iter().any(|outer| match &outer.form {
        Form::Chain(both, true) => both[0].any_simple(&mut seeks_quota),
        Form::If(parts) => {
            parts[1].span.contains(&site.span.start) && parts[0].any_simple(&mut seeks_quota)
        }
        _ => false,
    })
}

/// Whether the site's output becomes the arguments of a removal whose failure stops nothing.
fn feeds_a_forgiven_removal(site: &Site) -> bool {
    let enclosing = site.enclosing();
    let mut users = enclosing.iter().enumerate().skip(1);
    let Some((at, user)) = users.find_map(|(at, outer)| Some((at, outer.simple()?))) else {
        return false;
    };
    if removes(user) {
        return loss(&enclosing[at..], site).is_some();
    }
    let [(list, _)] = &user.assignments[..] else { return false };
    let takes_the_list = |statement: &&Command| {
        let Form::Chain(both, false) = &statement.form else { return false };
        both[0].simple().is_some_and(|first| {
            removes(first) && first.words.iter().flat_map(Word::variables).any(|name| name == list)
        }) && loss(&[&both[0], statement], site).is_some()
    };
    let reaches_the_end = |ending: &Ending| ending.leave == Leave::End;
    site.after(enclosing[at]).iter().any(takes_the_list)
        && try_failing(site, 1, &Goal::new(&reaches_the_end)).is_some()
}

fn is_piped_into_a_removal(site: &Site) -> bool {
    // An `xargs` that does not accept an empty list runs the removal with no argument, and fails.
    let passes = |xargs: &Simple| {
        xargs.accepts_nothing() && !site.options.pipefail
            || loss(&site.enclosing(), site) == Some(Loss::Forgiven)
    };
    site.piped_into().last().and_then(Command::simple).is_some_and(|it| removes(it) && passes(it))
}
