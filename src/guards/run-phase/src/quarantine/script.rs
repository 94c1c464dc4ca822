//! Whether a command's exit code is its test runner's. Without the plugin, nothing else shows that
//! the runner's failure kept no later command from running, and that none of those failed.

use std::ffi::OsString;

use ci_guards_runners::Runner;

/// These only prepare the shell.
const PREPARING: [&str; 7] = ["cd", "export", "set", "source", ".", "ulimit", "module"];

/// The words of each statement of a command, or of the script in it, without their folders.
#[derive(Default)]
pub(super) struct Statements(Vec<Vec<String>>);

impl Statements {
    pub(super) fn of(command: &[OsString]) -> Self {
        let text = command.join(" ".as_ref());
        let text =
            text.to_string_lossy().replace("\\\n", " ").replace("&&", ";").replace("||", ";");
        let name = |word: &str| word.rsplit('/').next().unwrap_or(word).to_owned();
        let words = |statement: &str| {
            let words = statement.split_whitespace().take_while(|word| !word.starts_with('#'));
            Vec::from_iter(words.map(name))
        };
        let mut all = Vec::from_iter(text.split(['\n', ';']).map(words));
        // The shell that runs the script is no part of its first statement.
        if let Some(first) =
            all.first_mut().filter(|it| it.first().is_some_and(|it| it.ends_with("sh")))
            && let Some(at) = first.iter().position(|it| it.starts_with('-') && it.ends_with('c'))
        {
            first.drain(..=at);
        }
        all.retain(|words| words.first().is_some_and(|first| !PREPARING.contains(&first.as_str())));
        Self(all)
    }

    pub(super) fn has_flag(&self, flag: &str) -> bool {
        self.0.iter().flatten().any(|word| word.split('=').next() == Some(flag))
    }

    /// In the last statement, also among others, as in `-vf`.
    pub(super) fn has_short_flag(&self, letter: char) -> bool {
        let mut flags =
            self.0.last().into_iter().flatten().filter_map(|word| word.strip_prefix('-'));
        flags.any(|letters| !letters.starts_with('-') && letters.contains(letter))
    }

    /// The runner is named once, at the end. A test program has any name, and so must stand alone.
    pub(super) fn end_with(&self, runner: Runner) -> bool {
        let name = if runner.name == "TAP" { "bats".into() } else { runner.name.to_lowercase() };
        let names_it =
            |words: &Vec<String>| name.split(' ').all(|part| words.contains(&part.into()));
        let hides_more = |word: &String| word == "make" || word.ends_with(".sh");
        match self.0.split_last() {
            Some((last, before)) if names_it(last) => !before.iter().any(names_it),
            Some((last, before)) => before.is_empty() && !last.iter().any(hides_more),
            None => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_runner_that_comes_last_owns_the_exit_code() {
        let table = [
            ("ctest", "cmake --build . && /usr/bin/ctest \\\n -j2 | tee log\n# done\n", true),
            ("cargo test", "cargo build; cargo test --no-fail-fast", true),
            ("GoogleTest", "cd build && ./kernels", true),
            ("GoogleTest", "./kernels; ./models", false),
            ("ctest", "ctest; ./check", false),
            ("ctest", "ctest -R a && ctest -R b", false),
            ("ctest", "for d in a b; do ctest --test-dir $d; done", false),
            ("ctest", "ci/test.sh", false),
            ("", "make test", false),
        ];
        for (name, script, is_last) in table {
            let command = ["bash", "-eo", "pipefail", "-c", script].map(OsString::from);
            let runner = Runner { name, ..Runner::default() };
            assert_eq!(Statements::of(&command).end_with(runner), is_last, "{script}");
        }
    }
}
