//! The output and the reports of real programs, which `tests/fixtures/runners/record` saves.

#![expect(clippy::disallowed_methods, reason = "a fixture that cannot be read fails the test")]

use super::{account, judged, summed_up};
use crate::{Account, Sources, judge, junit};

const FOLDER: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../../tests/fixtures/runners/recorded");

/// The recording of each version. Julia has one.
fn versions(name: &str, extension: &str) -> Vec<String> {
    let folders = if name.starts_with("julia") { &[""][..] } else { &["", "newer/"] };
    let read =
        |folder| std::fs::read_to_string(format!("{FOLDER}/{folder}{name}.{extension}")).unwrap();
    folders.iter().map(read).collect()
}

fn logs(name: &str) -> Vec<String> {
    versions(name, "txt").iter().map(|text| text.split_once('\n').unwrap().1.to_owned()).collect()
}

fn from_report(xml: &str) -> Account {
    judge(Sources {
        reports: Some(&junit::read(xml, &Default::default()).unwrap()),
        ..Sources::default()
    })
}

/// The exit code, and the counts of passed, failed and skipped tests.
const RUNS: [(&str, u8, [u64; 3]); 38] = [
    ("ctest-idle", 3, [0, 0, 2]),
    ("ctest-idle-parallel", 0, [1, 0, 2]),
    ("ctest-unstarted", 1, [1, 2, 1]),
    ("ctest-verbose", 0, [2, 0, 0]),
    ("ctest-pass", 0, [2, 0, 2]),
    ("ctest-fail", 1, [1, 1, 0]),
    ("ctest-memcheck", 0, [1, 0, 1]),
    ("ctest-memcheck-defect", 1, [1, 1, 0]),
    ("gtest-pass", 0, [2, 0, 1]),
    ("gtest-brief", 0, [2, 0, 1]),
    ("gtest-throw", 1, [0, 1, 0]),
    ("gtest-global-skip", 3, [0, 0, 2]),
    ("gtest-global-skip-brief", 3, [0, 0, 2]),
    ("gtest-global-fail", 1, [0, 1, 2]),
    ("catch2-all", 0, [2, 0, 0]),
    ("catch2-fail", 1, [2, 2, 0]),
    ("catch2-expected", 0, [0, 0, 2]),
    ("catch2-surprise", 1, [0, 1, 0]),
    ("catch2-bare", 0, [1, 0, 0]),
    ("catch2-none", 3, [0, 0, 0]),
    ("catch2-compact", 0, [2, 0, 0]),
    ("catch2-successes", 0, [2, 0, 2]),
    ("bats-pass", 0, [2, 0, 1]),
    ("bats-fail", 1, [2, 1, 0]),
    ("bats-skipped", 3, [0, 0, 1]),
    ("bats-none", 3, [0, 0, 0]),
    ("bats-tap13", 1, [2, 1, 1]),
    ("meson-pass", 0, [2, 0, 2]),
    ("meson-fail", 1, [2, 3, 0]),
    ("meson-verbose", 0, [3, 0, 1]),
    ("meson-parallel", 0, [3, 0, 1]),
    ("meson-skipped", 3, [0, 0, 1]),
    ("meson-none", 3, [0, 0, 0]),
    ("julia-pass", 0, [3, 0, 1]),
    ("julia-fail", 1, [2, 2, 0]),
    ("julia-skipped", 3, [0, 0, 1]),
    ("julia-none", 3, [0, 0, 0]),
    ("gtest-none", 3, [0, 0, 0]),
];

