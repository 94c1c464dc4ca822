//! Tells a sweep from a series. Both are rows of numbers, but a series is compared by its last row.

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

/// Whether a leading column or key of this name, such as `batch_size`, says what was run.
pub(super) fn is_parameter(title: &str) -> bool {
    let name = title.split(['(', '[']).next().unwrap_or(title).trim();
    let last = name.rsplit(['_', '-', ' ']).next().unwrap_or(name);
    !name.contains("_per_") && WORDS.iter().any(|word| last.eq_ignore_ascii_case(word))
}
