//! Patterns for paths and branches, as in a GitHub workflow's filters.
//!
//! globset does the matching. A `GlobSet` would look at every path, and compile every pattern on each
//! run; here a pattern's literal start picks its candidates from the sorted paths first.

use std::str::FromStr;
use std::sync::OnceLock;

use globset::{Glob, GlobBuilder, GlobMatcher};

#[derive(Debug, Clone)]
pub(crate) struct Pattern {
    pub(crate) text: String,
    pub(crate) negated: bool,
    /// The literal text at each end, which settles most names without a regular expression.
    prefix: String,
    suffix: String,
    middle: Middle,
}

#[derive(Debug, Clone)]
enum Middle {
    /// A file, or a folder with all that is in it.
    Nothing,
    Anything,
    Other(Glob, OnceLock<GlobMatcher>),
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (negated, pattern) = text.strip_prefix('!').map_or((false, text), |rest| (true, rest));
        let pattern = pattern.trim().trim_start_matches("./").trim_start_matches('/');
        if pattern.is_empty() {
            return Err(format!("`{text}` matches nothing; `**` matches everything"));
        }
        // `docs/` is a folder.
        let pattern = with_deep_stars(pattern) + if pattern.ends_with('/') { "**" } else { "" };
        let is_special = |c: char| "*?[]{}\\".contains(c);
        let start = pattern.find(is_special).unwrap_or(pattern.len());
        let end = pattern.rfind(is_special).map_or(pattern.len(), |last| last + 1);
        let (prefix, suffix) = (&pattern[..start], &pattern[end..]);
        let starts_a_part = prefix.is_empty() || prefix.ends_with('/');
        let middle = match &pattern[start..end] {
            "" => Middle::Nothing,
            "**" if starts_a_part && suffix.is_empty() => Middle::Anything,
            "**/*" if starts_a_part && !suffix.contains('/') => Middle::Anything,
            _ => {
                let glob = GlobBuilder::new(&pattern)
                    .literal_separator(true)
                    .backslash_escape(true)
                    .build();
                Middle::Other(glob.map_err(|error| error.to_string())?, OnceLock::new())
            }
        };
        // `**/` can stand for no folder at all, and takes its slash with it.
        let suffix = suffix.trim_start_matches('/').to_owned();
        Ok(Self { text: text.to_owned(), negated, prefix: prefix.to_owned(), suffix, middle })
    }
}

/// On GitHub `**` crosses folders wherever it stands, but in a glob only as a whole part of the path.
fn with_deep_stars(pattern: &str) -> String {
    let (mut glob, mut rest) = (String::new(), pattern);
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '*' => rest.len() - rest.trim_start_matches('*').len(),
            '[' => rest.find(']').unwrap_or(0) + 1,
            '\\' => rest.chars().take(2).map(char::len_utf8).sum(),
            _ => first.len_utf8(),
        };
        let (token, after) = rest.split_at(length);
        let starts_a_part = glob.is_empty() || glob.ends_with(['/', '{', ',']);
        let ends_a_part = after.is_empty() || after.starts_with(['/', '}', ',']);
        glob += match (token.starts_with("**"), starts_a_part, ends_a_part) {
            (false, ..) => token,
            (true, true, true) => "**",
            (true, true, false) => "**/*",
            (true, false, _) => "{*,*/**/*}",
        };
        rest = after;
    }
    glob
}

impl Pattern {
    pub(crate) fn matches(&self, name: &str) -> bool {
        let rest = self.after_prefix(name);
        let Some(rest) = rest.filter(|it| self.suffix.is_empty() || it.ends_with(&self.suffix))
        else {
            return false;
        };
        match &self.middle {
            Middle::Nothing => rest.is_empty() || rest.starts_with('/'),
            Middle::Anything => true,
            Middle::Other(glob, matcher) => {
                matcher.get_or_init(|| glob.compile_matcher()).is_match(name)
            }
        }
    }

