//! Follows an item through a command and its scripts: into variables, pipes, files and functions.
//! The order of commands is ignored, and what is not understood counts as code.

mod statements;
pub(crate) mod syntax;
mod words;

use std::collections::BTreeSet;

use super::programs::{self, COPY, DERIVED, UNKNOWN, Use, WHOLE, holds_item, identifiers};
use syntax::Understood;

const DEEPEST: usize = 100;
/// Stands for `$0`, `$1`, `$@` and so on among the variables.
const PARAMETERS: &str = "@";
/// A shell or another program parses a variable whose name ends in one of these.
const PARSED_VARIABLES: [&str; 12] = [
    "OPTS", "OPTIONS", "FLAGS", "ARGS", "COMMAND", "CMD", "ENV", "PS0", "PS1", "PS4", "PRELOAD",
    "RANDOM",
];
/// A later command may run such a file without naming it.
const CODE_FILES: [&str; 7] = [".sh", ".py", ".mk", ".js", ".pl", "akefile", "rc"];

/// What may happen to an item, other than being one argument.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub(super) struct Exposure {
    pub(super) is_code: bool,
    /// A shell splits it at spaces, and expands its wildcards.
    pub(super) is_split: bool,
    pub(super) starts_argument: bool,
    /// Text that is made from it does, such as its base name.
    pub(super) part_starts_argument: bool,
}

/// All of it only grows, so reading the command again and again comes to an end.
#[derive(Default, Clone, PartialEq, Eq)]
struct Flow {
    exposure: Exposure,
    /// The variables and files that may hold the item.
    variables: BTreeSet<String>,
    files: BTreeSet<String>,
    functions: BTreeSet<String>,
    is_exported: bool,
    /// Some variable may start with a part of the item.
    keeps_part: bool,
    /// Some function gets the item as input, or prints it.
    feeds_function: bool,
    function_prints: bool,
    depth: usize,
}

/// In the words of each command, [`WHOLE`] or [`EXPANSION`] stands for the item.
pub(super) fn exposure(commands: &[Vec<String>]) -> Exposure {
    let length = commands.iter().flatten().map(String::len).sum();
    syntax::with_stack_for(length, || follow(commands))
        .unwrap_or_else(|_| Exposure { is_code: true, ..Exposure::default() })
}

fn follow(commands: &[Vec<String>]) -> Exposure {
    let mut flow = Flow::default();
    loop {
        let before = flow.clone();
        for words in commands {
            flow.command(words, &[], false);
        }
        if flow == before {
            return flow.exposure;
        }
    }
}

/// A file's name as it is written, so that `"$out"` is one too.
fn file_key(written: &str) -> String {
    written.replace(['"', '\''], "").trim_start_matches("./").to_owned()
}

