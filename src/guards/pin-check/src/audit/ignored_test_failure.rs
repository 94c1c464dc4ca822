//! `ignored-test-failure`: a test command whose exit status reaches nothing.

use super::forgiveness::{is_forgiven, records};
use super::programs::{has_any, has_tests, is_test_line, mentions, mentions_tests, runs_tests};
use super::rule::{Audit, Subject};
use crate::finding::{Finding, Rule};
use crate::pipeline::github_steps;
use crate::shell::{Command, Form, Simple, Site, Word};
use crate::yaml::Node;

const LET_IT_FAIL: &str = "let it fail, or use the guard `run-phase --retries N` for flaky tests";

/// These pass their input on, and succeed whatever it says.
const PASS_THROUGH: [&str; 9] = ["tee", "tail", "head", "cat", "sed", "ts", "cut", "tr", "sort"];

const REPORT_JUDGES: [&str; 4] = [
    "failTaskOnFailedTests: true",
    "dorny/test-reporter",
    "action-junit-report",
    "publish-unit-test-result-action",
];

pub(super) struct IgnoredTestFailure;

impl Audit for IgnoredTestFailure {
    fn may_apply(&self, script: &str) -> bool {
        has_any(script, &["|", "&", "then", "set +", "-exec"]) && mentions_tests(script)
            || script.contains("wait") && mentions(script, &["ssh", "srun"])
    }

    fn workflow(&self, workflow: &Subject) -> Vec<Finding> {
        let forgiven = |step: &Node| {
            let flag = step.get("continue-on-error").scalar().filter(|flag| flag.text == "true")?;
            let script = step.get("run").text()?;
            let (text, id) = (&workflow.source.text, step.get("id").text());
            let is_judged = id.is_some_and(|id| text.contains(&format!("steps.{id}.")))
                || script.contains("junit") && judges_reports(text);
            let problem = "if these tests fail, the job carries on as if they had passed";
            (!is_judged && script.lines().any(|line| is_test_line([line].into_iter()))).then(|| {
                Finding::new(Rule::IgnoredTestFailure, workflow.spot(flag), problem, LET_IT_FAIL)
            })
        };
        workflow.jobs().flat_map(github_steps).filter_map(forgiven).collect()
    }

    fn command(&self, site: &Site) -> Option<Finding> {
        let last = site.function_body().and_then(|body| body.statements().last()?.simple());
        let is_found = is_run_by_find(site);
        let is_test = is_found || runs_tests(last.unwrap_or(site.command)) || awaits_tests(site);
        // What runs on another node in the background is that node's half of a test.
        let is_remote = matches!(site.command.program(), Some("ssh" | "srun"));
        if !is_test && !is_remote || site.is_opted_into {
            return None;
        }
        let enclosing = site.enclosing();
        let (problem, fix) = if is_awaited_blindly(&enclosing, site) {
            (
                "`wait` returns 0 for no process id, and only the last one's status for several, so this may fail unseen",
                "wait for each process id, or use the guard `run-phase --each … --jobs N`",
            )
        } else if !is_test {
            return None;
        } else if is_found {
            ("`find` drops the status of a command that ends in `;`", "end it in `+`, or use xargs")
        } else if is_forgiven(&enclosing) && !site.later().into_iter().any(runs_them_again) {
            ("if these tests fail, the script carries on as if they had passed", LET_IT_FAIL)
        } else if loses_status_in_pipe(&enclosing, site) {
            (
                "without `pipefail`, a pipe has the status of its last command, so failed tests pass",
                "add `set -o pipefail`, or use the guard `run-phase --log FILE`",
            )
        } else if is_overwritten(&enclosing, site) {
            (
                "`set -e` does not apply here and nothing reads the status, so the script carries on after failed tests",
                "add `|| exit 1`, or use the guard run-phase",
            )
        } else {
            return None;
        };
        let finding = site.finding(Rule::IgnoredTestFailure, problem, fix);
        (!is_judged_later(&enclosing, site)).then_some(finding)
    }
}

