//! What the frames of a Python traceback, plain or pytest's, show about where its exception came from.

use crate::{line, table};

/// Libraries that stand in for a server or a disk. All that they raise is made up.
const FAKES: [&str; 11] = [
    "/responses/",
    "/responses.py",
    "/requests_mock/",
    "/respx/",
    "/pytest_httpx/",
    "/httpretty/",
    "/aioresponses/",
    "/moto/",
    "/pyfakefs/",
    "/pytest_socket",
    "/vcr/",
];
/// Only a call to another host passes through these.
const CLIENTS: [&str; 6] =
    ["/ssl.py", "/huggingface_hub/", "/botocore/", "/pip/", "/torch/hub.py", "download"];
const PATCHES: [&str; 5] = ["monkeypatch", "mock", "patch(", "patch.object(", "side_effect"];
const STAND_INS: [&str; 7] = ["fake", "mock", "stub", "boom", "raise", "fail", "flaky"];

#[derive(Debug, Default)]
pub(crate) struct Frames {
    count: usize,
    /// The traceback does not start at a program's top, so a handler or a thread printed it.
    pub(crate) is_partial: bool,
    pub(crate) has_test: bool,
    pub(crate) has_client: bool,
    has_fake: bool,
    /// A test patches something, or the code under test calls back into the test's file.
    has_stand_in: bool,
    is_mocked: bool,
    /// The last heading stood above its source. In pytest's long form it stands below the exception.
    pub(crate) is_headed: bool,
    /// The rest is about the innermost frame so far.
    is_in_test: bool,
    is_in_mock: bool,
    /// It is in the test's file, and the test has called it.
    is_in_helper: bool,
    is_raising: bool,
    /// The statement that raises spells out a fault of the host.
    is_made_up: bool,
    /// That statement is `pytest.fail`.
    is_complaint: bool,
}

impl Frames {
    pub(crate) fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Whether a mock raised the exception, or a function that a test put in the place of a real one.
    pub(crate) fn is_mocked(&self) -> bool {
        self.is_mocked
    }

    /// The exception follows.
    pub(crate) fn raise(&mut self) {
        if self.is_headed {
            self.judge_innermost();
        }
    }

    fn judge_innermost(&mut self) {
        self.is_mocked |= self.has_fake
            || self.is_in_mock
            || self.is_in_test && self.is_raising && self.has_stand_in
            || self.is_made_up && (self.is_in_helper || self.is_in_test && self.is_complaint);
    }

    /// Takes in a frame's heading or a line of its source. Returns whether it was a heading.
    pub(crate) fn read(&mut self, text: &str) -> bool {
        let Some((path, function)) = heading(text) else {
            self.read_source(text);
            return false;
        };
        let file = path.rsplit('/').next().unwrap_or(path);
        let is_test =
            file.starts_with("test_") || file.ends_with("_test.py") || file == "conftest.py";
        self.is_partial |= self.count == 0 && function != "<module>" && !path.contains("runpy");
        self.count += 1;
        self.has_stand_in |=
            is_test && (self.has_test && !self.is_in_test || is_stand_in(function));
        // A `conftest.py` checks the real host, and may report on it in its own words.
        self.is_in_helper = is_test && self.has_test && file != "conftest.py";
        self.has_test |= is_test;
        self.has_client |=
            !is_test && CLIENTS.iter().any(|name| path.contains(name) || function.contains(name));
        self.has_fake |= is_fake(path);
        (self.is_in_test, self.is_in_mock) = (is_test, file == "mock.py");
        self.is_headed = !function.is_empty();
        if !self.is_headed && !text.ends_with(':') {
            self.judge_innermost();
        }
        (self.is_raising, self.is_made_up) = (false, false);
        true
    }

    fn read_source(&mut self, text: &str) {
        self.is_headed &= !text.starts_with("_ _");
        let code = text.trim_start_matches(['>', ' ']);
        if code.starts_with('#') || !code.contains(char::is_alphanumeric) {
            return;
        }
        // The long form names `ssl.py` only below the exception.
        self.has_client |= code.contains("self._sslobj.");
        self.is_raising =
            code.starts_with("raise ") || code.contains(": raise ") || code.contains(".throw(");
        self.is_complaint = code.starts_with("pytest.fail(");
        self.is_made_up = (self.is_raising || self.is_complaint) && spells_fault(code);
        // Before the first heading, pytest shows the test itself.
        let is_tests = self.count == 0 || self.is_in_test;
        self.has_stand_in |= is_tests && PATCHES.iter().any(|word| code.contains(word))
            || self.is_in_test && code.strip_prefix("def ").is_some_and(is_stand_in);
    }
}

/// Whether the line is `PATH:LINE: ERROR`, as under pytest's `--tb=line`, and the path is a mock's.
pub(crate) fn is_raised_in_mock(text: &str) -> bool {
    let path = text.split(':').next().unwrap_or(text);
    line::exception(text).is_some() && (path.ends_with("/mock.py") || is_fake(path))
}

/// A test may check for a GPU and say what it lacks, so those words do not count.
fn spells_fault(code: &str) -> bool {
    let known = code.split_once(['"', '\'']).and_then(|(_, literal)| table::look_up(literal));
    code.contains("(errno.E")
        || known.is_some_and(|(family, _)| family.blames_host() && !table::is_asserted(family))
}

fn is_fake(path: &str) -> bool {
    path.contains("-packages/") && FAKES.iter().any(|name| path.contains(name))
}

fn is_stand_in(function: &str) -> bool {
    !function.starts_with("test") && STAND_INS.iter().any(|word| function.contains(word))
}

/// The path and the function in `File "a.py", line 1, in f`, `a.py:1: in f` or `a.py:1: KeyError`.
fn heading(text: &str) -> Option<(&str, &str)> {
    if let Some((_, rest)) = text.split_once("File \"") {
        let (path, rest) = rest.split_once("\", line ")?;
        return Some((path, rest.split_once(", in ").map_or("", |(_, function)| function)));
    }
    let (place, rest) =
        text.split_once(": ").or(text.strip_suffix(':').map(|place| (place, "")))?;
    let (path, number) = place.rsplit_once(':')?;
    let function = rest.strip_prefix("in ").or((!rest.contains(' ')).then_some(""))?;
    let is_place = path.ends_with(".py") && !path.starts_with(' ') && number.parse::<u32>().is_ok();
    is_place.then_some((path, function))
}
