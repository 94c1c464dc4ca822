//! Plays a whole run through, on a clock of its own.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Next;
use super::dispatch::Dispatch;

/// After so many seconds, a slot asks again whether it pays to take another's tests.
const WAIT: f64 = 0.02;

/// `time` gives a test's own seconds, and those of its fixtures in a slot that
/// comes to its file. Returns each test with its slot, in the order of their starts, and the end.
pub(crate) fn play<C: Clone + PartialEq>(
    dispatch: impl Into<Dispatch<C>>,
    time: impl Fn(usize) -> (f64, f64),
) -> (Vec<(usize, usize)>, f64) {
    let mut dispatch: Dispatch<C> = dispatch.into();
    let event = |at: f64, slot: usize, step: Step| Reverse((at.to_bits(), slot, step));
    let mut events: BinaryHeap<_> =
        (0..dispatch.floor.slots()).map(|slot| event(0.0, slot, Step::Pause)).collect();
    let (mut starts, mut end, mut without_cards) = (Vec::new(), 0.0, Vec::new());
    // The bits of numbers that are not negative have their order.
    while let Some(Reverse((bits, slot, step))) = events.pop() {
        let now = f64::from_bits(bits);
        if let Step::Fixtures(test) = step {
            let (own, fixtures) = time(test);
            dispatch.tell(slot, |queue| queue.built_fixtures(slot, fixtures, now));
            events.push(event(now + own, slot, Step::Test));
            continue;
        }
        let before = dispatch.floor.held(slot).map(|(size, _)| size);
        if step == Step::Test {
            dispatch.tell(slot, |queue| queue.ran(slot, now));
            end = now;
        }
        match dispatch.take(slot, now) {
            Next::Run(test) => {
                starts.push((test, slot));
                let mut is_first = false;
                dispatch.tell(slot, |queue| is_first = queue.is_in_fixtures(slot));
                let (own, fixtures) = time(test);
                events.push(match is_first {
                    true => event(now + fixtures, slot, Step::Fixtures(test)),
                    false => event(now + own, slot, Step::Test),
                });
            }
            Next::Wait if dispatch.floor.held(slot).is_none() => without_cards.push(slot),
            Next::Wait => events.push(event(now + WAIT.max(now / 1000.0), slot, Step::Pause)),
            Next::Done => {}
        }
        if before != dispatch.floor.held(slot).map(|(size, _)| size) {
            events.extend(without_cards.drain(..).map(|slot| event(now, slot, Step::Pause)));
        }
    }
    (starts, end)
}

/// What ends for a slot at an event.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Test,
    Fixtures(usize),
    Pause,
}
