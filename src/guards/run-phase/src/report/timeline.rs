//! How well a pool used its slots, for the job summary.

use std::time::Duration;

use ci_guards_core::{Sorting, State, duration};
use ci_guards_step::{Report, Table};

use crate::outcome::{ProcessOutcome, Ran, slowest};

const COLUMNS: usize = 72;
const MOST_SLOTS: usize = 64;

pub(super) fn add(report: Report, phase: &str, ran: &Ran) -> Report {
    if ran.stretches().iter().all(|process| process.item.is_none()) {
        return report;
    }
    let items = ran.processes.iter().filter_map(|it| Some((it.item.as_deref()?, it.took)));
    let slowest = ran.by_test.as_ref().map_or_else(|| slowest(items), |it| it.slowest.clone());
    let rows = slowest.into_iter().map(|(name, took)| [name, duration::display(took)]);
    let report = report.summary_table(Table::new(["SLOWEST", "TIME"], rows));
    let Some(idle) = idle_share(ran) else { return report };
    let title = format!(
        "Timeline of {phase}: {}, with the slots idle for {:.0}% of it",
        duration::display(span(ran)),
        idle * 100.0
    );
    report.summary_snippet(&title, &chart(ran))
}

/// The part of the slots' time, from 0 to 1, in which they ran no item.
pub(super) fn idle_share(ran: &Ran) -> Option<f64> {
    let available = span(ran).as_secs_f64() * ran.slots as f64;
    let busy: f64 = in_slots(ran).map(|process| process.took.as_secs_f64()).sum();
    (available > 0.0).then(|| (1.0 - busy / available).max(0.0))
}

fn span(ran: &Ran) -> Duration {
    in_slots(ran).map(|process| process.started + process.took).max().unwrap_or_default()
}

/// Without those that an earlier run passed.
fn in_slots(ran: &Ran) -> impl Iterator<Item = &ProcessOutcome> {
    ran.stretches().iter().filter(|process| process.slot.is_some())
}

fn chart(ran: &Ran) -> String {
    let column = |at: Duration| {
        ((at.as_secs_f64() / span(ran).as_secs_f64() * COLUMNS as f64).round() as usize)
            .min(COLUMNS)
    };
    let mut chart = String::new();
    for slot in 0..ran.slots.min(MOST_SLOTS) {
        let mut own: Vec<&ProcessOutcome> =
            ran.stretches().iter().filter(|process| process.slot == Some(slot)).collect();
        own.order_by_key(|process| process.started);
        let mut row = ['·'; COLUMNS];
        for (process, shade) in own.iter().zip(['█', '▒'].into_iter().cycle()) {
            row[column(process.started)..column(process.started + process.took)].fill(shade);
        }
        // A red item shows however short it was.
        for red in own.iter().filter(|process| process.verdict.state != State::Ok) {
            let start = column(red.started).min(COLUMNS - 1);
            row[start..column(red.started + red.took).max(start + 1)].fill('X');
        }
        chart += &format!("slot {slot:<2} {}\n", String::from_iter(row));
    }
    chart + "█ and ▒ passed, X did not pass, · idle"
}

#[cfg(test)]
mod tests {
    use ci_guards_core::Verdict;

    use super::*;

    #[test]
    fn draws_each_slot_and_counts_its_idle_time() {
        let items = [(0, 0, 2, State::Ok), (1, 0, 1, State::Failed), (0, 2, 2, State::Ok)];
        let processes = items.map(|(slot, started, took, state)| ProcessOutcome {
            slot: Some(slot),
            started: Duration::from_secs(started),
            took: Duration::from_secs(took),
            ..ProcessOutcome::new(Verdict::new(state, "", ""))
        });
        let ran = Ran { processes: processes.into(), slots: 2, ..Ran::default() };
        let rows =
            [("█", 36, "▒", 36), ("X", 18, "·", 54)].map(|(a, n, b, m)| a.repeat(n) + &b.repeat(m));
        assert!(chart(&ran).starts_with(&format!("slot 0  {}\nslot 1  {}\n", rows[0], rows[1])));
        assert_eq!(idle_share(&ran), Some(0.375));
    }
}
