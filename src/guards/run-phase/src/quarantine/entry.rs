//! One entry of the settings key `quarantine`, and a failure that it excused.

use std::str::FromStr;

use jiff::civil::Date;
use regex::bytes::Regex;
use serde::{Deserialize, Deserializer, Serialize};

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Quarantined")]
pub(crate) struct Entry {
    /// A glob for the name of a test, its class or its file
    #[serde(deserialize_with = "parsed")]
    #[schemars(with = "String")]
    pub(super) test: TestGlob,
    /// The last day on which its failures are excused, in UTC, such as 2027-03-31
    #[serde(deserialize_with = "parsed")]
    #[schemars(with = "String")]
    pub(super) until: Day,
    /// The reason, such as a link to an issue
    pub(super) why: String,
}

/// Records store it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Excused {
    pub(crate) name: String,
    pub(crate) message: String,
    pub(crate) until: String,
    pub(crate) why: String,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Day(pub(super) Date);

impl FromStr for Day {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.trim().parse().map(Self).map_err(|_| "write a real date as YYYY-MM-DD")
    }
}

/// `*` also matches `/` and `::`. What matches a file, a class or a function covers all its tests.
#[derive(Debug, Clone)]
pub(super) struct TestGlob {
    pub(super) text: String,
    /// In the syntax that Rust and Python share.
    pub(super) pattern: String,
    regex: Regex,
}

impl TestGlob {
    pub(super) fn matches(&self, name: &str) -> bool {
        self.regex.is_match(name.as_bytes())
    }
}

impl FromStr for TestGlob {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().trim_start_matches("./");
        if text.is_empty() {
            return Err("it names no test".to_owned());
        }
        // Brackets may be a class of letters, or hold a test's parameters.
        let forms =
            [text.replace('[', "\\["), text.to_owned()].map(|form| globset::Glob::new(&form));
        if let [Err(error), Err(_)] = &forms {
            return Err(error.to_string());
        }
        let inner = |glob: &globset::Glob| {
            let regex = glob.regex().trim_start_matches("(?-u)^");
            regex.strip_suffix('$').unwrap_or(regex).to_owned()
        };
        let forms: Vec<_> = forms.iter().flatten().map(inner).collect();
        let pattern = format!(r"^(?:\./)?(?:{})(?:$|::|\[|/)", forms.join("|"));
        let regex = Regex::new(&format!("(?-u){pattern}")).map_err(|error| error.to_string())?;
        Ok(Self { text: text.to_owned(), pattern, regex })
    }
}

fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err: std::fmt::Display>>(
    from: D,
) -> Result<T, D::Error> {
    String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_covers_whole_parts_of_a_name() {
        let matches =
            |glob: &str| glob.parse::<TestGlob>().unwrap().matches("./t/a.py::C::test_b[z-é]");
        let covering =
            ["t", "t/a.py", "./t/a.py::C", "*::test_b", "*test_b[z-é]", "t/[ab].py::*", "*[*-é]"];
        assert_eq!(covering.map(matches), [true; 7]);
        assert_eq!(["t/a", "a.py", "*::test", "*test_b[z]", "test_b"].map(matches), [false; 5]);
    }
}