/// `find … -exec TESTS {} \;`
fn is_run_by_find(site: &Site) -> bool {
    let words = site.command.words.iter().map(|word| word.literal().unwrap_or("$"));
    site.command.program() == Some("find")
        && matches!(words.clone().next_back(), Some(";" | "\\;"))
        && is_test_line(words.skip_while(|word| !word.starts_with("-exec")).skip(1))
}

/// Whether it uses one of these variables, other than in a message for the log.
fn reads(command: &Command, variables: &[&str], site: &Site) -> bool {
    let text = site.text_of(&command.span);
    let is_message = |it: &Simple| {
        let is_sentence = it.name() == Some("echo") && text.split_whitespace().count() > 2;
        is_sentence && it.output.is_none() && !has_any(text, &["##vso[task.", "::set-", "$("])
    };
    has_any(text, variables) && !command.simple().is_some_and(is_message)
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

/// Whether a later command replaces the status before anything has looked at it.
fn is_overwritten(enclosing: &[&Command], site: &Site) -> bool {
    let reads_status = |next: &Command| {
        let leaves =
            |it: &Simple| matches!(it.name(), Some("exit" | "return")) && !it.has_word("0");
        next.simple().is_some_and(leaves) || reads(next, &["$?", "PIPESTATUS", "ERRORLEVEL"], site)
    };
    let mut is_fatal = site.options.errexit;
    let is_replaced = enclosing.windows(2).find_map(|pair| {
        let is_inner = |one: &Command| std::ptr::eq(one, pair[0]);
        match &pair[1].form {
            Form::Chain(both, true) if is_inner(&both[0]) => {
                // `-e` spares all but the last command of an `&&` list.
                is_fatal = false;
                (records(&both[1]) && !has_tests(&both[1])).then_some(false)
            }
            Form::Subshell(_) => {
                is_fatal = site.options.errexit;
                None
            }
            Form::Block(all) => {
                let next = all.partition_point(|one| one.span.start <= pair[0].span.start);
                Some(!reads_status(all.get(next)?))
            }
            Form::Loop { body, variable, .. } if is_inner(body) => variable.as_ref().map(|_| true),
            Form::If(parts) if !is_inner(&parts[0]) => None,
            Form::Chain(_, true) | Form::Case { .. } | Form::Pipe(_) => None,
            _ => Some(false),
        }
    });
    is_replaced == Some(true)
        && !is_fatal
        && !site.remembered("a trap", || mentions(site.script_text(), &["ERR"]))
}

fn runs_them_again(later: &Command) -> bool {
    has_tests(later)
        && later.any_simple(&mut |simple| {
            ["--lf", "--last-failed", "--rerun-failed"].iter().any(|flag| simple.has_word(flag))
        })
}

fn loses_status_in_pipe(enclosing: &[&Command], site: &Site) -> bool {
    let is_group = |outer: &&&Command| {
        matches!(outer.form, Form::Block(_) | Form::Subshell(_) | Form::Chain(_, true))
    };
    let Some(Form::Pipe(stages)) =
        enclosing.iter().skip(1).find(|outer| !is_group(outer)).map(|outer| &outer.form)
    else {
        return false;
    };
    let passes_on = |last: &Simple| match last.program() {
        Some("grep") => last.has_word("-v"),
        name => name.is_some_and(|name| PASS_THROUGH.contains(&name)),
    };
    !site.options.pipefail && stages.last().and_then(Command::simple).is_some_and(passes_on)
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
            let is_wait = wait.name() == Some("wait");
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
    is_captured
        || site.command.has_word("pre-commit")
            && later.iter().any(|one| site.text_of(&one.span).contains("git diff"))
        || after_pipe.first().is_some_and(|next| reads(next, &["PIPESTATUS"], site))
        || enclosing.iter().take(3).any(|one| {
            matches!(one.form, Form::Chain(..)) && site.text_of(&one.span).contains("PIPESTATUS")
        })
        || keeps_output
            && (later.iter().any(judges)
                || site.remembered("a judge", || judges_reports(site.pipeline_text())))
}

/// Whether some step of the pipeline fails for the failures in a JUnit report.
fn judges_reports(pipeline: &str) -> bool {
    let runs_a_checker = |line: &str| line.contains("*.xml") && line.contains("check");
    has_any(pipeline, &REPORT_JUDGES) || pipeline.lines().any(runs_a_checker)
}
