//! Whether a command's exit code is its test runner's. Without the plugin, nothing else shows that
//! the runner's failure kept no later command from running, and that none of those failed.

use std::ffi::OsString;

use brush_parser::ast::{Command, CompoundCommand, CompoundList};
use ci_guards_runners::Runner;

use crate::placeholder::shell::{self, Reader};
use crate::placeholder::syntax::{self, Understood};

/// These only prepare the shell.
const PREPARING: [&str; 7] = ["cd", "export", "set", "source", ".", "ulimit", "module"];

#[derive(Default)]
pub(super) struct Statements {
    /// Every word of the command and of the scripts in it.
    pub(super) words: Vec<String>,
    /// The words of each pipeline, without their folders. An empty one ends a loop or a choice.
    pipelines: Vec<Vec<String>>,
    is_unparsed: bool,
}

impl Statements {
    pub(super) fn of(command: &[OsString]) -> Self {
        let (mut all, length) = (Self::default(), command.iter().map(|word| word.len()).sum());
        let read = (length > 0).then(|| syntax::with_stack_for(length, || all.add(command)));
        Self { is_unparsed: !matches!(read, Some(Ok(Ok(())))), ..all }
    }

    fn add(&mut self, command: &[OsString]) -> Understood<()> {
        let words = Vec::from_iter(command.iter().map(|word| word.to_string_lossy().into_owned()));
        let read = words.iter().zip(shell::readers(command));
        let script = read.filter(|(_, reader)| *reader != Reader::Program);
        let script = Vec::from_iter(script.map(|(word, _)| word.as_str())).join(" ");
        if !script.is_empty() {
            let (program, _) = syntax::program(&script)?;
            program.complete_commands.iter().try_for_each(|list| self.list(list))?;
        } else if words.first().is_some_and(|first| !PREPARING.contains(&first.as_str())) {
            let name = |word: &String| word.rsplit('/').next().unwrap_or(word).to_owned();
            self.pipelines.push(words.iter().map(name).collect());
        }
        self.words.extend(words);
        Ok(())
    }

    fn list(&mut self, list: &CompoundList) -> Understood<()> {
        for (_, pipeline) in list.0.iter().flat_map(|item| &item.0) {
            let before = self.pipelines.len();
            for command in &pipeline.seq {
                let at = self.pipelines.len();
                self.command(command)?;
                if at > before && at < self.pipelines.len() {
                    let piped = self.pipelines.remove(at);
                    self.pipelines[at - 1].extend(piped);
                }
            }
        }
        Ok(())
    }

    fn command(&mut self, command: &Command) -> Understood<()> {
        let body = match command {
            Command::Simple(simple) => {
                let before = simple.prefix.iter().flat_map(|it| &it.0).filter_map(syntax::word_of);
                let after = simple.suffix.iter().flat_map(|it| &it.0).filter_map(syntax::word_of);
                let words = before.chain(&simple.word_or_name).chain(after).map(|word| &word.value);
                let unquoted =
                    |word: &String| shlex::split(word).map_or(word.clone(), |it| it.join(" "));
                return self.add(&Vec::from_iter(words.map(|word| unquoted(word).into())));
            }
            Command::ExtendedTest(..) => return self.add(&["test".into()]),
            Command::Function(function) => &function.body.0,
            Command::Compound(body, _) => body,
        };
        let is_plain = matches!(
            command,
            Command::Compound(CompoundCommand::BraceGroup(_) | CompoundCommand::Subshell(_), _)
        );
        syntax::lists_in(body).into_iter().try_for_each(|list| self.list(list))?;
        self.pipelines.extend((!is_plain).then(Vec::new));
        Ok(())
    }

    /// Also in a variable's value, or in a script that the parser does not know.
    pub(super) fn has_flag(&self, flag: &str) -> bool {
        self.words
            .iter()
            .flat_map(|word| word.split([' ', '\n', ';', '=', '"', '\'']))
            .any(|it| it == flag)
    }

    /// Whether it is `python -m unittest` without `-f`. A program of one's own may set `failfast`.
    pub(super) fn run_all_of_unittest(&self) -> bool {
        let stops = |word: &String| {
            word.starts_with("--f")
                || word.starts_with('-') && !word.starts_with("--") && word.contains('f')
        };
        let mut own = self.pipelines.iter().filter(|words| words.contains(&"unittest".into()));
        !self.is_unparsed
            && matches!((own.next(), own.next()), (Some(words), None) if !words.iter().any(stops))
    }

    /// The runner is named once, at the end. A test program has any name, and so must stand alone.
    pub(super) fn end_with(&self, runner: Runner) -> bool {
        let name = if runner.name == "TAP" { "bats".into() } else { runner.name.to_lowercase() };
        let names_it =
            |words: &Vec<String>| name.split(' ').all(|part| words.contains(&part.into()));
        let hides_more = |word: &String| word == "make" || word == "eval" || word.ends_with(".sh");
        match self.pipelines.split_last().filter(|_| !self.is_unparsed) {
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
            ("ctest", "ctest -R 'a;b' -L '#gpu' # and; no more", true),
            ("ctest", "echo 'starting ctest now'; (cd build && ctest)", true),
            ("ctest", "./check 'a; ctest '; ctest & ./check", false),
            ("ctest", "./build; ./check 'a; ctest -j2'", false),
            ("ctest", "docker run image sh -c 'ctest; ./check' | tee log", false),
            ("ctest", "ssh host 'cd build;' ctest", true),
            ("ctest", "ctest; if", false),
        ];
        for (name, script, is_last) in table {
            let command = ["bash", "-eo", "pipefail", "-c", script].map(OsString::from);
            let runner = Runner { name, ..Runner::default() };
            assert_eq!(Statements::of(&command).end_with(runner), is_last, "{script}");
        }
    }
}
