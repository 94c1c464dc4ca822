//! Tests whose failures do not fail a phase until a date. Such a failure counts as an expected one.

mod entry;
mod script;

use ci_guards_core::{State, Verdict};
use ci_guards_process::Program;
use ci_guards_process::supervise::Exit;
use ci_guards_runners::{Account, Run, Runner, Tally};
use ci_guards_step::Step;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::invocation::Invocation;
use crate::observed::Observed;
pub(crate) use entry::{Entry, Excused};
use script::Statements;

/// With one of these, a failure keeps the runner from its other tests.
const STOPS_EARLY: [&str; 11] = [
    "--exitfirst",
    "--maxfail",
    "--stop-on-failure",
    "--fail-fast",
    "--failfast",
    "-failfast",
    "--gtest_fail_fast",
    "--abort",
    "--abortx",
    VARIABLES[0],
    VARIABLES[1],
];
/// These may tell a runner to stop early, as its flags do.
const VARIABLES: [&str; 3] = ["GTEST_FAIL_FAST", "JULIA_TEST_FAILFAST", "GOFLAGS"];

#[derive(Default)]
pub(crate) struct Quarantine {
    entries: Vec<Entry>,
    ended: Vec<Entry>,
    statements: Statements,
}

impl Quarantine {
    pub(crate) fn new(entries: &[Entry], invocation: &Invocation) -> Self {
        let today = Timestamp::now().to_zoned(TimeZone::UTC).date();
        let (entries, ended): (Vec<_>, _) =
            entries.iter().cloned().partition(|entry| today <= entry.until.0);
        let mut statements =
            Statements::of(if entries.is_empty() { &[] } else { &invocation.words });
        for name in VARIABLES {
            let value = invocation.variable(name).filter(|value| !value.is_empty() && value != "0");
            statements.words.extend(value.map(|value| format!("{name}={}", value.display())));
        }
        Self { entries, ended, statements }
    }

    pub(crate) fn warn_of_ended(&self, step: &Step) {
        for Entry { test, until, why } in &self.ended {
            step.warn(&format!("the quarantine of {} ended on {}: {why}", test.text, until.0));
        }
    }

    /// Has the plugin keep these failures out of pytest's exit code and `--maxfail`, so that
    /// whatever comes after them runs.
    pub(crate) fn announce(&self, program: Program) -> Program {
        let patterns: Vec<_> = self.entries.iter().map(|entry| &*entry.test.pattern).collect();
        if patterns.is_empty() {
            program
        } else {
            program.env("CI_GUARDS_QUARANTINE", patterns.join("|"))
        }
    }

    /// Takes the quarantined failures out of a process's account, if they hide nothing else.
    pub(crate) fn excuse(
        &self,
        observed: &Observed,
        account: &mut Account,
        step: &Step,
    ) -> Vec<Excused> {
        let Tally { failures, counts, collection_failed, .. } = &account.tally;
        let covered = failures.iter().filter(|it| self.entry_for(&it.name).is_some()).count();
        if covered == 0 || *collection_failed || observed.ended.stopped.is_some() {
            return Vec::new();
        }
        let would_pass = covered == failures.len();
        let unnamed = (would_pass && counts.failed > covered as u64)
            .then_some("not every failed test is named");
        if let Some(doubt) = unnamed.or(self.doubt(observed, account).filter(|_| would_pass)) {
            step.warn(&format!("the quarantine does not apply, because {doubt}"));
            return Vec::new();
        }
        let before = counts.failed;
        let mut excused = Vec::new();
        account.tally.failures.retain(|failure| {
            let entry = self.entry_for(&failure.name);
            excused.extend(entry.map(|entry| excuse(entry, &failure.name, &failure.message)));
            entry.is_none()
        });
        // A test may be named once for each of its failures.
        let left = before.saturating_sub(covered as u64).max((!would_pass).into());
        expect_failures(&mut account.tally, before - left.min(before));
        excused
    }

