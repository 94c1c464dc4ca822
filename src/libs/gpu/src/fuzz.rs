//! The entry point for `scripts/fuzz`.

use crate::model::{Depth, Vendor};
use crate::nvidia::rows::{self, Reply};

/// Parses any text as a reply of the GPU driver.
pub fn driver(text: &str) {
    let _ = crate::remote::usable(text, 1);
    let reply = Reply { code: 0, stdout: text.to_owned(), stderr: String::new() };
    for depth in [Depth::Memory, Depth::Health] {
        let mut cards = reply.cards(&rows::fields(depth)).unwrap_or_default();
        let _ = (reply.add_instances(&mut cards), reply.holders(&cards));
        for vendor in Vendor::ALL {
            crate::visibility::usable(vendor, &cards, &|_| text.lines().last().map(str::to_owned));
        }
    }
}
