use ci_guards_ci::Place;

use super::*;
use crate::{Account, Sources, judge};

fn whole(xml: &str) -> Account {
    judge(Sources { reports: Some(&read(xml, &Hints::default()).unwrap()), ..Sources::default() })
}

fn suite(attributes: &str, cases: &str) -> Account {
    whole(&format!("<testsuites><testsuite {attributes}>{cases}</testsuite></testsuites>"))
}

fn counts(evidence: &Account) -> [u64; 4] {
    let Counts { passed, failed, skipped, flaky, .. } = evidence.tally.counts;
    [passed, failed, skipped, flaky]
}

#[test]
fn each_case_counts_once_by_its_worst_child() {
    let table = [
        ("<testcase/><testcase name='a'></testcase><testcase name='a'/>", [3, 0, 0, 0]),
        ("<testcase><skipped/><failure/><error/></testcase>", [0, 1, 0, 0]),
        (
            "<testcase status='disabled'/><testcase status='notrun'/><testcase><skipped/><skipped/></testcase>",
            [0, 0, 3, 0],
        ),
        ("<testcase><flakyFailure><system-out/></flakyFailure></testcase>", [1, 0, 0, 1]),
        (
            "<testcase><system-out><![CDATA[<failure/><testcase/>]]>&lt;error/> & </system-out></testcase>",
            [1, 0, 0, 0],
        ),
        (
            "<testcase status='notrun'><skipped message='Unable to find executable'/></testcase>",
            [0, 1, 0, 0],
        ),
        (
            "<testsuite tests='1'><testsuite tests='1'><testcase/></testsuite></testsuite>",
            [1, 0, 0, 0],
        ),
        ("<testcase/><error message='the suite crashed'/>", [1, 1, 0, 0]),
    ];
    for (cases, expected) in table {
        assert_eq!(counts(&suite("name='s'", cases)), expected, "{cases}");
    }
}

#[test]
fn totals_can_only_make_things_worse() {
    assert_eq!(counts(&suite("tests='9'", "<testcase/>")), [1, 0, 0, 0]);
    assert_eq!(counts(&suite("errors='2'", "<testcase/>")), [1, 2, 0, 0]);
    assert_eq!(counts(&suite("name='pytest' tests='0'", "<testcase name='a'/>")), [0; 4]);
    assert!(suite("tests='9'", "").gap.is_some());
    let bare = whole("<testsuites/>");
    assert!(bare.found && bare.gap.is_none() && counts(&bare) == [0; 4]);
}

#[test]
fn pytests_tries_are_folded() {
    let (bare, nameless) = ("<testcase classname='m' name='t'/>", "<testcase time='0'/>");
    let ended = |child: &str| format!("<testcase classname='m' name='t'><{child}/></testcase>");
    let table = [
        ([bare, bare].concat(), [1, 0, 0, 1]),
        (format!("{bare}{}{}", ended("failure"), ended("error")), [0, 1, 0, 0]),
        (format!("{}{bare}", ended("failure")), [0, 1, 0, 0]),
        (format!("{bare}{}", ended("skipped")), [0, 0, 1, 0]),
        ([nameless, bare].concat(), [1, 0, 0, 1]),
    ];
    for (cases, expected) in table {
        let evidence = suite("name='pytest' tests='1'", &cases);
        assert_eq!((counts(&evidence), evidence.gap), (expected, None), "{cases}");
    }
    assert!(suite("name='pytest'", &[bare, nameless].concat()).gap.unwrap().broke_off);
}

#[test]
fn failures_have_their_place() {
    let table = [
        (
            "pytest",
            "",
            "t/a.py:9: in t\n  x.py:1\nt/b.py:3: Error\n/v/site-packages/c.py:7: Error",
            ("t/b.py", 3),
        ),
        ("pytest", "file='t/a.py' line='0'", "no place", ("t/a.py", 1)),
        (
            "s",
            "",
            "thread &apos;t&apos; (7) panicked at src/a.rs:12:5:\nsrc/b.rs:1",
            ("src/a.rs", 12),
        ),
        ("s", "file='A.java' line='4'", "at a.B.c(B.java:20)", ("A.java", 4)),
    ];
    for (name, attributes, text, (file, line)) in table {
        let case =
            format!("<testcase name='a &amp; b' {attributes}><failure>{text}</failure></testcase>");
        let failure = suite(&format!("name='{name}'"), &case).tally.failures.remove(0);
        assert_eq!(
            (failure.name.as_str(), failure.place),
            ("a & b", Some(Place::new(file, Some(line))))
        );
    }
}

