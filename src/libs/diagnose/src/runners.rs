//! Where test runners' output starts and ends one test's part of a log.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mark<'a> {
    /// A test starts or passes, or a run ends: whatever came before was survived.
    Boundary,
    /// The test that was running has failed. More of its output may follow.
    Failed,
    /// A failed test's output follows.
    FailureOutput,
    /// pytest's sections about failed tests follow.
    PytestFailures,
    /// Sections about passed tests, skips or warnings follow.
    PytestOther,
    /// The next test's part of the present section.
    PytestHeading,
    /// What the test printed.
    PytestCaptured,
    /// One line of pytest's account of an exception.
    PytestError(&'a str),
    /// A failed test's message in the short summary, which may be cut off.
    PytestBrief(&'a str),
    /// A run ends with failed tests.
    RunFailed,
    /// The tests could not be loaded.
    NotLoaded,
}

pub(crate) fn mark(text: &str) -> Option<Mark<'_>> {
    pytest(text).or_else(|| other_runner(text.trim_start()))
}

fn title(text: &str, rule: char) -> Option<&str> {
    let inner = text.strip_prefix(rule)?.strip_suffix(rule)?;
    inner.trim_matches(rule).strip_prefix(' ')?.strip_suffix(' ')
}

fn pytest(text: &str) -> Option<Mark<'_>> {
    if let Some(error) = text.strip_prefix("E   ").or((text == "E").then_some("")) {
        return Some(Mark::PytestError(error.trim_start()));
    }
    if let Some(rest) = text.strip_prefix("FAILED ").or(text.strip_prefix("ERROR ")) {
        let (id, message) = rest.split_once(" - ").unwrap_or((rest, ""));
        let file = id.split("::").next().unwrap_or(id);
        return (file.ends_with(".py") && !file.contains(' '))
            .then_some(Mark::PytestBrief(message));
    }
    if title(text, '-').is_some_and(|title| title.starts_with("Captured ")) {
        return Some(Mark::PytestCaptured);
    }
    if title(text, '_').is_some_and(|title| !title.starts_with("_ ")) {
        return Some(Mark::PytestHeading);
    }
    match title(text, '=') {
        Some("FAILURES" | "ERRORS") => Some(Mark::PytestFailures),
        Some("PASSES" | "XFAILURES" | "XPASSES" | "RERUNS") => Some(Mark::PytestOther),
        Some(title) if title.contains("summary") => Some(Mark::PytestOther),
        Some("test session starts") => Some(Mark::Boundary),
        Some(title) => pytest_summary(title),
        None if text.starts_with("ImportError while loading conftest") => Some(Mark::NotLoaded),
        None if text.ends_with("%]") || text == "PASSED" => Some(Mark::Boundary),
        None if text.contains(".py::") && text.contains(" PASSED") => Some(Mark::Boundary),
        None => pytest_summary(text),
    }
}

fn pytest_summary(text: &str) -> Option<Mark<'static>> {
    let (counts, time) = text.rsplit_once(" in ")?;
    let is_number = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
    let has = |words: [&str; 2]| words.iter().any(|word| counts.contains(word));
    if !is_number(time) || !counts.split(", ").all(is_number) {
        None
    } else if has([" failed", " error"]) {
        Some(Mark::RunFailed)
    } else {
        has([" passed", " skipped"]).then_some(Mark::Boundary)
    }
}

/// GoogleTest, go, libtest, nextest, ctest, unittest and jest.
fn other_runner(text: &str) -> Option<Mark<'static>> {
    let starts = |words: &[&str]| words.iter().any(|word| text.starts_with(word));
    let is_ctest = text.ends_with(" sec") && text.contains(" Test ");
    let is_unittest_heading = starts(&["FAIL: ", "ERROR: "])
        && text
            .split(' ')
            .nth(2)
            .is_some_and(|class| class.starts_with('(') && class.contains('.'));
    if starts(&["[  FAILED  ]", "--- FAIL: "])
        || is_ctest && text.contains("***") && !text.contains("***Skipped")
    {
        Some(Mark::Failed)
    } else if is_unittest_heading
        || starts(&["FAIL ["])
        || starts(&["---- "]) && text.ends_with(" stdout ----")
    {
        Some(Mark::FailureOutput)
    } else if starts(&["test result: FAILED", "FAILED (", "The following tests FAILED"]) {
        Some(Mark::RunFailed)
    } else if text.contains("Test suite failed to run") {
        Some(Mark::NotLoaded)
    } else {
        let is_boundary = is_ctest
            || starts(&["[ RUN      ]", "[       OK ]", "[  SKIPPED ]", "[==========]"])
            || starts(&[
                "=== RUN ",
                "--- PASS: ",
                "--- SKIP: ",
                "ok  \t",
                "PASS [",
                "test result: ok",
            ])
            || starts(&["Start "])
                && text.contains(": ")
                && text[6..].trim_start().starts_with(|c: char| c.is_ascii_digit())
            || starts(&["Ran "]) && text.contains(" test")
            || starts(&["test"]) && text.ends_with(" ... ok");
        is_boundary.then_some(Mark::Boundary)
    }
}