    /// An empty `String` points at no memory, which makes `memcmp` very slow with AVX-512.
    fn after_prefix<'a>(&self, name: &'a str) -> Option<&'a str> {
        if self.prefix.is_empty() { Some(name) } else { name.strip_prefix(&self.prefix) }
    }

    /// As [`Self::matches`], but `release` is not the branch `release/1`.
    pub(crate) fn matches_branch(&self, name: &str) -> bool {
        const HEADS: &str = "refs/heads/";
        let name = [if self.prefix.starts_with(HEADS) { HEADS } else { "" }, name].concat();
        self.matches(&name) && (!matches!(self.middle, Middle::Nothing) || name == self.prefix)
    }

    /// Those of the sorted `paths` that match.
    pub(crate) fn among<'a>(&self, paths: &[&'a str]) -> impl Iterator<Item = &'a str> {
        let candidates =
            paths[paths.partition_point(|path| *path < self.prefix.as_str())..].iter().copied();
        candidates
            .take_while(|path| self.after_prefix(path).is_some())
            .filter(|path| self.matches(path))
    }

    /// A submodule changes as one path, which stands for all that is in it.
    pub(crate) fn submodule_among<'a>(&self, paths: &[&'a str]) -> Option<&'a str> {
        let mut folders = self.prefix.match_indices('/').map(|(end, _)| &self.prefix[..end]);
        folders.find_map(|folder| {
            paths
                .get(paths.partition_point(|path| *path < folder))
                .copied()
                .filter(|path| *path == folder)
        })
    }
}

/// The last pattern that matches decides, so `!` takes names out again.
pub(crate) fn selects(patterns: &[Pattern], matches: impl Fn(&Pattern) -> bool) -> bool {
    let starts_with_all = patterns.first().is_some_and(|first| first.negated);
    patterns
        .iter()
        .rev()
        .find(|pattern| matches(pattern))
        .map_or(starts_with_all, |pattern| !pattern.negated)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn reads_patterns_as_people_write_them() {
        let table = [
            ("**/*.md", "README.md", "a.mdx"),
            ("*.md", "a.md", "docs/a.md"),
            ("src/**.py", "src/a/b.py", "a.py"),
            ("src/**_kernel.cu", "src/a/b/x_kernel.cu", "lib/x_kernel.cu"),
            ("src/gpu**", "src/gpu_ops/a/b", "src/a/gpu"),
            ("{a,b**c}/d", "b/x/yc/d", "b/x/d"),
            ("a[**]", "a*", "ab"),
            ("./docs/", "docs/a/b", "docs2/a"),
            ("LICENSE", "LICENSE", "LICENSE-MIT"),
            ("/src", "src/a\nb", "lib/src/a"),
            ("**/CMakeLists.txt", "CMakeLists.txt", "xCMakeLists.txt"),
            ("src/*.{cu,h}", "src/é.cu", "src/a/b.h"),
        ];
        for (text, yes, no) in table {
            let pattern: Pattern = text.parse().unwrap();
            assert!(pattern.matches(yes) && !pattern.matches(no), "{text}");
        }
        assert!("src/[".parse::<Pattern>().is_err());
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn two_stars_inside_a_name_stand_for_any_text(
            (start, end) in ("(a|b/a)", "(b|\\.a|/b)?"),
            paths in prop::collection::vec("((a|b|ab)/){0,3}(a|b|ab|b\\.a)", 20),
        ) {
            let pattern: Pattern = format!("{start}**{end}").parse().unwrap();
            for path in paths {
                let fits = path.strip_prefix(&start).is_some_and(|rest| rest.ends_with(&end));
                prop_assert_eq!(pattern.matches(&path), fits, "{}", path);
            }
        }

        #[test]
        fn the_short_cuts_agree_with_the_full_matcher(
            text in "((a|b|\\*|\\*\\*)/){0,2}(\\*|\\*\\*|\\*\\.a|a\\*|\\?|\\*\\*/a)",
            paths in prop::collection::vec("((a|b|ab)/){0,3}(a|ab|b\\.a)", 20),
        ) {
            let full = GlobBuilder::new(&text).literal_separator(true).build().unwrap().compile_matcher();
            let pattern: Pattern = text.parse().unwrap();
            for path in paths {
                prop_assert_eq!(pattern.matches(&path), full.is_match(&path), "{}", path);
            }
        }
    }
}
