//! The indices of an array's tasks, as in `1,5-199:2%2`.

use std::collections::BTreeSet;

use ci_guards_core::text;

/// The highest that any `MaxArraySize` allows.
const HIGHEST: u64 = 4_000_000;

/// The indices in what follows the `[` of a label. An item that is cut off or malformed is left out.
pub(crate) fn expand(list: &str) -> impl Iterator<Item = u64> {
    let whole =
        list.split_once(['%', ']']).or(list.rsplit_once(',')).map_or("", |(whole, _)| whole);
    let range = |item: &str| {
        let (range, step) = item.split_once(':').unwrap_or((item, "1"));
        let (from, to) = range.split_once('-').unwrap_or((range, range));
        let to = text::number::<u64>(to).filter(|to| *to <= HIGHEST)?;
        let step = text::number::<usize>(step).filter(|step| *step > 0)?;
        Some((text::number::<u64>(from)?..=to).step_by(step))
    };
    whole.split(',').filter_map(range).flatten().take(HIGHEST as usize + 1)
}

/// The indices in a value of `sbatch --array`.
pub fn of_flag(value: &str) -> BTreeSet<u64> {
    expand(&format!("{value}]")).collect()
}

/// The indices as `sbatch --array` takes them.
pub fn compact(indices: &BTreeSet<u64>) -> String {
    let all = Vec::from_iter(indices.iter().copied());
    let runs = all.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_steps_and_throttles_and_invents_no_index() {
        let table = [
            ("2-6%1]", "2-6"),
            ("0,1-7:3,9]", "0-1,4,7,9"),
            ("1,3,1", "1,3"),
            ("1,3,4...%1]", "1,3"),
            ("1-5:0,1-99999999999]", ""),
        ];
        for (list, expected) in table {
            assert_eq!(compact(&expand(list).collect()), expected, "{list}");
        }
    }
}
