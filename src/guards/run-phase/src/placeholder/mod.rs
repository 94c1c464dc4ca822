//! Fills in `{}` and `{each.…}`. An item stays one word, and never runs as code.

mod script;
pub(crate) mod shell;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use ci_guards_core::text;

use crate::item::Item;
use shell::Reader;

pub(crate) const ITEM: &str = "{}";
const SLOT: &str = "{each.slot}";
pub(crate) const INDEX: &str = "{each.index}";
pub(crate) const NAME: &str = "{each.name}";
pub(crate) const PORT: &str = "{each.port}";
pub(crate) const NAMED: [&str; 4] = [SLOT, INDEX, NAME, PORT];
/// The variables for [`NAMED`].
const VARIABLES: [&str; 4] = ["CI_GUARDS_SLOT", "CI_GUARDS_INDEX", "CI_GUARDS_NAME", PORT_VARIABLE];
pub(crate) const PORT_VARIABLE: &str = "CI_GUARDS_PORT";
/// The variables that tell one item from another.
pub(crate) const ITEM_VARIABLES: [&str; 3] = [script::VARIABLE, VARIABLES[1], VARIABLES[2]];

pub(crate) fn holds_any(text: impl AsRef<OsStr>, marks: &[&str]) -> bool {
    marks
        .iter()
        .any(|mark| memchr::memmem::find(text.as_ref().as_bytes(), mark.as_bytes()).is_some())
}

/// What the placeholders stand for in one process.
pub(crate) struct Values<'a> {
    item: &'a OsStr,
    /// In the order of [`NAMED`]. None has a character that a shell or a glob would read.
    named: [Option<String>; 4],
}

impl<'a> Values<'a> {
    pub(crate) fn new(item: &'a Item, slot: usize, port: Option<u16>) -> Self {
        let (slot, index) = (slot.to_string(), item.index.to_string());
        let named =
            [Some(slot), Some(index), Some(item.name.clone()), port.map(|port| port.to_string())];
        Self { item: &item.text, named }
    }

    pub(crate) fn variables(&self) -> impl Iterator<Item = (&'static str, &OsStr)> {
        let named = VARIABLES.into_iter().zip(&self.named);
        named
            .filter_map(|(name, value)| Some((name, value.as_ref()?.as_ref())))
            .chain([(script::VARIABLE, self.item)])
    }

    /// In a variable's value `{}` stays as it is, since JSON has it too.
    pub(crate) fn in_variable(&self, value: &str) -> String {
        String::from_utf8_lossy(&self.fill(value.as_bytes(), ITEM.as_bytes())).into_owned()
    }

    pub(crate) fn in_path(&self, path: &OsStr) -> OsString {
        OsString::from_vec(self.fill(path.as_bytes(), self.item.as_bytes()))
    }

    pub(crate) fn in_glob(&self, glob: &str) -> String {
        let mut literal = String::new();
        for c in self.item.to_string_lossy().chars() {
            literal.extend("*?[]{}\\".contains(c).then_some('\\').into_iter().chain([c]));
        }
        String::from_utf8_lossy(&self.fill(glob.as_bytes(), literal.as_bytes())).into_owned()
    }

    /// An error says why the item cannot be passed safely.
    pub(crate) fn in_command(&self, command: &[OsString]) -> Result<Vec<OsString>, String> {
        let item = self.item.as_bytes();
        let mut is_read_as_code = false;
        let fill = |(word, reader): (&OsString, Reader)| {
            OsString::from_vec(match reader {
                Reader::Shell(dialect) => {
                    let script = script::with_variable(
                        &self.fill(word.as_bytes(), ITEM.as_bytes()),
                        dialect,
                    );
                    is_read_as_code |= script.is_read_again;
                    script.text
                }
                Reader::RemoteShell if word == ITEM => {
                    text::shell_word(&self.item.to_string_lossy()).as_bytes().to_vec()
                }
                Reader::RemoteShell | Reader::Interpreter => {
                    is_read_as_code |= holds_any(word, &[ITEM]);
                    self.fill(word.as_bytes(), item)
                }
                Reader::Program => self.fill(word.as_bytes(), item),
            })
        };
        let filled = command.iter().zip(shell::readers(command)).map(fill).collect();
        match item.iter().find(|byte| b";&|<>()$`'\"\\\n".contains(byte)) {
            Some(byte) if is_read_as_code => Err(format!(
                "its name contains {:?}, and the command puts {{}} where that could run as code",
                char::from(*byte)
            )),
            _ => Ok(filled),
        }
    }

    /// In one pass, so that a placeholder in an item is not filled in.
    fn fill(&self, mut rest: &[u8], item: &[u8]) -> Vec<u8> {
        let named = NAMED
            .into_iter()
            .zip(&self.named)
            .filter_map(|(mark, value)| Some((mark, value.as_ref()?.as_bytes())));
        let marks: Vec<_> = named.chain([(ITEM, item)]).collect();
        let mut filled = Vec::new();
        while let [first, ..] = rest {
            let (length, text) = marks
                .iter()
                .find(|(mark, _)| rest.starts_with(mark.as_bytes()))
                .map_or((1, std::slice::from_ref(first)), |(mark, value)| (mark.len(), value));
            filled.extend(text);
            rest = &rest[length..];
        }
        filled
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a {each.slot} [$(b)]";

    fn with_values<T>(item: &str, work: impl Fn(Values) -> T) -> T {
        work(Values::new(&Item::list(vec![item.into()])[0], 3, Some(12000)))
    }

    fn filled(item: &str, command: &str) -> Result<OsString, String> {
        let words: Vec<_> = shlex::split(command).unwrap().into_iter().map(Into::into).collect();
        with_values(item, |values| Ok(values.in_command(&words)?.join("|".as_ref())))
    }

    #[test]
    fn an_argument_gets_the_item_itself() {
        let expected = format!("pytest|-c|{HOSTILE}|--x={HOSTILE}.3.0.12000");
        assert_eq!(
            filled(HOSTILE, "pytest -c {} --x={}.{each.slot}.{each.index}.{each.port}"),
            Ok(expected.into())
        );
        assert_eq!(
            filled(HOSTILE, "sh -c 'run $0' {}"),
            Ok(format!("sh|-c|run $0|{HOSTILE}").into())
        );
        assert_eq!(filled("a b;", "ssh host pytest {}"), Ok("ssh|host|pytest|'a b;'".into()));
    }

    #[test]
    fn only_a_plain_item_goes_where_it_is_read_as_code() {
        let commands = [
            "ssh host 'pytest {}'",
            "python -c 'run(\"{}\")'",
            "bash -c 'eval pytest {}'",
            "bash -c 'true; sh -c \"ls {}\"'",
            "bash -c 'echo $(( {} + 1 ))'",
            "bash -c 'python <<E\nrun(\"{}\")\nE'",
        ];
        for command in commands {
            assert!(
                filled("t/a.py::b[1]", command).is_ok() && filled(HOSTILE, command).is_err(),
                "{command}"
            );
        }
        assert!(filled(HOSTILE, "bash -c 'ssh host true; ls \"{}\"'").is_ok());
    }

    #[test]
    fn a_glob_gets_no_wildcard_and_a_variable_keeps_its_braces() {
        with_values("a[*]", |values| {
            assert_eq!(values.in_glob("r/{}/{each.name}*.xml"), r"r/a\[\*\]/a___*.xml");
            assert_eq!(values.in_variable("{} {each.port}"), "{} 12000");
        });
    }
}
