//! What the user gets at the end: one list of failures, one report, and the suite's outcome.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use ci_guards_ci::secrets::mask;
use ci_guards_core::{Answer, State, Verdict, files, text};
use ci_guards_diagnose::Reason;
use ci_guards_process::supervise::Exit;
use ci_guards_step::Step;

use super::board::{Board, Setting};
use super::junit;
use super::ledger::Standing;
use crate::evidence::Hints;
use crate::evidence::reports::ReportWatch;
use crate::outcome::{ByTest, ProcessOutcome, Ran, rerun, slowest};
use crate::plugin::event::Collected;
use crate::shard::timings::Timings;
use crate::verdict::undelivered;
use crate::{logs, pool};

/// The user's command without its paths. A script is replaced by the pytest that it starts.
fn rerun_start(command: &[OsString], collected: &Collected, folder: &Path) -> String {
    let command: Vec<_> = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let launcher = command.strip_suffix(&collected.arguments[..]).filter(|launcher| {
        launcher.last().is_some_and(|last| last.ends_with("pytest"))
            && !launcher.concat().contains("{each.")
    });
    let mut plain = collected.program.clone();
    if let Some(program) = plain.first_mut()
        && let Some((_, name)) = program.rsplit_once('/')
        && files::find_program(name) == Ok(Answer::Found(program.as_str().into()))
    {
        *program = name.to_owned();
    }
    let words = launcher.unwrap_or(&plain).iter().chain(&collected.options);
    let start = words.map(|word| text::shell_word(word)).collect::<Vec<_>>().join(" ");
    let own = Path::new(&collected.folder);
    match own.strip_prefix(crate::paths::resolved(folder)) {
        Ok(inner) if inner.as_os_str().is_empty() => start,
        Ok(inner) => format!("cd {} && {start}", text::shell_word(&inner.to_string_lossy())),
        Err(_) => format!("cd {} && {start}", text::shell_word(&collected.folder)),
    }
}

/// The tracebacks are the command's own output, so they pass as they are.
fn print_failures(board: &Board, start: &str, log: Option<&File>, step: &Step) -> io::Result<()> {
    let mut heading = format!("{:=^80}\n", " FAILURES ");
    for (id, (_, traceback)) in &board.ledger.failures {
        let name = board.suite.name(*id);
        let (title, again) = (format!(" {name} "), mask(&rerun(start, name)).into_owned());
        let heading = std::mem::take(&mut heading);
        let text = format!(
            "{heading}{title:_^80}\n{}\n\nTo run it again: {again}\n",
            traceback.trim_end()
        );
        if let Some(Err(error)) = log.map(|mut log| log.write_all(text.as_bytes())) {
            logs::note_failure(&error, step);
        }
        step.relay(text.as_bytes())?;
    }
    Ok(())
}

/// Writes the report, and checks that `--junit` names it. An error is what a green suite gets.
fn deliver_report(
    board: &Board,
    setting: Setting,
    mut reports: ReportWatch,
) -> Result<(), Verdict> {
    let (launch, all) = (setting.launch, &board.processes);
    for (path, name) in &all.reports {
        junit::write(
            path.as_ref(),
            name,
            &all.properties,
            &board.ledger.cases,
            setting.started.elapsed(),
        )
        .map_err(|error| {
            let message = format!("the JUnit report {}", error.in_full());
            Verdict::new(State::QueryFailed, "result-not-delivered", message)
        })?;
    }
    if launch.run.invocation.junit.is_empty() {
        return Ok(());
    }
    let read = reports.read_new(&Hints::default());
    read.files.iter().for_each(|report| launch.step.publish_tests(launch.name, report));
    let has_other_failures = read.evidence.runs.iter().any(|run| run.tests.counts.failed > 0)
        && board.ledger.failures.is_empty();
    match read.evidence.gap {
        Some(gap) => Err(Verdict::new(State::QueryFailed, Reason::NoEvidence.name(), gap.what)
            .advise(gap.advice)),
        None if has_other_failures => Err(crate::verdict::failed(
            Reason::TestsFailed,
            "another report that --junit names has a failed test",
        )),
        None => Ok(()),
    }
}

