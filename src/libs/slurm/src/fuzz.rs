//! The entry point for `scripts/fuzz`.

use crate::{Tag, hostlist, listing, nodes};

pub fn replies(text: &str) {
    hostlist::expand(text);
    let _ = (nodes::parse_reservations(text), nodes::parse_nodes(text));
    for details in [0, 2] {
        for job in listing::parse(text, "|", details).into_iter().flatten() {
            Tag::of(&job);
        }
    }
}
