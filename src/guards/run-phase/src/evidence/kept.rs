//! The parts of a stream that can explain a failure: its end, and the output around failed tests.

use std::collections::VecDeque;

const TAIL_BYTES: usize = 512 * 1024;
const AROUND_FAILURE_BYTES: usize = 64 * 1024;
const ALL_FAILURES_BYTES: usize = 2 * 1024 * 1024;
/// What a block costs beside its text, so that many tiny ones are bounded too.
const BLOCK_BYTES: usize = 64;

/// Whole lines that arrived together.
struct Block {
    at: f64,
    text: Vec<u8>,
    is_near_failure: bool,
}

impl Block {
    fn cost(&self) -> usize {
        self.text.capacity() + BLOCK_BYTES
    }
}

#[derive(Default)]
pub(super) struct Kept {
    failures: Vec<Block>,
    failures_cost: usize,
    tail: VecDeque<Block>,
    tail_cost: usize,
    /// How much of what comes next is still near a failure.
    near_bytes: usize,
}

impl Kept {
    pub(super) fn push(&mut self, text: &[u8], at: f64, shows_failure: bool) {
        if shows_failure {
            let mut distance = 0;
            for block in self.tail.iter_mut().rev() {
                if block.is_near_failure || distance > AROUND_FAILURE_BYTES {
                    break;
                }
                (block.is_near_failure, distance) = (true, distance + block.cost());
            }
        }
        let block = Block {
            at,
            text: text.to_vec(),
            is_near_failure: shows_failure || self.near_bytes > 0,
        };
        self.near_bytes = if shows_failure {
            AROUND_FAILURE_BYTES
        } else {
            self.near_bytes.saturating_sub(text.len())
        };
        self.tail_cost += block.cost();
        self.tail.push_back(block);

        while self.tail.front().is_some_and(|oldest| self.tail_cost - oldest.cost() >= TAIL_BYTES) {
            let Some(oldest) = self.tail.pop_front() else { break };
            self.tail_cost -= oldest.cost();
            if oldest.is_near_failure && self.failures_cost < ALL_FAILURES_BYTES {
                self.failures_cost += oldest.cost();
                self.failures.push(oldest);
            }
        }
    }
}

/// What was kept of both streams, in the order in which it arrived.
pub(super) fn in_order(streams: [Kept; 2]) -> String {
    let mut blocks: Vec<_> =
        streams.into_iter().flat_map(|kept| kept.failures.into_iter().chain(kept.tail)).collect();
    blocks.sort_by(|a, b| a.at.total_cmp(&b.at));
    blocks.iter().map(|block| String::from_utf8_lossy(&block.text)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_output_around_a_failure_outlasts_a_flood_in_bounded_memory() {
        let (mut out, mut err) = (Kept::default(), Kept::default());
        let flood =
            |kept: &mut Kept, at| (0..300).for_each(|_| kept.push(&[b'.'; 10_000], at, false));
        out.push(b"early ", 0.0, false);
        flood(&mut out, 1.0);
        for (text, shows_failure) in [("before ", false), ("failed ", true), ("after ", false)] {
            out.push(text.as_bytes(), 2.0, shows_failure);
        }
        err.push(b"stderr ", 3.0, false);
        flood(&mut out, 4.0);
        out.push(b"end", 5.0, false);
        let text = in_order([out, err]);
        assert_eq!(text.replace('.', ""), "before failed after stderr end");
        assert!(text.len() < TAIL_BYTES + 3 * AROUND_FAILURE_BYTES);
    }
}
