//! `skipped-tests`: tests that are left out on a runner whose GPU, tool or file is missing.

use super::programs::{
    GPU_TOOLS, has_any, has_tests, is_probe, mentions, mentions_tests, runs_tests,
};
use super::rule::Audit;
use super::silent_skip::{forgiven_exit, runs_pytest};
use crate::finding::{Finding, Rule};
use crate::shell::{Branching, Command, Ending, Form, Goal, Leave, Simple, Site, try_failing};

const DEVICE_QUESTIONS: [&str; 2] = ["is_available()", "device_count()"];
const FILE_TESTS: [&str; 4] = [" -f ", " -x ", " -d ", " -e "];
const DEVICES: [&str; 2] = ["/dev/nvidia", "/dev/kfd"];

pub(super) struct SkippedTests;

impl Audit for SkippedTests {
    fn may_apply(&self, script: &str) -> bool {
        let asks_gpu =
            [&GPU_TOOLS[..], &DEVICE_QUESTIONS, &DEVICES].iter().any(|it| has_any(script, it));
        let probes = has_any(script, &["command -", "which "]) || has_any(script, &FILE_TESTS);
        let has_work = || mentions_tests(script) || has_any(script, &["skip", "Skip", "SKIP"]);
        (asks_gpu || probes && has_work()) && has_any(script, &["then", "&&", "||"])
            || script.contains("$?") && mentions(script, &["5"])
    }

    fn command(&self, site: &Site) -> Option<Finding> {
        if site.is_opted_into {
            return None;
        }
        let is_indirect = site
            .command
            .unwrapped()
            .first()
            .is_some_and(|first| matches!(first.literal(), None | Some("eval")));
        if is_indirect
            || runs_pytest(site.command)
            || site.text_of(&site.span).contains("pytest ") && runs_tests(site.command)
        {
            return forgiven_exit(site, Rule::SkippedTests, Some(&|_| false));
        }
        let wrapped =
            site.function_body().and_then(Command::only_work).and_then(Command::first_simple);
        let asks_gpu =
            site.starts_substitution.is_none() && asks_for_gpu(wrapped.unwrap_or(site.command));
        let asks_file = !asks_gpu && asks_for_file(site);
        if !asks_gpu && !asks_file && !is_probe(wrapped.unwrap_or(site.command)) {
            return None;
        }
        let guards_tests = |ending: &Ending| {
            let name = site.file_name().unwrap_or("").to_lowercase();
            name.contains("test")
                || name.contains("bench")
                || ending.said.contains("test")
                || site
                    .later()
                    .into_iter()
                    .any(|one| has_tests(one) || one.any_simple(&mut runs_script))
        };
        let goal = |ending: &Ending| match ending.leave {
            Leave::Break => false,
            _ if ending.bypassed.is_some() => true,
            Leave::Exit | Leave::Return | Leave::Continue
                if asks_file && ending.cause.is_some() =>
            {
                let is_passed_over =
                    |one: &Command| one.span.start >= ending.at.end && has_tests(one);
                let enclosing = site.enclosing();
                let round = enclosing.iter().find(|outer| matches!(outer.form, Form::Loop { .. }));
                let is_left = |one: &&Command| {
                    ending.leave != Leave::Continue || round.is_some_and(|it| it.holds(one))
                };
                site.later().into_iter().filter(is_left).any(is_passed_over)
            }
            Leave::Continue => false,
            Leave::Exit => asks_gpu && ending.cause.is_some() && guards_tests(ending),
            _ => {
                asks_gpu
                    && ending.cause.is_some()
                    && ending.said.contains("skip")
                    && guards_tests(ending)
            }
        };
        let is_bypass = |Branching { taken, skipped }: Branching| {
            skipped.is_some_and(has_tests)
                || taken
                    .is_some_and(|taken| admits_a_skip(&site.text_of(&taken.span).to_lowercase()))
        };
        // `[ ! -e /dev/kfd ]` succeeds where the device is missing.
        let status = i64::from(!(site.command.is_test() && site.command.has_word("!")));
        let ending =
            try_failing(site, status, &Goal { is_bypass: Some(&is_bypass), ..Goal::new(&goal) })?;
        let line = site.spot(ending.bypassed.map_or(ending.at, |(at, _)| at)).line;
        let require = |flag| {
            format!(
                "or use the guard `gate-tier require {flag}`, which skips only where that is allowed"
            )
        };
        let (cause, advice) = match (asks_gpu, asks_file) {
            (true, _) => ("the driver does not answer", require("--gpus")),
            (_, true) => ("this file is missing", "so that a renamed test is noticed".to_owned()),
            _ => ("this finds nothing", require("--command")),
        };
        let problem = format!("if {cause}, line {line} skips the tests, and the step passes");
        Some(site.finding(Rule::SkippedTests, problem, format!("fail there, {advice}")))
    }
}

/// Whether one line of this says that it leaves out a test or a check.
fn admits_a_skip(said: &str) -> bool {
    let work =
        ["test", "tests", "check", "checks", "lint", "comparison", "verification", "validation"];
    said.lines().any(|line| line.contains("skip") && mentions(line, &work))
}

fn runs_script(command: &Simple) -> bool {
    command
        .program()
        .into_iter()
        .chain(command.arguments().take(1))
        .any(|word| word.ends_with(".sh") || word.ends_with(".py"))
}

/// `[ -f FILE ]` or the like, and nothing else.
fn asks_for_file(site: &Site) -> bool {
    let most = 4 + usize::from(site.command.has_word("!"));
    site.command.is_test()
        && site.command.words.len() <= most
        && FILE_TESTS.iter().any(|flag| site.command.has_word(flag.trim()))
        && site.command.words.iter().all(|word| word.substitutions().is_empty())
}

fn asks_for_gpu(command: &Simple) -> bool {
    let is_device = |word: &str| DEVICES.iter().any(|device| word.starts_with(device));
    if command.is_test() {
        return command.words.len() <= 5 && command.arguments().any(is_device);
    }
    command.program().is_some_and(|name| {
        let asks = |code: &str| has_any(code, &DEVICE_QUESTIONS);
        GPU_TOOLS.contains(&name) || name.starts_with("python") && command.arguments().any(asks)
    })
}
