//! `failed-query-as-answer`: a failed query that is read as "no", "none" or "finished".

use super::programs::{
    GATE_TIER_CHANGES, GPU_TOOLS, SLURM, check_the_status, guard_for, has_any, is_housekeeping,
    query_at, query_of, reader_at, removes, tool_at, warns_of_failure,
};
use super::work::{has_tests_of, is_for_tests, passes_over};
use crate::finding::{Finding, Rule};
use crate::shell::{
    Branching, Cause, Command, Ending, Form, Goal, Leave, Simple, Site, Word, try_failing,
};

/// Parts of the names of variables and outputs that switch work on.
const SWITCHES: [&str; 6] = ["run", "should", "change", "test", "trigger", "relevant"];

pub(super) fn check(site: &Site) -> Option<Finding> {
    let is_captured = site.starts_substitution.is_some();
    let is_read = is_captured || site.command.output.is_some() || !site.piped_into().is_empty();
    let known = query_at(site)
        .or_else(|| collects_tests(site).then_some("pytest"))
        .or_else(|| query_in(site.function_body().filter(|_| is_captured)?));
    let reader = reader_at(site);
    let query = known.or_else(|| reader.or_else(|| tool_at(site)).filter(|_| is_read))?;
    let awaits = |next: &Simple| next.name() == Some("wait") && next.words.len() > 1;
    let is_fed =
        |it: &&Command| matches!(it.form, Form::Pipe(_)) && it.span.start < site.span.start;
    // `blind-cleanup` reports a pipe into a removal.
    if is_housekeeping(site)
        || site.enclosing().get(1).is_some_and(is_fed)
        || site.later().first().and_then(|next| next.simple()).is_some_and(awaits)
        || site.piped_into().last().and_then(Command::simple).is_some_and(removes)
    {
        return None;
    }
    let mut stages = site.piped_into().iter().chain(site.function_body());
    let mut searches = |it: &Simple| it.program().is_some_and(|name| name.ends_with("grep"));
    let is_searched = stages.any(|stage| stage.any_simple(&mut searches));
    // After a push, the changes select what is published, and not what is tested.
    let pipeline = &site.pipeline.text;
    let follows_push = || pipeline.contains("push:") && !has_any(pipeline, &["_request", "_call"]);
    let lists_changes = guard_for(query, site) == Some(GATE_TIER_CHANGES);
    (!lists_changes || !site.remembered("a push", follows_push)).then_some(())?;
    let is_slurm_probe = SLURM.contains(&query)
        && !is_captured
        && (site.command.drops_stderr || site.command.merges_stderr);
    // In these the status does not tell a failure from a "no". Elsewhere, a branch on it has seen the failure.
    let hides_status = is_searched && reader.is_none()
        || is_slurm_probe
        || known == Some("pytest")
        || query == "git" && site.command.has_word("grep");
    let counts = |cause: Cause| hides_status || cause == Cause::Output;
    let polls = |outer: &&Command| {
        let can_end =
            has_any(site.text_of(&outer.span), &["while", "until", "break", "exit 0", "return"]);
        matches!(outer.form, Form::Loop { .. }) && outer.calls("sleep") && can_end
    };
    let is_polled = site.enclosing().iter().any(polls);
    let is_count = |one: &&Command| has_any(site.text_of(&one.span), &[" -c", "wc ", "length"]);
    let counts_lines = site.enclosing().iter().take(2).any(is_count);
    let is_bypass = |Branching { taken, skipped, test }: Branching| {
        // From a plain tool, "none" is a fair answer, unless a limit expects a measured value.
        let is_limit = has_any(test, &[" bc", " -lt ", " -gt "]) && !counts_lines;
        let may_check = reader.is_none() || is_limit;
        let acts = |skipped: &Command| {
            let assigns = site.text_of(&skipped.span).contains('=');
            skipped.any_simple(&mut removes)
                || switches(skipped, true, site)
                || lists_changes && (skipped.works() || assigns)
                || is_slurm_probe && !skipped.works() && assigns
        };
        let is_output = lists_changes && (test.contains("_OUTPUT") || pipeline.contains("{ env."));
        let decides = taken.or(skipped).is_none() && (is_output || !test.contains("GITHUB_"))
            || taken.is_some_and(|taken| switches(taken, false, site))
            || skipped.is_some_and(acts);
        // Code that only has its own errors to report is a check where the script says so.
        let is_check = |it: &Command| match it.form {
            Form::Block(_) if known.is_none() && !is_for_tests(site) => {
                it.statements().iter().any(|one| one.simple().is_some() && checks(one, site))
            }
            _ => checks(it, site),
        };
        reader.is_none() && decides
            || skipped.is_some_and(|it| has_tests_of(site, it) || may_check && is_check(it))
    };
    let goal = |ending: &Ending| {
        // `skipped-tests` reports the GPU probes that exit the script.
        let is_own = is_captured || !GPU_TOOLS.contains(&query) || ending.leave == Leave::Break;
        let leaves = matches!(ending.leave, Leave::Exit | Leave::Return | Leave::Break);
        let bypasses = ending.bypassed.as_ref().is_some_and(|(_, cause)| counts(*cause))
            && !is_polled
            && matches!(ending.leave, Leave::Exit | Leave::Return | Leave::End);
        // For a probe of a server, the failure is the answer.
        let ends_a_wait = is_polled
            && !["curl", "wget", "ssh"].contains(&query)
            && ending.leave == Leave::Break
            && ending.at.contains(&site.span.start);
        let is_decided = ending.cause.is_some_and(counts);
        let answers = known.is_some() && (leaves && is_decided || ends_a_wait);
        let matters =
            |it: &Command| reader.is_none() && (checks(it, site) || it.any_simple(&mut removes));
        is_own
            && !warns_of_failure(&ending.said)
            && (bypasses || answers || is_decided && passes_over(site, ending, matters))
    };
    let ending = try_failing(site, 1, &Goal { is_bypass: Some(&is_bypass), ..Goal::new(&goal) })?;
    let (at, effect) = match ending.bypassed {
        _ if ending.leave == Leave::Break => (ending.at, "stops waiting as if it had finished"),
        Some((at, _)) => (at, "treats the failure as \"none\", and skips its work or its check"),
        None => (ending.at, "treats the failure as an answer, and reports success"),
    };
    Some(Finding::new(
        Rule::FailedQueryAsAnswer,
        site.spot(site.starts_substitution.clone().unwrap_or(site.span.clone())),
        format!("if `{query}` fails, line {} {effect}", site.spot(at).line),
        check_the_status(query, site),
    ))
}

