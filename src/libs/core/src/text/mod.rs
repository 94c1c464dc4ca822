//! Outside text: how it is read, escaped and worded.

mod escape;
mod values;
mod wording;

pub use escape::{line, lines, markdown, shell_word};
pub use values::{number, variable};
pub use wording::{count, excerpt, size};
