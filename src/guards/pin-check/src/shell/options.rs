//! The two shell options that decide whether a failure is noticed.

use std::path::Path;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Options {
    pub(crate) errexit: bool,
    pub(crate) pipefail: bool,
}

pub(crate) fn is_shell(program: &str) -> bool {
    matches!(program.rsplit('/').next(), Some("bash" | "sh" | "dash" | "zsh" | "ksh"))
}

/// Whether it is `-x` or a group such as `-ex`, with one of these letters.
pub(crate) fn is_short_flag(word: &str, letters: &[char]) -> bool {
    word.starts_with('-') && !word.starts_with("--") && word.contains(letters)
}

impl Options {
    pub(crate) const STRICT: Self = Self { errexit: true, pipefail: true };

    /// Those of a shebang or a custom `shell`. `None` if it starts no POSIX shell.
    pub(crate) fn of_command_line(line: &str) -> Option<Self> {
        let mut words = line.split_whitespace();
        words.find(|word| is_shell(word))?;
        let mut options = Self::default();
        options.apply(words.map(Some));
        Some(options)
    }

    /// Those that a file starts with, if its first line or its name says that it is shell.
    pub(crate) fn of_file(path: &Path, text: &str) -> Option<Self> {
        let is_named_shell = path.extension().is_some_and(|end| end == "sh" || end == "bash");
        match text.strip_prefix("#!") {
            Some(rest) => Self::of_command_line(rest.lines().next()?),
            None => is_named_shell.then(Self::default),
        }
    }

    /// Takes the flags of `set` or of `bash`, and returns how many words they were.
    pub(crate) fn apply<'w>(&mut self, words: impl IntoIterator<Item = Option<&'w str>>) -> usize {
        let (mut words, mut taken) = (words.into_iter(), 0);
        while let Some(flag) = words.next().flatten().filter(|word| word.starts_with(['-', '+'])) {
            let is_on = flag.starts_with('-');
            taken += 1;
            match flag {
                "--" => break,
                _ if flag.starts_with("--") => continue,
                _ if flag.contains('e') => self.errexit = is_on,
                _ => {}
            }
            if flag.contains('o') {
                taken += 1;
                match words.next().flatten() {
                    Some("errexit") => self.errexit = is_on,
                    Some("pipefail") => self.pipefail = is_on,
                    _ => {}
                }
            }
        }
        taken
    }
}