impl Flow {
    /// `written` has the words as the script spells them. Returns whether the output may hold the item,
    /// as every function does that takes `is_fed`, which says the same of the input.
    fn command(&mut self, words: &[String], written: &[&str], is_fed: bool) -> bool {
        let Some(first) = words.first() else { return is_fed };
        let gets_item = words.iter().any(|word| holds_item(word));
        let usage = programs::use_of(words, is_fed);
        for (at, word) in words.iter().enumerate() {
            let start = word.trim_start_matches([UNKNOWN, COPY]);
            self.exposure.starts_argument |= start.starts_with(WHOLE);
            self.exposure.part_starts_argument |= start.starts_with(DERIVED);
            // A script such as `A=1; ls {}` is read below, and is not one long assignment.
            let may_assign = holds_item(word) && usage != Use::Script(at);
            if let Some(name) = programs::assigned_name(word).filter(|_| may_assign) {
                self.assign(name);
                self.is_exported = true;
            }
        }
        let is_function = self.functions.contains(first);
        self.feeds_function |= is_function && is_fed;
        if gets_item && (is_function || first == "set") {
            self.assign(PARAMETERS);
        }
        if ["read", "mapfile", "readarray"].contains(&first.as_str()) && !gets_item {
            let names = words[1..].iter().map(String::as_str).chain(["REPLY", "MAPFILE"]);
            self.keeps_part |= is_fed;
            names.filter(|_| is_fed).for_each(|name| self.assign(name));
            return false;
        }
        // `exec <<<…` feeds every later command.
        self.exposure.is_code |= is_fed && words == ["exec"];

        let mut prints = gets_item || is_fed || is_function && self.function_prints;
        match usage {
            Use::Data => {}
            Use::Copied if is_fed || words.iter().any(|word| word.contains(COPY)) => {
                let files = written.iter().skip(1).filter(|word| !word.starts_with('-'));
                files.for_each(|file| self.write_to(file));
            }
            Use::Copied => {}
            Use::Script(at) if words[at].contains([WHOLE, DERIVED, COPY, UNKNOWN]) => {
                self.parse(words, is_fed);
            }
            Use::Script(at) => {
                if words[at + 1..].iter().any(|word| holds_item(word)) {
                    self.assign(PARAMETERS);
                }
                // As in `--wrap=SCRIPT`.
                let inline = words[at].split_once('=').filter(|(flag, _)| flag.starts_with("--"));
                prints |= self.script(inline.map_or(&words[at], |(_, script)| script), is_fed);
            }
            Use::Parsed => self.parse(words, is_fed),
            Use::Code => self.exposure.is_code = true,
        }
        prints
    }

    /// Notes a command that parses its words or its input, and may expand variables in them.
    fn parse(&mut self, words: &[String], is_fed: bool) {
        // make turns the environment into its own variables.
        let reads_environment = self.is_exported && words.iter().any(|word| word.ends_with("make"));
        let reaches = |word: &String| {
            holds_item(word) || (self.is_exported || word.contains('$')) && self.mentions(word)
        };
        self.exposure.is_code |= is_fed || reads_environment || words.iter().any(reaches);
    }

    fn assign(&mut self, name: &str) {
        self.exposure.is_code |= PARSED_VARIABLES.iter().any(|end| name.ends_with(end));
        self.variables.insert(name.to_owned());
    }

    fn write_to(&mut self, written: &str) {
        let file = file_key(written);
        self.exposure.is_code |= CODE_FILES.iter().any(|end| file.ends_with(end));
        self.files.extend((!file.starts_with("/dev/")).then_some(file));
    }

    fn holds(&self, variable: &str) -> bool {
        let is_parameter = variable == "*" || variable.bytes().all(|byte| byte.is_ascii_digit());
        let is_set_by_shell = ["_", "BASH_REMATCH", "BASH_COMMAND"].contains(&variable);
        is_set_by_shell || self.variables.contains(if is_parameter { PARAMETERS } else { variable })
    }

    /// Whether text that is not parsed here names the item, or a variable that holds it.
    fn mentions(&self, text: &str) -> bool {
        let is_parameter = |after: &str| {
            after
                .trim_start_matches('{')
                .starts_with(|c: char| c.is_ascii_digit() || "@*".contains(c))
        };
        holds_item(text)
            || identifiers(text).any(|name| self.variables.contains(name))
            || self.holds(PARAMETERS) && text.split('$').skip(1).any(is_parameter)
    }

    fn script(&mut self, source: &str, is_fed: bool) -> bool {
        self.statements(source, is_fed).unwrap_or_else(|_| {
            self.exposure.is_code |= is_fed || self.mentions(source);
            false
        })
    }

    /// The parser may end a substitution at the wrong place, so what is not understood inside one
    /// is passed up to the whole script.
    fn statements(&mut self, source: &str, is_fed: bool) -> Understood<bool> {
        if self.depth == DEEPEST {
            self.exposure.is_code = true;
            return Ok(false);
        }
        let (program, documents) = syntax::program(source)?;
        // A here-document is usually a script, or a file of code.
        let mut expansions = documents.lines().filter(|line| line.contains('$'));
        self.exposure.is_code |= expansions.any(|line| self.mentions(line));
        self.depth += 1;
        let prints = self.lists(&program.complete_commands, is_fed);
        self.depth -= 1;
        prints
    }
}
