//! Turns the phases' results into messages, tables and annotations.

mod fields;
mod gpu_time;
mod timeline;

use ci_guards_core::text::{count, excerpt};
use ci_guards_core::{Sorting, State, duration};
use ci_guards_step::{Report, Table};

use crate::evidence::Tally;
use crate::memory::of_limit;
use crate::outcome::{self, PhaseOutcome, ProcessOutcome};
use crate::quarantine::Excused;

pub(crate) fn of(phases: &[PhaseOutcome]) -> Report {
    let Some((deciding, mut verdict)) = outcome::of_run(phases) else {
        return Report::usage("there is no phase to run");
    };
    // The quotes follow the tables.
    let (quotes, cause) = (std::mem::take(&mut verdict.quotes), verdict.cause.clone());
    let processes = phases.iter().flat_map(|phase| &phase.ran.processes);
    let quarantined: Vec<_> = processes.flat_map(|process| &process.quarantined).collect();
    if !quarantined.is_empty() {
        verdict.message += &format!("; {} in quarantine", count(quarantined.len(), "failure"));
    }
    let mut report = Report::from(verdict).empty_ok(deciding.empty_ok);
    report = report.output("cause", cause.as_deref().unwrap_or("")).field("cause", cause);
    let tally = outcome::total(phases.iter().flat_map(|phase| &phase.ran.processes));
    if let Some(tally) = &tally {
        report = with_tests(report, tally);
    }
    report = with_quarantined(report, &quarantined);
    for phase in phases {
        report = report.table(process_table(&phase.ran.processes));
        report = report
            .table(Table::new(["NOT RUN"], phase.ran.not_run.iter().map(|item| [item.clone()])));
        report = timeline::add(report, &phase.name, &phase.ran);
        report = gpu_time::add(report, &phase.name, &phase.ran);
    }
    report = report.table(gpu_table(phases)).table(phase_table(phases));
    report = quotes.iter().fold(report, |report, quote| report.quote(&quote.title, &quote.words));
    fields::add(report, phases, deciding, tally.as_ref())
}

fn with_tests(mut report: Report, tally: &Tally) -> Report {
    let mut reasons: Vec<_> =
        tally.skip_reasons.iter().map(|(reason, count)| (*count, reason.as_str())).collect();
    reasons.order_by_key(|(count, _)| std::cmp::Reverse(*count));
    let unexplained =
        reasons.iter().fold(tally.counts.not_run(), |left, (count, _)| left.saturating_sub(*count));
    reasons.extend(
        (tally.counts.xfailed > 0)
            .then_some((tally.counts.xfailed, "(ran, and failed as expected)")),
    );
    reasons.extend((unexplained > 0).then_some((
        unexplained,
        "(no reason shown; pytest gives them with -ra or a JUnit report)",
    )));
    report = report.table(Table::new(
        ["SKIPPED", "REASON"],
        reasons.iter().map(|(count, reason)| [count.to_string(), reason.to_string()]),
    ));

    let unnamed = tally.counts.flaky.saturating_sub(tally.flaky_tests.len() as u64);
    let unnamed = (unnamed > 0)
        .then(|| format!("({unnamed} not named; pytest names them with -v or a JUnit report)"));
    report = report.table(Table::new(
        ["FLAKY"],
        tally.flaky_tests.iter().cloned().chain(unnamed).map(|name| [name]),
    ));

    let rows = tally.failures.iter().map(|failure| {
        let place = failure.place.as_ref().map_or_else(String::new, ToString::to_string);
        [failure.name.clone(), place, excerpt(failure.message.lines().next().unwrap_or(""), 120)]
    });
    tally.failures.iter().fold(
        report.table(Table::new(["FAILED", "AT", "MESSAGE"], rows)),
        |report, failure| {
            let message =
                if failure.message.is_empty() { "this test failed" } else { &failure.message };
            report.annotate(&failure.name, failure.place.clone(), message)
        },
    )
}

fn with_quarantined(report: Report, all: &[&Excused]) -> Report {
    let shown = &all[..all.len().min(1000)];
    let rows = shown.iter().map(|Excused { name, message, until, why }| {
        let first_line = excerpt(message.lines().next().unwrap_or(""), 120);
        [name.clone(), until.clone(), why.clone(), first_line]
    });
    let table = Table::new(["QUARANTINED", "UNTIL", "WHY", "MESSAGE"], rows);
    report.table(table).field("quarantined", serde_json::json!(shown))
}

fn counts(tally: Option<&Tally>) -> [String; 3] {
    let counts =
        tally.map(|tally| [tally.counts.passed, tally.counts.failed, tally.counts.skipped]);
    counts
        .map_or_else(|| ["-"; 3].map(str::to_owned), |counts| counts.map(|count| count.to_string()))
}

/// Red rows come first, so that a long table cannot cut them off.
fn process_table(processes: &[ProcessOutcome]) -> Table {
    let mut split: Vec<_> =
        processes.iter().filter_map(|process| Some((process.item.clone()?, process))).collect();
    split.order_by_key(|(_, process)| process.verdict.state == State::Ok);
    let rows = split.into_iter().map(|(item, process)| {
        let result = match (
            process.verdict.state,
            process.tally.as_ref().map_or(0, |tally| tally.counts.skipped),
        ) {
            (State::Ok, _) if process.verdict.reason == "tests-skipped" => "ok: all skipped",
            (State::Ok, _) if process.verdict.reason == "tests-deselected" => "ok: all deselected",
            (State::Ok, _) if !process.quarantined.is_empty() => "ok: in quarantine",
            (State::Ok, _) => "ok",
            (State::ConfirmedEmpty, 0) => "no-tests: collected nothing",
            (State::ConfirmedEmpty, _) => "no-tests: all skipped",
            _ => &process.verdict.reason,
        };
        let [passed, failed, skipped] = counts(process.tally.as_ref());
        [item, result.to_owned(), passed, failed, skipped, duration::display(process.took)]
    });
    Table::new(["EACH", "RESULT", "PASSED", "FAILED", "SKIPPED", "TIME"], rows)
}

fn phase_table(phases: &[PhaseOutcome]) -> Table {
    let rows = phases.iter().map(|phase| {
        let (kernel, usage) = (&phase.meters.kernel, &phase.meters.usage);
        let result = if phase.verdict.state == State::Ok { "ok" } else { &phase.verdict.reason };
        let [passed, failed, skipped] = counts(outcome::total(&phase.ran.processes).as_ref());
        let swap = match kernel.swap_limit_bytes() {
            Some(0) => "none".to_owned(),
            limit => of_limit(usage.peak_swap_bytes, limit),
        };
        let (name, took) = (phase.name.clone(), duration::display(phase.took));
        let memory = of_limit(usage.peak_bytes, kernel.limit_bytes());
        [name, result.to_owned(), passed, failed, skipped, took, memory, swap, usage.sparkline()]
    });
    let (memory, chart) = ("PEAK MEMORY", "OVER TIME");
    Table::new(
        ["PHASE", "RESULT", "PASSED", "FAILED", "SKIPPED", "TIME", memory, "SWAP", chart],
        rows,
    )
}

fn gpu_table(phases: &[PhaseOutcome]) -> Table {
    let rows = phases.iter().flat_map(|phase| {
        phase.meters.gpus.cards.iter().map(|(_, gpu)| {
            let peak = of_limit(gpu.used_bytes, gpu.total_bytes);
            [phase.name.clone(), format!("{}: {}", gpu.index, gpu.name), peak]
        })
    });
    Table::new(["PHASE", "GPU", "PEAK MEMORY, ALL JOBS"], rows)
}
