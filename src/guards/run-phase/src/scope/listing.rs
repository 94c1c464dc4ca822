//! Lists a phase's items. A failed listing is an error, never a shorter list.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ci_guards_core::{Fault, Halt, QueryError, State, Verdict, encoding, files, text};
use ci_guards_diagnose::Reason;
use ci_guards_process::Program;
use ci_guards_step::{Call, Step};
use indexmap::IndexSet;

use crate::glob::Glob;
use crate::placeholder::is_like_flag;
use crate::verdict::{halted, no_tests, red};

pub(crate) fn files(globs: &[Glob]) -> Result<Vec<OsString>, Verdict> {
    let (mut items, mut unmatched) = (IndexSet::new(), Vec::new());
    for glob in globs {
        let files = glob.files().map_err(|error| unlisted(&error.into()))?;
        unmatched.extend(files.is_empty().then(|| glob.to_string()));
        items.extend(files.into_iter().map(as_argument));
    }
    if unmatched.is_empty() {
        return Ok(items.into_iter().collect());
    }
    // One glob's files must not hide that another's are gone.
    let state = if items.is_empty() { State::ConfirmedEmpty } else { State::Failed };
    Err(red(state, Reason::NoTests, format!("no file matches {}", unmatched.join(" or "))))
}

/// A file's name must not turn into a flag.
fn as_argument(file: PathBuf) -> OsString {
    if is_like_flag(&file.to_string_lossy()) { Path::new(".").join(file) } else { file }.into()
}

/// A line that names no file stays as it is, and is refused where it would be a flag.
fn item_of(line: &str) -> Result<OsString, QueryError> {
    let file = line.split_once("::").map_or(line, |(file, _test)| file);
    let is_file = is_like_flag(line) && files::link_metadata(Path::new(file))?.is_found();
    Ok(if is_file { as_argument(line.into()) } else { line.into() })
}

pub(crate) fn lines(
    lister: Program,
    limit: Duration,
    step: &Step,
) -> Result<Vec<OsString>, Verdict> {
    const NAME: &str = "the --each-from script";
    step.waiting_for(NAME);
    let reply =
        lister.called(NAME).ask(Call::within(step, limit)).map_err(|halt| unlisted(&halt))?;
    let listing = encoding::text(&reply.stdout);
    if listing.contains(['\0', char::REPLACEMENT_CHARACTER]) {
        let fault = Fault::Unreadable("it is not lines of UTF-8 text".to_owned());
        return Err(unlisted(&QueryError::new(NAME, fault, listing).into()));
    }
    if !reply.stderr.trim().is_empty() {
        step.say_quoting(
            &format!("{NAME} exited 0, and wrote to stderr:"),
            &text::excerpt(&reply.stderr, 2000),
        );
    }
    let lines = listing.lines().map(str::trim).filter(|line| !line.is_empty());
    let items = lines.map(item_of).collect::<Result<Vec<_>, _>>();
    match items.map_err(|error| unlisted(&error.into()))? {
        lines if lines.is_empty() => Err(no_tests(format!("{NAME} printed no line"))),
        lines => Ok(lines),
    }
}

pub(super) fn unlisted(halt: &Halt) -> Verdict {
    let advice =
        "fix the listing: with an incomplete list, a partial run would look like a full one";
    halted(halt, Reason::NoEvidence, "could not list the tests, so none was started", advice)
}