#[test]
fn a_report_that_is_not_whole_is_refused_wherever_it_is_cut() {
    let whole = "<?xml version='1.0'?><testsuite><testcase name='a'/><!-- c --><testcase><failure>&amp;</failure></testcase></testsuite>";
    assert!(read(whole, &Hints::default()).is_ok());
    for cut in 0..whole.len() {
        assert!(read(&whole[..cut], &Hints::default()).is_err(), "{}", &whole[..cut]);
    }
    let deep = "<testsuite>".repeat(100_000);
    for (xml, problem) in [
        ("<html/>", "<html>"),
        ("<testsuite/><testsuite/>", "more than one root"),
        (&deep, "1000 levels"),
    ] {
        assert!(read(xml, &Hints::default()).unwrap_err().contains(problem), "{problem}");
    }
}

#[test]
fn byte_order_marks_that_decoding_left_do_not_shift_the_reading() {
    for marks in 1..4 {
        let xml = "\u{feff}".repeat(marks) + "<testsuite failures='1'><testcase/></testsuite>";
        assert_eq!(counts(&whole(&xml)), [1, 1, 0, 0]);
    }
}

#[test]
fn a_badly_quoted_attribute_hides_no_later_one() {
    for name in ["name=a", "name", r#"name="a "b" c""#] {
        let case = format!("<testcase {name} status='notrun'/>");
        assert_eq!(counts(&suite("", &case)), [0, 0, 1, 0], "{name}");
    }
    assert_eq!(counts(&suite("failures=1", "<testcase/>")), [1, 1, 0, 0]);
}

#[test]
fn only_a_known_pass_is_a_pass() {
    let table = [
        ("status='PASSED'", [1, 0, 0, 0]),
        ("status='run' result='completed' timestamp='2026-01-01T00:00:00'", [1, 0, 0, 0]),
        ("status='run' result='completed' timestamp='1969-12-31T16:00:00.000'", [0, 0, 1, 0]),
        ("status='Not_Run'", [0, 0, 1, 0]),
        ("status='run' result='Ignored'", [0, 0, 1, 0]),
        ("ignored='true'", [0, 0, 1, 0]),
        ("ignored='false'", [1, 0, 0, 0]),
        ("status='Timed out'", [0, 1, 0, 0]),
        ("status='undefined'", [0; 4]),
    ];
    for (words, expected) in table {
        let account = suite("", &format!("<testcase name='a' {words}/>"));
        assert_eq!(
            (counts(&account), account.gap.is_some()),
            (expected, expected == [0; 4]),
            "{words}"
        );
    }
}

#[test]
fn surefires_totals_may_count_its_flaky_tests_and_no_more() {
    let flaky = "<testcase name='a'><flakyFailure/></testcase>";
    assert_eq!(counts(&suite("failures='1'", flaky)), [1, 0, 0, 1]);
    assert_eq!(counts(&suite("failures='1' errors='1'", flaky)), [1, 1, 0, 1]);
    assert_eq!(counts(&suite("", &format!("{flaky}<error/>"))), [1, 1, 0, 1]);
}

#[test]
fn a_test_has_the_name_that_its_runner_accepts() {
    let table = [
        (
            "pytest",
            "t.test_a.TestB.TestC",
            "test_d[x.y]",
            "",
            "t/test_a.py::TestB::TestC::test_d[x.y]",
        ),
        ("pytest", "test_a", "test_a", "", "test_a.py::test_a"),
        ("pytest", "v1.2.Test_a.cases", "t", "v1.2/Test_a.py:3: E", "v1.2/Test_a.py::cases::t"),
        ("nextest-run", "crate", "m::t", "", "m::t"),
        ("s", "example.com/p", "TestA/b", "", "TestA/b"),
        ("s", "lab.QueueTest", "drains", "", "lab.QueueTest.drains"),
    ];
    for (runner, class, name, text, expected) in table {
        let case = format!(
            "<testcase classname='{class}' name='{name}'><failure>{text}</failure></testcase>"
        );
        assert_eq!(suite(&format!("name='{runner}'"), &case).tally.failures[0].name, expected);
    }
}
