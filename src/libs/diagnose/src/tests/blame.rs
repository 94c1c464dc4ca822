//! The same words are the host's fault in one setting, and the program's in another.

use super::cause;
use crate::{Cause, diagnose, diagnose_with_tests};

const FULL: &str = "OSError: [Errno 28] No space left on device";
const REFUSED: &str = "urllib.error.URLError: <urlopen error [Errno 111] Connection refused>";
const RESET: &str = "ConnectionResetError: [Errno 104] Connection reset by peer";

/// A file, a function and its running line.
type Frame = (&'static str, &'static str, &'static str);

/// The traceback as Python prints it, and in pytest's short and long forms.
fn tracebacks(frames: &[Frame], error: &str) -> [String; 3] {
    let [mut plain, mut short, mut long] = [const { String::new() }; 3];
    for (number, (file, function, code)) in frames.iter().enumerate() {
        plain += &format!("  File \"{file}\", line 2, in {function}\n    {code}\n");
        short += &format!("{file}:2: in {function}\n    {code}\n");
        long += &format!("\n    def {function}():\n>       {code}\n");
        long += &if number + 1 < frames.len() {
            format!("\n{file}:2: \n_ _ _ _ _\n")
        } else {
            format!("E       {error}\n\n{file}:2: OSError\n")
        };
    }
    [
        format!("Traceback (most recent call last):\n{plain}{error}\n"),
        format!("{short}E   {error}\n"),
        long,
    ]
}

#[test]
fn the_frames_show_whose_fault_it_is_in_a_log_and_in_a_report() {
    let test = |code| ("test_a.py", "test_a", code);
    let (save, open) = (("app.py", "save", "write()"), ("/lib/socket.py", "connect", "go()"));
    let patched = ("/lib/unittest/mock.py", "patched", "return func()");
    let table: [(&[Frame], _, _); 14] = [
        (&[test("pytest.fail('no word of No space left on device')")], FULL, "own"),
        (&[test("op()"), ("test_a.py", "op", "raise OSError(errno.ENOSPC, why)")], FULL, "own"),
        (
            &[test("op()"), ("test_a.py", "op", "raise OSError(f'not saved: {why}')")],
            FULL,
            "disk-full",
        ),
        (
            &[test("room()"), ("conftest.py", "room", "raise OSError('No space left on device')")],
            FULL,
            "disk-full",
        ),
        (&[test("save()"), save], FULL, "disk-full"),
        (&[patched, test("save()"), save], FULL, "disk-full"),
        (&[test("save()"), save, ("/lib/unittest/mock.py", "call", "raise effect")], FULL, "own"),
        (&[test("save()"), save, ("test_a.py", "full", "raise OSError(28)")], FULL, "own"),
        (&[test("save()"), save, ("test_a.py", "hook", "file.write()")], FULL, "disk-full"),
        (&[test("save()"), ("/site-packages/pyfakefs/a.py", "write", "go()")], FULL, "own"),
        (&[test("urlopen('http://127.0.0.1:1')"), open], REFUSED, "local-server"),
        (&[test("urlopen('http://example.org')"), open], REFUSED, "http-download"),
        (&[test("urlopen(url)"), open], REFUSED, "own"),
        (&[test("load()"), ("/lib/ssl.py", "read", "self._sslobj.read()")], RESET, "network"),
    ];
    for (frames, error, expected) in table {
        let summary =
            format!("=== short test summary info ===\nFAILED test_a.py::test_a - {error}\n");
        for traceback in tracebacks(frames, error) {
            let log = format!("=== FAILURES ===\n___ test_a ___\n{traceback}{summary}");
            assert_eq!(cause(&log), expected, "{log}");
            for (log, message) in [(&log, error), (&summary, &format!("{error}\n{traceback}"))] {
                let found = diagnose_with_tests(log, [message, ""]).unwrap();
                assert_eq!(found.cause.map_or("own", Cause::name), expected, "{log}{message}");
            }
        }
    }
}

#[test]
fn an_assertion_only_quotes_a_fault() {
    let log = format!("=== FAILURES ===\n___ test_a ___\nE   assert a == b\nE\nE     {FULL}\n");
    assert_eq!(cause(&log), "own");
    let traceback = "Traceback (most recent call last):\n  File \"a.py\", line 1, in f\n";
    for quote in [
        "@@ -1 +1 @@\n a\n-",
        "1,2c1\n< ",
        "[XPASS(strict)] ",
        "Got:\n    ",
        &format!("{traceback}AssertionError: 1\n- a\n+ "),
    ] {
        let found = diagnose(&format!("{quote}{FULL}\n"));
        assert_eq!(found.and_then(|found| found.reason), None, "{quote}");
    }
    let message = format!("AssertionError: the child said\n{FULL}");
    assert_eq!(diagnose_with_tests("", [&*message]).unwrap().reason, None);
}

#[test]
fn a_network_fault_takes_its_server_and_its_words_from_the_lines_before() {
    let warned =
        "W: Failed to fetch http://example.org/a  Temporary failure resolving 'example.org'\n";
    let missing = "Reading package lists...\nE: Unable to locate package a\n";
    let table = [
        ("error: no answer from https://example.org\nCaused by:\n  connection refused", "network"),
        (
            "error: no answer from http://localhost\nCaused by:\n  connection refused",
            "local-server",
        ),
        ("got https://example.org/a\nstep 1\nerror: connection refused", "own"),
        ("--- FAIL: TestA\n  http: connection reset by peer", "own"),
        (&format!("{warned}{missing}"), "dns"),
        (&format!("{warned}Fetched 9 kB in 1s\n{missing}"), "wrong-name"),
    ];
    table.iter().for_each(|(log, expected)| assert_eq!(cause(log), *expected, "{log}"));
}

#[test]
fn the_report_of_a_kill_is_only_its_aftermath() {
    let killed =
        "srun: error: n1: task 0: Killed\nTraceback (most recent call last):\nKeyboardInterrupt\n";
    let is_aftermath = |before| diagnose(&format!("{before}\n{killed}")).unwrap().is_aftermath;
    let before = ["waiting", "Segmentation fault", "Watchdog caught collective operation timeout"];
    assert_eq!(before.map(is_aftermath), [true, false, false]);
}

#[test]
fn the_cause_of_a_java_exception_counts() {
    let outer = "java.lang.IllegalStateException: bad state\n\tat a.B.c(B.java:1)\n";
    let full = "java.io.IOException: Disk quota exceeded\n\tat a.B.c(B.java:1)\n";
    assert_eq!(cause(&format!("{outer}Caused by: {full}")), "disk-full");
    assert_eq!(cause(&format!("{full}Caused by: {outer}")), "disk-full");
    assert_eq!(cause(&format!("{outer}Caused by: {outer}")), "own");
}

#[test]
fn words_that_the_project_wrote_itself_do_not_blame_the_host() {
    let stand_in = "    def test_a(monkeypatch):\n>       save()\n\ntest_a.py:5: \n_ _ _ _\n\n>   def full(): raise OSError(28)";
    for log in [
        &format!(
            "=== FAILURES ===\n___ test_a ___\n{stand_in}\nE   {FULL}\n\ntest_a.py:3: OSError\n"
        ),
        &format!("=== FAILURES ===\nE   {FULL}\n/lib/unittest/mock.py:9: {FULL}\n"),
        "a.out: a.c:3: main: Assertion `strstr(log, \"No space left on device\")' failed.",
        "checking that Network is unreachable is handled\nmake: *** [Makefile:2: all] Error 1",
        "a.c:2:2: error: #error \"no CUDA-capable device is detected\"",
        "FileNotFoundError: [Errno 2] No such file or directory: 'data/No space left on device.txt'",
    ] {
        assert_eq!(cause(log), "own", "{log}");
    }
    assert_eq!(
        cause(&format!("=== FAILURES ===\nE   {FULL}\n/src/app.py:9: {FULL}\n")),
        "disk-full"
    );
    let of_bats = |command| {
        let message = format!("`{command}' failed\ncp: write error: No space left on device");
        diagnose_with_tests("", [&*message]).and_then(|found| found.cause).map(Cause::name)
    };
    assert_eq!(["[ $status = 1 ]", "cp a b"].map(of_bats), [None, Some("disk-full")]);
}
