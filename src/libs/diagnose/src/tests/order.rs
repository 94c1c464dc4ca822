use super::cause;
use crate::{Reason, diagnose, diagnose_with_tests};

const OOM: &str = "torch.OutOfMemoryError: CUDA out of memory.";
const OOM_LINE: &str = "CUDA out of memory\n";
const SSH: &str = "ssh: connect to host n1 port 22: Connection refused\n";
const RETRIES_RAN_OUT: &str = "Transport retry count exceeded on mlx5_0:1/IB\n";
const PREEMPTED: &str = "slurmstepd: error: *** JOB 1 ON n1 CANCELLED AT 1 DUE TO PREEMPTION ***\n";

fn raised(exception: &str) -> String {
    format!(
        "Traceback (most recent call last):\n  File \"a.py\", line 1, in f\n    g()\n{exception}\n"
    )
}

fn on_rank(rank: u32, text: &str) -> String {
    text.lines().map(|line| format!("[rank{rank}]: {line}\n")).collect()
}

#[track_caller]
fn expect(table: &[(String, &str)]) {
    table.iter().for_each(|(log, expected)| assert_eq!(cause(log), *expected, "{log}"));
}

#[test]
fn an_error_that_the_program_survived_does_not_count() {
    let (oom, steps) = (raised(OOM), |count| "step 1\n".repeat(count));
    expect(&[
        (format!("{SSH}{}", raised("KeyError: 1")), "own"),
        (format!("{SSH}{}", raised("StopIteration")), "own"),
        (format!("{SSH}step 1\nERROR: too slow\n"), "own"),
        (format!("{SSH}ERROR: the upload failed\n"), "ssh"),
        (format!("{SSH}logged in successfully\n"), "none"),
        (format!("{SSH}retrying\nstep 1\n"), "none"),
        (format!("{SSH}retrying\n{SSH}retrying\ngiving up\n"), "ssh"),
        (format!("{SSH}{}", steps(5)), "ssh"),
        (format!("{SSH}{}", steps(6)), "none"),
        (format!("{OOM_LINE}{}", steps(29)), "oom-pytorch"),
        (format!("{OOM_LINE}{}", steps(30)), "none"),
        (format!("{oom}{}loaded successfully\n", steps(200)), "oom-pytorch"),
        (format!("{oom}{}", steps(500)), "none"),
        (format!("{oom}{}ERROR: too slow\n", steps(2)), "own"),
        (
            format!("{}{}ERROR: it failed\n", oom.replace("in f", "in <module>"), steps(2)),
            "oom-pytorch",
        ),
        (format!("{SSH}building from source\nstep 1\n"), "none"),
        (format!("{oom}falling back to the CPU\nstep 1\n"), "none"),
        (format!("{oom}Exception ignored in: <f>\n{}", raised("KeyError: 1")), "oom-pytorch"),
        (format!("{}{oom}", raised("KeyError: 1")), "oom-pytorch"),
        (format!("{PREEMPTED}{}", raised("KeyError: 1")), "slurm-preempted"),
        (format!("{PREEMPTED}step 1\n{}", raised("KeyError: 1")), "own"),
    ]);
}

#[test]
fn a_wrapping_error_leaves_the_cause_alone() {
    let oom = raised(OOM);
    let from = "The above exception was the direct cause of the following exception:\n";
    let last_retry =
        "WARNING: Retrying (Retry(total=0, read=None)) after connection broken by 'x'\n";
    let no_match = "ERROR: No matching distribution found for a\n";
    let refused = "curl: (60) SSL certificate problem: self-signed certificate\n";
    expect(&[
        (format!("{oom}{from}{}", raised("RuntimeError: in layer 3")), "oom-pytorch"),
        (format!("{oom}{from}{}", raised("TypeError: in the handler")), "own"),
        (format!("{oom}make: *** [check] Error 1\n"), "oom-pytorch"),
        (format!("{last_retry}{no_match}"), "pypi"),
        (format!("{}{no_match}", last_retry.replace("total=0", "total=4")), "wrong-name"),
        (format!("+ curl https://example.org\n{refused}"), "tls"),
        (format!("+ curl https://localhost:1\n{refused}"), "local-server"),
    ]);
}

