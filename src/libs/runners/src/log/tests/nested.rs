//! A run inside another is a peer, a child, or unknown.

use super::{BANNER, judged};

const PASSED: &str = "==== 1 passed in 0.10s ====\n";
const CAPTURED: &str = "==== PASSES ====\n---- Captured stdout call ----\n";

fn opening(root: &str, size: u32) -> String {
    format!("{BANNER}rootdir: {root}\ncollected {size} items\n")
}

fn failing(id: &str, passed: u32) -> String {
    format!(
        "==== FAILURES ====\n==== short test summary info ====\nFAILED {id} - no\n\
         ==== 1 failed, {passed} passed in 0.10s ====\n"
    )
}

fn tagged(tag: &str, text: &str) -> String {
    text.lines().map(|line| format!("{tag}{line}\n")).collect()
}

#[test]
fn a_failed_pytest_inside_a_passing_one() {
    let outer = opening("/ci", 1) + "a.py::test_a ";
    let inner = |root, id| opening(root, 1) + &failing(id, 0);
    let (other, quiet) =
        (inner("/ci", "b.py::test_b"), "F  [100%]\n==== FAILURES ====\n1 failed in 0.10s\n");
    let table = [
        ("the same test", format!("{outer}{}", inner("/ci", "a.py::test_a")), 4),
        ("a rank tag", format!("{outer}\n{}", tagged("[default1]:", &other)), 1),
        ("another root", format!("{outer}{}", inner("/tmp/x", "b.py::test_b")), 4),
        ("captured", format!("{outer}\n{CAPTURED}{other}"), 0),
        ("captured and quiet", format!("{outer}\n{CAPTURED}{quiet}"), 0),
        ("another test", format!("{outer}{other}"), 4),
        ("quiet", format!("{outer}\n{quiet}"), 4),
        ("another runner", format!("{outer}\n[  FAILED  ] 1 test, listed below:\n"), 4),
        (
            "before the first test",
            format!(
                "{BANNER}rootdir: /ci\n{}collected 1 item\n{}",
                opening("/b", 1),
                failing("b.py::b", 0)
            ),
            1,
        ),
    ];
    for (name, log, code) in table {
        let log = log + PASSED;
        assert_eq!(judged(&log, None), (code, [1, (code != 0).into(), 0]), "{name}");
        assert_eq!(judged(&log, Some(1)), (0, [1, 0, 0]), "{name}");
    }
}

#[test]
fn the_passes_of_what_may_be_a_child_prove_nothing() {
    let log = format!(
        "{}a.py {}{PASSED}==== 1 skipped in 0.10s ====\n",
        opening("/ci", 1),
        opening("/tmp/x", 1)
    );
    assert_eq!([judged(&log, None), judged(&log, Some(1))], [(4, [1, 0, 1]), (3, [0, 0, 1])]);
}

#[test]
fn a_pytest_that_lost_its_workers_or_itself_is_not_empty() {
    let signs =
        ["==== xdist: maximum crashed workers reached: 8 ====", "INTERNALERROR> KeyError: 1"];
    for sign in signs {
        assert_eq!(
            judged(&format!("{BANNER}{sign}\n==== no tests ran in 0.50s ====\n"), None).0,
            4
        );
    }
    assert_eq!(
        judged("[gw0] node down: Not properly terminated\nno tests ran in 0.50s\n", None).0,
        4
    );
}

#[test]
fn a_failure_is_not_taken_for_a_childs() {
    let (own, child) = (opening("/ci", 3), opening("/tmp/x", 1));
    let (failed, passed) = (failing("a.py::a", 2), "==== 3 passed in 0.10s ====\n");
    let ends_first = format!("{own}{child}{failed}{PASSED}");
    assert_eq!(judged(&ends_first, None), (1, [3, 1, 0]));
    let beside_a_child =
        format!("{own}{own}{CAPTURED}{}{failed}{passed}{passed}", opening("/tmp/x", 3));
    assert_eq!(judged(&beside_a_child, None).0, 4);
}

