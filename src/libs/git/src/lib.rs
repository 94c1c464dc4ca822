//! The client for the user's own `git`, which holds their settings and credentials.
//!
//! Every query fails in the same three cases: git exits with an error, it exits 0 but reports an
//! error on stderr, or its reply is cut off or not in the requested form.

mod client;
#[cfg(fuzzing)]
pub mod fuzz;
mod history;
mod paths;
mod remote;

pub use client::Git;
pub use history::Ancestry;
pub use paths::Paths;
pub use remote::{RemoteRef, needs_credentials};
