//! Expands a glob as a shell does, except that a folder that cannot be read is an error.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, fs, io};

use globset::GlobMatcher;

#[derive(Debug, Clone)]
pub(crate) struct Glob {
    text: String,
    /// The part before the first wildcard.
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
        let part = |part: &str| match part {
            "**" => Ok(Part::AnyFolders),
            _ if !is_wild(&part) => Ok(Part::Literal(part.to_owned())),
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

impl fmt::Display for Glob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Glob {
    /// The matching files, in order. A missing base is an error: it has been moved or mistyped.
    pub(crate) fn files(&self) -> io::Result<Vec<PathBuf>> {
        if Path::new(&self.text).is_file() {
            return Ok(vec![self.text.clone().into()]);
        }
        fs::metadata(or_here(&self.base)).map_err(|error| at(&self.base, &error))?;
        let mut files = BTreeSet::new();
        expand(self.base.clone(), &self.parts, &mut files)?;
        Ok(files.into_iter().collect())
    }
}

fn expand(path: PathBuf, parts: &[Part], files: &mut BTreeSet<PathBuf>) -> io::Result<()> {
    let Some((part, rest)) = parts.split_first() else {
        // A link that leads nowhere is a file that cannot be read.
        if fs::metadata(or_here(&path)).map_err(|error| at(&path, &error))?.is_file() {
            files.insert(path);
        }
        return Ok(());
    };
    let is_hidden = |name: &OsString| name.as_encoded_bytes().starts_with(b".");
    match part {
        Part::Literal(name) => match fs::symlink_metadata(path.join(name)) {
            Err(error) if is_absent(&error) => {}
            Err(error) => return Err(at(&path.join(name), &error)),
            Ok(_) => expand(path.join(name), rest, files)?,
        },
        Part::Wild { matcher, hidden_too } => {
            for (name, _) in entries(&path)? {
                if (*hidden_too || !is_hidden(&name)) && matcher.is_match(&name) {
                    expand(path.join(name), rest, files)?;
                }
            }
        }
        Part::AnyFolders => {
            expand(path.clone(), rest, files)?;
            for (name, kind) in entries(&path)?.into_iter().filter(|(name, _)| !is_hidden(name)) {
                // Links are not followed here, so there is no loop.
                if kind.is_dir() || rest.is_empty() {
                    expand(path.join(name), if kind.is_dir() { parts } else { rest }, files)?;
                }
            }
        }
    }
    Ok(())
}

fn entries(folder: &Path) -> io::Result<Vec<(OsString, fs::FileType)>> {
    let entry = |entry: io::Result<fs::DirEntry>| {
        entry.and_then(|entry| Ok((entry.file_name(), entry.file_type()?)))
    };
    match fs::read_dir(or_here(folder)).and_then(|entries| entries.map(entry).collect()) {
        Err(error) if is_absent(&error) => Ok(Vec::new()),
        result => result.map_err(|error| at(folder, &error)),
    }
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

fn or_here(path: &Path) -> &Path {
    if path.as_os_str().is_empty() { Path::new(".") } else { path }
}

fn at(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", or_here(path).display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expands_as_a_shell_does() {
        let root = tempfile::Builder::new().prefix("glob").tempdir().unwrap();
        for file in ["a.py", "b[1].py", "t/c é.py", "t/u/d.py", "t/u/e.rs", ".venv/f.py"] {
            fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            fs::write(root.path().join(file), "").unwrap();
        }
        std::os::unix::fs::symlink("..", root.path().join("t/loop")).unwrap();
        let files = |pattern: &str| {
            let found =
                format!("{}/{pattern}", root.path().display()).parse::<Glob>().unwrap().files()?;
            let names: Vec<_> = found
                .iter()
                .map(|file| file.strip_prefix(root.path()).unwrap().display().to_string())
                .collect();
            io::Result::Ok(names.join("|"))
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
        assert_eq!(files("renamed/*.py").unwrap_err().kind(), io::ErrorKind::NotFound);
        std::os::unix::fs::symlink("gone", root.path().join("t/dangling.py")).unwrap();
        assert!(files("t/*.py").is_err());
    }
}
