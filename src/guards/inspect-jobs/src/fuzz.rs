//! The entry point for `scripts/fuzz`.

use crate::records::Collected;
use crate::verdict;

pub fn records(output: &[u8]) {
    for job in Collected::parse(output, "M").jobs {
        verdict::of(&job);
    }
    verdict::fault_in(&String::from_utf8_lossy(output));
}
