//! Drives the user's own OpenSSH client. It never prompts, and is never looser about a host key than
//! the pinned keys or the user's settings.

mod client;
mod destination;
mod frame;
#[cfg(fuzzing)]
pub mod fuzz;
mod input;
mod memory_file;
mod pins;
mod route;
mod settings;
mod words;

pub use client::Client;
pub use destination::{Destination, check_host};
pub use frame::{Outcome, run_here};
pub use input::read_file_or_pipe;
pub use route::Route;
pub use settings::Flags;
pub use words::{Reading, Stage, Trouble, failed_to_connect, was_cut_off};
