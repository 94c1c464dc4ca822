//! Notes the signals with which runners and terminals cancel a step.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fmt, io};

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Signal {
    Hangup = 1,
    Interrupt = 2,
    Terminate = 15,
}

impl Signal {
    const ALL: [Self; 3] = [Self::Hangup, Self::Interrupt, Self::Terminate];

    pub fn number(self) -> u8 {
        self as u8
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Hangup => "SIGHUP",
            Self::Interrupt => "SIGINT",
            Self::Terminate => "SIGTERM",
        })
    }
}

/// The signal that has arrived, if any. Every wait looks here a few dozen times a second.
#[derive(Debug, Default)]
pub(crate) struct Signals(Arc<AtomicUsize>);

impl Signals {
    pub(crate) fn listen(&self) -> io::Result<()> {
        let is_ignored = ignored_signals();
        // While this one is ignored, the kernel throws away each child's exit status.
        #[cfg(unix)]
        if is_ignored(signal_hook::consts::SIGCHLD) {
            signal_hook::flag::register(signal_hook::consts::SIGCHLD, Arc::default())?;
        }
        for signal in Signal::ALL {
            // Under `nohup`, a handler would undo what the user asked for.
            if signal != Signal::Hangup || cfg!(unix) && !is_ignored(signal.number().into()) {
                let number = signal.number();
                signal_hook::flag::register_usize(number.into(), self.0.clone(), number.into())?;
            }
        }
        Ok(())
    }

    pub(crate) fn received(&self) -> Option<Signal> {
        let number = self.0.load(Ordering::SeqCst);
        Signal::ALL.into_iter().find(|signal| usize::from(signal.number()) == number)
    }
}

/// The signals that the parent left ignored, where the system tells.
fn ignored_signals() -> impl Fn(i32) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_else(|_| String::new());
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.map_or(0, |mask| u64::from_str_radix(mask.trim(), 16).unwrap_or(0));
    move |number| mask >> (number - 1) & 1 == 1
}
