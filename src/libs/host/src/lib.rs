//! Where a command runs and a file lies: on this machine, or on a login host over one ssh
//! connection. Every operation has a deadline, so a dead file server or network hangs nothing.

#[cfg(fuzzing)]
pub mod fuzz;
mod here;
mod host;
mod login;

pub use here::Here;
pub use host::{Host, Part, Variables, is_outage};
pub use login::Login;
