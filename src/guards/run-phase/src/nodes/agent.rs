//! The copy of the guard that `srun` starts on a node. It gives each conversation a desk.

use std::collections::HashMap;
use std::io::{self, BufRead};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;

use ci_guards_core::Signal;
use ci_guards_step::Step;

use super::desk::{Controls, Desk};
use super::uplink::Uplink;
use super::wire::{self, AGENT_FLAG, BEAT, MOST_SILENT_BEATS, Order, Question};

/// Runs the agent, if this process was started as one.
pub(crate) fn serve() -> Option<ExitCode> {
    std::env::args_os().nth(1).filter(|flag| flag == AGENT_FLAG)?;
    Some(if work().is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn work() -> io::Result<()> {
    let step = &Step::for_worker();
    step.signals.listen()?;
    let (uplink, silent_beats) = (&Uplink::new(step), Arc::new(AtomicU32::new(0)));
    let orders = listen(silent_beats.clone())?;
    let beats = silent_beats.clone();
    thread::Builder::new().spawn(move || {
        while Uplink::beat().is_ok() {
            thread::sleep(BEAT);
            beats.fetch_add(1, Relaxed);
        }
    })?;
    thread::scope(|scope| {
        let mut desks: HashMap<u64, (Sender<Question>, Arc<Controls>)> = HashMap::new();
        while !uplink.is_evicted() && silent_beats.load(Relaxed) < MOST_SILENT_BEATS {
            let (conversation, order) = match orders.recv_timeout(ci_guards_step::TICK) {
                Ok(order) => order,
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => break,
            };
            match (order, desks.get(&conversation)) {
                (Order::Ask(question), _) => {
                    let (questions, controls) = desks.entry(conversation).or_insert_with(|| {
                        let ((questions, asked), controls) = (mpsc::channel(), Arc::default());
                        let mut desk = Desk::new(conversation, Arc::clone(&controls), uplink, step);
                        scope.spawn(move || asked.iter().for_each(|it| desk.answer(it)));
                        (questions, controls)
                    });
                    // A stop that came too late is taken back.
                    controls.must_stop.store(false, Relaxed);
                    if questions.send(question).is_err() {
                        break;
                    }
                }
                (Order::Cancel(signal), _) => uplink.cancel(signal),
                (Order::Leave, _) => drop(desks.remove(&conversation)),
                (Order::Stop, Some((_, controls))) => controls.must_stop.store(true, Relaxed),
                (Order::Forward(session, bytes), Some((_, it))) => it.forward(session, &bytes.0),
                (Order::Dismiss(session), Some((_, controls))) => controls.dismiss(session),
                (_, None) => {}
            }
        }
        // Without the guard, no command may run on.
        step.signals.raise(Signal::Hangup);
    });
    Ok(())
}

/// The orders end with stdin, or at the first that cannot be read.
fn listen(silent_beats: Arc<AtomicU32>) -> io::Result<mpsc::Receiver<(u64, Order)>> {
    let (sender, orders) = mpsc::channel();
    thread::Builder::new().spawn(move || -> io::Result<()> {
        for line in io::stdin().lock().split(b'\n') {
            silent_beats.store(0, Relaxed);
            wire::parse(&line?)?
                .into_iter()
                .try_for_each(|it| sender.send(it))
                .map_err(io::Error::other)?;
        }
        Ok(())
    })?;
    Ok(orders)
}
