//! Which entries of a cache are beyond its limits of age, number and size. It does no I/O.

use std::time::{Duration, SystemTime};

use ci_guards_core::duration;
use ci_guards_core::text::size;
use ci_guards_machine::disk::Size;

use super::entry::{Entry, Links};
use crate::args::CleanArgs;

/// An entry, and what the other rules say of it.
pub(super) struct Listed {
    pub(super) entry: Entry,
    pub(super) may_go: bool,
    /// Whether it is one of those that `--cache-keep` counts.
    pub(super) counts: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Limits {
    age: Option<Duration>,
    number: Option<usize>,
    pub(super) size: Option<Size>,
}

impl Limits {
    pub(super) fn of(args: &CleanArgs) -> Option<Self> {
        let (age, number, size) = (args.prune_older_than, args.cache_keep, args.cache_max_size);
        (age.is_some() || number.is_some() || size.is_some()).then_some(Self { age, number, size })
    }

    /// The entries that must go, oldest first and each with the reason, and the size of the rest.
    pub(super) fn excess(
        self,
        mut all: Vec<Listed>,
        now: SystemTime,
    ) -> (Vec<(Entry, String)>, u64) {
        all.sort_by(|a, b| (b.entry.written, &b.entry.path).cmp(&(a.entry.written, &a.entry.path)));
        let (mut links, mut bytes) = (Links::default(), 0);
        for one in all.iter().filter(|one| !one.may_go) {
            bytes += one.entry.adds(&links);
            links.add(&one.entry);
        }
        let (mut excess, mut rank, mut is_full) = (Vec::new(), 0, false);
        for Listed { entry, may_go, counts } in all {
            rank += usize::from(counts);
            if !may_go {
                continue;
            }
            let more = entry.adds(&links);
            let why = match (self.age, self.number, self.size) {
                (Some(age), ..) if entry.written + age < now => {
                    format!("it is older than {}", duration::display(age))
                }
                (_, Some(most), _) if rank > most => format!("it is not among the newest {most}"),
                // An old entry must not outlive a newer one only because it is small.
                (.., Some(Size(most))) if is_full || bytes + more > most => {
                    is_full = true;
                    format!("the cache is larger than {}", size(most))
                }
                _ => {
                    bytes += more;
                    links.add(&entry);
                    continue;
                }
            };
            excess.push((entry, why));
        }
        excess.reverse();
        (excess, bytes)
    }
}