fn save_timings(board: &Board, path: &Path, step: &Step) {
    let tests =
        board.ledger.standings.iter().enumerate().filter_map(|(id, standing)| match standing {
            Standing::Ended { took, has_failed } => {
                Some((board.suite.name(id), *took, !has_failed))
            }
            Standing::Foreign | Standing::Due => None,
        });
    let fixtures = board.fixtures.iter().map(|(label, took)| (label.as_str(), Some(*took), true));
    Timings::update(path, tests.chain(fixtures), step);
}

pub(super) fn conclude(
    mut board: Board,
    setting: Setting,
    slots: usize,
    reports: ReportWatch,
    log: Option<&File>,
) -> Ran {
    let Setting { launch, each, .. } = setting;
    board.close_owed();
    let lost_slot = board.processes.lost_slot.take();
    let Some((collected, _)) = &board.collected else {
        let mut process =
            lost_slot.unwrap_or_else(|| ProcessOutcome::new(pool::why_stopped(launch, None)));
        if let Some(stop) = board.stop.filter(|_| launch.step.checkpoint().is_ok()) {
            process.verdict = stop;
        }
        return Ran {
            processes: vec![ProcessOutcome { retried: board.retried, ..process }],
            ..Ran::default()
        };
    };
    let start = rerun_start(&launch.run.invocation.words, collected, launch.folder);
    let printed = print_failures(&board, &start, log, launch.step);
    if board.ledger.due > 0 && board.ledger.failed == 0 {
        // Otherwise the report of a run that was cut short would pass for a whole one.
        board.ledger.cases.insert(usize::MAX, junit::case_of_unrun(board.ledger.due));
    }
    let delivered = deliver_report(&board, setting, reports)
        .and(printed.map_err(|it| undelivered(&it.to_string())));
    if let (Some(path), None, Ok(())) = (&each.timings, each.shard, launch.step.checkpoint()) {
        save_timings(&board, path, launch.step);
    }

    let times =
        board.ledger.standings.iter().enumerate().filter_map(|(id, standing)| match standing {
            Standing::Ended { took, .. } => Some((board.suite.name(id), (*took)?)),
            Standing::Foreign | Standing::Due => None,
        });
    let slowest =
        slowest(times).into_iter().map(|(name, took)| (mask(&name).into_owned(), took)).collect();
    let tally = board.ledger.tally();
    let mut verdict = board.ledger.verdict(&tally);
    let not_run = board.ledger.ids(|standing| standing == Standing::Due);
    let not_run: Vec<_> = not_run.into_iter().map(|id| board.suite.label(id).to_owned()).collect();
    let (mut stop, all) = (board.stop, board.processes);
    if !not_run.is_empty() || launch.step.checkpoint().is_err() {
        stop = Some(pool::why_stopped(launch, stop.or(lost_slot.map(|slot| slot.verdict))));
    }
    let mut exit = Some(Exit::Code(if board.ledger.failed > 0 { 1 } else { 0 }));
    if verdict.state.reassures() {
        if let Some(trouble) = all.trouble {
            (verdict, exit) = (trouble.verdict, trouble.exit);
        } else if let Err(undelivered) = delivered {
            verdict = undelivered;
        }
    } else {
        let others = all.trouble.map(|it| it.verdict).into_iter().chain(delivered.err());
        others.for_each(|other| launch.step.warn(&format!("{}: {}", launch.name, other.message)));
    }
    // With no test left, only a stop that casts doubt on the results matters.
    if not_run.is_empty() {
        verdict =
            stop.take().filter(|stop| stop.state.rank() > verdict.state.rank()).unwrap_or(verdict);
    }
    let process = ProcessOutcome {
        tally: Some(tally),
        quarantined: board.ledger.quarantined,
        exit,
        retried: board.retried,
        logged_failures: all.logged_failures,
        survivors: all.survivors,
        took: setting.started.elapsed(),
        ..ProcessOutcome::new(all.matches.enforce(&launch.run.evidence.patterns, verdict))
    };
    let by_test = Some(ByTest {
        rerun_start: mask(&start).into_owned(),
        stretches: board.stretches,
        slowest,
    });
    Ran { processes: vec![process], not_run, stop, slots, by_test, ..Ran::default() }
}
