//! The kinds of value that a setting takes, from a flag or from the file.

use std::str::FromStr;
use std::time::Duration;

use ci_guards_core::duration;
use ci_guards_diagnose::Reason;
use regex::bytes::{Regex, RegexBuilder};

/// A duration above zero.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Limit(pub(crate) Duration);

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

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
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

#[derive(Debug, Clone)]
pub(crate) struct Pattern {
    pub(crate) reason: Reason,
    pub(crate) regex: LogRegex,
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (reason, regex) = text.split_once('=').ok_or("write it as REASON=REGEX")?;
        let reason = reason.parse()?;
        if ![Reason::Infrastructure, Reason::GpuOom, Reason::CollectionError].contains(&reason) {
            return Err("the reason must be infrastructure, gpu-oom or collection-error".to_owned());
        }
        Ok(Self { reason, regex: regex.parse()? })
    }
}

/// A user's regular expression for the lines of a log.
#[derive(Debug, Clone)]
pub(crate) struct LogRegex(pub(crate) Regex);

impl FromStr for LogRegex {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let regex = RegexBuilder::new(text).multi_line(true).crlf(true).unicode(false).build();
        match regex.map_err(|error| error.to_string())? {
            regex if regex.is_match(b"") => Err("this pattern matches every log".to_owned()),
            regex => Ok(Self(regex)),
        }
    }
}