    /// Excuses a failed item, or a single test, that an entry covers as a whole. It may have crashed.
    pub(crate) fn excuse_whole(
        &self,
        name: &str,
        verdict: &mut Verdict,
        tally: Option<&mut Tally>,
    ) -> Option<Excused> {
        // In a file that does not load, the tests have not run.
        let has_loaded = tally.as_ref().is_none_or(|tally| !tally.collection_failed);
        let entry =
            self.entry_for(name).filter(|_| verdict.state == State::Failed && has_loaded)?;
        let mut message = verdict.message.clone();
        if let Some(tally) = tally {
            message = tally.failures.drain(..).next().map_or(message, |first| first.message);
            expect_failures(tally, tally.counts.failed.max(1));
        }
        *verdict = Verdict::new(
            State::Ok,
            "tests-quarantined",
            format!("in quarantine: {}", verdict.message),
        );
        Some(excuse(entry, name, &message))
    }

    fn entry_for(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.test.matches(name))
    }

    /// Why something beside the failed tests may be wrong.
    fn doubt(&self, observed: &Observed, account: &Account) -> Option<&'static str> {
        let has = |flag: &str| self.statements.has_flag(flag);
        let may_stop = |run: &Run| {
            let is_cargo = ["cargo", "nextest"].iter().any(|name| run.runner.name.contains(name));
            run.scope.planned.is_some_and(|planned| planned > run.tests.counts.total())
                || is_cargo && !has("--no-fail-fast")
                || run.runner == Runner::PYTEST
                    && (has("-x") || observed.kept_output.contains("! stopping after"))
                || run.runner == Runner::UNITTEST
                    && !run.tests.went_on
                    && !self.statements.run_all_of_unittest()
                || run.runner.name == "Catch2" && (has("-a") || has("-x"))
                || STOPS_EARLY.into_iter().any(has)
        };
        let has_plugin = !observed.recorded.runs.is_empty();
        let failed_runs = || account.runs.iter().filter(|run| run.tests.counts.failed > 0);
        // A report does not tell who wrote it, or what that runner left out.
        let logged = observed.console.runs.iter().filter(|_| observed.reports.is_some());
        let logged = logged.filter(|run| run.tests.counts.failed > 0);
        let is_unguided = |run: &&Run| !has_plugin || run.runner != Runner::PYTEST;
        let inner_failed = observed.ended.inner_results().iter().any(|inner| inner.exit_code != 0);
        let means_failed_tests = |code| {
            failed_runs().all(|run| run.runner.may_mean_failed_tests(code))
                && observed.coverage_shortfall().is_none()
        };
        match observed.ended.exit {
            _ if inner_failed => Some("a guard inside the command failed"),
            // Its log is the same whether or not another test set was to follow.
            _ if failed_runs().chain(logged.clone()).any(|run| run.runner.name == "Julia") => Some(
                "Julia stops at a failed top-level test set, so later test sets may not have run; use @test_broken, or quarantine a file under --each",
            ),
            _ if failed_runs().chain(logged).filter(is_unguided).any(may_stop) => Some(
                "the runner may have stopped at the failure; let it run all tests, as `cargo test --no-fail-fast` and `python -m unittest` do",
            ),
            None | Some(Exit::Code(0)) => None,
            Some(Exit::Code(code)) if !has_plugin && means_failed_tests(code) => {
                let is_last = failed_runs().all(|run| self.statements.end_with(run.runner));
                (!is_last).then_some(
                    "the exit code may not be the runner's, or may have ended a script; make the runner the last command, or give it a phase of its own",
                )
            }
            _ => Some("the command also failed for another reason"),
        }
    }
}

fn excuse(entry: &Entry, name: &str, message: &str) -> Excused {
    let (until, why) = (entry.until.0.to_string(), entry.why.clone());
    Excused { name: name.to_owned(), message: message.to_owned(), until, why }
}

fn expect_failures(Tally { counts, .. }: &mut Tally, count: u64) {
    counts.failed = counts.failed.saturating_sub(count);
    counts.skipped = counts.skipped.saturating_add(count);
    counts.xfailed = counts.xfailed.saturating_add(count);
}
