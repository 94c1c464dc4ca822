//! Splits a suite over CI jobs, and proves afterwards that all of it ran.

mod document;
mod entry;
pub(crate) mod journal;
pub(crate) mod merge;
mod origin;
pub(crate) mod record;
pub(crate) mod timings;
mod work_tree;
