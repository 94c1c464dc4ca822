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
        for signal in Signal::ALL {
            if signal != Signal::Hangup || hangup_applies() {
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

/// False under `nohup`, where a handler would undo what the user asked for.
fn hangup_applies() -> bool {
    let Ok(status) = std::fs::read_to_string("/proc/self/status") else {
        return cfg!(unix);
    };
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    !ignored.is_some_and(|mask| u64::from_str_radix(mask.trim(), 16).is_ok_and(|m| m & 1 == 1))
}
