//! The containers that a `docker` or `podman` client started. They are children of the engine, so
//! they outlive a client that is ended.

mod client;
mod memory;
mod proof;
mod started;
mod tracker;

pub use client::Client;
pub use proof::{Record, started_by};
pub use started::{Started, remove};
pub(crate) use tracker::Tracker;
