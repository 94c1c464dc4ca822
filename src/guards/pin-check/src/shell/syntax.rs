//! The part of the shell's grammar that the rules reason about.

use std::ops::Range;
use std::rc::Rc;

#[derive(Debug)]
pub(crate) struct Command {
    pub(super) span: Range<usize>,
    pub(super) form: Form,
}

#[derive(Debug)]
pub(super) enum Form {
    /// Tests too: `[[` and `((` are their first word.
    Simple(Simple),
    Pipe(Vec<Command>),
    /// The second runs if the first one's success is as given: `true` for `&&`.
    Chain(Box<[Command; 2]>, bool),
    Not(Box<Command>),
    Block(Vec<Command>),
    Subshell(Box<Command>),
    /// The condition, and the two branches.
    If(Box<[Command; 3]>),
    /// A `for` loop has no condition. That of `until` is negated.
    Loop {
        condition: Option<Box<Command>>,
        body: Box<Command>,
    },
    Case {
        subject: Word,
        arms: Vec<(Vec<Word>, Command)>,
    },
    Function {
        name: String,
        body: Rc<Command>,
    },
    /// The parser gave up here.
    Unread,
}

#[derive(Debug, Default)]
pub(crate) struct Simple {
    pub(super) assignments: Vec<(String, Word)>,
    pub(crate) words: Vec<Word>,
    /// Its error messages go to its output.
    pub(super) merges_stderr: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Word {
    pub(super) span: Range<usize>,
    pub(super) parts: Vec<Part>,
}

#[derive(Debug)]
pub(super) enum Part {
    Text(String),
    Variable {
        name: String,
        fallback: Option<Word>,
    },
    /// Its span is that of the whole `$(…)`.
    Substitution(Command),
    Unknown,
}

impl Word {
    pub(crate) fn literal(&self) -> Option<&str> {
        match &self.parts[..] {
            [] => Some(""),
            [Part::Text(text)] => Some(text),
            _ => None,
        }
    }

    pub(super) fn substitutions(&self) -> impl Iterator<Item = &Command> {
        self.parts
            .iter()
            .filter_map(|part| if let Part::Substitution(body) = part { Some(body) } else { None })
    }

    pub(super) fn variables(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| {
            if let Part::Variable { name, .. } = part { Some(&**name) } else { None }
        })
    }
}

impl Simple {
    pub(super) fn name(&self) -> Option<&str> {
        self.words.first()?.literal()
    }

    pub(crate) fn has_word(&self, wanted: &str) -> bool {
        self.words.iter().any(|word| word.literal() == Some(wanted))
    }

    pub(super) fn all_words(&self) -> impl Iterator<Item = &Word> {
        self.assignments.iter().map(|(_, value)| value).chain(&self.words)
    }

    pub(super) fn is_declaration(&self) -> bool {
        matches!(self.name(), Some("local" | "export" | "declare" | "readonly" | "typeset"))
    }

    pub(super) fn is_test(&self) -> bool {
        matches!(self.name(), Some("[" | "[[" | "((" | "test"))
    }

    /// The words after `sudo`, `timeout 5` and the like.
    pub(crate) fn unwrapped(&self) -> &[Word] {
        let mut words = &self.words[..];
        while let [first, rest @ ..] = words
            && let Some(
                wrapper @ ("sudo" | "exec" | "env" | "time" | "timeout" | "nice" | "stdbuf"),
            ) = first.literal()
        {
            let is_its_own = |word: &&Word| match word.parts.first() {
                Some(Part::Text(text)) => {
                    text.starts_with(|c: char| c == '-' || c.is_ascii_digit()) || text.contains('=')
                }
                _ => wrapper == "timeout",
            };
            words = &rest[rest.iter().take_while(is_its_own).count()..];
        }
        words
    }
}

impl Command {
    pub(super) fn children(&self) -> Vec<&Self> {
        match &self.form {
            Form::Simple(_) | Form::Function { .. } | Form::Unread => Vec::new(),
            Form::Pipe(all) | Form::Block(all) => all.iter().collect(),
            Form::Chain(both, _) => both.iter().collect(),
            Form::If(parts) => parts.iter().collect(),
            Form::Not(inner) | Form::Subshell(inner) => vec![inner],
            Form::Loop { condition, body } => {
                condition.iter().chain([body]).map(|part| &**part).collect()
            }
            Form::Case { arms, .. } => arms.iter().map(|(_, body)| body).collect(),
        }
    }

    /// Whether some simple command in it, outside substitutions, is as `wanted`.
    pub(super) fn any_simple(&self, wanted: &mut dyn FnMut(&Simple) -> bool) -> bool {
        match &self.form {
            Form::Simple(simple) => wanted(simple),
            _ => self.children().into_iter().any(|child| child.any_simple(wanted)),
        }
    }

    /// The command whose output and status start a pipeline or a chain.
    pub(crate) fn first_simple(&self) -> Option<&Simple> {
        match &self.form {
            Form::Simple(simple) => Some(simple),
            Form::Pipe(_) | Form::Chain(..) | Form::Block(_) | Form::Subshell(_) => {
                self.children().first()?.first_simple()
            }
            _ => None,
        }
    }

    /// A function's one command, if all before it only set variables.
    pub(crate) fn only_work(&self) -> Option<&Self> {
        let Form::Block(all) = &self.form else { return Some(self) };
        let (last, before) = all.split_last()?;
        let only_sets = |command: &Self| matches!(&command.form, Form::Simple(s) if s.words.is_empty() || s.is_declaration());
        before.iter().all(only_sets).then_some(last)
    }

    /// The commands of `a && b || c`, if it is nothing else.
    pub(crate) fn chained(&self) -> Option<Vec<&Simple>> {
        match &self.form {
            Form::Simple(simple) => Some(vec![simple]),
            Form::Chain(both, _) => Some([both[0].chained()?, both[1].chained()?].concat()),
            _ => None,
        }
    }
}
