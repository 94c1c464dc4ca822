//! Expands a glob as a shell does, except that a folder that cannot be read is an error.

use std::collections::BTreeSet;
use std::fmt;
use std::fs::{FileType, Metadata};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use ci_guards_core::{Answer, QueryError, files};
use globset::GlobMatcher;

const MOST_ALTERNATIVES: usize = 1000;

#[derive(Debug, Clone)]
pub(crate) struct Glob {
    text: String,
    base: PathBuf,
    parts: Vec<Part>,
}

#[derive(Debug, Clone)]
enum Part {
    Literal(String),
    Wild { matcher: GlobMatcher, hidden_too: bool },
    AnyFolders,
}

impl FromStr for Glob {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Err("the pattern is empty".to_owned());
        }
        let is_wild = |part: &&str| part.contains(['*', '?', '[', '{', '\\']);
        let literal_length: usize =
            text.split_inclusive('/').take_while(|part| !is_wild(part)).map(str::len).sum();
        let part = |part: &str| match literal(part) {
            _ if part == "**" => Ok(Part::AnyFolders),
            Some(name) => Ok(Part::Literal(name)),
            _ => globset::Glob::new(part)
                .map(|glob| Part::Wild {
                    matcher: glob.compile_matcher(),
                    hidden_too: part.starts_with('.'),
                })
                .map_err(|error| error.to_string()),
        };
        let rest = text[literal_length..].split('/').filter(|part| !part.is_empty());
        Ok(Self {
            text: text.to_owned(),
            base: text[..literal_length].into(),
            parts: rest.map(part).collect::<Result<_, _>>()?,
        })
    }
}

/// The name that `part` spells, if it has no wildcard but escaped ones. Its folder is then not listed.
fn literal(part: &str) -> Option<String> {
    let (mut name, mut letters) = (String::new(), part.chars());
    while let Some(letter) = letters.next() {
        name.push(match letter {
            '*' | '?' | '[' | '{' => return None,
            '\\' => letters.next()?,
            letter => letter,
        });
    }
    Some(name)
}

/// `text` once for each choice in its first braces, unless they are in a file's name with a wildcard.
fn first_choice(text: &str) -> Option<Vec<String>> {
    let (mut depth, mut cuts, mut letters) = (0, Vec::new(), text.char_indices());
    while let Some((at, letter)) = letters.next() {
        match (letter, depth) {
            ('\\', _) => drop(letters.next()),
            ('[', _) => drop(letters.find(|(_, letter)| *letter == ']')),
            ('{', 0) | (',' | '}', 1) => cuts.push(at),
            _ => {}
        }
        depth += i32::from(letter == '{') - i32::from(letter == '}' && depth > 0);
        if let (0, [open, .., close]) = (depth, &cuts[..]) {
            let name = text.rfind('/').map_or(0, |slash| slash + 1);
            let choice = |cut: &[usize]| {
                [&text[..*open], &text[cut[0] + 1..cut[1]], &text[close + 1..]].concat()
            };
            let is_named = *open < name || !text[name..].contains(['*', '?', '[']);
            return is_named.then(|| cuts.windows(2).map(choice).collect());
        }
    }
    None
}

impl fmt::Display for Glob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl PartialEq for Glob {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

/// Receives the folders and links that the expansion of a glob visits.
pub(crate) trait Visitor {
    /// The entries of `folder` are about to be matched against the glob's part of this number.
    fn folder(&mut self, _folder: &Path, _part: usize) {}

    fn file(&mut self, path: PathBuf, file: &Metadata) -> Result<(), QueryError>;

    /// Whether `**` goes on behind this link.
    fn enters_link(&mut self, _link: &Path) -> Result<bool, QueryError> {
        Ok(false)
    }

    /// A name matches, but its target cannot be read.
    fn unreachable(&mut self, _path: &Path, error: QueryError) -> Result<(), QueryError> {
        Err(error)
    }
}

impl Visitor for BTreeSet<PathBuf> {
    fn file(&mut self, path: PathBuf, _: &Metadata) -> Result<(), QueryError> {
        self.insert(path);
        Ok(())
    }
}

impl Glob {
    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    /// The part before the first wildcard.
    pub(crate) fn base(&self) -> &Path {
        &self.base
    }

    /// The globs that braces make of this one, where they list folders or whole names, as in
    /// `{cpu,gpu}/*.py`. Those in `*.{cpp,cu}` only say what to look for, and are left as they are.
    pub(crate) fn named_alternatives(&self) -> Vec<Self> {
        let (mut due, mut named) = (vec![self.text.clone()], Vec::new());
        while let Some(text) = due.pop().filter(|_| named.len() + due.len() < MOST_ALTERNATIVES) {
            match first_choice(&text) {
                Some(choices) => due.extend(choices.into_iter().rev()),
                // A part of a valid glob is valid.
                None if text != self.text => named.extend(text.parse::<Self>()),
                None => {}
            }
        }
        if files::is_file(self.text.as_ref()) == Ok(true) { Vec::new() } else { named }
    }

    /// The matching files, in order. A missing base is an error: it has been moved or mistyped.
    pub(crate) fn files(&self) -> Result<Vec<PathBuf>, QueryError> {
        let mut found = BTreeSet::new();
        self.visit(&mut found)?;
        if found.is_empty() {
            files::metadata(&self.base)?.or_missing(&self.base)?;
        }
        Ok(found.into_iter().collect())
    }