#[test]
fn a_failure_stands_where_ranks_print_neither_banner_nor_percent() {
    let log = "F.\n==== short test summary info ====\n..1 failed, 1 passed in 0.10s\n\n2 passed in 0.10s\n";
    assert_eq!(judged(log, None), (1, [3, 1, 0]));
}

#[test]
fn ranks_come_in_whole_launches() {
    let run = |summary: &str| format!("{BANNER}==== {summary} in 0.10s ====\n");
    let (two, five) = (run("2 passed"), run("4 passed, 1 skipped"));
    let table = [
        (two.clone(), (4, [2, 0, 0])),
        (two.repeat(2), (0, [2, 0, 0])),
        (two.repeat(3), (4, [6, 0, 0])),
        (format!("{two}{five}{two}{five}"), (0, [6, 0, 1])),
        (two.clone() + &run("2 skipped"), (0, [2, 0, 0])),
        (
            opening("/", 2) + &failing("a.py::a", 1) + &opening("/", 2) + &failing("a.py::b", 1),
            (1, [0, 2, 0]),
        ),
    ];
    for (log, expected) in table {
        assert_eq!(judged(&log, Some(2)), expected, "{log}");
    }
}

#[test]
fn other_runners_side_by_side_and_inside_each_other() {
    let (ctest, ok) = ("Test project /b\n", "100% tests passed, 0 tests failed out of 2\n");
    let cargo =
        |word, passed, failed| format!("test result: {word}. {passed} passed; {failed} failed\n");
    let gtest = |size| format!("[==========] Running {size} tests from 1 test suite.\n");
    let ran = |size, passed| {
        format!("[==========] {size} tests from 1 test suite ran.\n[  PASSED  ] {passed} tests.\n")
    };
    let table = [
        (format!("{ctest}{ctest}50% tests passed, 1 tests failed out of 2\n{ok}"), (1, [3, 1, 0])),
        (
            format!("{ctest}1: {ctest}1: 1 failed in 0.10s\n1: 0% tests passed out of 2\n{ok}"),
            (0, [2, 0, 0]),
        ),
        (tagged("0: ", &format!("{ctest}{ok}")), (0, [2, 0, 0])),
        (format!("{ctest}==== 1 failed in 0.10s ====\n{ok}"), (4, [2, 1, 0])),
        (
            format!(
                "running 2 tests\nrunning 3 tests\n{}{}",
                cargo("FAILED", 2, 1),
                cargo("ok", 2, 0)
            ),
            (4, [4, 1, 0]),
        ),
        (
            format!(
                "running 2 tests\n---- a stdout ----\nrunning 3 tests\n{}{}",
                cargo("FAILED", 2, 1),
                cargo("ok", 2, 0)
            ),
            (0, [2, 0, 0]),
        ),
        (format!("{}{}{}{}", gtest(2), gtest(3), ran(3, 2), ran(2, 2)), (4, [4, 1, 0])),
        (format!("{}{}{}{}", gtest(3), gtest(2), ran(3, 2), ran(2, 2)), (1, [4, 1, 0])),
    ];
    for (log, expected) in table {
        assert_eq!(judged(&log, None), expected, "{log}");
    }
}

#[test]
fn a_refusal_is_red_whatever_runs_after_it() {
    let refusals = [
        "ERROR: file or directory not found: gpu\n",
        "ERROR: usage: pytest [options] [file_or_dir] [...]\n",
        "ImportError while loading conftest '/ci/conftest.py'.\n",
    ];
    for refusal in refusals {
        assert_eq!(judged(&format!("{refusal}{BANNER}{PASSED}"), None).0, 1, "{refusal}");
        assert_eq!(judged(&format!("{BANNER}{CAPTURED}{refusal}{PASSED}"), None).0, 0, "{refusal}");
    }
}

#[test]
fn a_quoted_banner_or_summary_is_no_run() {
    let log =
        format!("+ echo '== 9 passed in 0.1s =='\n{BANNER}  and: '{}'\n{PASSED}", BANNER.trim());
    assert_eq!(judged(&log, None), (0, [1, 0, 0]));
}
