//! The one place that starts other programs: as a query, or as the user's own wrapped command.

mod ask;
#[cfg(target_os = "linux")]
pub mod containers;
#[cfg(target_os = "linux")]
mod peer;
#[cfg(target_os = "linux")]
pub mod pool;
#[cfg(target_os = "linux")]
pub mod proc;
mod program;
mod queries;
#[cfg(target_os = "linux")]
mod stacks;
#[cfg(target_os = "linux")]
pub mod supervise;

pub use ask::{Attempt, Reply};
#[cfg(target_os = "linux")]
pub use peer::{Peer, Pipes};
pub use program::Program;
