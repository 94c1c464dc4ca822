//! `ignored-test-failure`: a test command whose exit status reaches nothing.

use super::hidden_query_error::is_statement;
use super::lost_status::is_lost;
use super::programs::{has_any, is_excused, mentions};
use super::work::{
    Work, file_name, has_tests, has_work, is_for_tests, is_main_work, purpose, runs_tests, work_in,
};
use crate::finding::{Finding, Rule};
use crate::shell::{Command, Form, Simple, Site, Word, is_launcher, is_short_flag};

pub(super) const LET_IT_FAIL: &str =
    "let it fail, or use the guard `run-phase --retries N` for flaky tests";

const REPORT_JUDGES: [&str; 4] = [
    "failTaskOnFailedTests: true",
    "dorny/test-reporter",
    "action-junit-report",
    "publish-unit-test-result-action",
];

pub(super) fn check(site: &Site) -> Option<Finding> {
    let enclosing = site.enclosing();
    let is_in = |wanted: fn(&Form) -> bool| enclosing.iter().any(|it| wanted(&it.form));
    let is_test = || match site.function_body() {
        Some(body) => {
            (runs_tests(site.command) || body.statements().last().is_some_and(has_tests))
                && purpose(site.command.name().unwrap_or(""), true).is_some()
                && !body.any_simple(&mut keeps_score)
        }
        None => runs_tests(site.command) || is_main_work(site),
    };
    let is_job = is_in(|it| matches!(it, Form::Background(_)));
    // What runs on another node in the background is that node's half of a test.
    let is_half = is_job && matches!(site.command.program(), Some("ssh" | "srun"));
    let is_asserted = asserts(&enclosing, site);
    let failure = i64::from(!(is_asserted && is_in(|it| matches!(it, Form::Not(_)))));
    let (problem, fix) = match () {
        _ if site.is_opted_into && has_any(site.script_text(), &["ALLOW", "allow"]) => return None,
        _ if enclosing.iter().skip(1).any(|it| it.simple().is_some()) => return None,
        _ if is_run_by_find(site) => {
            ("`find` drops the status of a command that ends in `;`", "end it in `+`, or use xargs")
        }
        _ if only_complains(&enclosing, site) => {
            ("this reports a failure, and the step still passes", "add `exit 1`")
        }
        _ if is_asked_too_late(&enclosing, site) => {
            ("the `$?` that follows is not the status of the work", "read it before anything else")
        }
        _ if site.options.errexit && is_statement(site, 0) => return None,
        _ if !(is_asserted || is_half || is_test()) || !is_lost(site, failure) => return None,
        // What nobody waits for is a server.
        _ if is_job && !site.later().iter().any(|it| it.calls("wait")) => return None,
        _ if is_job => (
            "`wait` returns 0 for no process id, and only the last one's status for several, so this may fail unseen",
            "wait for each process id, or use the guard `run-phase --each … --jobs N`",
        ),
        _ if !site.options.pipefail && is_in(|it| matches!(it, Form::Pipe(_))) => (
            "without `pipefail`, a pipe has the status of its last command, so failed tests pass",
            "add `set -o pipefail`, or use the guard `run-phase --log FILE`",
        ),
        _ if !site.options.errexit && !is_in(|it| matches!(it, Form::Chain(_, false))) => (
            "`set -e` does not apply here and nothing reads the status, so the script carries on after failed tests",
            "add `|| exit 1`, or use the guard run-phase",
        ),
        _ => ("if these tests fail, the script carries on as if they had passed", LET_IT_FAIL),
    };
    let is_meant = is_judged_later(site) || is_excused(site.title, site.script_text(), &site.span);
    (!is_meant).then(|| site.finding(Rule::IgnoredTestFailure, problem, fix))
}

/// Whether it announces a failure in a branch of a check, after which nothing can fail for it.
fn only_complains(enclosing: &[&Command], site: &Site) -> bool {
    let [_, branch, choice, ..] = enclosing else { return false };
    let mut acts = |it: &Simple| it.fails() || it.records() || !it.assignments.is_empty();
    let decides = |it: &Command| it.any_simple(&mut acts) || has_tests(it);
    site.command.name() == Some("echo")
        && has_any(
            site.text_of(&site.span),
            &["::error", "FAILED", "FAIL:", "ERROR", "Error:", "❌"],
        )
        && matches!(choice.form, Form::If(_) | Form::Case { .. })
        && is_for_tests(site)
        && site.ends_the_script()
        && !(site.command.output.is_some() || branch.works())
        && !site.later().into_iter().chain([*choice]).any(decides)
}

