//! The entry point for `scripts/fuzz`.

use crate::{Vendor, nvidia, visibility};

pub fn driver(text: &str) {
    let mut cards: Vec<_> = text.lines().filter_map(nvidia::card).collect();
    nvidia::add_instances(&mut cards, text);
    for vendor in [Vendor::Nvidia, Vendor::Amd] {
        visibility::usable(vendor, &cards, &|_| text.lines().last().map(str::to_owned));
    }
}
