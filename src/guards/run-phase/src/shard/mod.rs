//! Splits a suite over CI jobs, and proves afterwards that all of it ran.

mod document;
pub(crate) mod merge;
mod origin;
pub(crate) mod record;
pub(crate) mod timings;