    pub(crate) fn visit(&self, visitor: &mut impl Visitor) -> Result<(), QueryError> {
        // A file whose name only looks like a pattern. What hides it also stops the expansion.
        let literal = Path::new(&self.text);
        if !self.parts.is_empty() && files::is_file(literal) == Ok(true) {
            return self.visit_match(literal.to_owned(), visitor);
        }
        self.expand(self.base.clone(), 0, visitor)
    }

    /// Looks again at a path that matched the whole glob.
    pub(crate) fn visit_match(
        &self,
        path: PathBuf,
        visitor: &mut impl Visitor,
    ) -> Result<(), QueryError> {
        self.expand(path, self.parts.len(), visitor)
    }

    /// Goes on from one entry of a folder that was reported to [`Visitor::folder`] with `part`.
    pub(crate) fn visit_entry(
        &self,
        path: PathBuf,
        part: usize,
        visitor: &mut impl Visitor,
    ) -> Result<(), QueryError> {
        match files::link_metadata(&path)? {
            Answer::Found(entry) => self.follow(path, entry.file_type(), part, visitor),
            Answer::Empty => Ok(()),
        }
    }

    fn expand(
        &self,
        path: PathBuf,
        part: usize,
        visitor: &mut impl Visitor,
    ) -> Result<(), QueryError> {
        let found = match files::metadata(&path) {
            Ok(Answer::Found(found)) => found,
            Ok(Answer::Empty) => return Ok(()),
            Err(error) => return visitor.unreachable(&path, error),
        };
        match self.parts.get(part) {
            None if found.is_file() => return visitor.file(path, &found),
            Some(Part::AnyFolders) => self.expand(path.clone(), part + 1, visitor)?,
            _ => {}
        }
        let Some(pattern) = self.parts.get(part).filter(|_| found.is_dir()) else { return Ok(()) };
        visitor.folder(&path, part);
        if let Part::Literal(name) = pattern {
            return self.expand(path.join(name), part + 1, visitor);
        }
        // A folder that has just been removed has no entries.
        for entry in files::list(&path)?.found().unwrap_or_default() {
            self.follow(path.join(entry.name), entry.kind, part, visitor)?;
        }
        Ok(())
    }

    fn follow(
        &self,
        path: PathBuf,
        kind: FileType,
        part: usize,
        visitor: &mut impl Visitor,
    ) -> Result<(), QueryError> {
        let name = path.file_name().unwrap_or_default();
        let is_hidden = name.as_encoded_bytes().starts_with(b".");
        let next = match &self.parts[part] {
            Part::Literal(literal) if name == literal.as_str() => part + 1,
            Part::Wild { matcher, hidden_too }
                if (*hidden_too || !is_hidden) && matcher.is_match(name) =>
            {
                part + 1
            }
            Part::AnyFolders if !is_hidden && kind.is_dir() => part,
            Part::AnyFolders
                if !is_hidden && kind.is_symlink() && visitor.enters_link(&path)? =>
            {
                part
            }
            Part::AnyFolders if !is_hidden && part + 1 == self.parts.len() => part + 1,
            _ => return Ok(()),
        };
        self.expand(path, next, visitor)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn braces_around_folders_or_whole_names_name_each_of_them() {
        let table = [
            ("t/{cpu,gpu}/*.{c,cu}", "t/cpu/*.{c,cu} t/gpu/*.{c,cu}"),
            (
                "{a,b{1,2}}/test_{x,y}.py",
                "a/test_x.py a/test_y.py b1/test_x.py b1/test_y.py b2/test_x.py b2/test_y.py",
            ),
            ("t/{test_*,*_test}.py", ""),
            (r"\{a,b\}/[{]/x", ""),
        ];
        for (text, expected) in table {
            let named = text.parse::<Glob>().unwrap().named_alternatives();
            assert_eq!(Vec::from_iter(named.iter().map(Glob::text)).join(" "), expected);
        }
    }

    #[test]
    fn expands_as_a_shell_does() {
        let root = tempfile::Builder::new().prefix("glob").tempdir().unwrap();
        for file in ["a.py", "b[1].py", "t/c é.py", "t/u/d.py", "t/u/e.rs", ".venv/f.py"] {
            fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            fs::File::create(root.path().join(file)).unwrap();
        }
        std::os::unix::fs::symlink("..", root.path().join("t/loop")).unwrap();
        let files = |pattern: &str| {
            let found =
                format!("{}/{pattern}", root.path().display()).parse::<Glob>().unwrap().files()?;
            let names: Vec<_> = found
                .iter()
                .map(|file| file.strip_prefix(root.path()).unwrap().display().to_string())
                .collect();
            Ok::<_, QueryError>(names.join("|"))
        };
        let table = [
            ("**/*.py", "a.py|b[1].py|t/c é.py|t/u/d.py"),
            ("t/**", "t/c é.py|t/u/d.py|t/u/e.rs"),
            ("*/u/?.{py,rs}", "t/u/d.py|t/u/e.rs"),
            (".*/*.py", ".venv/f.py"),
            ("b[1].py", "b[1].py"),
            ("t/*.go", ""),
        ];
        for (pattern, expected) in table {
            assert_eq!(files(pattern).unwrap(), expected, "{pattern}");
        }
        assert!(files("renamed/*.py").unwrap_err().said.contains("No such file"));
        std::os::unix::fs::symlink("gone", root.path().join("t/dangling.py")).unwrap();
        assert!(files("t/*.py").is_err());
    }
}
