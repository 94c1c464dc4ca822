//! Amounts and long texts, as a message shows them.

use super::cut::cut_before;

/// `text`, cut to `limit` characters with an ellipsis if it is longer.
pub fn excerpt(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..cut_before(text, end)]),
        None => text.to_owned(),
    }
}

/// `512 KiB`, `40 MiB`, `1.5 GiB`.
pub fn size(bytes: u64) -> String {
    match bytes >> 20 {
        0 => format!("{} KiB", bytes >> 10),
        mib @ 1..1024 => format!("{mib} MiB"),
        mib => format!("{:.1} GiB", mib as f64 / 1024.0),
    }
}

/// `1 job`, `2 jobs`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Names the valid word that is nearest to a wrong one.
pub fn suggestion<'a>(wrong: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    let valid: Vec<_> = valid.into_iter().collect();
    let distance =
        |word: &&&str| strsim::damerau_levenshtein(&wrong.to_lowercase(), &word.to_lowercase());
    match valid.iter().min_by_key(distance) {
        Some(nearest) if distance(&nearest) <= (wrong.len() / 2).max(2) => {
            format!("did you mean `{nearest}`?")
        }
        Some(_) => format!("the valid ones are {}", valid.join(", ")),
        None => "there are none".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn excerpts_end_on_a_character() {
        assert_eq!((excerpt("ééé", 2), excerpt("éé", 2)), ("éé…".to_owned(), "éé".to_owned()));
    }
}