#[test]
fn under_a_launcher_the_first_ranks_error_is_the_cause() {
    let (oom, key) = (raised(OOM), raised("KeyError: 'label'"));
    let closing = raised("torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ");
    let closing = format!("E0501 api.py:1] failed (exitcode: 1)\n{closing}a.py FAILED\n");
    expect(&[
        (format!("{}{}{closing}", on_rank(1, &oom), on_rank(0, &key)), "oom-pytorch"),
        (format!("{}{}{closing}", on_rank(1, &key), on_rank(0, &oom)), "own"),
        (format!("{key}{RETRIES_RAN_OUT}"), "own"),
        (format!("Segmentation fault\nstep 1\n{RETRIES_RAN_OUT}"), "crash"),
        (format!("{RETRIES_RAN_OUT}{closing}"), "ib-link"),
        (format!("terminate called\n  what():  bad index\n{RETRIES_RAN_OUT}"), "own"),
        (
            raised("DistBackendError: remote process exited") + "Last error:\n" + RETRIES_RAN_OUT,
            "ib-link",
        ),
        (format!("{}{oom}", raised("RuntimeError: Connection closed by peer")), "oom-pytorch"),
    ]);
    let found = diagnose(&format!("{}{closing}", on_rank(1, &key))).unwrap();
    assert_eq!((&*found.line, found.excerpt + "\n"), ("KeyError: 'label'", key));
    assert!(found.is_conclusive && !found.tests_failed);
    assert!(!diagnose("error: no such option\n").unwrap().is_conclusive);
}

#[test]
fn when_tests_failed_only_a_failed_tests_error_counts() {
    let pytest = |error: &str, captured: &str| {
        format!(
            "==== FAILURES ====\n____ test_a ____\n    # {OOM}\n>   g()\nE   {error}\n\
             ---- Captured stderr call ----\n{captured}\n==== 1 failed in 0.10s ====\n"
        )
    };
    let child = "subprocess.CalledProcessError: Command 'a' returned non-zero exit status 1.";
    let gtest = |name, text, end| format!("[ RUN      ] A.{name}\n{text}\n{end} A.{name}\n");
    let ctest = "1/2 Test #1: a ....***Failed    0.01 sec\n";
    let unittest = format!("ERROR: test_a (m.A.test_a)\n{}Ran 1 test in 0.1s\n", raised(OOM));
    expect(&[
        (pytest(OOM, ""), "oom-pytorch"),
        (pytest("assert 1 == 2", OOM), "own"),
        (pytest(child, OOM), "oom-pytorch"),
        (format!("{SSH}{}{SSH}", pytest("assert 1 == 2", "")), "own"),
        (format!("{}{}", pytest("assert 1 == 2", ""), pytest(OOM, "")), "oom-pytorch"),
        (format!("{}{PREEMPTED}", pytest("assert 1 == 2", "")), "slurm-preempted"),
        (format!("FAILED t.py::a - {OOM}\n1 failed in 0.10s\n"), "oom-pytorch"),
        (format!("{SSH}1 failed in 0.10s\n"), "own"),
        (gtest("a", OOM, "[       OK ]") + &gtest("b", "b.cc:1: Failure", "[  FAILED  ]"), "own"),
        (gtest("a", OOM, "[  FAILED  ]") + &gtest("b", "", "[       OK ]"), "oom-pytorch"),
        (format!("{ctest}{OOM}\n    Start 2: b\n"), "oom-pytorch"),
        (
            format!("{ctest}    Start 2: b\n{OOM}\n2/2 Test #2: b ....   Passed    0.01 sec\n"),
            "own",
        ),
        (format!("---- a stdout ----\n{SSH}test result: FAILED. 0 passed\n"), "ssh"),
        (format!("{OOM}\nFAILED t.py::a\n"), "oom-pytorch"),
        ("FAILED t.py::a\n".to_owned(), "own"),
        ("--- FAIL: TestA (0.00s)\n".to_owned(), "own"),
        (unittest, "oom-pytorch"),
    ]);
    let reason = |errors: &[&str]| diagnose_with_tests(SSH, errors.iter().copied())?.reason;
    assert_eq!(reason(&[]), Some(Reason::Infrastructure));
    assert_eq!(reason(&[""]), None);
    assert_eq!(reason(&["assert 1 == 2", OOM]), Some(Reason::GpuOom));
}

#[test]
fn a_conftest_that_does_not_load_is_a_collection_error_unless_the_host_is_at_fault() {
    let reason = |error| {
        let log = format!(
            "ImportError while loading conftest 'c.py'.\nc.py:1: in <module>\nE   {error}\n"
        );
        diagnose(&log).unwrap().reason
    };
    assert_eq!(reason("ModuleNotFoundError: No module named 'a'"), Some(Reason::CollectionError));
    assert_eq!(reason("RuntimeError: No CUDA GPUs are available"), Some(Reason::Infrastructure));
}

#[test]
fn both_ends_of_a_very_long_line_are_read() {
    let found = diagnose(&format!("{} CUDA out of memory", "é".repeat(100_000))).unwrap();
    assert!(found.reason == Some(Reason::GpuOom) && found.line.len() < 10_000);
}
