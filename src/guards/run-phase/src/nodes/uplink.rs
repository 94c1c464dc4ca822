//! An agent's way to the guard.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use ci_guards_core::Signal;
use ci_guards_step::Step;

use super::wire::{self, News};

pub(super) struct Uplink<'a> {
    step: &'a Step,
    is_cancelled: AtomicBool,
}

impl<'a> Uplink<'a> {
    pub(super) fn new(step: &'a Step) -> Self {
        Self { step, is_cancelled: false.into() }
    }

    pub(super) fn beat() -> io::Result<()> {
        io::stdout().write_all(b"\n")
    }

    pub(super) fn cancel(&self, signal: Signal) {
        self.is_cancelled.store(true, SeqCst);
        self.step.signals.raise(signal);
    }

    /// Whether a signal has come that is not the guard's, as when Slurm takes the node away.
    pub(super) fn is_evicted(&self) -> bool {
        self.step.signals.received().is_some() && !self.is_cancelled.load(SeqCst)
    }

    /// How a command ends in an eviction says nothing about its tests, so the guard does not hear it.
    pub(super) fn send(&self, conversation: u64, news: &News) {
        let is_muted = self.is_evicted() && !matches!(news, News::Output(_));
        let write = |line: Vec<u8>| io::stdout().write_all(&line);
        if !is_muted && wire::line(conversation, news).and_then(write).is_err() {
            self.is_cancelled.store(false, SeqCst);
            self.step.signals.raise(Signal::Hangup);
        }
    }
}
