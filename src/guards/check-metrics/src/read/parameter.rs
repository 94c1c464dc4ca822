//! Tells a sweep from a series. Both are rows of numbers, but a series is compared by its last row.

use std::borrow::Cow;
use std::collections::HashMap;

use ci_guards_core::text;

use crate::args::MetricRules;
use crate::rule::Selector;
use crate::unit;

const WORDS: [&str; 16] = [
    "size",
    "bytes",
    "batch",
    "bs",
    "m",
    "n",
    "k",
    "length",
    "len",
    "threads",
    "ranks",
    "nodes",
    "gpus",
    "procs",
    "workers",
    "concurrency",
];

/// Rows that one of these counts are a series.
const STEPS: [&str; 9] =
    ["step", "timestep", "epoch", "iter", "iteration", "episode", "timestamp", "date", "datetime"];
/// These number the rows of a sweep and of a series alike.
const NUMBERINGS: [&str; 11] =
    ["", "i", "id", "idx", "index", "run", "trial", "rep", "repeat", "sample", "seed"];
/// Each column costs a pass over the rows, and parameters stand near the start.
const MOST_COLUMNS: usize = 32;

fn ends_in(words: &[&str], title: &str) -> bool {
    let name = title.split(['(', '[']).next().unwrap_or(title).trim().trim_end_matches('.');
    let last = name.rsplit(['_', '-', ' ', '.']).next().unwrap_or(name);
    !name.contains("_per_") && words.iter().any(|word| last.eq_ignore_ascii_case(word))
}

/// Whether a leading column or key of this name, such as `batch_size`, says what was run.
pub(super) fn is_parameter(title: &str) -> bool {
    ends_in(&WORDS, title)
}

/// People choose words, shapes such as 64x64, whole numbers and numbers of two digits, such as 0.25 or 1e-4.
fn is_chosen(cell: &str) -> bool {
    match text::number::<f64>(cell) {
        Some(number) => {
            number.fract() == 0.0 || text::number(&format!("{number:.1e}")) == Some(number)
        }
        None => {
            cell.starts_with(char::is_alphabetic)
                || cell.split('x').all(|side| text::number::<u64>(side).is_some())
        }
    }
}

/// Only a comparison takes a series by its last row, and not one that is told how to reduce it.
fn is_open_to_doubt(rules: &MetricRules) -> bool {
    let only_expects =
        rules.baseline.is_none() && rules.history.is_none() && !rules.expect.is_empty();
    !only_expects
        && !rules.only.iter().any(Selector::reduces)
        && !rules.expect.iter().any(|rule| rule.selector.takes_last())
}

/// The columns that name the rows of a sweep, whatever their titles: their values look chosen, and each
/// combination of them comes equally often. `cell` gets a row and a column.
pub(super) fn by_values<'a>(
    titles: &[&str],
    rows: usize,
    cell: impl Fn(usize, usize) -> Option<Cow<'a, str>>,
    rules: &MetricRules,
) -> Vec<usize> {
    if rows < 2 || !is_open_to_doubt(rules) {
        return Vec::new();
    }
    let cell = &cell;
    let cells = |column| (0..rows).map(move |row| cell(row, column));
    let varies = |column: usize| cells(column).any(|other| other != cell(0, column));
    let counts_steps = |column: usize| {
        let steps = cells(column).flatten().filter_map(|step| text::number::<f64>(&step));
        // A logger may put a group first, as in `train/epoch`.
        let title = titles[column].rsplit('/').next().unwrap_or("");
        ends_in(&STEPS, title) && varies(column) && steps.is_sorted()
    };
    if (0..titles.len()).any(counts_steps) {
        return Vec::new();
    }
    let is_measured = |title: &str| {
        let mut directed = rules.higher.iter().chain(&rules.lower);
        title == "value"
            || !unit::of_name(title).is_empty()
            || directed.any(|glob| glob.specificity() > 0 && glob.matches(title))
    };
    let may_name_rows = |column: &usize| {
        let title = titles[*column];
        !ends_in(&STEPS, title)
            && !ends_in(&NUMBERINGS, title)
            && !is_measured(title)
            && cells(*column).all(|cell| cell.is_some_and(|cell| is_chosen(&cell)))
            && varies(*column)
    };
    // At least one column is what was measured.
    let others =
        titles.iter().filter(|title| !ends_in(&STEPS, title) && !ends_in(&NUMBERINGS, title));
    let most = others.count().saturating_sub(1);
    let (mut columns, mut balanced) = (Vec::new(), 0);
    for column in (0..titles.len().min(MOST_COLUMNS)).filter(may_name_rows).take(most) {
        columns.push(column);
        let mut counts = HashMap::<_, usize>::new();
        for row in 0..rows {
            *counts.entry(Vec::from_iter(columns.iter().map(|at| cell(row, *at)))).or_default() +=
                1;
        }
        if counts.values().all(|count| count * counts.len() == rows) {
            balanced = columns.len();
        }
        if counts.len() == rows {
            break;
        }
    }
    columns.truncate(balanced);
    // A known parameter in front is no measurement, although it stays the same.
    let first = columns.first().copied().unwrap_or(0);
    columns.splice(..0, (0..first).take_while(|column| is_parameter(titles[*column])));
    columns
}
