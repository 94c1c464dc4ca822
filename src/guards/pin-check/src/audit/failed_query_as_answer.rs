//! `failed-query-as-answer`: a failed query that is read as "no", "none" or "finished".

use super::programs::{
    GATE_TIER_CHANGES, GPU_TOOLS, SLURM, check_the_status, guard_for, has_any, has_tests,
    mentions_query, mentions_tests, query_at, removes, tool_at, warns_of_failure,
};
use super::rule::Audit;
use crate::finding::{Finding, Rule};
use crate::shell::{
    Branching, Cause, Command, Ending, Form, Goal, Leave, Simple, Site, try_failing,
};

/// Parts of the names of variables and outputs that switch work on.
const SWITCHES: [&str; 6] = ["run", "should", "change", "test", "trigger", "relevant"];

pub(super) struct FailedQueryAsAnswer;

impl Audit for FailedQueryAsAnswer {
    fn may_apply(&self, script: &str) -> bool {
        has_any(script, &["$(", "`", "<(", "grep", "while", "scontrol", "sinfo", " -s "])
            && has_any(script, &["then", "do\n", "do ", "&&", "||", "--name-only", "exit $"])
            && (has_any(script, &["exit 1", "exit $", "return "])
                || mentions_query(script)
                || mentions_tests(script))
            || has_any(script, &["collect", "--co"])
                && has_any(script, &["exit", "return", "pytest"])
    }

    fn command(&self, site: &Site) -> Option<Finding> {
        let known = query_at(site).or_else(|| collects_tests(site).then_some("pytest"));
        let query = known.or_else(|| tool_at(site))?;
        let is_captured = site.starts_substitution.is_some();
        if site
            .later()
            .first()
            .and_then(|next| next.simple())
            .is_some_and(|next| next.name() == Some("wait") && next.words.len() > 1)
        {
            return None;
        }
        let mut stages = site.piped_into().iter().chain(site.function_body());
        let is_searched = stages.any(|stage| {
            stage.any_simple(&mut |simple| {
                simple.program().is_some_and(|name| name.ends_with("grep"))
            })
        });
        let lists_changes = guard_for(query, site) == Some(GATE_TIER_CHANGES);
        let is_slurm_probe = SLURM.contains(&query)
            && !is_captured
            && (site.command.drops_stderr || site.command.merges_stderr);
        // In these the status does not tell a failure from a "no". Elsewhere, a branch on it has seen the failure.
        let hides_status = is_searched
            || is_slurm_probe
            || known == Some("pytest")
            || query == "git" && site.command.has_word("grep");
        let counts = |cause: Cause| hides_status || cause == Cause::Output;
        let is_polled = site
            .enclosing()
            .iter()
            .any(|outer| matches!(outer.form, Form::Loop { .. }) && outer.calls("sleep"));
        let is_bypass = |Branching { taken, skipped }: Branching| {
            if known.is_none() {
                return skipped.is_some_and(checks);
            }
            lists_changes && taken.or(skipped).is_none()
                || taken.is_some_and(|taken| switches(taken, false, site))
                || skipped.is_some_and(|skipped| {
                    matters(skipped, site)
                        || lists_changes && works(skipped)
                        || is_slurm_probe && only_assigns(skipped)
                })
        };
        let precedes_tests = |ending: &Ending| {
            let mut later = site.later().into_iter().filter(|one| one.span.start >= ending.at.end);
            ending.leave != Leave::Break && later.any(has_tests)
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
            let answers = leaves && ending.cause.is_some_and(counts) || ends_a_wait;
            is_own
                && !warns_of_failure(&ending.said)
                && (bypasses || answers && (known.is_some() || precedes_tests(ending)))
        };
        let ending =
            try_failing(site, 1, &Goal { is_bypass: Some(&is_bypass), ..Goal::new(&goal) })?;
        let (at, effect) = match ending.bypassed {
            _ if ending.leave == Leave::Break => (ending.at, "stops waiting as if it had finished"),
            Some((at, _)) => {
                (at, "treats the failure as \"none\", and skips its work or its check")
            }
            None => (ending.at, "treats the failure as an answer, and reports success"),
        };
        Some(Finding::new(
            Rule::FailedQueryAsAnswer,
            site.spot(site.starts_substitution.clone().unwrap_or(site.span.clone())),
            format!("if `{query}` fails, line {} {effect}", site.spot(at).line),
            check_the_status(query, site),
        ))
    }
}

/// `pytest --collect-only`, whose arguments may be in a variable that says so.
fn collects_tests(site: &Site) -> bool {
    let words = &site.command.words;
    let is_python =
        site.command.program().is_some_and(|name| name.starts_with("py") || name == "uv");
    is_python
        && words.iter().any(|word| {
            site.spelling(word).split(' ').any(|flag| ["--collect-only", "--co"].contains(&flag))
                || word.variables().any(|name| name.to_lowercase().starts_with("collect"))
        })
}

fn works(branch: &Command) -> bool {
    branch.any_simple(&mut |simple| {
        let is_builtin =
            matches!(simple.name(), Some("exit" | "return" | "break" | "continue" | "read"));
        !(simple.words.is_empty()
            || simple.is_chatter()
            || simple.is_test()
            || simple.is_declaration()
            || is_builtin)
    })
}

fn only_assigns(branch: &Command) -> bool {
    let all = branch.statements();
    !all.is_empty()
        && all.iter().all(|one| one.simple().is_some_and(|simple| simple.words.is_empty()))
}

/// Whether passing over this branch or loop can turn a red run green, or leave something running.
fn matters(skipped: &Command, site: &Site) -> bool {
    checks(skipped) || skipped.any_simple(&mut removes) || switches(skipped, true, site)
}

/// Whether this branch or loop runs tests, or is there to fail the step.
fn checks(skipped: &Command) -> bool {
    let marks_failure = |simple: &Simple| {
        let is_flag =
            |name: &str| ["fail", "error"].iter().any(|word| name.to_lowercase().contains(word));
        simple
            .assignments
            .iter()
            .any(|(name, value)| is_flag(name) && matches!(value.literal(), Some("1" | "true")))
    };
    let fails = |simple: &Simple| {
        simple.name() != Some("return") && simple.fails() || marks_failure(simple)
    };
    let is_check = match skipped.form {
        Form::Loop { .. } => skipped.any_simple(&mut |simple| fails(simple)),
        _ => skipped.statements().iter().filter_map(Command::simple).any(fails),
    };
    is_check || has_tests(skipped)
}

/// Whether it sets a variable or a step output such as `run_tests` to this value.
fn switches(branch: &Command, to: bool, site: &Site) -> bool {
    let is_switch = |name: &str, value: &str| {
        let name = name.to_lowercase();
        let is_on = if name.contains("skip") { !to } else { to };
        value == is_on.to_string()
            && (name.contains("skip") || has_any(&name, &SWITCHES))
            && !name.contains("running")
            && !name.contains("runner")
    };
    branch.any_simple(&mut |simple| {
        let mut printed = simple.words.iter().skip(1).map(|word| site.spelling(word));
        simple
            .assignments
            .iter()
            .any(|(name, value)| to && value.literal().is_some_and(|value| is_switch(name, value)))
            || simple.name() == Some("echo")
                && printed.any(|text| {
                    let on_azure =
                        text.split_once("variable=").and_then(|(_, rest)| rest.split_once(']'));
                    let pair =
                        on_azure.or(text.split_once('=').filter(|_| simple.output.is_some()));
                    pair.is_some_and(|(name, value)| is_switch(name, value))
                })
    })
}
