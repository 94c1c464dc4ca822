//! The entry point for `scripts/fuzz`.

use crate::records;
use crate::sbatch::script::{Script, directive};
use crate::sbatch::{flags, values};

/// Parses any bytes as a batch script, as the value of an sbatch flag, and as a job's record.
pub fn inputs(bytes: &[u8]) {
    if let Ok(script) = Script::parse(bytes) {
        // The lines that the guard writes for sbatch must mean what the user's lines meant.
        let written: String = script.flags.iter().map(directive).collect();
        let again = Script::parse(format!("#!/bin/sh\n{written}").as_bytes()).unwrap();
        assert_eq!(again.flags, script.flags);
    }
    let text = &*String::from_utf8_lossy(bytes);
    let facts = values::PathFacts {
        id: 7,
        task: None,
        name: "%j",
        user: "u",
        first_node: "n",
        restarts: 0,
        sluid: None,
    };
    let _ = (values::time(text), values::Warning::parse(text), values::log_path(text, &facts));
    let _ = (flags::of_argument(text), records::parse_started(text), records::parse_end(text));
}
