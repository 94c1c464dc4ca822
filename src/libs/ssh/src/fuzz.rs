//! The entry point for `scripts/fuzz`.

use crate::{Destination, Route, Trouble, failed_to_connect, was_cut_off};

/// Parses any text as a host, as pinned keys, as the output of `ssh -G`, and as ssh's stderr.
pub fn inputs(text: &str) {
    if let Ok(host) = Destination::parse(text) {
        assert!(!host.name().starts_with('-') && !host.before_path().starts_with('-'));
        host.arguments();
    }
    let _ = crate::pins::clean_lines(text);
    Destination::split_place(text);
    let shown = format!("{text}\nstricthostkeychecking no\nhostname a\nport 22\n");
    let _ = Route::resolve(Destination::parse("a").unwrap(), |_| Ok(shown.clone()));
    let _ = (Trouble::of(text), failed_to_connect(text), was_cut_off(text));
}
