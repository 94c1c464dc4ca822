//! The shapes of pytest's lines.

use ci_guards_core::text::number;
use ci_guards_diagnose::Lines;

use crate::log::line::{count_of, unprefixed};
use crate::test::Counts;

/// How pytest says that it could not load a `conftest.py`.
pub const BROKEN_CONFTEST: &str = "ImportError while loading conftest";

const OUTCOMES: [&str; 8] =
    ["PASSED", "FAILED", "ERROR", "SKIPPED", "RERUN", "XFAIL", "XPASS", "SUB"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Summary {
    pub(super) counts: Counts,
    pub(super) reruns: u64,
    pub(super) deselected: u64,
}

/// A part of a line. Runs that share a stream write into each other's unfinished lines.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Piece<'a> {
    Banner,
    Section(&'a str),
    RuledSummary(Summary),
    /// `-q` prints it without rules.
    BareSummary(Summary),
    Text(&'a str),
}

/// Splits off the first piece.
pub(super) fn first_piece(text: &str) -> (Piece<'_>, &str) {
    let ruled = text.match_indices("= ").find_map(|(at, _)| ruled_piece(text, at));
    let bare = text.match_indices(" in ").find_map(|(at, _)| bare_summary(text, at));
    match [ruled, bare].into_iter().flatten().min_by_key(|(start, ..)| *start) {
        Some((0, piece, end)) => (piece, &text[end..]),
        Some((start, ..)) => (Piece::Text(&text[..start]), &text[start..]),
        None => (Piece::Text(text), ""),
    }
}

/// The start, kind and end of the title whose left rule ends at `at`.
fn ruled_piece(text: &str, at: usize) -> Option<(usize, Piece<'_>, usize)> {
    let before = text[..at].trim_end_matches('=');
    let (title, after) = text[at + 2..].split_once(" =")?;
    let rest = after.trim_start_matches('=');
    // Another run's unfinished line may end in a closing quote, as `assert 'a'` does.
    let opens = |quote| {
        before.ends_with(quote)
            && (before.matches(quote).count() % 2 == 1 || rest.starts_with(quote))
    };
    let is_quoted = opens('\'') || opens('"') || before.ends_with("\\n");
    let is_whole_line = before.is_empty() && rest.is_empty() && !title.contains("= ");
    let piece = known_title(title).or(is_whole_line.then_some(Piece::Section(title)));
    // The rule may run on into the next title's.
    let next_title = rest.strip_prefix(' ').and_then(|rest| known_title(rest.split_once(" =")?.0));
    let end = text.len() - rest.len() - usize::from(next_title.is_some());
    Some((before.len(), piece.filter(|_| !is_quoted)?, end))
}

fn known_title(title: &str) -> Option<Piece<'_>> {
    match title {
        "test session starts" => Some(Piece::Banner),
        _ if is_own_section(title) => Some(Piece::Section(title)),
        _ => summary(title).map(Piece::RuledSummary),
    }
}

/// These titles show that pytest is running, where `-qs` prints neither banner nor progress.
pub(super) fn is_own_section(title: &str) -> bool {
    ["FAILURES", "ERRORS", "short test summary info"].contains(&title)
}

/// The start, counts and end of the summary whose " in " is at `at`.
fn bare_summary(text: &str, at: usize) -> Option<(usize, Piece<'_>, usize)> {
    const LONGEST: usize = 200;
    let is_digit = |c: char| c.is_ascii_digit();
    let rest = text[at + 4..].trim_start_matches(|c| is_digit(c) || c == '.');
    let rest = rest.strip_prefix(" seconds").or(rest.strip_prefix('s'))?;
    let clock = rest.strip_prefix(" (").and_then(|rest| rest.split_once(')'));
    let end = text.len() - clock.map_or(rest, |(_, rest)| rest).len();
    let starts = text[..at].match_indices(|c| is_digit(c) || c == 'n').map(|(start, _)| start);
    let is_item = |item: &str| {
        item.trim_start_matches(is_digit).chars().all(|c| c.is_ascii_lowercase() || c == ' ')
    };
    let has_items = |start: usize| {
        text[start..at].contains(" collected") || text[start..at].split(", ").all(is_item)
    };
    starts
        .filter(|start| at - start < LONGEST && has_items(*start))
        .find_map(|start| Some((start, Piece::BareSummary(summary(&text[start..end])?), end)))
}

/// Whether the line closes a failed run.
pub(super) fn closes_failed_run(text: &str) -> bool {
    let items =
        text.trim_start_matches(['=', ' ']).split_once(" in ").map_or("", |(items, _)| items);
    text.starts_with(|c: char| c == '=' || c.is_ascii_digit())
        && text.ends_with(['s', '=', ')'])
        && count_of(items, "failed") > 0
}

/// How many tests will run, from `collected 5 items / 2 deselected / 3 selected`.
pub(super) fn collected(text: &str) -> Option<u64> {
    let (all, rest) = text.split_once("collected ")?.1.split_once(" item")?;
    let selected = rest.split_once(" selected").and_then(|(rest, _)| rest.rsplit(' ').next());
    number(selected.unwrap_or(all))
}

/// An entry of the short summary, wherever it starts in the line.
pub(super) fn listed_failure(text: &str) -> Option<&str> {
    let starts = text.match_indices("FAILED ").chain(text.match_indices("ERROR "));
    let names_file =
        |rest: &str| rest.split([' ', ':']).next().is_some_and(|file| file.ends_with(".py"));
    let entries = starts.filter(|(at, word)| names_file(&text[at + word.len()..]));
    let (at, _) = entries.min().filter(|_| !text.starts_with("E ") && !text.starts_with("[gw"))?;
    Some(&text[at..])
}

/// Whether pytest gave up before it ran anything.
pub(super) fn is_refusal(text: &str) -> bool {
    const REFUSALS: [&str; 5] = [
        "ERROR: file or directory not found",
        "ERROR: not found: ",
        "ERROR: found no collectors for ",
        "ERROR: module or package not found",
        BROKEN_CONFTEST,
    ];
    REFUSALS.iter().any(|words| text.starts_with(words))
        || text.starts_with("ERROR: usage: ") && text.contains("[file_or_dir]")
}

/// The last test or file that `text` names. Searching from the end spares parsing each line of `-v`.
pub(crate) fn last_named(text: &[u8]) -> Option<String> {
    const BLOCK: usize = 4096;
    let finder = memchr::memmem::Finder::new(".py");
    (0..text.len()).step_by(BLOCK).rev().find_map(|start| {
        let hits: Vec<_> =
            finder.find_iter(&text[start..text.len().min(start + BLOCK + 2)]).collect();
        hits.into_iter().rev().find_map(|at| {
            let is_candidate = matches!(text[start + at + 3..], [b':', b':', ..] | [b' ', ..]);
            test_in_progress(
                &unprefixed(&text[is_candidate.then(|| Lines::around(text, start + at))?]).1,
            )
            .map(str::to_owned)
        })
    })
}

/// The test id or file at the start of a progress line.
pub(crate) fn test_in_progress(text: &str) -> Option<&str> {
    let bytes = text.as_bytes();
    let first_word = memchr::memchr(b' ', bytes).unwrap_or(bytes.len());
    let file_end = memchr::memchr(b':', &bytes[..first_word]).unwrap_or(first_word);
    if !text[..file_end].ends_with(".py") {
        return None;
    }
    if !text[file_end..].starts_with("::") {
        let marks =
            text[file_end..].strip_prefix(' ').or(text[file_end..].is_empty().then_some(""))?;
        return marks.split(' ').next()?.chars().all(is_mark).then(|| &text[..file_end]);
    }
    // Parameters can hold spaces.
    let ends_id = |at: &usize| OUTCOMES.iter().any(|word| text[at + 1..].starts_with(word));
    let has_parameters = memchr::memchr(b'[', &bytes[..first_word]).is_some();
    let end = if has_parameters {
        memchr::memchr_iter(b' ', bytes).find(ends_id)
    } else {
        Some(first_word)
    };
    Some(text[..end.unwrap_or(text.len())].trim_end())
}

pub(super) fn is_mark(c: char) -> bool {
    ".sxXFERu,-".contains(c)
}

/// The marks of a line such as `..s.   [ 50%]`. Other runs may have taken them, or added their own.
pub(super) fn quiet_progress(text: &str) -> Option<&str> {
    let marks = text.split_once("%]")?.0.rsplit_once('[')?.0.trim_end();
    let is_progress = |c: char| is_mark(c) || c.is_ascii_digit() || " [%]".contains(c);
    (marks.chars().all(is_mark) && !text.starts_with('[') && text.chars().all(is_progress))
        .then_some(marks)
}

pub(super) fn between_rules(text: &str, rule: char) -> Option<&str> {
    let inner = text.strip_prefix(rule)?.strip_suffix(rule)?;
    inner.trim_matches(rule).strip_prefix(' ')?.strip_suffix(' ')
}

/// Reads `1 failed, 2 passed in 0.02s`, which long runs follow with ` (0:01:01)`.
pub(super) fn summary(text: &str) -> Option<Summary> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || c == 'n') {
        return None;
    }
    let (items, time) = text.rsplit_once(" in ")?;
    let seconds = time.split_once(" (").map_or(time, |(seconds, _)| seconds);
    let seconds = seconds.strip_suffix(" seconds").or(seconds.strip_suffix('s'))?;
    number::<f64>(seconds).filter(|_| seconds.contains('.'))?;
    const KNOWN: [&str; 10] = [
        "passed",
        "failed",
        "skipped",
        "deselected",
        "xfailed",
        "xpassed",
        "error",
        "errors",
        "warning",
        "warnings",
    ];
    let labels: Option<Vec<_>> = items
        .split(", ")
        .map(|item| {
            item.split_once(' ')
                .filter(|(count, _)| number::<u64>(count).is_some())
                .map(|(_, label)| label)
        })
        .collect();
    let collected_only =
        [" tests collected", " test collected"].iter().any(|words| items.contains(words));
    if items != "no tests ran"
        && !collected_only
        && !labels?.iter().any(|label| KNOWN.contains(label))
    {
        return None;
    }
    let sum = |labels: &[&str]| {
        labels.iter().map(|label| count_of(items, label)).fold(0, u64::saturating_add)
    };
    let failed = sum(&["failed", "error", "errors", "subtests failed"]);
    let counts = Counts {
        passed: sum(&["passed", "xpassed"]),
        failed,
        skipped: sum(&["skipped", "xfailed"]),
        flaky: 0,
        xfailed: sum(&["xfailed"]),
    };
    Some(Summary { counts, reruns: sum(&["rerun"]), deselected: sum(&["deselected"]) })
}
