//! Talks to Slurm and Spur (a scheduler that offers Slurm's commands) through the user's own commands, here or on a login host.

mod access;
mod allocation;
mod cancel;
mod client;
mod facts;
#[cfg(fuzzing)]
pub mod fuzz;
pub mod hostlist;
pub mod indices;
mod job;
mod ledger;
mod listing;
mod nodes;
mod owner;
mod partitions;
mod state;
mod submit;
mod user;

pub use access::Access;
pub use allocation::{Allocation, Allotment};
pub use cancel::Target;
pub use client::Slurm;
pub use facts::JobFacts;
pub use job::{Job, JobId, JobNumber, Jobs, PartOf};
pub use ledger::{Cancelled, Ledger};
pub use listing::Show;
pub use nodes::{Node, Reservation};
pub use owner::{Owner, Tag};
pub use partitions::Partition;
pub use state::{JobState, Waiting};
pub use submit::{is_refusal, is_submit_limit};
pub use user::User;
