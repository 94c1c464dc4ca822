//! The one JUnit report of all slots. pytest makes each case, unless its test crashed or was resumed.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};

use ci_guards_core::{QueryError, files};

use crate::outcome::ProcessOutcome;

/// XML cannot hold most control characters, even as references.
fn escaped(text: &str) -> String {
    let is_allowed =
        |c: &char| !c.is_control() && !('\u{fffe}'..='\u{ffff}').contains(c) || "\n\t".contains(*c);
    quick_xml::escape::escape(text.chars().filter(is_allowed).collect::<String>()).into_owned()
}

/// Names the case as pytest does.
pub(super) fn case_of(name: &str, outcome: &ProcessOutcome, text: &str) -> String {
    let (path, parameters) = name.split_at(name.find('[').unwrap_or(name.len()));
    let dotted = path.replacen(".py::", "::", 1).replace('/', ".");
    let (class, test) = dotted.rsplit_once("::").unwrap_or(("", dotted.trim_end_matches(".py")));
    let (class, test) =
        (escaped(&class.replace("::", ".")), escaped(&format!("{test}{parameters}")));
    let tally = outcome.tally.clone().unwrap_or_default();
    let inside = match (tally.failures.first(), tally.skip_reasons.keys().next()) {
        (Some(failure), _) => {
            format!(
                r#"<failure message="{}">{}</failure>"#,
                escaped(&failure.message),
                escaped(text)
            )
        }
        _ if tally.counts.xfailed > 0 => r#"<skipped type="pytest.xfail" />"#.to_owned(),
        (_, reason) if tally.counts.skipped > 0 => {
            format!(
                r#"<skipped type="pytest.skip" message="{}" />"#,
                escaped(reason.map_or("", |it| it))
            )
        }
        _ => String::new(),
    };
    let seconds = outcome.took.as_secs_f64();
    format!(
        r#"<testcase classname="{class}" name="{test}" time="{seconds:.3}">{inside}</testcase>"#
    )
}

pub(super) fn case_of_unrun(tests: usize) -> String {
    let tests = ci_guards_core::text::count(tests, "test");
    format!(
        r#"<testcase classname="run-phase" name="not run"><error message="{tests} did not run" /></testcase>"#
    )
}

/// Notes in the case of a pass that an earlier try failed, in Surefire's form.
pub(super) fn mark_flaky(case: &mut String, message: &str) {
    let open = case.strip_suffix("</testcase>").map(str::to_owned);
    if let Some(open) = open.or_else(|| Some(format!("{}>", case.strip_suffix("/>")?))) {
        *case = format!(r#"{open}<flakyFailure message="{}" /></testcase>"#, escaped(message));
    }
}

pub(super) fn write(
    path: &Path,
    name: &str,
    properties: &str,
    cases: &BTreeMap<usize, String>,
    took: Duration,
) -> Result<(), QueryError> {
    // In a case's text, every `<` is escaped.
    let count = |tag| cases.values().map(|case| case.matches(tag).count()).sum::<usize>();
    let [errors, failures, skipped, tests] =
        ["<error", "<failure", "<skipped", "<testcase"].map(count);
    let (name, seconds) = (escaped(name), took.as_secs_f64());
    let timestamp = humantime::format_rfc3339_seconds(SystemTime::now() - took);
    path.parent()
        .map_or(Ok(()), std::fs::create_dir_all)
        .map_err(|error| files::unreadable(path, error))?;
    files::write_with(path, |file| {
        let mut file = std::io::BufWriter::new(file);
        write!(
            file,
            r#"<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="{name}" errors="{errors}" failures="{failures}" skipped="{skipped}" tests="{tests}" time="{seconds:.3}" timestamp="{timestamp}">{properties}"#
        )?;
        cases.values().try_for_each(|case| file.write_all(case.as_bytes()))?;
        writeln!(file, "</testsuite></testsuites>")?;
        file.flush()
    })
}
