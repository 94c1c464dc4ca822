//! The parts of a stream that can explain a failure: its end, and the output around failed tests.

use std::collections::VecDeque;

use ci_guards_core::Sorting;

const TAIL_BYTES: usize = 512 * 1024;
const LINE_BYTES: usize = 64 * 1024;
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
        let is_near_failure = shows_failure || self.near_bytes > 0;
        let text = if is_near_failure { text } else { end_of(text) };
        let block = Block { at, text: text.to_vec(), is_near_failure };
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

/// Enough of a flood for the tail, from the start of a line unless that is very long.
fn end_of(text: &[u8]) -> &[u8] {
    let Some(earliest) = text.len().checked_sub(TAIL_BYTES + LINE_BYTES) else { return text };
    let line = memchr::memrchr(b'\n', &text[earliest..earliest + LINE_BYTES]);
    &text[earliest + line.map_or(0, |end| end + 1)..]
}

/// What was kept of both streams, in the order in which it arrived.
pub(super) fn in_order(streams: [Kept; 2]) -> String {
    let mut blocks: Vec<_> =
        streams.into_iter().flat_map(|kept| kept.failures.into_iter().chain(kept.tail)).collect();
    blocks.order_by(|a, b| a.at.total_cmp(&b.at));
    blocks.iter().map(|block| String::from_utf8_lossy(&block.text)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_block_is_cut_at_a_line_unless_it_shows_a_failure() {
        let flood = "a line\n".repeat(200_000);
        for (shows_failure, length) in
            [(false, TAIL_BYTES.next_multiple_of(7)), (true, flood.len())]
        {
            let mut kept = Kept::default();
            kept.push(flood.as_bytes(), 0.0, shows_failure);
            assert!(in_order([kept, Kept::default()]) == flood[..length]);
        }
    }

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
