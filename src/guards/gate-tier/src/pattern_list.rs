//! A list of patterns in the settings. A list with a pattern that would be misread is not used.

use std::ops::Deref;
use std::str::FromStr;

use ci_guards_config::one_or_many;
use serde::{Deserialize, Deserializer};

use crate::patterns::{Pattern, selects};

/// Empty if it has a problem, so that it skips nothing.
#[derive(Debug, Clone, Default)]
pub(crate) struct PatternList {
    patterns: Vec<Pattern>,
    /// The first pattern that would be misread, and how to write it.
    pub(crate) problem: Option<String>,
}

impl Deref for PatternList {
    type Target = [Pattern];

    fn deref(&self) -> &[Pattern] {
        &self.patterns
    }
}

impl PatternList {
    fn misread(problem: String) -> Self {
        Self { patterns: Vec::new(), problem: Some(problem) }
    }

    /// The same list, for branches, whose names have no spaces.
    pub(crate) fn of_branches(self) -> Self {
        match self.iter().find(|pattern| pattern.text.trim().contains(' ')) {
            Some(pattern) => Self::misread(as_list(&pattern.text, pattern.text.split_whitespace())),
            None => self,
        }
    }

    /// The same, for a list that skips a tier on every branch that it misses.
    pub(crate) fn into_branch_filter(self) -> Self {
        self.misnamed_branch().map_or_else(|| self.of_branches(), Self::misread)
    }

    /// The first pattern that names a branch as no CI system does, and how to write it.
    pub(crate) fn misnamed_branch(&self) -> Option<String> {
        self.iter().find_map(|pattern| branch_problem_of(pattern.text.trim_start_matches('!')))
    }

    pub(crate) fn has_branch(&self, name: &str) -> bool {
        selects(self, |pattern| pattern.matches_branch(name))
    }
}

/// One string of the settings, which holds one pattern a line.
impl FromStr for PatternList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_block = text.trim().contains('\n');
        let lines: Vec<_> = match is_block {
            true => text
                .lines()
                .map(str::trim)
                .filter(|l| !l.is_empty() && !l.starts_with("# "))
                .collect(),
            false => vec![text.trim()],
        };
        if let Some(problem) = lines.iter().find_map(|line| problem_of(line)) {
            return Ok(Self::misread(problem));
        }
        match lines.into_iter().map(str::parse).collect() {
            Ok(patterns) => Ok(Self { patterns, problem: None }),
            // The block as a whole may be a valid glob, and such a file has to keep opening.
            Err(problem) if is_block => Ok(Self::misread(problem)),
            Err(problem) => Err(problem),
        }
    }
}

impl<'de> Deserialize<'de> for PatternList {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let parts: Vec<Self> = one_or_many(from)?;
        Ok(match parts.iter().find_map(|part| part.problem.clone()) {
            Some(problem) => Self::misread(problem),
            None => Self {
                patterns: parts.into_iter().flat_map(|part| part.patterns).collect(),
                problem: None,
            },
        })
    }
}

fn problem_of(text: &str) -> Option<String> {
    let items = split_at_commas(text);
    if ["!(", "@(", "+(", "?(", "*("].iter().any(|start| text.contains(start)) {
        let forms =
            r#"write `{a,b}` for `@(a|b)`, ["**", "!a/**"] for `!(a)/**`, and `\(` for a bracket"#;
        Some(format!("`{text}` is an extglob; {forms}"))
    } else if text.contains("]+") {
        Some(format!(
            "`+` does not repeat in `{text}`; write `[0-9]*` for `[0-9]+`, and `\\+` for a plus"
        ))
    } else if text.starts_with(['"', '\'']) || text.starts_with("- ") || text.contains(" #") {
        Some(format!("`{text}` contains YAML syntax; write a list, without `|` before it"))
    } else if items.len() > 1 {
        Some(as_list(text, items.into_iter()) + ", or `\\,` for a comma")
    } else if text.split(' ').filter(|word| word.contains('*')).count() > 1 {
        Some(as_list(text, text.split_whitespace()))
    } else {
        None
    }
}

fn branch_problem_of(text: &str) -> Option<String> {
    let has = |parts: &[&str]| parts.iter().any(|part| text.contains(part));
    let starts = |parts: &[&str]| parts.iter().any(|part| text.starts_with(part));
    if has(&["$", "/.*", "-.*", "/^", "\\d", ".+"]) || starts(&["^", ".*"]) {
        Some(format!(
            "`{text}` has a regular expression or a variable; write a pattern such as `release/*`"
        ))
    } else if has(&["|", ";"]) {
        Some(as_list(text, text.split(['|', ';'])))
    } else if !starts(&["refs/heads/"])
        && (has(&[":"]) || starts(&["origin/", "remotes/", "heads/", "refs/"]))
    {
        Some(format!(
            "`{text}` is not a branch's own name; write it as in `main` or `refs/heads/main`"
        ))
    } else {
        None
    }
}

fn as_list<'t>(text: &str, items: impl Iterator<Item = &'t str>) -> String {
    let items: Vec<_> = items.map(str::trim).filter(|item| !item.is_empty()).collect();
    format!("`{text}` is one string; write the list {items:?}")
}

/// Splits at each comma that is not escaped, and is outside braces and brackets.
fn split_at_commas(text: &str) -> Vec<&str> {
    let (mut depth, mut is_escaped) = (0, false);
    let splits = |c: char| {
        let is_plain = !std::mem::take(&mut is_escaped);
        match c {
            '\\' if is_plain => is_escaped = true,
            '{' | '[' if is_plain => depth += 1,
            '}' | ']' if is_plain => depth -= 1,
            _ => {}
        }
        c == ',' && is_plain && depth == 0
    };
    text.split(splits).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_works_or_says_how_to_write_it() {
        let table = [
            ("main\n\n# ours\nrelease/*\n", Ok(2)),
            ("src/*.{cu,h}", Ok(1)),
            (r"app/(auth)/a\,b c/**", Ok(1)),
            ("a/**, {b,c}/**", Err(r#"write the list ["a/**", "{b,c}/**"]"#)),
            ("a/** b/**", Err(r#"write the list ["a/**", "b/**"]"#)),
            ("!(src)/**", Err("extglob")),
            ("a\n**/*.@(cu|h)", Err("extglob")),
            ("v[0-9]+", Err("does not repeat")),
            ("- a\n- b", Err("YAML syntax")),
            ("{a,\nb}", Err("error parsing glob")),
        ];
        for (text, expected) in table {
            let list: PatternList = text.parse().unwrap();
            match expected {
                Ok(count) => assert_eq!((list.len(), list.problem), (count, None), "{text}"),
                Err(hint) => {
                    assert!(list.is_empty() && list.problem.unwrap().contains(hint), "{text}")
                }
            }
        }
    }

    #[test]
    fn a_branch_may_have_its_whole_name_but_no_space() {
        let list = |text: &str| text.parse::<PatternList>().unwrap().of_branches();
        assert!(list("refs/heads/main").has_branch("main") && !list("main").has_branch("main/a"));
        assert!(list("main dev").problem.is_some());
    }
}
