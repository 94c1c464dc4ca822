//! Follows an item through a command and its scripts: into variables, pipes, files and functions.
//! The order of commands is ignored, and what is not understood counts as code.

use std::collections::BTreeSet;

use tree_sitter::{Node, Parser};

use super::programs::{self, COPY, DERIVED, UNKNOWN, Use, WHOLE, holds_item, identifiers};
use super::script::EXPANSION;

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

fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).collect()
}

fn text<'a>(node: Node, source: &'a str) -> &'a str {
    &source[node.byte_range()]
}

/// A file's name as it is written, so that `"$out"` is one too.
fn file_key(written: &str) -> String {
    written.replace(['"', '\''], "").trim_start_matches("./").to_owned()
}

fn unescaped(text: &str, is_quoted: bool) -> String {
    let (mut plain, mut characters) = (String::new(), text.chars());
    while let Some(c) = characters.next() {
        match (c == '\\').then(|| characters.next()).flatten() {
            None => plain.push(c),
            Some('\n') => {}
            Some(next) if is_quoted && !"$`\"\\".contains(next) => plain.extend([c, next]),
            Some(next) => plain.push(next),
        }
    }
    plain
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
        let mut parser = Parser::new();
        let has_grammar = parser.set_language(&tree_sitter_bash::LANGUAGE.into()).is_ok();
        match has_grammar.then(|| parser.parse(source, None)).flatten() {
            Some(tree) if !tree.root_node().has_error() => {
                self.node(tree.root_node(), source, is_fed)
            }
            _ => {
                self.exposure.is_code |= is_fed || self.mentions(source);
                false
            }
        }
    }

    /// Runs `read` one level down, unless that is too deep for the stack.
    fn deeper<T: Default>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        if self.depth == DEEPEST {
            self.exposure.is_code = true;
            return T::default();
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    fn node(&mut self, node: Node, source: &str, is_fed: bool) -> bool {
        self.deeper(|flow| flow.statement(node, source, is_fed))
    }

    fn all(&mut self, node: Node, source: &str, is_fed: bool) -> bool {
        children(node)
            .into_iter()
            .fold(false, |prints, child| prints | self.node(child, source, is_fed))
    }

    fn statement(&mut self, node: Node, source: &str, is_fed: bool) -> bool {
        let written = text(node, source);
        let field = |name| node.child_by_field_name(name);
        match node.kind() {
            "comment" => false,
            "command" | "redirected_statement" => self.redirected(node, source, is_fed),
            "pipeline" => {
                let pass = |prints, child| self.node(child, source, prints || is_fed);
                children(node).into_iter().fold(false, pass)
            }
            "function_definition" => {
                self.functions.extend(field("name").map(|name| text(name, source).to_owned()));
                let prints = self.all(node, source, self.feeds_function);
                self.function_prints |= prints;
                false
            }
            "variable_assignment" | "for_statement" => {
                let values: Vec<_> =
                    node.children_by_field_name("value", &mut node.walk()).collect();
                // A loop without a list takes the parameters.
                let is_loop = node.kind() == "for_statement";
                let mut holds = is_loop && values.is_empty() && self.holds(PARAMETERS);
                for value in values {
                    let value = self.word(value, source, !is_loop, is_fed);
                    holds |= holds_item(&value);
                    self.keeps_part |= value.contains(DERIVED);
                }
                if let Some(name) = field("name").or(field("variable")) {
                    self.node(name, source, false);
                    identifiers(text(name, source))
                        .take(holds.into())
                        .for_each(|name| self.assign(name));
                }
                self.is_exported |= holds && node.parent().is_some_and(|of| of.kind() == "command");
                field("body").is_some_and(|body| self.node(body, source, is_fed))
            }
            "declaration_command" | "unset_command" => {
                for child in children(node) {
                    let word = text(child, source);
                    // `-i` and `-n` make the shell evaluate what is assigned later.
                    let evaluates = word.starts_with('-') && word.contains(['i', 'n']);
                    let holds = self.node(child, source, is_fed);
                    self.exposure.is_code |= holds || evaluates && !self.variables.is_empty();
                }
                self.is_exported |= !written.starts_with("local") && self.mentions(written);
                false
            }
            "test_command" => {
                let is_arithmetic = |word: &str| {
                    let compares = ["-eq", "-ne", "-lt", "-le", "-gt", "-ge"].contains(&word);
                    word == "-v" || compares && written.starts_with("[[")
                };
                let evaluates =
                    written.starts_with("((") || written.split_whitespace().any(is_arithmetic);
                self.exposure.is_code |= evaluates && self.mentions(written);
                self.all(node, source, is_fed);
                false
            }
            "c_style_for_statement" => {
                let head = field("body").map_or(node.end_byte(), |body| body.start_byte());
                self.exposure.is_code |= self.mentions(&source[node.start_byte()..head]);
                self.all(node, source, is_fed)
            }
            "compound_statement" | "subshell" if written.starts_with("((") => {
                self.exposure.is_code |= self.mentions(written);
                false
            }
            "subscript" => {
                let index = field("index").map_or("", |index| text(index, source));
                self.exposure.is_code |= self.mentions(index);
                false
            }
            "string"
            | "concatenation"
            | "simple_expansion"
            | "expansion"
            | "command_substitution"
            | "process_substitution"
            | "arithmetic_expansion" => holds_item(&self.word(node, source, true, is_fed)),
            _ if node.named_child_count() == 0 => {
                holds_item(&self.word(node, source, true, is_fed))
            }
            _ => self.all(node, source, is_fed),
        }
    }

    /// A simple command, or any statement with redirections.
    fn redirected(&mut self, node: Node, source: &str, mut is_fed: bool) -> bool {
        let body = node.child_by_field_name("body").filter(|body| body.kind() != "command");
        let (mut words, mut outputs, mut followers) = (Vec::new(), Vec::new(), Vec::new());
        let mut parts = children(node);
        parts.retain(|part| Some(*part) != body);
        parts.reverse();
        while let Some(part) = parts.pop() {
            let mut inner = children(part);
            inner.retain(|child| child.kind() != "file_descriptor");
            match part.kind() {
                "command" | "command_name" | "heredoc_redirect" => parts.extend(inner.iter().rev()),
                "heredoc_start" | "heredoc_end" | "comment" => {}
                // It is usually a script, or a file of code.
                "heredoc_body" => self.exposure.is_code |= self.mentions_in_document(part, source),
                "herestring_redirect" => is_fed |= self.all(part, source, is_fed),
                "file_redirect" => {
                    let Some((target, arguments)) = inner.split_first() else { continue };
                    // The grammar takes the arguments after a redirection for more targets.
                    words.extend(arguments);
                    if source[part.start_byte()..target.start_byte()].contains('>') {
                        outputs.push(*target);
                    } else {
                        is_fed |= self.word(*target, source, true, is_fed).contains(COPY);
                    }
                }
                "variable_assignment" => drop(self.node(part, source, is_fed)),
                // The rest of a here-document's line.
                "pipeline" | "list" | "redirected_statement" | "subshell" => followers.push(part),
                _ => words.push(part),
            }
            // After `<<END &&` comes another command.
            if let Some(next) =
                part.child_by_field_name("right").filter(|_| part.kind() == "heredoc_redirect")
            {
                parts.retain(|part| *part != next);
                followers.push(next);
            }
        }
        let written: Vec<_> = words.iter().map(|word| text(*word, source)).collect();
        let mut values = Vec::new();
        for (word, written) in words.iter().zip(&written) {
            let is_copy = self.files.contains(&file_key(written));
            let mut value = self.word(*word, source, false, is_fed);
            value.extend(is_copy.then_some(COPY));
            values.push(value);
        }
        let mut prints = match body {
            Some(body) => {
                self.exposure.is_code |= values.iter().any(|word| holds_item(word));
                self.node(body, source, is_fed)
            }
            None => self.command(&values, &written, is_fed),
        };
        // `exec >…` takes the output of every later command.
        let writes = prints || values == ["exec"];
        for output in outputs {
            self.word(output, source, true, writes);
            if writes && output.kind() != "number" {
                self.write_to(text(output, source));
            }
        }
        for follower in followers {
            prints |= self.node(follower, source, prints);
        }
        prints
    }

    fn mentions_in_document(&self, body: Node, source: &str) -> bool {
        let mut expansions =
            text(body, source).split_inclusive('\n').filter(|line| line.contains('$'));
        expansions.any(|line| self.mentions(line))
    }

    /// The word's value, with a mark for each expansion.
    fn word(&mut self, node: Node, source: &str, is_quoted: bool, is_fed: bool) -> String {
        self.deeper(|flow| flow.value(node, source, is_quoted, is_fed))
    }

    fn value(&mut self, node: Node, source: &str, is_quoted: bool, is_fed: bool) -> String {
        let written = text(node, source);
        let mark = match node.kind() {
            "raw_string" => return written.trim_matches('\'').to_owned(),
            "ansi_c_string" if written.contains('\\') => UNKNOWN,
            "ansi_c_string" => {
                return written.trim_start_matches('$').trim_matches('\'').to_owned();
            }
            "string" | "concatenation" | "array" => {
                let is_string = node.kind() == "string";
                let quote = usize::from(is_string);
                let is_quoted = is_string || is_quoted && node.kind() != "array";
                let (mut value, mut at) = (String::new(), node.start_byte() + quote);
                for part in
                    children(node).into_iter().filter(|part| part.kind() != "string_content")
                {
                    value += &unescaped(source.get(at..part.start_byte()).unwrap_or(""), is_string);
                    // The grammar counts the space before an expansion as a part of it.
                    value.extend(text(part, source).chars().take_while(|c| c.is_whitespace()));
                    value += &self.word(part, source, is_quoted, is_fed);
                    at = part.end_byte();
                }
                // In an array, `[…]=` is arithmetic.
                self.exposure.is_code |=
                    node.kind() == "array" && value.contains("]=") && holds_item(&value);
                return value
                    + &unescaped(source.get(at..node.end_byte() - quote).unwrap_or(""), is_string);
            }
            "simple_expansion" | "expansion" => self.expansion(node, source, is_fed),
            "process_substitution" if self.all(node, source, is_fed) => return COPY.into(),
            "process_substitution" => return "<()".to_owned(),
            "command_substitution" if self.all(node, source, is_fed) => DERIVED,
            "command_substitution" => UNKNOWN,
            _ if node.named_child_count() == 0 && !written.contains(['$', '`']) => {
                return unescaped(written, false);
            }
            // Arithmetic, and whatever else the shell may evaluate.
            _ => {
                self.exposure.is_code |= self.mentions(written);
                UNKNOWN
            }
        };
        self.exposure.is_split |= !is_quoted && mark != UNKNOWN;
        // A variable may hold other text too, such as a whole command.
        if written.trim_start() == EXPANSION {
            mark.into()
        } else {
            [UNKNOWN, mark].iter().collect()
        }
    }

    fn expansion(&mut self, node: Node, source: &str, is_fed: bool) -> char {
        let written = text(node, source).trim_start();
        if written == EXPANSION {
            return WHOLE;
        }
        let inside = written.trim_start_matches(['$', '{']).trim_end_matches('}');
        let name = match inside.chars().next() {
            Some('@' | '*') => PARAMETERS,
            _ => identifiers(inside).next().unwrap_or("?"),
        };
        let operation = inside.split_once(name).map_or("", |(_, operation)| operation);
        let has_operand = self.all(node, source, is_fed);
        let holds = self.holds(name);

        // `${!x}` and `${x@P}` evaluate the value, and `${x:…}` its bounds.
        let has_bounds =
            operation.strip_prefix(':').is_some_and(|rest| !rest.starts_with(['-', '=', '+', '?']));
        self.exposure.is_code |= inside.starts_with('!') && !self.variables.is_empty()
            || holds && operation.starts_with('@')
            || has_bounds && self.mentions(operation);
        if has_operand && operation.trim_start_matches(':').starts_with('=') {
            self.assign(name);
        }
        match holds {
            true if operation.is_empty() && !self.keeps_part => WHOLE,
            false if !has_operand => UNKNOWN,
            _ => DERIVED,
        }
    }
}
