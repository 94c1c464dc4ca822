//! Entry points for `scripts/fuzz`.

use ci_guards_runners::{Sources, judge};

use crate::evidence::console::{Console, transcript};

/// The counts do not depend on how the pipe cut the log.
pub fn console(log: &[u8]) {
    let counts = |size| {
        let sought = crate::plan::Evidence::default();
        let mut console = Console::new(&sought);
        log.chunks(size).for_each(|chunk| console.push(chunk, Default::default()));
        let evidence = transcript([console, Console::new(&sought)]).console;
        let account = judge(Sources { log: Some(&evidence), ..Sources::default() });
        (account.found, account.gap, account.tally.counts)
    };
    assert_eq!(counts(usize::MAX), counts(7));
    let _ = ci_guards_diagnose::diagnose(&String::from_utf8_lossy(log));
}

/// Parses any text as a JUnit report.
pub fn junit(xml: &str) {
    let mut hints = crate::evidence::Hints::default();
    hints.ran_pytest = xml.len() % 2 == 0;
    let _ = crate::evidence::junit::read(xml, &hints);
}

/// Parses any text as a shard's record and as a timings file.
pub fn record(text: &str) {
    let _ =
        (crate::shard::record::Record::parse(text), crate::shard::timings::Timings::parse(text));
}

/// Fills in the placeholders of any shell script.
pub fn script(text: &str) {
    let items = crate::item::Item::list(vec!["a b".into()]);
    let command = ["bash", "-c", text].map(Into::into);
    let _ = crate::placeholder::Values::new(&items[0], 0, None).in_command(&command);
    let _ = crate::placeholder::shell::simple_words(&command);
}

/// Parses any text as a glob.
pub fn glob(text: &str) {
    let _ = text.parse::<crate::glob::Glob>();
}