/// The first query in a function, whose output is taken to depend on it.
fn query_in(body: &Command) -> Option<&'static str> {
    let mut inner = body.children().into_iter().chain(body.substitutions());
    body.simple().and_then(query_of).or_else(|| inner.find_map(query_in))
}

/// `pytest --collect-only`, whose arguments may be in a variable that says so.
fn collects_tests(site: &Site) -> bool {
    site.command.program().is_some_and(|name| name.starts_with("py") || name == "uv")
        && has_any(&site.text_of(&site.span).to_lowercase(), &["--collect", "--co ", "{collect"])
}

/// Whether this branch or loop can fail the step.
fn checks(skipped: &Command, site: &Site) -> bool {
    let raises = |(name, value): &(String, Word)| {
        let is_raised = !matches!(value.literal(), Some("" | "0" | "false"));
        let is_counter = has_any(&name.to_lowercase(), &["fail", "error"]);
        is_counter && is_raised && value.substitutions().is_empty()
    };
    let fails = |it: &Simple| it.fails() && (it.name() != Some("return") || is_for_tests(site));
    skipped.any_simple(&mut |it| fails(it) || it.assignments.iter().any(raises))
}

/// Whether it sets a variable or a step output such as `run_tests` to this value.
fn switches(branch: &Command, to: bool, site: &Site) -> bool {
    let is_switch = |(name, value): (&str, &str)| {
        let (name, is_skip) = (name.to_lowercase(), name.to_lowercase().contains("skip"));
        value == (to != is_skip).to_string()
            && (is_skip || has_any(&name, &SWITCHES))
            && !has_any(&name, &["running", "runner"])
    };
    branch.any_simple(&mut |simple| {
        let assigned = simple.assignments.iter().filter(|_| to);
        let assigned = assigned.map(|(name, value)| format!("{name}={}", value.sketch()));
        let printed = simple.words.iter().map(|word| site.spelling(word));
        let handed_on = printed.filter(|it| simple.output.is_some() || it.contains("setvariable"));
        assigned.chain(handed_on).any(|it| it.rsplit_once(['=', ']']).is_some_and(is_switch))
    })
}
