//! Entry points for `scripts/fuzz`.

use crate::evidence::console::{Console, transcript};

/// The counts do not depend on how the pipe cut the log.
pub fn console(log: &[u8]) {
    let counts = |size| {
        let mut console = Console::default();
        log.chunks(size).for_each(|chunk| console.push(chunk, &[]));
        let evidence = transcript([console, Console::default()], &[]).evidence;
        (evidence.found, evidence.gap, evidence.tally.counts)
    };
    assert_eq!(counts(usize::MAX), counts(7));
}

pub fn junit(xml: &str) {
    let _ = crate::evidence::junit::read(xml, xml.len() % 2 == 0);
}

pub fn glob(text: &str) {
    let _ = text.parse::<crate::glob::Glob>();
}
