//! Drives the user's own OpenSSH client. It never prompts, and never lets a changed host key pass.

mod client;
mod frame;
mod words;

pub use client::{Client, Flags, Route, check_host};
pub use frame::{Outcome, run_here};
pub use words::{Reading, Stage, Trouble, was_cut_off};
