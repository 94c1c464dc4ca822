//! One variable of a CI system.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::time::SystemTime;

use ci_guards_core::{Fault, QueryError, text};

/// A variable that a runner or agent sets. An empty one counts as unset. It displays as its name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Variable(pub(crate) &'static str);

/// A variable's value, with its name for messages.
#[derive(Clone, PartialEq, Eq)]
pub struct Setting {
    /// The variable's name.
    pub name: &'static str,
    /// Its value, which may be a secret.
    pub value: String,
}

impl Variable {
    /// For a fact that a system has no variable for.
    pub(crate) const NONE: Self = Self("");

    /// Its value, without the white space around it.
    pub(crate) fn text(self) -> Option<String> {
        text::variable(self.0)
    }

    pub(crate) fn number(self) -> Option<u32> {
        text::number(&self.text()?)
    }

    /// `asked` says what time it is, for an error.
    pub(crate) fn time(self, asked: &str) -> Result<Option<SystemTime>, QueryError> {
        let Some(stamp) = self.text() else { return Ok(None) };
        stamp.parse().map(|time: jiff::Timestamp| Some(time.into())).map_err(|error| {
            let fault = Fault::Unreadable(format!("{self} is not a time stamp"));
            QueryError::new(asked, fault, error.to_string())
        })
    }

    pub(crate) fn setting(self) -> Option<Setting> {
        Some(Setting { name: self.0, value: self.text()? })
    }

    /// Its value, byte for byte.
    pub(crate) fn raw(self) -> Option<OsString> {
        std::env::var_os(self.0).filter(|value| !value.is_empty())
    }

    pub(crate) fn path(self) -> Option<PathBuf> {
        self.raw().map(PathBuf::from)
    }

    /// Whether it is `true`, in any letter case, or `1`.
    pub(crate) fn is_true(self) -> bool {
        self.text().is_some_and(|value| value == "1" || value.eq_ignore_ascii_case("true"))
    }
}

impl Setting {
    /// Parses the value. An error names the variable.
    pub fn parse<T: std::str::FromStr<Err: fmt::Display>>(&self) -> Result<T, String> {
        self.value.parse().map_err(|problem| format!("{}: {problem}", self.name))
    }
}

impl fmt::Display for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

/// A job's part, from 1, and the number of parts. The system counts `index` from `first`.
pub(crate) fn shard_in(
    index: Variable,
    first: u32,
    count: Variable,
) -> Result<(usize, usize), String> {
    match (index.number().and_then(|index| index.checked_sub(first)), count.number()) {
        (Some(before), Some(count)) if before < count => Ok((before as usize + 1, count as usize)),
        _ if index.text().is_none() && count.text().is_none_or(|count| count == "1") => Ok((1, 1)),
        _ => Err(format!("{index} and {count} do not name a part")),
    }
}

/// The first `$(name)` in `value`. Azure leaves one as it is if no variable has that name.
pub fn unexpanded(value: &str) -> Option<&str> {
    let rest = &value[value.find("$(")?..];
    Some(&rest[..=rest.find(')')?])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_a_macro_anywhere_in_a_value() {
        let values = ["$(Token)", "-$(A.B)-$(C)", "a$(", "(a)", ""];
        assert_eq!(values.map(unexpanded), [Some("$(Token)"), Some("$(A.B)"), None, None, None]);
    }
}
