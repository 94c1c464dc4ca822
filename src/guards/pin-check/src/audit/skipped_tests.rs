//! `skipped-tests`: tests that are left out on a runner whose GPU, tool or file is missing.

use super::programs::{
    GPU_TOOLS, advice, has_any, is_housekeeping, is_listed, is_probe, tool_at, words_of,
};
use super::silent_skip::{forgiven_exit, runs_pytest};
use super::work::{has_tests, has_work, is_for_tests, passes_over, runs_tests};
use crate::finding::{Finding, Rule};
use crate::shell::{
    Branching, Cause, Command, Ending, Form, Goal, Leave, Simple, Site, try_failing,
};

const DEVICE_QUESTIONS: [&str; 2] = ["is_available()", "device_count()"];
const DEVICES: [&str; 2] = ["/dev/nvidia", "/dev/kfd"];

pub(super) fn check(site: &Site) -> Option<Finding> {
    let program = site.command.unwrapped().first().filter(|_| !site.is_opted_into)?.literal();
    if matches!(program, None | Some("eval"))
        || runs_pytest(site.command)
        || site.text_of(&site.span).contains("pytest ") && runs_tests(site.command)
    {
        return forgiven_exit(site, Rule::SkippedTests, Some(&|_| false));
    }
    let wrapped = site.function_body().and_then(Command::only_work).and_then(Command::first_simple);
    let probe = wrapped.unwrap_or(site.command);
    // Python says "no" in print. For the others, `failed-query-as-answer` follows the output.
    let prints = match probe.arguments().find(|code| code.contains("print(")) {
        Some(code) if code.contains(DEVICE_QUESTIONS[0]) => "False",
        Some(code) if code.contains(DEVICE_QUESTIONS[1]) => "0",
        _ => "",
    };
    let asks_gpu =
        (site.starts_substitution.is_none() || !prints.is_empty()) && asks_for_gpu(probe);
    let asks_file = !asks_gpu && asks_for_file(site);
    let is_other = !asks_gpu && !asks_file && !is_probe(probe);
    if is_other && (tool_at(site).is_none() || !site.piped_into().is_empty() || runs_tests(probe)) {
        return None;
    }
    let guards_tests = |ending: &Ending| {
        is_for_tests(site) || ending.said.contains("test") || site.later().into_iter().any(has_work)
    };
    let judges = |later: &&Command| later.any_simple(&mut |simple| simple.fails());
    let goal = |ending: &Ending| match ending.leave {
        Leave::Break => false,
        _ if ending.bypassed.is_some() => true,
        _ if ending.cause.is_none() || is_other && ending.cause == Some(Cause::Output) => false,
        Leave::Exit if asks_file && is_for_tests(site) && site.later().iter().any(judges) => true,
        _ if asks_file => passes_over(site, ending, |_| false),
        Leave::Continue => false,
        _ if is_other => admits_a_skip(&ending.said) || passes_over(site, ending, |_| false),
        Leave::Exit => asks_gpu && guards_tests(ending),
        _ => asks_gpu && ending.said.contains("skip") && guards_tests(ending),
    };
    let is_first = matches!(site.enclosing().get(1).map(|it| &it.form), Some(Form::Chain(_, true)));
    let is_bypass = |Branching { taken, skipped, .. }: Branching| {
        let says_so = |taken: &Command| admits_a_skip(&site.text_of(&taken.span).to_lowercase());
        // `-e` does not stop at the `make` of `make && TESTS`, and no later work may miss it.
        let is_chained = |it: &Command| is_first && !site.after(it).into_iter().any(has_work);
        skipped.is_some_and(|it| has_tests(it) && (!is_other || is_chained(it)))
            || !is_other && taken.is_some_and(says_so)
    };
    // `[ ! -e /dev/kfd ]` succeeds where the device is missing.
    let succeeds = site.command.is_test() && site.command.has_word("!") || !prints.is_empty();
    let goal = Goal { prints: Some(prints), is_bypass: Some(&is_bypass), ..Goal::new(&goal) };
    let ending = try_failing(site, i64::from(!succeeds), &goal)?;
    (!is_housekeeping(site) && !has_any(&ending.said, &["notif", "baseline"])).then_some(())?;
    let line = site.spot(ending.bypassed.map_or(ending.at, |(at, _)| at)).line;
    let (cause, guard) = match (asks_gpu, asks_file || is_other) {
        (true, _) => ("the driver does not answer", Some("`gate-tier require --gpus`")),
        (_, true) => (if is_other { "this fails" } else { "this file is missing" }, None),
        _ => ("this finds nothing", Some("`gate-tier require --command`")),
    };
    let fix = advice(guard, "fail there, so that it is noticed");
    let problem = format!("if {cause}, line {line} skips the tests, and the step passes");
    Some(site.finding(Rule::SkippedTests, problem, fix))
}

/// Whether one clause of this says that it leaves out a test or a check.
fn admits_a_skip(said: &str) -> bool {
    let work = "test tests ci check checks lint comparison verification validation";
    let clauses = said.split(['\n', ';', ',']).filter(|clause| clause.contains("skip"));
    clauses.flat_map(words_of).any(|word| is_listed(word, work))
}

/// `[ -f FILE ]` or the like, and nothing else.
fn asks_for_file(site: &Site) -> bool {
    let most = 4 + usize::from(site.command.has_word("!"));
    site.command.is_test()
        && site.command.words.len() <= most
        && ["-f", "-x", "-d", "-e"].iter().any(|flag| site.command.has_word(flag))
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
