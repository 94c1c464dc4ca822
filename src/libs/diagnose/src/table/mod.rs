//! The failure families, as data. A line belongs to the first family that matches it, so a
//! look-alike comes before the family that it resembles.

mod cluster;
mod family;
mod gpu;
mod gpu_memory;
pub(crate) mod network;
mod program;

use std::sync::LazyLock;

pub(crate) use family::Family;

use crate::phrases::Patterns;

const TABLE: [&[Family]; 7] = [
    program::LOOK_ALIKES,
    cluster::SCHEDULER,
    gpu::FAMILIES,
    gpu_memory::FAMILIES,
    cluster::FAMILIES,
    network::FAMILIES,
    program::FAMILIES,
];

/// Which of a [`Family`]'s lists a line matched.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Weight {
    Echo,
    FollowUp,
    Error,
    Verdict,
}

pub(crate) fn families() -> impl Iterator<Item = &'static Family> {
    TABLE.into_iter().flatten()
}

pub(crate) fn named(name: &str) -> Option<&'static Family> {
    families().find(|family| !name.is_empty() && family.name == name)
}

/// Whether a framework may report this fault with an `assert`, as PyTorch does for a missing driver.
pub(crate) fn is_asserted(family: &Family) -> bool {
    gpu::FAMILIES.contains(family)
}

pub(crate) fn look_up(line: &str) -> Option<(&'static Family, Weight)> {
    static PATTERNS: LazyLock<Patterns<(&Family, Weight)>> = LazyLock::new(|| {
        Patterns::new(families().flat_map(|family| {
            let lists = [
                (family.verdicts, Weight::Verdict),
                (family.errors, Weight::Error),
                (family.follow_ups, Weight::FollowUp),
                (family.echoes, Weight::Echo),
            ];
            lists.into_iter().flat_map(move |(patterns, weight)| {
                patterns.iter().map(move |pattern| (*pattern, (family, weight)))
            })
        }))
    });
    PATTERNS.find(line)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn each_family_has_its_own_name_and_advice_and_is_in_the_manual() {
        let manual = include_str!("../../../../../docs/failure-causes.md");
        let mut seen = HashSet::new();
        for Family { name, what, advice, .. } in families().filter(|row| !row.name.is_empty()) {
            assert!(seen.insert(name) && seen.insert(advice), "{name}");
            assert!(!what.is_empty() && !advice.is_empty(), "{name}");
            assert!(manual.contains(&format!("`{name}`")), "{name}");
        }
    }

    #[test]
    fn every_phrase_can_match() {
        for row in families() {
            for pattern in [row.verdicts, row.errors, row.follow_ups, row.echoes].concat() {
                assert_eq!(pattern, pattern.to_lowercase());
                let mut phrases = pattern.split(" & ").flat_map(|term| term.split('|'));
                assert!(phrases.all(|phrase| phrase.len() > 1), "{pattern}");
            }
        }
    }
}
