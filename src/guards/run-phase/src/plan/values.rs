//! The kinds of value that a setting takes, from a flag or from the file.

use std::str::FromStr;
use std::time::Duration;

use ci_guards_core::{duration, text};

use crate::item::ItemPattern;

/// A duration above zero.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Limit(Duration);

impl From<Limit> for Duration {
    fn from(limit: Limit) -> Self {
        limit.0
    }
}

impl FromStr for Limit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match duration::parse(text)? {
            Duration::ZERO => Err("must be above zero; leave it out for no limit".to_owned()),
            limit => Ok(Self(limit)),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Jobs {
    Auto,
    Exactly(usize),
}

impl Jobs {
    /// Each slot takes a few of the 1,024 files that a process may usually have open.
    pub(crate) const MOST: usize = 128;
}

impl FromStr for Jobs {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().parse() {
            Ok(count @ 1..=Self::MOST) => Ok(Self::Exactly(count)),
            _ if text.trim().eq_ignore_ascii_case("auto") => Ok(Self::Auto),
            _ => Err(format!("takes `auto` or a number from 1 to {}", Self::MOST)),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Gpus {
    Hidden,
    AtLeast(usize),
}

impl FromStr for Gpus {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.parse() {
            Ok(count @ 1..) => Ok(Self::AtLeast(count)),
            _ if text == "none" => Ok(Self::Hidden),
            _ => Err("takes `none` or a number above 0"),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ranks {
    Exactly(u32),
    /// One for each GPU of a process.
    OfGpus,
}

impl Ranks {
    pub(crate) fn fixed(self) -> Option<u32> {
        if let Self::Exactly(count) = self { Some(count) } else { None }
    }
}

impl FromStr for Ranks {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.parse() {
            Ok(count) => Ok(Self::Exactly(count)),
            _ if text == "gpus" => Ok(Self::OfGpus),
            _ => Err("takes `gpus` or a whole number above 0"),
        }
    }
}

/// `GLOB=N`
#[derive(Debug, Clone)]
pub(crate) struct GpusFor {
    pub(crate) glob: ItemPattern,
    pub(crate) gpus: usize,
}

impl FromStr for GpusFor {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.rsplit_once('=').map(|(glob, gpus)| (glob, text::number::<u32>(gpus))) {
            Some((glob, Some(gpus))) if !glob.is_empty() => {
                Ok(Self { glob: glob.parse()?, gpus: gpus as usize })
            }
            _ => Err("write it as GLOB=N, where N is a number of GPUs".to_owned()),
        }
    }
}
