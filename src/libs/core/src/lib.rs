//! The contract that every guard keeps, as types. It knows no CI system and starts no process.
//!
//! A query returns `Result<Answer<T>, Halt>`. Nothing here turns the error into an answer.

mod answer;
pub mod duration;
pub mod encoding;
mod error;
pub mod files;
pub mod hash;
pub mod parallel;
mod signal;
mod sorting;
mod state;
pub mod text;
mod verdict;

pub use answer::{Answer, NonEmpty};
pub use error::{Fault, Halt, QueryError};
pub use signal::Signal;
pub use sorting::Sorting;
pub use state::State;
pub use verdict::{Advice, Quote, Verdict};
