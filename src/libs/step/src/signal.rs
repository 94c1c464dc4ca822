//! Notes the signals with which runners and terminals cancel a step.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use ci_guards_core::Signal;

/// How often a wait checks for a signal.
pub const TICK: Duration = Duration::from_millis(20);

/// The signal that has arrived, if any. Every wait checks this a few dozen times a second.
#[derive(Debug, Clone, Default)]
pub struct Signals {
    number: Arc<AtomicUsize>,
    is_called_off: Arc<AtomicBool>,
}

impl Signals {
    /// Starts to note them.
    pub fn listen(&self) -> io::Result<()> {
        // While this one is ignored, the kernel throws away each child's exit status.
        #[cfg(unix)]
        if is_ignored(signal_hook::consts::SIGCHLD) {
            signal_hook::flag::register(signal_hook::consts::SIGCHLD, Arc::default())?;
        }
        for signal in Signal::ALL {
            // Under `nohup`, a handler would undo what the user asked for.
            if signal != Signal::Hangup || !is_ignored(signal.number().into()) {
                let number = signal.number();
                signal_hook::flag::register_usize(
                    number.into(),
                    self.number.clone(),
                    number.into(),
                )?;
            }
        }
        Ok(())
    }

    /// Acts as if this signal had arrived.
    pub fn raise(&self, signal: Signal) {
        self.number.store(signal.number().into(), Ordering::SeqCst);
    }

    /// While this is on, every wait and command ends as after SIGTERM, but the step is not cancelled.
    pub fn call_off(&self, is_on: bool) {
        self.is_called_off.store(is_on, Ordering::SeqCst);
    }

    /// The signal for which waits and commands must end.
    pub fn received(&self) -> Option<Signal> {
        self.sent().or(self.is_called_off.load(Ordering::SeqCst).then_some(Signal::Terminate))
    }

    /// The signal that has cancelled the step.
    pub fn sent(&self) -> Option<Signal> {
        let number = self.number.load(Ordering::SeqCst);
        Signal::ALL.into_iter().find(|signal| usize::from(signal.number()) == number)
    }
}

/// Whether the parent left this signal ignored.
#[cfg(unix)]
#[expect(unsafe_code, reason = "only sigaction tells without /proc, and rustix lacks it")]
fn is_ignored(number: i32) -> bool {
    // SAFETY: zero is a valid `sigaction`, it outlives the call, and a null action changes nothing.
    unsafe {
        let mut now: libc::sigaction = std::mem::zeroed();
        libc::sigaction(number, std::ptr::null(), &mut now) == 0
            && now.sa_sigaction == libc::SIG_IGN
    }
}

/// It is asked only about SIGHUP, which Windows lacks.
#[cfg(not(unix))]
fn is_ignored(_: i32) -> bool {
    true
}
