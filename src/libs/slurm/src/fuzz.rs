//! The entry point for `scripts/fuzz`.

use crate::{Tag, facts, hostlist, listing, nodes, partitions};

/// Parses any text as a reply of the scheduler's commands.
pub fn replies(text: &str) {
    hostlist::expand(text);
    let _ = (
        nodes::parse_reservations(text),
        nodes::parse_nodes(text),
        partitions::parse_partitions(text),
    );
    let _ = (facts::parse_facts(text), facts::parse_accounting(text));
    for details in [0, 3] {
        for job in listing::parse(text, "|", details).into_iter().flatten() {
            Tag::of(&job);
            job.indices().take(100).for_each(drop);
        }
    }
}
