//! `ignored-test-failure`: a test command whose exit status reaches nothing.

use super::lost_status::{Loss, loss, reads};
use super::programs::has_any;
use super::work::{Work, has_tests, is_main_work, runs_tests, work_in};
use crate::finding::{Finding, Rule};
use crate::shell::{Command, Form, Simple, Site, Word, is_short_flag};

pub(super) const LET_IT_FAIL: &str =
    "let it fail, or use the guard `run-phase --retries N` for flaky tests";

const REPORT_JUDGES: [&str; 4] = [
    "failTaskOnFailedTests: true",
    "dorny/test-reporter",
    "action-junit-report",
    "publish-unit-test-result-action",
];

pub(super) fn check(site: &Site) -> Option<Finding> {
    let (enclosing, is_found) = (site.enclosing(), is_run_by_find(site));
    let last = site.function_body().and_then(|body| body.statements().last()?.simple());
    let is_test = || match site.function_body() {
        _ if last.is_some_and(runs_tests) => true,
        Some(body) => runs_tests(site.command) && !body.any_simple(&mut keeps_score),
        None => is_found || runs_tests(site.command) || awaits_tests(site) || is_main_work(site),
    };
    // What runs on another node in the background is that node's half of a test.
    let is_remote = matches!(site.command.program(), Some("ssh" | "srun"));
    let (problem, fix) = match loss(&enclosing, site) {
        _ if site.is_opted_into => return None,
        _ if is_awaited_blindly(&enclosing, site) && (is_remote || is_test()) => (
            "`wait` returns 0 for no process id, and only the last one's status for several, so this may fail unseen",
            "wait for each process id, or use the guard `run-phase --each … --jobs N`",
        ),
        _ if is_found => {
            ("`find` drops the status of a command that ends in `;`", "end it in `+`, or use xargs")
        }
        Some(loss) if !is_test() && !is_meant_to_decide(loss, &enclosing, site) => return None,
        Some(Loss::Forgiven) if !site.later().into_iter().any(runs_them_again) => {
            ("if these tests fail, the script carries on as if they had passed", LET_IT_FAIL)
        }
        Some(Loss::Piped) => (
            "without `pipefail`, a pipe has the status of its last command, so failed tests pass",
            "add `set -o pipefail`, or use the guard `run-phase --log FILE`",
        ),
        Some(Loss::Overwritten) => (
            "`set -e` does not apply here and nothing reads the status, so the script carries on after failed tests",
            "add `|| exit 1`, or use the guard run-phase",
        ),
        _ => return None,
    };
    let finding = site.finding(Rule::IgnoredTestFailure, problem, fix);
    (!is_judged_later(&enclosing, site)).then_some(finding)
}

/// With such a command, a function reports a failure in another way than by its status.
fn keeps_score(command: &Simple) -> bool {
    let names = command.assignments.iter().map(|(name, _)| name.clone());
    let mut names = names.chain(command.words.iter().map(Word::sketch));
    !command.is_chatter()
        && names.any(|it| it == "exit" || has_any(&it.to_lowercase(), &["fail", "assert"]))
}

/// Whether the script shows that it wants the status: `$?` follows, or the command has no other use.
fn is_meant_to_decide(loss: Loss, enclosing: &[&Command], site: &Site) -> bool {
    let (command, later) = (site.command, site.later());
    let is_in = |wanted: fn(&Form) -> bool| enclosing.iter().take(3).any(|it| wanted(&it.form));
    if loss != Loss::Overwritten {
        let asks = |next: &&Command| {
            site.text_of(&next.span).lines().next().is_some_and(|line| line.contains("$?"))
                && reads(next, &["$?"], site)
        };
        let is_statement = matches!(enclosing.get(2).map(|it| &it.form), Some(Form::Block(_)));
        let is_trivial = command.is_chatter() || matches!(command.name(), Some("wait" | "kill"));
        return is_statement && !is_trivial && later.first().is_some_and(asks);
    }
    let has = |wanted: fn(&str) -> bool| command.arguments().any(wanted);
    let asserts = match command.program().unwrap_or("") {
        "grep" => has(|flag| is_short_flag(flag, &['q'])) || is_in(|it| matches!(it, Form::Not(_))),
        name if name.starts_with("python") => has(|code| has_any(code, &["assert ", "exit("])),
        name => ["diff", "cmp", "test", "[", "[["].contains(&name),
    };
    asserts
        && !is_in(|it| matches!(it, Form::Chain(..)))
        && !later.iter().filter_map(|one| one.simple()).any(Simple::fails)
}

/// `find … -exec TESTS {} \;`
fn is_run_by_find(site: &Site) -> bool {
    let text = site.text_of(&site.span);
    let run = text.split_once("-exec").and_then(|(_, rest)| work_in(rest.split_once(' ')?.1));
    site.command.program() == Some("find")
        && text.trim_end_matches(['"', '\'']).ends_with(';')
        && run == Some(Work::Tests)
}

