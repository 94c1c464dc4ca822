//! The one place that reads files and folders. A file is a query like any other: only "no such
//! name" is [`Answer::Empty`]. A dead link, a closed folder or a loop is an error that names the path.
//!
//! A read can hang on a dead network mount. Where that matters, use `Call::in_thread`.

#![expect(clippy::disallowed_methods, reason = "this is the layer that the bans point to")]

mod read;
mod search;
mod write;

pub use read::{
    Entry, is_file, is_folder, link_metadata, link_target, list, metadata, open, read,
    read_regular, read_text, real_path, unreadable, without_blocking,
};
pub use search::find_program;
pub use write::{write, write_new, write_with};

#[cfg(test)]
#[cfg(unix)]
mod tests;
