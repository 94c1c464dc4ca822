mod interleaved;
mod nested;
mod recorded;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::{Account, Counts, Log, Sources, judge};

const BANNER: &str = "==== test session starts ====\n";

fn log_in_chunks(log: &[u8], size: usize, ranks: Option<u32>) -> Log {
    let mut reader = Log::new(ranks, true);
    log.chunks(size).for_each(|chunk| reader.push(chunk, |_, _, _| {}));
    reader
}

fn account(log: &str, size: usize, ranks: Option<u32>) -> Account {
    let log = Log::finish([log_in_chunks(log.as_bytes(), size, ranks), Log::new(ranks, true)]);
    judge(Sources { log: Some(&log), ranks, ..Sources::default() })
}

/// The exit code and the counts of passed, failed and skipped tests, for a command that exited 0.
fn judged(log: &str, ranks: Option<u32>) -> (u8, [u64; 3]) {
    summed_up(&account(log, 61, ranks))
}

fn summed_up(account: &Account) -> (u8, [u64; 3]) {
    let counts @ Counts { passed, failed, skipped, .. } = account.tally.counts;
    let code = match () {
        () if account.doubt.is_some() => 4,
        () if failed > 0 || account.misuse.is_some() => 1,
        () if account.gap.is_some() || !account.found => 4,
        () if counts.ran() == 0 => 3,
        () => 0,
    };
    (code, [passed, failed, skipped])
}

/// Passed, failed and skipped, or `None` without whole evidence.
fn counts(log: &str) -> Option<[u64; 3]> {
    let Account { tally, found, gap, .. } = account(log, usize::MAX, None);
    (found && gap.is_none()).then_some([
        tally.counts.passed,
        tally.counts.failed,
        tally.counts.skipped,
    ])
}

#[test]
fn runs_add_up() {
    let pytest = format!("{BANNER}==== 2 passed in 61.02s (0:01:01) ====\n");
    let cargo = "running 2 tests\ntest result: ok. 1 passed; 0 failed; 1 ignored; 0 measured\n";
    let table = [
        (format!("{pytest}{pytest}{cargo}"), Some([5, 0, 1])),
        (
            format!("{pytest}.\n1 passed in 0.01s\ns\n1 skipped in 0.01s\n").replace('\n', "\r\n"),
            Some([3, 0, 1]),
        ),
        (
            format!(
                "{BANNER}-- Captured stdout call --\n{pytest}{cargo}==== 1 skipped in 0.10s ===="
            ),
            Some([0, 0, 1]),
        ),
        (
            format!(
                ".  [100%]\n-- Captured stdout call --\n{BANNER}==== 4 failed in 0.10s ====\n1 passed in 0.30s\n"
            ),
            Some([1, 0, 0]),
        ),
        (
            format!("{BANNER}==== 9 passed in 0.10s ====\n==== 1 skipped in 0.10s ====\n"),
            Some([0, 0, 1]),
        ),
        (format!("{pytest}{BANNER}"), None),
        (format!("{BANNER}{pytest}"), None),
        (format!("running 5 tests\n{cargo}"), None),
        ("3 files in 0.52s\n7 rows in 1.0s\n".to_owned(), None),
    ];
    for (log, expected) in table {
        assert_eq!(counts(&log), expected, "{log}");
    }
}

#[test]
fn forms_of_other_releases_are_read() {
    let table = [
        ("Test project /b\n100% tests passed out of 2\n", [2, 0, 0]),
        ("Ran 0 tests in 0.000s\n\nNO TESTS RAN\n", [0, 0, 0]),
        ("\tsample/none\t\tcoverage: 0.0% of statements\n", [0, 0, 0]),
        ("==== 3 passed, 1 warnings in 0.12 seconds ====\n", [3, 0, 0]),
    ];
    for (log, expected) in table {
        assert_eq!(counts(log), Some(expected), "{log}");
    }
}

#[test]
fn a_doc_test_that_is_only_compiled_has_not_run() {
    for (mode, expected) in [("", 0), (" - compile fail", 0), (" - compile", 3)] {
        let test = format!("test src/lib.rs - f (line 3){mode} ... ok");
        let log =
            format!("running 1 test\n{test}\n\ntest result: ok. 1 passed; 0 failed; 0 ignored\n");
        assert_eq!(judged(&log, None).0, expected, "{log}");
    }
}

