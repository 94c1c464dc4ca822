//! Divides a list among shards. The result depends only on the items' text and their timings, so it
//! is the same on every machine. Changing it would need a new version of the record.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;
use std::str::FromStr;

use ci_guards_core::{Sorting, text};
use serde::{Deserialize, Serialize};

const MOST_SHARDS: usize = 10_000;

/// Shard `number` of `count`, from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Shard {
    pub(crate) number: usize,
    pub(crate) count: usize,
}

impl Shard {
    pub(crate) const WHOLE: Self = Self { number: 1, count: 1 };
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(shard: &str) -> Result<Self, String> {
        if shard == "auto" {
            let part = ci_guards_ci::Platform::detect().shard();
            let (number, count) = part.map_err(|why| format!("{why}, so write it as I/N"))?;
            return format!("{number}/{count}").parse();
        }
        match shard
            .split_once('/')
            .map(|(number, count)| (text::number(number), text::number(count)))
        {
            Some((Some(number @ 1..), Some(count @ ..=MOST_SHARDS))) if number <= count => {
                Ok(Self { number, count })
            }
            _ => Err(format!("write it as I/N, with I from 1 to N and N at most {MOST_SHARDS}")),
        }
    }
}

impl TryFrom<String> for Shard {
    type Error = String;

    fn try_from(shard: String) -> Result<Self, String> {
        shard.parse()
    }
}

impl From<Shard> for String {
    fn from(shard: Shard) -> Self {
        shard.to_string()
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.count)
    }
}

/// The shard of each label, from 1. `millis` has each one's expected time, if any is known.
pub(crate) fn assign(
    labels: &[impl AsRef<str>],
    millis: Option<&[u64]>,
    count: usize,
) -> Vec<usize> {
    let mut order = Vec::from_iter(0..labels.len());
    let label = |at: &usize| labels[*at].as_ref();
    let mut shards = vec![0; labels.len()];
    match millis {
        // The longest item goes to the shard with the least work so far.
        Some(millis) => {
            order.order_by_key(|at| (Reverse(millis[*at]), label(at)));
            let mut loads: BinaryHeap<_> =
                (1..=count).map(|shard| Reverse((0_u64, shard))).collect();
            for at in order {
                if let Some(mut lightest) = loads.peek_mut() {
                    let Reverse((load, shard)) = &mut *lightest;
                    (*load, shards[at]) = (load.saturating_add(millis[at].max(1)), *shard);
                }
            }
        }
        // Equal runs of the items in the order of their hashes. One more item moves each boundary by
        // one item at most, and similar neighbours are spread out.
        None => {
            order.sort_by_cached_key(|at| (hash(label(at).as_bytes()), label(at)));
            for (rank, at) in order.into_iter().enumerate() {
                shards[at] = 1 + rank * count / labels.len();
            }
        }
    }
    shards
}

/// Tells one split from another. With one shard for all, it tells one list from another.
pub(crate) fn digest<'a>(assigned: impl IntoIterator<Item = (&'a str, usize)>) -> String {
    // A sum, so that the order of the list plays no part.
    let hashes =
        assigned.into_iter().map(|(label, shard)| hash(format!("{shard} {label}").as_bytes()));
    format!("{:016x}", hashes.fold(0, u64::wrapping_add))
}

/// FNV-1a, mixed so that names that differ in their last letter end up far apart.
pub(crate) fn hash(bytes: &[u8]) -> u64 {
    let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    let hash = bytes.iter().fold(0xcbf2_9ce4_8422_2325, step);
    let hash = (hash ^ hash >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    hash ^ hash >> 29
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn loads(shards: &[usize], millis: &[u64], count: usize) -> Vec<u64> {
        let load = |shard| {
            shards.iter().zip(millis).filter(|(own, _)| **own == shard).map(|(_, time)| time).sum()
        };
        (1..=count).map(load).collect()
    }

    #[test]
    fn a_shard_counts_from_one() {
        assert_eq!("2/ 3".parse(), Ok(Shard { number: 2, count: 3 }));
        assert!(
            ["0/3", "4/3", "3", "1/0", "a/b", "1/10001"]
                .iter()
                .all(|text| text.parse::<Shard>().is_err())
        );
    }

    #[test]
    fn the_released_split_stays_as_it_is() {
        let labels = ["a.py", "b.py", "c.py", "d.py", "e.py"];
        assert_eq!(assign(&labels, Some(&[1, 9, 4, 4, 2]), 2), [1, 1, 2, 2, 2]);
        assert_eq!(assign(&labels, None, 2), [1, 2, 1, 1, 2]);
        assert_eq!(digest(labels.map(|label| (label, 1))), "d9b30713e2eebb8f");
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn shards_cover_any_list_once_and_evenly_in_any_order(
            items in prop::collection::btree_map("[a-c/é]{1,5}", 1_u64..1000, 0..40),
            count in 1_usize..9,
            is_timed: bool,
        ) {
            let (mut labels, mut millis): (Vec<_>, Vec<_>) = items.into_iter().unzip();
            if !is_timed {
                millis.fill(1);
            }
            let shards = assign(&labels, is_timed.then_some(&millis), count);
            prop_assert!(shards.len() == labels.len() && shards.iter().all(|shard| (1..=count).contains(shard)));
            let loads = loads(&shards, &millis, count);
            let spread = loads.iter().max().unwrap() - loads.iter().min().unwrap();
            prop_assert!(spread <= millis.iter().copied().max().unwrap_or(0));

            labels.reverse();
            millis.reverse();
            prop_assert!(assign(&labels, is_timed.then_some(&millis), count).iter().rev().eq(&shards));
        }

        #[test]
        fn without_timings_a_new_item_moves_fewer_items_than_there_are_shards(
            items in prop::collection::btree_set("[a-z]{1,6}", 10..80),
            count in 1_usize..9,
        ) {
            let labels = Vec::from_iter(items);
            let (before, after) = (assign(&labels[1..], None, count), assign(&labels, None, count));
            prop_assert!(before.iter().zip(&after[1..]).filter(|(a, b)| a != b).count() < count);
        }
    }
}
