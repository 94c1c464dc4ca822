//! The tests that pytest collected: how they compare, divide among shards, and form batches.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use ci_guards_ci::secrets::mask;
use ci_guards_core::Sorting;
use indexmap::{IndexMap, IndexSet};

use crate::label;
use crate::need::Need;
use crate::queue::{Batch, Entry};
use crate::shard::timings::Timings;
use crate::split;

/// A test that the timings round to nothing still takes this many seconds.
const LEAST_WEIGHT: f64 = 0.0005;

/// A test's id is its place in the first slot's collection.
#[derive(Default)]
pub(super) struct Suite {
    names: IndexSet<String>,
    masked: HashMap<usize, String>,
    /// Tests with the same number above 0 are never split.
    groups: Vec<u32>,
    /// The expected milliseconds, if any test's are known.
    millis: Option<Vec<u64>>,
    /// By [`fixtures_label`].
    fixtures: HashMap<String, f64>,
    failed_before: Vec<bool>,
    /// Of the tests that declare their GPUs.
    pub(super) needs: BTreeMap<usize, Need>,
}

pub(super) fn file_of(name: &str) -> &str {
    name.split_once("::").map_or(name, |(file, _)| file)
}

/// What timings call the fixtures of a test's file.
pub(super) fn fixtures_label(name: &str) -> String {
    format!("{}::", mask(file_of(name)))
}

impl Suite {
    /// `groups` may be shorter than `names`. `in_cache` are the tests that pytest saw fail last time.
    pub(super) fn new(
        names: Vec<String>,
        mut groups: Vec<u32>,
        in_cache: &[String],
        timings: &Timings,
    ) -> Self {
        let names = IndexSet::from_iter(names);
        groups.resize(names.len(), 0);
        let masked = label::masked(&names);
        let labels =
            Vec::from_iter((0..).zip(&names).map(|(id, name)| masked.get(&id).unwrap_or(name)));
        let mut failed_before: Vec<_> =
            labels.iter().map(|label| timings.failed_last_time(label)).collect();
        let cached = in_cache.iter().filter_map(|name| names.get_index_of(name));
        cached.for_each(|id| failed_before[id] = true);
        let of_file = |label: String| Some((label.clone(), timings.seconds(&label)?));
        let fixtures = names.iter().map(|name| fixtures_label(name)).filter_map(of_file).collect();
        let millis = timings.millis(&labels);
        Self { names, masked, groups, millis, fixtures, failed_before, needs: BTreeMap::new() }
    }

    pub(super) fn len(&self) -> usize {
        self.names.len()
    }

    pub(super) fn name(&self, id: usize) -> &str {
        &self.names[id]
    }

    /// The name without its secrets.
    pub(super) fn label(&self, id: usize) -> &str {
        self.masked.get(&id).unwrap_or(&self.names[id])
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    pub(super) fn gpus(&self, id: usize) -> Option<usize> {
        self.needs.get(&id).map(Need::gpus)
    }

    pub(super) fn is_timed(&self) -> bool {
        self.millis.is_some()
    }

    /// A test that only one of the two has, and whether that is this one. The order plays no part.
    pub(super) fn difference<'a>(&'a self, other: &'a [String]) -> Option<(&'a str, bool)> {
        let mut is_there = vec![false; self.len()];
        for name in other {
            match self.names.get_index_of(name) {
                Some(id) => is_there[id] = true,
                None => return Some((name, false)),
            }
        }
        Some((self.name(is_there.iter().position(|is_there| !is_there)?), true))
    }

    /// A test's expected seconds, and those of its file's fixtures.
    pub(super) fn expected(&self, id: usize) -> (f64, f64) {
        (self.weight(id), self.fixtures.get(&fixtures_label(self.name(id))).copied().unwrap_or(0.0))
    }

    fn weight(&self, id: usize) -> f64 {
        self.millis.as_ref().map_or(1.0, |millis| (millis[id] as f64 / 1000.0).max(LEAST_WEIGHT))
    }

    /// The tests of each home, in order. A group that spans homes is taken out of them.
    fn families<H: Copy + Eq + Hash>(&self, homes: &[(usize, H)]) -> Vec<Vec<usize>> {
        let mut of_group = HashMap::new();
        for &(id, own) in homes.iter().filter(|(id, _)| self.groups[*id] > 0) {
            let home = of_group.entry(self.groups[id]).or_insert(Ok(own));
            *home = if *home == Ok(own) { Ok(own) } else { Err(self.groups[id]) };
        }
        let mut families = IndexMap::<_, Vec<_>>::new();
        for &(id, own) in homes {
            families
                .entry(of_group.get(&self.groups[id]).copied().unwrap_or(Ok(own)))
                .or_default()
                .push(id);
        }
        families.into_values().collect()
    }

    /// pytest comes back to a file for each value of a session's fixture, which is costly to change.
    /// So each visit is a batch, and all first visits come first. One slot keeps pytest's order.
    pub(super) fn batches(&self, ids: &[usize], slots: usize) -> Vec<Batch> {
        let file = |id: &usize| file_of(self.name(*id));
        let (mut visited, mut homes) = (HashMap::new(), Vec::new());
        for (number, visit) in ids.chunk_by(|a, b| file(a) == file(b)).enumerate() {
            let earlier = *visited.entry(file(&visit[0])).and_modify(|n| *n += 1).or_insert(0);
            let stage = if slots > 1 { earlier } else { number };
            homes.extend(visit.iter().map(|id| (*id, (number, stage))));
        }
        let stages: HashMap<_, _> = homes.iter().map(|(id, (_, stage))| (*id, *stage)).collect();
        let whole = || {
            homes
                .chunk_by(|a, b| a.1 == b.1)
                .map(|visit| visit.iter().map(|it| it.0).collect())
                .collect()
        };
        let families = if slots > 1 { self.families(&homes) } else { whole() };
        let batch = |family: Vec<usize>| {
            let grouped = family.iter().enumerate().filter(|(_, id)| self.groups[**id] > 0);
            let ends: HashMap<_, _> = grouped.map(|(at, id)| (self.groups[*id], at)).collect();
            let mut tied_until = None;
            let entry = |(at, &id): (usize, &usize)| {
                let is_tied = tied_until >= Some(at);
                tied_until = tied_until.max(ends.get(&self.groups[id]).copied());
                Entry { id, weight: self.weight(id), is_tied }
            };
            Batch {
                tests: family.iter().enumerate().map(entry).collect(),
                fixtures: self.expected(family[0]).1,
                stage: stages[&family[0]],
                failed_before: family.iter().any(|id| self.failed_before[*id]),
            }
        };
        families.into_iter().map(batch).collect()
    }

