//! Which CI system reads this step's output.

use std::env;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ci {
    GitHub,
    Azure,
    None,
}

impl Ci {
    pub(crate) const CHOICES: [&str; 4] = ["auto", "github", "azure", "none"];

    /// The system that this process runs under, whatever `--ci` says.
    pub fn detect() -> Self {
        Self::choose("auto")
    }

    /// The system for a value of `--ci`. Anything but a system's name detects it.
    pub(crate) fn choose(choice: &str) -> Self {
        let is_true = |name| env::var(name).is_ok_and(|value| value.eq_ignore_ascii_case("true"));
        match choice {
            "github" => Self::GitHub,
            "azure" => Self::Azure,
            "none" => Self::None,
            _ if is_true("GITHUB_ACTIONS") => Self::GitHub,
            _ if is_true("TF_BUILD") => Self::Azure,
            _ => Self::None,
        }
    }
}
