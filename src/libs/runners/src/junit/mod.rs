//! Reads a JUnit report. Each case counts once. The totals can add failures, but never passes.

mod case;
mod status;
mod tag;

use std::borrow::Cow;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::BuildHasherDefault;

use ci_guards_core::hash::Quick;
use ci_guards_core::text::{excerpt, number};
use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use crate::run::{Ended, Evidence, Gap, Run, Runner, Span};
use crate::test::{Counts, Outcome, Test, Tests};
use case::{Case, LastClass, Remark};
use tag::{Tag, unescaped};

const MOST_DEPTH: usize = 1000;

type ByText<'a, T> = HashMap<Cow<'a, str>, T, BuildHasherDefault<Quick>>;

/// What the other sources tell the reader of a report.
#[derive(Debug, Default)]
pub struct Hints {
    /// For a report whose suite has been given another name.
    pub ran_pytest: bool,
}

impl Hints {
    pub fn of(log: &Evidence) -> Self {
        Self { ran_pytest: log.runs.iter().any(|run| run.runner == Runner::PYTEST) }
    }
}

/// Yields one run, or says why the text is no report.
pub fn read(xml: &str, hints: &Hints) -> Result<Evidence, String> {
    // The reader would pass over a second byte-order mark without counting it in its positions.
    let xml = xml.trim_start_matches('\u{feff}');
    let mut reader = Reader::from_str(xml);
    reader.config_mut().allow_dangling_amp = true;
    let mut report = Report { may_be_pytests: hints.ran_pytest, ..Report::default() };
    let (mut depth, mut closed) = (0, false);
    loop {
        let before = reader.buffer_position() as usize;
        let event = reader
            .read_event()
            .map_err(|error| format!("it is cut off or is not XML ({error})"))?;
        // The same text as the event's, but borrowed from the document and not from the event.
        let tag = || Tag::new(&xml[before..reader.buffer_position() as usize]);
        match &event {
            Event::Start(_) | Event::Empty(_) if closed => {
                return Err("it has more than one root".to_owned());
            }
            Event::Start(start) | Event::Empty(start) => {
                if depth == 0 && !["testsuites", "testsuite"].contains(&start.local_name().as_ref())
                {
                    return Err(format!(
                        "its root is <{}>, not <testsuites> or <testsuite>",
                        start.name().0
                    ));
                }
                if depth == MOST_DEPTH {
                    return Err(format!("it nests more than {MOST_DEPTH} levels deep"));
                }
                report.open(start, tag(), depth);
                depth += 1;
            }
            Event::Text(_) | Event::GeneralRef(_) => {
                report.text(&xml[before..reader.buffer_position() as usize], true)
            }
            Event::CData(data) => report.text(data, false),
            Event::Eof if closed => return Ok(report.finish()),
            Event::Eof if depth > 0 => return Err("it is cut off".to_owned()),
            Event::Eof => {
                return Err(
                    if xml.trim().is_empty() { "it is empty" } else { "it is not XML" }.to_owned()
                );
            }
            _ => {}
        }
        if matches!(event, Event::End(_) | Event::Empty(_)) {
            depth = depth.saturating_sub(1);
            report.close(depth);
            closed = depth == 0;
        }
    }
}

#[derive(Default)]
struct Report<'a> {
    run: Run,
    gap: Option<Gap>,
    may_be_pytests: bool,
    suite: Option<PytestSuite<'a>>,
    /// The open case, and its depth.
    case: Option<(Case<'a>, usize)>,
    /// The open child of that case.
    remark: Option<Remark>,
    last_class: LastClass<'a>,
    admitted_failures: u64,
    suite_failed: bool,
    claims_tests: bool,
    has_cases: bool,
}

/// pytest writes a case for every try of a test, so its cases are folded by name.
#[derive(Default)]
struct PytestSuite<'a> {
    depth: usize,
    /// The passes in its totals. `--setup-only` writes bare cases that those leave out.
    admitted_passes: Option<u64>,
    tests: Vec<Test>,
    /// Each test's place in `tests`, by its class and name. A class's table stays in the processor's cache.
    places: ByText<'a, ByText<'a, usize>>,
    /// A case without a name is a try that never ended.
    broken_tries: u64,
    ends_broken: bool,
}

impl<'a> Report<'a> {
    fn open(&mut self, start: &BytesStart, tag: Tag<'a>, depth: usize) {
        match (start.local_name().as_ref(), &mut self.case) {
            ("testcase", None) => self.case = Some((Case::new(tag), depth)),
            (name, Some((case, case_depth))) if depth == *case_depth + 1 => {
                self.remark = case.open_child(name, tag)
            }
            (_, Some(_)) => {}
            (name @ ("testsuites" | "testsuite"), None) => self.open_suite(name, tag, depth),
            // A suite that failed as a whole.
            ("error" | "failure", None) => self.suite_failed = true,
            _ => {}
        }
    }

