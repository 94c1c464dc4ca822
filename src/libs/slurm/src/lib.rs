//! Talks to Slurm and Spur through the user's own commands, using only what both accept.

mod client;
#[cfg(fuzzing)]
pub mod fuzz;
pub mod hostlist;
mod job;
mod listing;
mod nodes;
mod owner;
mod submit;
mod user;

pub use client::{cancel, cancel_listed, check_one_cluster, release};
pub use job::{Job, JobId, Jobs, PartOf};
pub use listing::{Show, jobs, jobs_in_detail};
pub use nodes::{Node, Reservation, nodes, reservation, reservations};
pub use owner::{Owner, System, Tag};
pub use submit::{is_refusal, submit};
pub use user::User;
