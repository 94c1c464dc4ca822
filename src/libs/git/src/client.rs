//! Runs git, and checks that its output is complete and free of errors.

use std::path::Path;

use ci_guards_core::text::is_commit_id;
use ci_guards_core::{Answer, Fault, Halt, QueryError};
use ci_guards_process::Program;
use ci_guards_step::{Call, Step};

const SETTINGS: [&str; 4] = ["-c", "gc.auto=0", "-c", "maintenance.auto=false"];
const VARIABLES: [(&str, &str); 4] = [
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GCM_INTERACTIVE", "never"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("LC_ALL", "C"),
];
/// `git status` only warns about a folder that it could not read.
const COMPLAINTS: [&str; 3] = ["error:", "fatal:", "could not open directory"];

/// A git client whose calls share one deadline.
#[derive(Debug, Clone, Copy)]
pub struct Git<'a> {
    call: Call<'a>,
    folder: Option<&'a Path>,
}

impl<'a> Git<'a> {
    /// A client for the checkout that holds the working folder.
    pub fn new(call: Call<'a>) -> Self {
        Self { call, folder: None }
    }

    /// The same client, for the checkout that holds `folder`.
    pub fn in_folder(self, folder: &'a Path) -> Self {
        Self { folder: Some(folder), ..self }
    }

    /// The step that the calls belong to.
    pub fn step(self) -> &'a Step {
        self.call.step
    }

    /// `name` is what errors call the query.
    pub(crate) fn bytes(self, name: &str, args: &[&str]) -> Result<Vec<u8>, Halt> {
        self.reply_of(Program::new("git"), name, args)
    }

    pub(crate) fn reply_of(self, git: Program, name: &str, args: &[&str]) -> Result<Vec<u8>, Halt> {
        let folder = self.folder.into_iter().flat_map(|folder| [Path::new("-C"), folder]);
        let git = git.called(name).args(folder).args(SETTINGS).args(args);
        let git = VARIABLES.into_iter().fold(git, |git, (name, value)| git.env(name, value));
        let reply = git.ask(self.call).map_err(|halt| match halt {
            Halt::Query(error) => QueryError { said: without_logins(&error.said), ..error }.into(),
            other => other,
        })?;
        if COMPLAINTS.iter().any(|sign| reply.stderr.contains(sign)) {
            return Err(
                QueryError::new(name, Fault::Complained, without_logins(&reply.stderr)).into()
            );
        }
        Ok(reply.stdout)
    }

    pub(crate) fn text(self, args: &[&str]) -> Result<String, Halt> {
        Ok(String::from_utf8_lossy(&self.bytes(&name_of(args), args)?).into_owned())
    }

    /// A reply in which `parse` accepts every line.
    pub(crate) fn lines<T>(
        self,
        args: &[&str],
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Vec<T>, Halt> {
        let text = self.text(args)?;
        whole_lines(&text, parse).ok_or_else(|| unreadable(args, &text))
    }

    /// A reply of exactly one line.
    pub(crate) fn line(self, args: &[&str], is_valid: fn(&str) -> bool) -> Result<String, Halt> {
        let text = self.text(args)?;
        let line = text.strip_suffix('\n').filter(|line| !line.contains('\n') && is_valid(line));
        line.map(str::to_owned).ok_or_else(|| unreadable(args, &text))
    }

    pub(crate) fn ids(self, args: &[&str]) -> Result<Vec<String>, Halt> {
        self.lines(args, |id| is_commit_id(id).then(|| id.to_owned()))
    }
}

/// The login in `url`, with its `@`. A password that was not escaped may hold a slash or an `@`.
pub(crate) fn login_in(url: &str) -> Option<&str> {
    let (_, rest) = url.split_once("://").filter(|(_, rest)| !rest.starts_with('/'))?;
    rest.get(..=rest.rfind('@')?)
}

/// git leaves a login in some of its messages, and a token may stand in place of the user's name.
fn without_logins(said: &str) -> String {
    let hide =
        |word: &str| login_in(word).map_or(word.to_owned(), |login| word.replacen(login, "", 1));
    said.split_inclusive(char::is_whitespace).map(hide).collect()
}

/// `None` if the last line is cut off, or `parse` refuses one.
pub(crate) fn whole_lines<T>(text: &str, parse: impl Fn(&str) -> Option<T>) -> Option<Vec<T>> {
    text.split_inclusive('\n').map(|line| parse(line.strip_suffix('\n')?)).collect()
}

/// git says "there is none" by exiting 1 without a message.
pub(crate) fn empty_if_exit_1<T>(result: Result<T, Halt>) -> Result<Answer<T>, Halt> {
    match result {
        Err(Halt::Query(error)) if error.fault == Fault::Exit(1) && error.said.is_empty() => {
            Ok(Answer::Empty)
        }
        result => result.map(Answer::Found),
    }
}

pub(crate) fn name_of(args: &[&str]) -> String {
    format!("git {}", args[0])
}

pub(crate) fn malformed() -> Fault {
    Fault::Unreadable("it is cut off, or not in the form asked for".to_owned())
}

pub(crate) fn unreadable(args: &[&str], reply: &str) -> Halt {
    QueryError::new(name_of(args), malformed(), reply).into()
}
