//! Outside text: how it is read, escaped and worded.

mod cut;
mod escape;
mod values;
mod wording;

pub use cut::{SecretAcross, cut_after, cut_around, cut_before, tail_start};
pub use escape::{is_command, line, lines, shell_bytes, shell_word};
pub use values::{is_commit_id, number, variable};
pub use wording::{count, excerpt, size, suggestion};
