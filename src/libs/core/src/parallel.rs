//! Runs several pieces of work in parallel.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ScopedJoinHandle};

/// As much as the main thread has, which takes items too.
const STACK_BYTES: usize = 8 << 20;

/// Calls `work` for each item, on at most `at_once` threads, and keeps the items' order.
pub fn map<I: Sync, T: Send>(items: &[I], at_once: usize, work: impl Fn(&I) -> T + Sync) -> Vec<T> {
    let next = AtomicUsize::new(0);
    let take_items = || -> Vec<_> {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        indices.map_while(|index| Some((index, work(items.get(index)?)))).collect()
    };
    let mut results = thread::scope(|scope| {
        let spawn =
            |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, take_items);
        #[expect(clippy::disallowed_methods, reason = "fewer threads do the same work")]
        let others: Vec<_> =
            (1..at_once.min(items.len())).map(spawn).map_while(Result::ok).collect();
        let mut results = take_items();
        results.extend(others.into_iter().flat_map(joined));
        results
    });
    results.sort_unstable_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// A panic elsewhere ends the guard, and must not stop its clean-up.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs two pieces of work side by side.
pub fn both<A: Send, B>(a: impl FnOnce() -> A + Send, b: impl FnOnce() -> B) -> (A, B) {
    thread::scope(|scope| {
        let (a, b) = (scope.spawn(a), b());
        (joined(a), b)
    })
}

fn joined<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn works_on_several_at_once_and_keeps_the_order() {
        let (items, together) = (Vec::from_iter(0..12), Barrier::new(3));
        let doubled = map(&items, 3, |item| (together.wait(), item * 2).1);
        assert_eq!(doubled, Vec::from_iter((0..24).step_by(2)));
        assert_eq!(map(&items[..0], 0, |item| *item), [0; 0]);
    }
}
