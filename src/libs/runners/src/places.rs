//! Where a failure's text says that it happened.

use ci_guards_ci::Place;
use ci_guards_core::text::number;

/// Reads `path/file.ext:LINE` at the start of `text`, and returns what follows it too.
pub(crate) fn leading_place(text: &str) -> Option<(Place, &str)> {
    let (file, rest) = text.trim_start().split_once(':')?;
    let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
    let (_, extension) = file.rsplit_once('.')?;
    let is_source = extension.starts_with(char::is_alphabetic)
        && extension.chars().all(char::is_alphanumeric)
        && !file.contains('\n');
    let place = Place::new(file, Some(number(&rest[..digits])?));
    is_source.then(|| (place, rest[digits..].trim_start_matches(':').trim_start()))
}

/// The test and the place in Rust's `thread 'name' panicked at src/lib.rs:7:21:`.
pub(crate) fn rust_panic(line: &str) -> Option<(&str, Place)> {
    let (thread, rest) = line.trim_start().strip_prefix("thread '")?.split_once('\'')?;
    Some((thread, leading_place(rest.split_once(" panicked at ")?.1)?.0))
}

/// Whether a frame is in the project, where an annotation can show.
pub(crate) fn is_own_code(place: &Place) -> bool {
    !["site-packages/", "dist-packages/", "/lib/python", "node_modules/"]
        .iter()
        .any(|part| place.file.contains(part))
}

/// Whether the line comes after a Rust panic's message.
pub(crate) fn ends_rust_panic(line: &str) -> bool {
    let line = line.trim_start();
    ["note: run with ", "stack backtrace:", "failures:", "──"]
        .iter()
        .any(|start| line.starts_with(start))
}
