//! Lists a phase's items. A failed listing is an error, never a shorter list.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ci_guards_core::{Answer, Fault, Halt, QueryError, State, Verdict, encoding, files, text};
use ci_guards_diagnose::Reason;
use ci_guards_process::Program;
use ci_guards_step::{Call, Step};
use indexmap::IndexSet;

use crate::glob::{Glob, Visitor};
use crate::placeholder::is_like_flag;
use crate::verdict::{halted, no_tests, red};

/// Each item takes a few kilobytes until the phase has been reported.
const MOST_LINES: usize = 200_000;

pub(crate) fn files(globs: &[Glob], step: &Step) -> Result<Vec<OsString>, Verdict> {
    let (mut items, mut unmatched) = (IndexSet::new(), Vec::new());
    let find = |glob: &Glob| {
        let mut search = Search { found: BTreeSet::new(), step };
        glob.visit(&mut search)?;
        if search.found.is_empty() {
            files::metadata(glob.base())?.or_missing(glob.base())?;
        }
        Ok(search.found)
    };
    let find = |glob: &Glob| find(glob).map_err(|error: QueryError| unlisted(&error.into()));
    for glob in globs {
        let files = find(glob)?;
        unmatched.extend(files.is_empty().then(|| glob.to_string()));
        for named in glob.named_alternatives().iter().filter(|_| !files.is_empty()) {
            unmatched.extend(find(named)?.is_empty().then(|| named.to_string()));
        }
        items.extend(files.into_iter().map(as_argument));
    }
    if unmatched.is_empty() {
        return Ok(items.into_iter().collect());
    }
    // One glob's files must not hide that another's are gone.
    let state = if items.is_empty() { State::ConfirmedEmpty } else { State::Failed };
    Err(red(state, Reason::NoTests, format!("no file matches {}", unmatched.join(" or "))))
}

/// Goes into linked folders, as pytest does.
struct Search<'a> {
    found: BTreeSet<PathBuf>,
    step: &'a Step,
}

impl Visitor for Search<'_> {
    fn file(&mut self, path: PathBuf, file: &Metadata) -> Result<(), QueryError> {
        self.found.file(path, file)
    }

    fn enters_link(&mut self, link: &Path) -> Result<bool, QueryError> {
        let target = match files::real_path(link) {
            Ok(Answer::Found(target)) if files::is_folder(&target)? => target,
            // It may be a dead link to anything, such as data that this host lacks.
            Err(error) if link.extension().is_none() => {
                self.step
                    .warn(&format!("--each could not look behind a link: {}", error.in_full()));
                return Ok(false);
            }
            _ => return Ok(false),
        };
        // A link back to a folder on the way here would never end.
        for folder in link.ancestors().skip(1) {
            if files::real_path(folder)?.found().is_some_and(|real| real.starts_with(&target)) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// A file's name must not turn into a flag.
fn as_argument(file: PathBuf) -> OsString {
    if is_like_flag(&file.to_string_lossy()) { Path::new(".").join(file) } else { file }.into()
}

/// A line that names no file stays as it is, and is refused where it would be a flag.
fn item_of(line: &str) -> Result<OsString, QueryError> {
    let is_file = is_like_flag(line) && files::link_metadata(file_in(line))?.is_found();
    Ok(if is_file { as_argument(line.into()) } else { line.into() })
}

fn file_in(line: &str) -> &Path {
    line.split_once("::").map_or(line, |(file, _test)| file).as_ref()
}

fn names_a_file(line: &str) -> bool {
    matches!(files::link_metadata(file_in(line)), Ok(Answer::Found(_)))
}

/// Only a file's or a test's name is known to end before ` #`. In brackets it may be a parameter.
fn without_comment(line: &str) -> &str {
    let mut starts = line.match_indices('#').map(|(at, _)| &line[..at]);
    let name = starts.find(|start| {
        start.ends_with([' ', '\t']) && start.matches('[').count() == start.matches(']').count()
    });
    let is_whole = || !line.contains("::") && names_a_file(line);
    name.map(str::trim_end).filter(|name| names_a_file(name) && !is_whole()).unwrap_or(line)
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
    let lines = listing.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
    if lines.clone().nth(MOST_LINES).is_some() {
        let fault = Fault::Unreadable(format!("it has more than {MOST_LINES} lines"));
        return Err(unlisted(&QueryError::new(NAME, fault, "").into()));
    }
    let (comments, lines): (Vec<_>, Vec<_>) =
        lines.partition(|line| line.starts_with('#') && !names_a_file(line));
    if let Some(first) = comments.first() {
        let (count, first) = (text::count(comments.len(), "comment"), text::excerpt(first, 80));
        step.say(&format!("run-phase: left out {count} that {NAME} printed, such as: {first}"));
    }
    let items = lines.into_iter().map(without_comment).map(item_of).collect::<Result<Vec<_>, _>>();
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