/// Whether the next statement judges `$?`, which an `echo`, a `tee` or `|| true` has replaced.
fn is_asked_too_late(enclosing: &[&Command], site: &Site) -> bool {
    let [_, outer, ..] = enclosing else { return false };
    let is_replaced = match &outer.form {
        Form::Block(_) => site.command.name() == Some("echo") && !site.options.errexit,
        _ if outer.span.start < site.span.start || site.command.is_chatter() => false,
        Form::Pipe(all) => !site.options.pipefail && all.last().is_some_and(|it| it.calls("tee")),
        Form::Chain(both, false) => both[1].calls("true") && !both[0].calls("wait"),
        _ => false,
    };
    let asks = |next: &&Command| {
        let line = site.text_of(&next.span).lines().next().unwrap_or("");
        let may_judge = line.starts_with("if") || !site.command.is_chatter();
        may_judge && line.contains("$?") && !line.starts_with("echo")
    };
    is_replaced && site.later().first().is_some_and(asks)
}

/// With such a command, a function reports a failure in another way than by its status.
fn keeps_score(command: &Simple) -> bool {
    let names = command.assignments.iter().map(|(name, _)| name.clone());
    let mut names = names.chain(command.words.iter().map(Word::sketch));
    !command.is_chatter()
        && names.any(|it| it == "exit" || has_any(&it.to_lowercase(), &["fail", "assert"]))
}

/// Whether the command stands alone, and has no other use than its status.
fn asserts(enclosing: &[&Command], site: &Site) -> bool {
    let has = |wanted: fn(&str) -> bool| site.command.arguments().any(wanted);
    let is_negated = matches!(enclosing.get(1).map(|it| &it.form), Some(Form::Not(_)));
    let only_judges = match site.command.program().unwrap_or("") {
        "grep" => has(|flag| is_short_flag(flag, &['q'])) || is_negated,
        name if name.starts_with("python") => has(|code| has_any(code, &["assert ", "exit("])),
        // Work whose precondition does not hold fails by itself.
        "test" | "[" | "[[" => !site.later().into_iter().any(has_work),
        name => ["diff", "cmp"].contains(&name),
    };
    only_judges && is_statement(site, usize::from(is_negated))
}

/// `find … -exec TESTS {} \;`
fn is_run_by_find(site: &Site) -> bool {
    let text = site.text_of(&site.span);
    let run = text.split_once("-exec").and_then(|(_, rest)| work_in(rest.split_once(' ')?.1));
    site.command.program() == Some("find")
        && site.command.arguments().any(|word| word == ";" || word == "\\;")
        && run == Some(Work::Tests)
}

/// Whether the tests run again, or their report, their fixes or what else they leave is used.
fn is_judged_later(site: &Site) -> bool {
    let (later, pipeline) = (site.later(), &site.pipeline.text);
    let follows = |words: &[&str]| later.iter().any(|it| mentions(site.text_of(&it.span), words));
    let uses_the_fixes = || {
        follows(&["git diff"])
            || site.remembered("a fix", || pipeline.contains("create-pull-request"))
    };
    let is_result = |pair: &[Word]| {
        pair[0].sketch().starts_with("--output") && follows(&[site.text_of(&pair[1].span)])
    };
    let is_launched =
        site.command.output.is_some() && site.command.program().is_some_and(is_launcher);
    // Its log, or the words that announce its success.
    let users = site.piped_into().iter().chain(later.first().copied()).filter_map(Command::simple);
    let mut traces =
        users.filter(|it| it.is_chatter() || it.has_word("tee")).filter_map(|it| it.words.last());
    let is_sought = |trace: &Word| {
        let trace = file_name(site.text_of(&trace.span)).trim_matches(['"', '\'']);
        let judges =
            |line: &str| line.contains("grep") && has_any(line, &["if ", " -q", " -c", "wc "]);
        let search = || pipeline.lines().any(|line| line.contains(trace) && judges(line));
        trace.contains('.') && site.remembered(trace, search)
    };
    site.command.has_word("pre-commit") && uses_the_fixes()
        || follows(&["--lf", "--last-failed", "--rerun-failed"])
        || site.command.words.windows(2).any(is_result)
        || is_launched && later.iter().any(|it| it.any_simple(&mut Simple::fails))
        || traces.any(is_sought)
        || site.remembered("a judge", || judges_reports(pipeline))
            && has_any(site.text_of(&site.span), &["xml", "junit"])
}

/// Whether some step of the pipeline fails for the failures in a JUnit report.
pub(super) fn judges_reports(pipeline: &str) -> bool {
    let runs_a_checker = |line: &str| line.contains("*.xml") && line.contains("check");
    has_any(pipeline, &REPORT_JUDGES) || pipeline.lines().any(runs_a_checker)
}
