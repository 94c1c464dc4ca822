//! A guard as a step of a pipeline. It describes itself in a [`Spec`], asks the world under a
//! [`Wait`], and hands one [`Report`] back to [`main`].

mod cli;
mod console;
mod context;
mod deliver;
mod diagnostic;
pub mod interface;
pub mod lock;
pub mod nested;
mod notes;
mod outlet;
mod overflow;
mod render;
mod report;
mod signal;
mod spec;
mod wait;

pub use cli::main;
pub use console::{Console, Content};
pub use context::Step;
pub use diagnostic::{Diagnostic, Excerpt, Tone};
pub use interface::BASH;
pub use nested::InnerResult;
pub use notes::{Degraded, Notes};
pub use outlet::{Sent, Stream};
pub use report::{Report, Table};
pub use signal::{Signals, TICK};
pub use spec::{Contract, EmptyIs, Spec};
pub use wait::{Call, Wait};