    /// Each test's shard. A file is divided only if it is more than one shard's share. The result
    /// does not depend on the order of collection, which a plugin may shuffle on each machine.
    /// Where tests have sizes, `weight` says what a second of each counts.
    pub(super) fn shards(&self, count: usize, weight: impl Fn(Option<usize>) -> u64) -> Vec<usize> {
        let weighted = |id: usize, millis: u64| {
            millis.saturating_mul(if self.needs.is_empty() { 1 } else { weight(self.gpus(id)) })
        };
        let millis =
            |id: &usize| weighted(*id, self.millis.as_ref().map_or(1, |millis| millis[*id].max(1)));
        let sum = |ids: &[usize]| ids.iter().map(millis).fold(0, u64::saturating_add);
        let mut ids = Vec::from_iter(0..self.len());
        let share = sum(&ids).div_ceil(count as u64);
        ids.order_by_key(|id| self.name(*id));
        let mut parts: Vec<Vec<usize>> = Vec::new();
        for family in
            self.families(&Vec::from_iter(ids.iter().map(|id| (*id, file_of(self.name(*id))))))
        {
            let most = if sum(&family) > share { share / 2 } else { u64::MAX };
            let (mut part_of_group, mut load) = (HashMap::new(), u64::MAX);
            for id in family {
                let known = part_of_group.get(&self.groups[id]).copied();
                if known.is_none() && load >= most {
                    parts.push(Vec::new());
                    load = 0;
                }
                let part = known.unwrap_or(parts.len() - 1);
                part_of_group.extend((self.groups[id] > 0).then_some((self.groups[id], part)));
                parts[part].push(id);
                load = load.saturating_add(millis(&id));
            }
        }
        let labels: Vec<_> = parts.iter().map(|part| self.label(part[0])).collect();
        let fixtures =
            |part: &[usize]| weighted(part[0], (self.expected(part[0]).1 * 1000.0) as u64);
        let loads: Vec<_> = parts.iter().map(|it| sum(it).saturating_add(fixtures(it))).collect();
        let mut shards = vec![0; self.len()];
        for (part, shard) in parts.iter().zip(split::assign(&labels, Some(&loads), count)) {
            part.iter().for_each(|id| shards[*id] = shard);
        }
        shards
    }
}

#[cfg(test)]
mod tests {
    use ci_guards_step::Step;

    use super::*;

    fn suite(tests: &[(&str, u32)]) -> Suite {
        let (names, groups) = tests.iter().map(|(name, group)| (name.to_string(), *group)).unzip();
        Suite::new(names, groups, &[], &Timings::read(None, &Step::for_test()))
    }

    const TESTS: [(&str, u32); 8] = [
        ("a::1", 0),
        ("a::2", 1),
        ("b::1", 2),
        ("a::3", 0),
        ("a::4", 1),
        ("a::5", 0),
        ("a::6", 2),
        ("b::2", 0),
    ];

    #[test]
    fn a_group_is_never_split_and_one_slot_keeps_the_order() {
        let tests = [
            ("a::1", 1),
            ("a::2", 0),
            ("a::3", 1),
            ("a::4", 2),
            ("b::1", 0),
            ("b::2", 2),
            ("a::5", 0),
        ];
        let shown = |batch: &Batch| {
            let test =
                |test: &Entry| format!("{}{}", if test.is_tied { "+" } else { " " }, test.id);
            format!("{}:{}", batch.stage, batch.tests.iter().map(test).collect::<String>())
        };
        let batches = |slots| {
            Vec::from_iter(suite(&tests).batches(&Vec::from_iter(0..7), slots).iter().map(shown))
        };
        assert_eq!(batches(2), ["0: 0+1+2", "0: 3+5", "0: 4", "1: 6"]);
        assert_eq!(batches(1), ["0: 0+1+2 3", "1: 4 5", "2: 6"]);
    }

    #[test]
    fn shards_keep_groups_whole_and_agree_in_any_order() {
        for count in 1..6 {
            let (shards, mut reversed) = (suite(&TESTS).shards(count, |_| 1), TESTS);
            reversed.reverse();
            assert!(suite(&reversed).shards(count, |_| 1).iter().rev().eq(&shards));
            assert!(shards[1] == shards[4] && shards[2] == shards[6] && !shards.contains(&0));
        }
        assert_eq!(suite(&TESTS).shards(2, |_| 1).iter().filter(|shard| **shard == 1).count(), 4);
    }

    #[test]
    fn a_difference_is_named_from_either_side() {
        let own = suite(&[("a", 0), ("b", 0)]);
        let table = [("ba", None), ("a", Some(("b", true))), ("abc", Some(("c", false)))];
        for (other, expected) in table {
            assert_eq!(own.difference(&Vec::from_iter(other.chars().map(String::from))), expected);
        }
    }
}