    fn open_suite(&mut self, element: &str, tag: Tag<'a>, depth: usize) {
        self.admitted_failures =
            self.admitted_failures.max(tag.total("failures") + tag.total("errors"));
        self.claims_tests |= tag.total("tests") > tag.total("skipped") + tag.total("disabled");
        let name = tag.get("name").unwrap_or(Cow::Borrowed(""));
        if let Some(start) = tag.get("timestamp").and_then(|stamp| seconds(&stamp)) {
            self.run.span = Some(Span { start, end: start });
        }
        if depth == 0 {
            self.may_be_pytests &= element == "testsuites" && name.is_empty();
            self.may_be_pytests |= name == "pytest tests";
        }
        if name == "nextest-run" {
            self.run.runner = Runner::NEXTEST;
        } else if element == "testsuite"
            && (name == "pytest" || self.may_be_pytests)
            && self.suite.is_none()
        {
            self.run.runner = Runner::PYTEST;
            let others = tag.total("failures") + tag.total("errors") + tag.total("skipped");
            let tests = tag.get("tests").and_then(|tests| number::<u64>(&tests));
            let admitted_passes = tests.map(|tests| tests.saturating_sub(others));
            self.suite = Some(PytestSuite { depth, admitted_passes, ..PytestSuite::default() });
        }
    }

    fn text(&mut self, text: &str, escaped: bool) {
        if let Some(remark) = &mut self.remark {
            remark.add_text(&if escaped { unescaped(text) } else { Cow::Borrowed(text) });
        }
    }

    fn close(&mut self, depth: usize) {
        if let Some((case, _)) =
            self.case.as_mut().filter(|(_, case_depth)| depth == case_depth + 1)
        {
            self.remark.take().into_iter().for_each(|remark| case.add(remark));
        } else if let Some((case, _)) = self.case.take_if(|(_, case_depth)| depth == *case_depth) {
            self.has_cases = true;
            self.count(case);
        } else if let Some(suite) = self.suite.take_if(|suite| depth == suite.depth) {
            suite.add_to(&mut self.run.tests, &mut self.gap);
        }
    }

    fn count(&mut self, case: Case<'a>) {
        if let Some(status) = case.unknown_status() {
            let what =
                format!("a test in the report has the unknown status `{}`", excerpt(status, 50));
            Gap::new(what, "have the runner mark each test as passed, failed or skipped")
                .add_to(&mut self.gap);
        }
        // pytest writes no status.
        let Some(suite) = self.suite.as_mut().filter(|_| !case.has_status) else {
            if self.run.runner == Runner::PYTEST {
                self.run.runner = Runner::default();
            }
            return self.run.tests.push(case.test(self.run.runner, &mut self.last_class));
        };
        let test = case.test(Runner::PYTEST, &mut self.last_class);
        suite.ends_broken = test.outcome.is_pass() && case.name.is_empty();
        if suite.ends_broken {
            return suite.broken_tries += 1;
        }
        // A class of the usual size fits without its table growing.
        let usual = suite.tests.len() / suite.places.len().max(1);
        let table = || ByText::with_capacity_and_hasher(usual.min(100), Default::default());
        match suite.places.entry(case.class).or_insert_with(table).entry(case.name) {
            Entry::Vacant(place) => {
                place.insert(suite.tests.len());
                suite.tests.push(test);
            }
            Entry::Occupied(place) => match &mut suite.tests[*place.get()] {
                known if known.fault().is_some() => {}
                known if test.outcome.is_pass() => known.outcome = Outcome::Flaky,
                known => *known = test,
            },
        }
    }

    fn finish(mut self) -> Evidence {
        let tests = &mut self.run.tests;
        // Surefire's totals count a test that passed on a rerun among the failures.
        let rerun = if self.run.runner == Runner::default() { tests.counts.flaky } else { 0 };
        let hidden = self.admitted_failures.saturating_sub(rerun).max(self.suite_failed.into());
        if tests.counts.failed == 0 && hidden > 0 {
            let message = "the report's totals count failures that no test case shows";
            tests.named.push(Test::new("(a whole suite)", Outcome::failed(message, None)));
            tests.counts.failed = hidden;
        }
        if self.claims_tests && !self.has_cases {
            let what = "the report's totals count tests, but it lists no test case";
            Gap::new(what, "have the runner write a case for each test").add_to(&mut self.gap);
        }
        vec![Run { ended: self.gap.map_or(Ended::Whole, Ended::Unproven), ..self.run }].into()
    }
}

impl PytestSuite<'_> {
    fn add_to(mut self, all: &mut Tests, gap: &mut Option<Gap>) {
        let mut counts = Counts::default();
        self.tests.iter().for_each(|test| counts.add(test.outcome.counts()));
        // A test that fails and then has an error in its teardown is in the totals twice.
        if let Some(admitted) = self.admitted_passes.filter(|_| counts.failed == 0) {
            all.passed_subtests += admitted.saturating_sub(counts.passed).min(u32::MAX.into());
            counts.passed = counts.passed.min(admitted);
            self.tests.retain(|test| admitted > 0 || !test.outcome.is_pass());
        }
        if self.ends_broken {
            Gap::broke_off("pytest's report ends with a test that never finished").add_to(gap);
        } else if counts.failed == 0 {
            // An xdist worker died, and the test passed on another.
            counts.flaky = (counts.flaky + self.broken_tries).min(counts.passed);
        }
        all.counts.add(counts);
        if all.named.is_empty() {
            all.named = self.tests.into();
        } else {
            all.named.append(&mut self.tests);
        }
    }
}

/// A time stamp as a number that sorts as it does.
#[expect(clippy::disallowed_methods, reason = "a time stamp in another form orders nothing")]
fn seconds(stamp: &str) -> Option<f64> {
    let time: jiff::civil::DateTime = stamp.trim_end_matches('Z').parse().ok()?;
    Some(time.duration_since(jiff::civil::date(2000, 1, 1).at(0, 0, 0, 0)).as_secs_f64())
}

#[cfg(test)]
mod tests;
