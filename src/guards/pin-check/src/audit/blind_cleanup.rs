//! `blind-cleanup`: a clean-up that passes when it could not list, or deletes on a guess.

use super::lost_status::is_lost;
use super::programs::{check_the_status, is_housekeeping, query_at, removes};
use crate::finding::{Finding, Rule};
use crate::shell::{Command, Ending, Form, Goal, Leave, Simple, Site, try_failing};

pub(super) fn check(site: &Site) -> Option<Finding> {
    let at = |problem: String, fix: String| site.finding(Rule::BlindCleanup, problem, fix);
    if removes(site.command) && follows_a_mention_of_quota(site) {
        let problem =
            "this deletes resources whenever the word \"quota\" is printed, whichever quota it is";
        let fix = "use the guard reclaim-gpu-quota, which deletes only after a confirmed core-quota error";
        return Some(at(problem.to_owned(), fix.to_owned()));
    }
    // A container that is left over under a known name stops the next one from starting.
    let is_named = site.text_of(&site.span).contains("name=");
    let query = query_at(site).filter(|_| !is_named && !is_housekeeping(site))?;
    let passes = feeds_a_forgiven_removal(site);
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

/// Whether the site's output becomes the arguments of a removal that passes without any.
fn feeds_a_forgiven_removal(site: &Site) -> bool {
    let is_forgiven = |removal: &Command| {
        site.moved_to(removal).is_some_and(|there| removes(there.command) && is_lost(&there, 1))
    };
    let enclosing = site.enclosing();
    let Some(user) = enclosing.iter().skip(1).find(|outer| outer.simple().is_some()) else {
        // An `xargs` that does not accept an empty list runs the removal with no argument, and fails.
        let xargs = site.piped_into().last();
        let is_idle = |it: &Simple| removes(it) && it.accepts_nothing() && !site.options.pipefail;
        return xargs.is_some_and(|it| it.simple().is_some_and(is_idle) || is_forgiven(it));
    };
    let Some([(list, _)]) = user.simple().map(|it| &it.assignments[..]) else {
        return is_forgiven(user);
    };
    let takes_the_list = |statement: &&Command| {
        let Form::Chain(both, false) = &statement.form else { return false };
        let text = site.text_of(&both[0].span).replace('{', "");
        text.contains(&format!(" ${list}")) && is_forgiven(&both[0])
    };
    let reaches_the_end = |ending: &Ending| ending.leave == Leave::End;
    site.after(user).iter().any(takes_the_list)
        && try_failing(site, 1, &Goal::new(&reaches_the_end)).is_some()
}
