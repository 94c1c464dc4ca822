//! Runs a guard so that it ends in a report, even if it panics or is stuck when a cancel comes.

use std::panic::{self, AssertUnwindSafe};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use ci_guards_core::{Halt, State};

use crate::deliver::deliver;
use crate::{Report, Spec, Step};

/// Longer than ending a command takes, and shorter than the 10 s after which runners send SIGKILL.
const STUCK_AFTER: Duration = Duration::from_secs(8);
const WATCH_INTERVAL: Duration = Duration::from_millis(200);

/// The first panic of any thread, with its place in the source.
static PANIC: OnceLock<String> = OnceLock::new();

/// Returns the exit code.
pub(super) fn to_the_end(step: &Step, spec: &Spec, guard: impl FnOnce(&Step) -> Report) -> u8 {
    panic::set_hook(Box::new(|panic| drop(PANIC.set(panic.to_string()))));
    if let Err(error) = step.signals.listen() {
        step.warn(&format!("if this step is cancelled, it will end without a report: {error}"));
    }
    let is_reported = AtomicBool::new(false);
    thread::scope(|scope| {
        let watch = || watch_for_stuck(step, spec, &is_reported);
        let watchdog = thread::Builder::new().spawn_scoped(scope, watch);
        let report = report_of(step, guard);
        // If the watchdog has reported, it is about to end the process.
        let delivered = (!is_reported.swap(true, SeqCst))
            .then(|| panic::catch_unwind(AssertUnwindSafe(|| deliver(step, spec, report))));
        if let Ok(watchdog) = watchdog {
            watchdog.thread().unpark();
        }
        match delivered {
            Some(Ok(code)) => code,
            _ => State::QueryFailed.exit_code(false),
        }
    })
}

fn report_of(step: &Step, guard: impl FnOnce(&Step) -> Report) -> Report {
    let mut report = match (panic::catch_unwind(AssertUnwindSafe(|| guard(step))), PANIC.get()) {
        (Ok(report), None) => report,
        (_, panic) => {
            let message = "the guard failed because of a bug, so its result is not known";
            Report::new(State::QueryFailed, "internal-error", message)
                .quote("the error", panic.map_or("", String::as_str))
                .advise(format!("report it at {}/issues", env!("CARGO_PKG_REPOSITORY")))
        }
    };
    // A signal outranks every result, and the report keeps what was learnt.
    if let Some(signal) = step.signals.sent()
        && !matches!(report.state, State::Interrupted(_))
    {
        report.last_line = None;
        let halted = Report::halted(&Halt::Signal(signal), &report.message);
        (report.state, report.reason, report.message) =
            (halted.state, halted.reason, halted.message);
    }
    report
}

/// A system call on a dead mount does not return, and sees no signal.
fn watch_for_stuck(step: &Step, spec: &Spec, is_reported: &AtomicBool) {
    let mut last_excused = Instant::now();
    while !is_reported.load(SeqCst) {
        thread::park_timeout(WATCH_INTERVAL);
        match step.signals.sent().filter(|_| !step.is_cleaning_up.load(SeqCst)) {
            None => last_excused = Instant::now(),
            Some(signal)
                if last_excused.elapsed() >= STUCK_AFTER && !is_reported.swap(true, SeqCst) =>
            {
                let unknown = "the guard is stuck in a system call, such as a read of a dead mount";
                let code = deliver(step, spec, Report::halted(&signal.into(), unknown));
                #[expect(clippy::disallowed_methods, reason = "the main thread cannot return")]
                std::process::exit(code.into());
            }
            Some(_) => {}
        }
    }
}

#[cfg(test)]
#[cfg(target_os = "linux")]
#[expect(clippy::disallowed_methods, reason = "a copy of the test stands for a guard's process")]
mod tests {
    use std::process::{Command, Output};

    use ci_guards_ci::Platform;
    use ci_guards_core::{Signal, files};

    use super::*;

    /// Runs the calling test again as a guard's process, and returns how it ended and its step outputs.
    fn as_process(guard: impl FnOnce(&Step) -> Report) -> (Output, String) {
        if std::env::var_os("AS_GUARD").is_some() {
            let spec = Spec::new(clap::Command::new("sample"), "", "");
            std::process::exit(to_the_end(&Step::new(Platform::GitHub, true), &spec, guard).into());
        }
        let folder = tempfile::tempdir().unwrap();
        let outputs = folder.path().join("outputs");
        let ended = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", thread::current().name().unwrap()])
            .env_clear()
            .env("AS_GUARD", "1")
            .env("GITHUB_OUTPUT", &outputs)
            .output();
        (ended.unwrap(), files::read_text(&outputs, 1).unwrap().found().unwrap())
    }

    #[test]
    fn a_panic_on_another_thread_is_a_failed_query_with_the_usual_outputs() {
        let (ended, outputs) = as_process(|_| {
            assert!(thread::spawn(|| panic!("a bug")).join().is_err());
            Report::new(State::Ok, "fine", "")
        });
        assert_eq!(
            (ended.status.code(), &*outputs),
            (Some(4), "state=query-failed\nreason=internal-error\n")
        );
        let stderr = String::from_utf8_lossy(&ended.stderr);
        assert!(stderr.contains("::error") && stderr.contains("a bug"), "{stderr}");
        assert!(String::from_utf8_lossy(&ended.stdout).contains(r#""reason":"internal-error""#));
    }

    #[test]
    fn a_panic_of_the_guard_itself_is_caught() {
        assert_eq!(as_process(|_| panic!("a bug")).0.status.code(), Some(4));
    }

    #[test]
    fn a_stuck_guard_still_reports_a_cancel() {
        let (ended, outputs) = as_process(|step| {
            step.signals.raise(Signal::Terminate);
            loop {
                thread::park();
            }
        });
        assert_eq!(
            (ended.status.code(), &*outputs),
            (Some(143), "state=interrupted\nreason=cancelled\n")
        );
    }
}
