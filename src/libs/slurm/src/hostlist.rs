//! Compact lists of nodes, such as `n[01-03,7],gpu2`. Spur has no `scontrol show hostnames`.

use ci_guards_core::text;

const MOST_NODES: usize = 200_000;

/// `None` if the list is malformed.
pub fn expand(list: &str) -> Option<Vec<String>> {
    let mut in_brackets = false;
    let is_separator = move |c: char| {
        in_brackets = c == '[' || in_brackets && c != ']';
        c == ',' && !in_brackets
    };
    let mut all = Vec::new();
    for item in list.trim().split(is_separator).filter(|item| !["", "(null)"].contains(item)) {
        all.extend(expand_one(item)?);
        if all.len() > MOST_NODES {
            return None;
        }
    }
    Some(all)
}

fn expand_one(mut item: &str) -> Option<Vec<String>> {
    let mut names = vec![String::new()];
    while let Some((before, rest)) = item.split_once('[') {
        let (ranges, after) = rest.split_once(']')?;
        let mut numbers = Vec::new();
        for range in ranges.split(',') {
            let (from, to) = range.split_once('-').unwrap_or((range, range));
            let (width, from, to) =
                (from.len(), text::number::<usize>(from)?, text::number::<usize>(to)?);
            if to.checked_sub(from)?.saturating_add(numbers.len()).saturating_mul(names.len())
                > MOST_NODES
            {
                return None;
            }
            numbers.extend((from..=to).map(|number| format!("{number:0width$}")));
        }
        names = names
            .iter()
            .flat_map(|name| numbers.iter().map(move |number| format!("{name}{before}{number}")))
            .collect();
        item = after;
    }
    Some(names.into_iter().map(|name| name + item).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expands_ranges_and_refuses_the_malformed() {
        assert_eq!(
            expand("n[08-10,2],gpu1,r[1-2]x[1]-ib").unwrap(),
            ["n08", "n09", "n10", "n2", "gpu1", "r1x1-ib", "r2x1-ib"]
        );
        assert_eq!(expand("(null)"), Some(Vec::new()));
        for list in ["n[1-", "n[2-1]", "n[a]", "n[1-99999999999]"] {
            assert_eq!(expand(list), None, "{list}");
        }
    }
}
