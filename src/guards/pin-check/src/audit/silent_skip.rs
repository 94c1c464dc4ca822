//! `silent-skip`: a missing tool, or pytest's exit 5, turned into success.

use super::programs::{has_any, is_probe};
use super::work::{file_name, has_tests};
use crate::finding::{Finding, Rule};
use crate::shell::{
    Branching, Command, Ending, Goal, JOB_LAUNCHERS, Leave, Simple, Site, Word, try_failing,
};

/// pytest collected no test.
const NO_TESTS: i64 = 5;

pub(super) fn check(site: &Site) -> Option<Finding> {
    let is_only_probes = |it: &Command| it.works() && !it.any_simple(&mut |it| !is_probe(it));
    if site.is_opted_into {
        None
    } else if runs_pytest(site.command) {
        forgiven_exit(site, Rule::SilentSkip, None)
    } else if is_probe(site.command)
        || site.function_body().and_then(Command::only_work).is_some_and(is_only_probes)
    {
        missing_tool(site)
    } else {
        None
    }
}

fn missing_tool(site: &Site) -> Option<Finding> {
    let is_optional = |ending: &Ending| {
        let mut launches =
            |simple: &Simple| simple.program().is_some_and(|name| JOB_LAUNCHERS.contains(&name));
        has_any(&ending.said, &["warn", "optional", "monitor"])
            && !site.later().into_iter().any(|one| has_tests(one) || one.any_simple(&mut launches))
    };
    let goal = |ending: &Ending| {
        ending.cause.is_some()
            && !is_optional(ending)
            && (ending.leave == Leave::Exit
                || ending.leave == Leave::Return && ending.said.contains("skip"))
    };
    let ending = try_failing(site, 1, &Goal::new(&goal))?;
    Some(site.finding(
        Rule::SilentSkip,
        format!(
            "if this finds nothing, line {} skips the work and reports success",
            site.spot(ending.at).line
        ),
        "fail there, or use the guard `gate-tier require`, which skips only where that is allowed",
    ))
}

/// `is_bypass` makes the trial thorough.
pub(super) fn forgiven_exit(
    site: &Site,
    rule: Rule,
    is_bypass: Option<&dyn Fn(Branching) -> bool>,
) -> Option<Finding> {
    let goal = |ending: &Ending| ending.compared.is_some() && ending.leave != Leave::Break;
    let ending = try_failing(site, NO_TESTS, &Goal { is_bypass, ..Goal::new(&goal) })?;
    Some(Finding::new(
        rule,
        site.spot(ending.compared?),
        "pytest exits 5 when it ran no test, and this turns that into success",
        "let it fail, or run pytest under the guard run-phase, which tells an empty run from a pass",
    ))
}

pub(super) fn runs_pytest(command: &Simple) -> bool {
    let is_pytest = |word: &Word| ["pytest", "py.test"].contains(&file_name(&word.sketch()));
    let only_names_it = ["echo", "install", "command", "which", "type", "hash"];
    command.words.iter().any(is_pytest) && !only_names_it.iter().any(|word| command.has_word(word))
}