#[test]
fn a_listing_of_ctest_is_no_run() {
    let (root, start) = ("Test project /b\n", "    Start 1: a\n");
    let end = "1/1 Test #1: a ...   Passed    0.01 sec\n100% tests passed out of 1\n";
    for listing in ["  Test #1: a\n\nTotal Tests: 1\n", "All Labels:\n  gpu\n", "No Labels Exist\n"]
    {
        assert_eq!(counts(&format!("{root}{listing}{root}{start}{end}")), Some([1, 0, 0]));
        assert_eq!(counts(&format!("{root}{listing}")), None);
        assert_eq!(counts(&format!("{root}{start}{end}{root}{start}{listing}")), None);
    }
}

#[test]
fn the_running_test_is_known_before_its_line_ends() {
    let table = [
        ("a.py::one PASSED [ 50%]\nt/b.py::two[x y] ", "t/b.py::two[x y]"),
        ("t/a.py ..s\nt/b.py .", "t/b.py"),
        ("t/a.py .\nt/a.py:3: in helper\n", "t/a.py"),
        ("running 2 tests\ntest a ... ok\ntest m::b ... ", "m::b"),
    ];
    for (log, expected) in table {
        assert_eq!(log_in_chunks(log.as_bytes(), 99, None).last_test().as_deref(), Some(expected));
    }
}

#[test]
fn a_message_that_pytests_summary_cuts_comes_from_the_traceback() {
    let log = format!(
        "{BANNER}==== FAILURES ====\n____ T.test_a ____\nE   KeyError: 1\na.py:3: KeyError\n\
         E   ValueError: too low\nE   by 2\n_ _ _ _\na.py:5: ValueError\n==== short test summary info ====\n\
         FAILED a.py::T::test_a - Val...\n==== 1 failed, 2 deselected in 0.10s ====\n"
    );
    let tally = account(&log, 61, None).tally;
    assert_eq!((&*tally.failures[0].message, tally.deselected), ("ValueError: too low\nby 2", 2));
}

const PIECES: &[&str] = &[
    BANNER,
    "\n",
    "\r",
    " ",
    "é",
    "\u{1b}[32m",
    "==== ",
    " ====",
    "3 passed",
    "18446744073709551615 failed",
    ", ",
    " in 0.10s",
    "a.py",
    "::t[",
    "FAILED ",
    "SKIPPED [",
    "] ",
    ". [100%]",
    "running 1 test\n",
    "test result: ok. ",
    "Ran 2 tests in 0.1s\n",
    "OK (skipped=",
    "Test project /\n",
    "100% tests passed out of ",
    "[==========] ",
    "1 test ran.",
    "[  PASSED  ] ",
    "--- PASS: T (0.0s)\n",
    "ok  \t",
    "FAIL\t",
    "Starting 1 test across x\n",
    "Summary [ 1s] ",
    " run: ",
    "7",
    "[0] ",
    "1: ",
    "rootdir: ",
    "collected 2 items",
    "- Captured x -\n",
    "= FAILURES =",
    "1..2\n",
    "ok 1 ",
    "not ok 2 # ",
    "1/2 a OK              0.01s\n",
    ">>> ",
    "Ok:  1\n",
    "Fail:  0\n",
    "1/1 Test #1: a ...***Failed 0.1 sec\n",
    "test cases: 2 | 1 passed",
    "a.cpp:3: FAILED:\n",
    "a.cpp:3: Skipped\n",
    "Test Summary: | Pass  Total\n",
    " |    1      1",
];

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..Config::default() })]

    #[test]
    fn any_log_is_read_the_same_however_it_is_cut(
        pieces in prop::collection::vec(prop::sample::select(PIECES), 0..30),
        size in 1..40_usize,
    ) {
        let log = pieces.concat();
        let [whole, cut] = [usize::MAX, size].map(|size| account(&log, size, None));
        prop_assert_eq!((whole.tally.counts, whole.found, whole.gap), (cut.tally.counts, cut.found, cut.gap));
    }
}