#[test]
fn each_log_reads_the_same_with_crlf_colours_and_prefixes() {
    let dresses = [
        ("", "\n"),
        ("", "\r\n"),
        ("\x1b[0m", "\x1b[0m\n"),
        ("3: ", "\n"),
        ("2026-05-01T08:00:01Z [default0]:", "\n"),
    ];
    let mut wrong = Vec::new();
    for (name, code, counts) in RUNS {
        for (log, (start, end)) in
            logs(name).iter().flat_map(|log| dresses.map(|dress| (log, dress)))
        {
            let log: String = log.lines().flat_map(|line| [start, line, end]).collect();
            let seen = judged(&log, None);
            wrong.extend(
                (seen != (code, counts)).then(|| format!("{name} {start:?} {end:?}: {seen:?}")),
            );
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn any_two_programs_in_one_log_add_up() {
    let all = RUNS.map(|(name, _, counts)| (name, logs(name).pop().unwrap(), counts));
    let mut wrong = Vec::new();
    for (first, second) in
        all.iter().flat_map(|first| all.iter().map(move |second| (first, second)))
    {
        let account = account(&format!("{}{}", first.1, second.1), usize::MAX, None);
        let (seen, sum) = (summed_up(&account).1, [0, 1, 2].map(|at| first.2[at] + second.2[at]));
        wrong.extend(
            (seen != sum || account.gap.is_some())
                .then(|| format!("{} {}: {seen:?}", first.0, second.0)),
        );
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_run_that_is_cut_off_is_not_hidden_by_one_that_passed() {
    let table = [
        ("catch2-all", "All tests"),
        ("bats-pass", "ok 3"),
        ("bats-pass", "ok 1"),
        ("meson-pass", "Ok:"),
        ("meson-verbose", "3/4"),
        ("julia-pass", "Second"),
        ("ctest-memcheck", "100%"),
    ];
    for (name, end) in table {
        let log = logs(name).pop().unwrap();
        let log = format!("==== 1 passed in 0.10s ====\n{}", &log[..log.find(end).unwrap()]);
        assert_eq!(judged(&log, None).0, 4, "{log}");
    }
}

#[test]
fn ranks_with_tags_may_take_turns_line_by_line() {
    for name in ["bats-fail", "catch2-fail", "julia-pass", "gtest-global-skip"] {
        let log = logs(name).pop().unwrap();
        let both: String = log.lines().map(|line| format!("[0] {line}\n[1] {line}\n")).collect();
        assert_eq!(judged(&both, Some(2)), judged(&log, None), "{name}");
    }
}

#[test]
fn reports_agree_with_their_logs() {
    let names = [
        "ctest-idle",
        "ctest-unstarted",
        "ctest-pass",
        "gtest-global-skip",
        "gtest-global-fail",
        "catch2-expected",
        "bats-pass",
        "bats-fail",
    ];
    for (name, code, counts) in RUNS.into_iter().filter(|(name, ..)| names.contains(name)) {
        for xml in versions(name, "xml") {
            assert_eq!(summed_up(&from_report(&xml)), (code, counts), "{xml}");
        }
    }
}

#[test]
fn a_failure_has_its_name_message_and_line() {
    let table = [
        ("gtest-fail", "Fail.Twice", "Expected equality of these values:\n  1\n  2", Some(8), true),
        (
            "gtest-throw",
            "Throw.Up",
            "C++ exception with description \"no such kernel\"",
            None,
            true,
        ),
        ("gtest-global-fail", "(outside a test)", "Failed\nthe device is lost", Some(18), false),
        ("ctest-fail", "fail", "Fail.Twice: Expected equality", Some(8), true),
        ("ctest-unstarted", "large", "Insufficient resources", None, true),
        ("ctest-memcheck-defect", "overrun", "defects: 1", None, false),
        (
            "catch2-fail",
            "rounds",
            "CHECK( rounded == 2 )\nwith expansion:\n  3 == 2",
            Some(18),
            false,
        ),
        ("catch2-fail", "throws", "no such kernel", Some(21), true),
        ("bats-fail", "fail to count", "got 3, want 4", Some(8), true),
        ("bats-tap13", "fail to count", "got 3, want 4", Some(8), false),
        ("meson-fail", "sample:fail", "got 3, want 4", None, true),
        ("meson-fail", "sample:slow", "TIMEOUT", None, false),
        (
            "julia-fail",
            "rounds",
            "Expression: round(2.5) == 3\n   Evaluated: 2.0 == 3",
            Some(12),
            false,
        ),
    ];
    for (name, test, words, line, has_report) in table {
        let find = |account: Account| {
            let failures = account.tally.failures;
            let failure = failures
                .iter()
                .find(|failure| failure.name == test && failure.message.contains(words));
            failure
                .unwrap_or_else(|| panic!("{name}: {failures:?}"))
                .place
                .as_ref()
                .and_then(|place| place.line)
        };
        logs(name).iter().for_each(|log| assert_eq!(find(account(log, 61, None)), line, "{name}"));
        if has_report {
            versions(name, "xml").iter().for_each(|xml| _ = find(from_report(xml)));
        }
    }
}

#[test]
fn a_skip_has_its_reason() {
    let table = [
        ("gtest-pass", "no GPU here"),
        ("gtest-brief", "no GPU here"),
        ("gtest-suite-skip", "no second GPU"),
        ("gtest-global-skip", "no CUDA device"),
        ("ctest-idle", "no GPU here"),
        ("catch2-pass", "no GPU here"),
        ("bats-pass", "no GPU here"),
        ("meson-verbose", "no GPU here"),
    ];
    for (name, reason) in table {
        let reasons = account(&logs(name).pop().unwrap(), 61, None).tally.skip_reasons;
        assert!(reasons.contains_key(reason), "{name}: {reasons:?}");
    }
    for name in ["catch2-pass", "ctest-unstarted", "ctest-idle", "gtest-pass", "bats-pass"] {
        let reasons = from_report(&versions(name, "xml").pop().unwrap().replace('\n', "\r\n"))
            .tally
            .skip_reasons;
        assert!(reasons.contains_key("no GPU here"), "{name}: {reasons:?}");
    }
}

#[test]
fn tap_in_its_other_forms() {
    let table = [
        ("ok 1 - a\nok 2 - b # TODO\nnot ok 3 # TODO later\n1..3\n", (0, [2, 0, 1])),
        ("1..2\nok - a\n    not ok 1 - inner\nok - b\n", (0, [2, 0, 0])),
        ("1..0 # Skipped: no GPU\n", (3, [0, 0, 1])),
        ("1..2\nok 1\nBail out! no GPU\n", (4, [1, 0, 0])),
        ("ok 1 a\nok 2 b\n", (4, [2, 0, 0])),
        ("1..1\nok 1 a\nok 2 b\n", (4, [2, 0, 0])),
        (
            "ok 1 file copied\n2/3 pods RUNNING       \nOk:  3\n== 1 passed in 0.10s ==\n",
            (0, [1, 0, 0]),
        ),
    ];
    for (log, expected) in table {
        assert_eq!(judged(log, None), expected, "{log}");
    }
}