/// `wait PID` has the status of the tests that were started in the background, unless they were killed.
fn awaits_tests(site: &Site) -> bool {
    if site.command.name() != Some("wait") || !waits_for_one(site.command, site) {
        return false;
    }
    let starts = |one: &&Command| site.text_of(&one.span).contains("$!") || one.calls("kill");
    let before = site.before();
    let at = before.iter().position(starts).unwrap_or(before.len());
    let is_job = |one: &&Command| {
        matches!(one.form, Form::Background(_) | Form::Loop { .. }) && has_tests(one)
    };
    before.get(at).is_some_and(|one| !one.calls("kill"))
        && before.iter().skip(at).take(2).any(is_job)
}

fn waits_for_one(wait: &Simple, site: &Site) -> bool {
    let is_list = |word: &Word| {
        ["[@]", "[*]", "jobs"].iter().any(|sign| site.text_of(&word.span).contains(sign))
    };
    wait.has_word("-n") || matches!(&wait.words[..], [_, id] if !is_list(id))
}

fn runs_them_again(later: &Command) -> bool {
    let repeats = |flag: &str| ["--lf", "--last-failed", "--rerun-failed"].contains(&flag);
    later.any_simple(&mut |simple| runs_tests(simple) && simple.arguments().any(repeats))
}

fn is_awaited_blindly(enclosing: &[&Command], site: &Site) -> bool {
    let Some(job) = enclosing.iter().find(|outer| matches!(outer.form, Form::Background(_))) else {
        return false;
    };
    let (later, text) = (site.after(job), site.text_of(&job.span));
    let (mut is_last, mut is_blind) = (true, false);
    // The first `wait` decides, unless the job is stopped before it.
    for one in
        later.iter().take_while(|one| one.simple().is_none_or(|it| it.name() != Some("kill")))
    {
        is_last &= !matches!(one.form, Form::Background(_));
        let mut decides = |wait: &Simple| {
            // One `wait -n` sees only the job that ends first.
            let is_partial = wait.has_word("-n") && !matches!(one.form, Form::Loop { .. });
            let is_wait = wait.name() == Some("wait") && !is_partial;
            is_blind = is_wait && !waits_for_one(wait, site) && !(is_last && wait.words.len() > 2);
            is_wait
        };
        if one.any_simple(&mut decides) {
            break;
        }
    }
    is_blind && !has_any(text, &["$?", "||", "then"])
}

/// Whether the script goes on to read the status, the output or the report of the tests.
fn is_judged_later(enclosing: &[&Command], site: &Site) -> bool {
    let later = site.later();
    let is_captured = enclosing.iter().skip(1).any(|outer| outer.simple().is_some());
    let mut stages = site.piped_into().iter().filter_map(Command::simple);
    let keeps_output = site.command.output.is_some()
        || stages.any(|stage| stage.output.is_some() || stage.program() == Some("tee"))
        || site.text_of(&site.span).contains("junit");
    let judges = |command: &&Command| {
        let searches = command.any_simple(&mut |simple| {
            simple.program().is_some_and(|name| ["grep", "xmllint", "jq"].contains(&name))
        }) || site.text_of(&command.span).contains("$(grep");
        searches
            && (command.simple().is_some()
                || command
                    .any_simple(&mut |simple| simple.fails() || !simple.assignments.is_empty()))
    };
    let is_pipe = |outer: &&&Command| matches!(outer.form, Form::Pipe(_));
    let after_pipe = enclosing.iter().find(is_pipe).map_or_else(Vec::new, |pipe| site.after(pipe));
    let uses_the_fixes = || {
        later.iter().any(|one| site.text_of(&one.span).contains("git diff"))
            || site.remembered("a fix", || site.pipeline_text().contains("create-pull-request"))
    };
    is_captured
        || site.command.has_word("pre-commit") && uses_the_fixes()
        || after_pipe.first().is_some_and(|next| reads(next, &["PIPESTATUS"], site))
        || enclosing.iter().take(3).any(|one| {
            matches!(one.form, Form::Chain(..)) && site.text_of(&one.span).contains("PIPESTATUS")
        })
        || keeps_output
            && (later.iter().any(judges)
                || site.remembered("a judge", || {
                    has_any(site.script_text(), &["xml", "junit"])
                        && judges_reports(site.pipeline_text())
                }))
}

/// Whether some step of the pipeline fails for the failures in a JUnit report.
pub(super) fn judges_reports(pipeline: &str) -> bool {
    let runs_a_checker = |line: &str| line.contains("*.xml") && line.contains("check");
    has_any(pipeline, &REPORT_JUDGES) || pipeline.lines().any(runs_a_checker)
}
