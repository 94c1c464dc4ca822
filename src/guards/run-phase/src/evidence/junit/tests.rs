use ci_guards_ci::Place;

use super::*;

fn suite(attributes: &str, cases: &str) -> Evidence {
    read(
        &format!("<testsuites><testsuite {attributes}>{cases}</testsuite></testsuites>"),
        &Hints::default(),
    )
    .unwrap()
}

fn counts(evidence: &Evidence) -> [u64; 4] {
    let Counts { passed, failed, skipped, flaky } = evidence.tally.counts;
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
    let bare = read("<testsuites/>", &Hints::default()).unwrap();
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
        assert_eq!(counts(&read(&xml, &Hints::default()).unwrap()), [1, 1, 0, 0]);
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
