//! Ends processes in stages: SIGINT, SIGTERM, and then SIGKILL until none is left.

use std::time::{Duration, Instant};

use ci_guards_core::{Halt, QueryError};
use ci_guards_step::Step;
use rustix::process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open, pidfd_send_signal};

use super::process::Process;

const STAGES: [Signal; 3] = [Signal::INT, Signal::TERM, Signal::KILL];
const POLL: Duration = Duration::from_millis(10);
/// Unmapping hundreds of gigabytes takes a killed process a few seconds.
const LEAST_AFTER_KILL: Duration = Duration::from_secs(3);

/// Processes that are to be ended.
pub(crate) trait Targets {
    type Error;

    /// Signals those that still run.
    fn send(&mut self, signal: Signal) -> Result<(), Self::Error>;

    /// Whether one runs that may yet obey `signal`.
    fn is_awaited(&mut self, signal: Signal) -> Result<bool, Self::Error>;

    /// How long they get to obey `signal`, after the stages before it took `so_far`.
    fn patience(&self, signal: Signal, so_far: Duration) -> Duration;

    /// Waits for a moment.
    fn pause(&mut self) -> Result<(), Self::Error>;
}

/// Goes through the stages from `first` on. What is left then, no signal ends.
pub(crate) fn in_stages<T: Targets>(targets: &mut T, first: Signal) -> Result<(), T::Error> {
    let started = Instant::now();
    for signal in STAGES.into_iter().skip_while(|signal| *signal != first) {
        let (so_far, sent) = (started.elapsed(), Instant::now());
        targets.send(signal)?;
        while targets.is_awaited(signal)? && sent.elapsed() < targets.patience(signal, so_far) {
            targets.pause()?;
            // Again each time, for whatever was forked meanwhile.
            if signal == Signal::KILL {
                targets.send(signal)?;
            }
        }
    }
    Ok(())
}

/// Ends processes that are not the guard's children, with `grace` between the stages. It returns the
/// survivors, as they are now. A later process with the same pid gets no signal.
pub fn end(processes: &[Process], grace: Duration, step: &Step) -> Result<Vec<Process>, Halt> {
    let mut listed = Listed { running: processes.to_vec(), awaited: Vec::new(), grace, step };
    in_stages(&mut listed, Signal::INT)?;
    let now = listed.running.iter().filter_map(|process| process.now().transpose());
    Ok(now.collect::<Result<_, _>>()?)
}

struct Listed<'a> {
    running: Vec<Process>,
    /// Those on which the last signal can have an effect.
    awaited: Vec<Process>,
    grace: Duration,
    step: &'a Step,
}

impl Targets for Listed<'_> {
    type Error = Halt;

    fn send(&mut self, signal: Signal) -> Result<(), Halt> {
        self.step.checkpoint()?;
        self.awaited.clear();
        for process in std::mem::take(&mut self.running) {
            let Some((now, is_sent)) = send_to(&process, signal)? else { continue };
            // A shell's background jobs ignore SIGINT.
            if is_sent && !now.ignores(signal) {
                self.awaited.push(now);
            }
            self.running.push(process);
        }
        Ok(())
    }

    fn is_awaited(&mut self, _: Signal) -> Result<bool, Halt> {
        while let Some(last) = self.awaited.last() {
            if last.now()?.is_some() {
                return Ok(true);
            }
            self.awaited.pop();
        }
        Ok(false)
    }

    fn patience(&self, signal: Signal, _: Duration) -> Duration {
        if signal == Signal::KILL { self.grace.max(LEAST_AFTER_KILL) } else { self.grace }
    }

    fn pause(&mut self) -> Result<(), Halt> {
        Ok(self.step.sleep(POLL)?)
    }
}

/// The process as it is now, and whether it took the signal. `None` if it has ended.
fn send_to(process: &Process, signal: Signal) -> Result<Option<(Process, bool)>, QueryError> {
    let Some(pid) = Pid::from_raw(process.pid.cast_signed()) else { return Ok(None) };
    // If the process is still the same after this was opened, it is its own. Linux 5.2 has none.
    let pidfd = pidfd_open(pid, PidfdFlags::empty());
    let send = |signal| match &pidfd {
        Ok(pidfd) => pidfd_send_signal(pidfd, signal).is_ok(),
        Err(_) => kill_process(pid, signal).is_ok(),
    };
    Ok(process.now()?.map(|now| {
        let is_sent = send(signal) && (now.state != 'T' || send(Signal::CONT));
        (now, is_sent)
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[expect(clippy::disallowed_methods, reason = "the test ends its own children")]
    fn a_later_process_with_the_same_pid_gets_no_signal() {
        let start = || std::process::Command::new("sleep").arg("60").spawn().unwrap();
        let mut first = start();
        // Start times are in ticks of 10 ms.
        std::thread::sleep(Duration::from_millis(30));
        let mut later = start();
        let mut stale = Process::find(first.id()).unwrap();
        stale.pid = later.id();
        let end_all =
            |processes: &[Process]| end(processes, Duration::from_secs(30), &Step::for_test());

        assert_eq!(end_all(&[stale]), Ok(Vec::new()));
        assert_eq!(later.try_wait().unwrap(), None);
        assert_eq!(
            end_all(&[&first, &later].map(|child| Process::find(child.id()).unwrap())),
            Ok(Vec::new())
        );
        assert!(!first.wait().unwrap().success() && !later.wait().unwrap().success());
    }
}
