//! Talks to Slurm and Spur through the user's own commands, using only what both accept.

mod client;
mod job;
mod listing;
mod user;

pub use client::{cancel, check_one_cluster};
pub use job::{Job, JobId, Jobs, PartOf};
pub use listing::jobs;
pub use user::User;
