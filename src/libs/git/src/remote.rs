//! Other repositories.

use ci_guards_core::text::is_commit_id;
use ci_guards_core::{Answer, Fault, Halt, NonEmpty, QueryError, Sorting};
use ci_guards_process::Program;

use crate::client::{Git, empty_if_exit_1, login_in, malformed, unreadable, whole_lines};

/// About 200,000 branches and tags.
const MOST_REPLY: usize = 16 << 20;
/// git holds all that a server sends before it prints any of it.
const MOST_MEMORY: u64 = 256 << 20;
const NO_CREDENTIALS: [&str; 5] = [
    "could not read Username",
    "could not read Password",
    "Authentication failed",
    "Permission denied (",
    "error: 403",
];
/// Other errors that a retry does not fix.
const PERMANENT: [&str; 5] = [
    "not found",
    "does not appear to be a git repository",
    "Permission denied",
    "returned error: 40",
    "certificate",
];

/// One line of `git ls-remote`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RemoteRef {
    /// The full name. With `^{}` at its end, `id` is the commit of an annotated tag.
    pub name: String,
    /// The object that it points to.
    pub id: String,
}

/// Whether git failed because the remote wants credentials that it does not have.
pub fn needs_credentials(error: &QueryError) -> bool {
    NO_CREDENTIALS.iter().any(|sign| error.said.contains(sign))
}

impl Git<'_> {
    /// The URLs of the remotes, with that of `origin` first. Outside a checkout there are none.
    pub fn remote_urls(self) -> Result<Answer<NonEmpty<String>>, Halt> {
        let args = ["config", "--get-regexp", r"^remote\..*\.url$"];
        let parse = |line: &str| {
            let (key, url) = line.strip_prefix("remote.")?.split_once(".url ")?;
            Some((key != "origin", url.to_owned()))
        };
        match empty_if_exit_1(self.lines(&args, parse)) {
            // What git printed may be a URL with a token in it.
            Err(Halt::Query(error)) if error.said.contains("remote.") => {
                Err(QueryError::new(error.asked, error.fault, "").into())
            }
            Err(halt) => Err(halt),
            Ok(Answer::Found(remotes)) if remotes.is_empty() => Err(unreadable(&args, "")),
            Ok(Answer::Found(mut remotes)) => {
                remotes.order_by_key(|(is_other, _)| *is_other);
                Ok(Answer::from_complete(remotes.into_iter().map(|(_, url)| url).collect()))
            }
            Ok(Answer::Empty) => Ok(Answer::Empty),
        }
    }

    /// Asks `origin` for the short name of its default branch.
    pub fn remote_default_branch(self) -> Result<String, Halt> {
        let args = ["ls-remote", "--symref", "origin", "HEAD"];
        let text = self.text(&args)?;
        let branch =
            text.strip_prefix("ref: refs/heads/").and_then(|rest| rest.split_once("\tHEAD\n"));
        branch.map(|(name, _)| name.to_owned()).ok_or_else(|| unreadable(&args, &text))
    }

    /// Fetches `refspecs` from `origin`, and retries once. `depth` is a flag such as `--deepen=32`.
    pub fn fetch(self, depth: Option<&str>, refspecs: &[String]) -> Result<(), Halt> {
        let mut args = vec!["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"];
        args.extend(depth.into_iter().chain(["origin"]).chain(refspecs.iter().map(String::as_str)));
        match self.text(&args) {
            Err(Halt::Query(error))
                if matches!(error.fault, Fault::Exit(_)) && !needs_credentials(&error) =>
            {
                self.text(&args).map(drop)
            }
            result => result.map(drop),
        }
    }

    /// The branches and tags at `url`. A repository with none is an error, because a lost reply
    /// looks the same. No error shows the credentials in `url`.
    pub fn remote_refs(self, url: &str) -> Result<Vec<RemoteRef>, Halt> {
        let hide = |text: &str| login_in(url).map_or(text.to_owned(), |it| text.replace(it, ""));
        let name = format!("git ls-remote {}", hide(url));
        let parse = |line: &str| {
            let (id, name) = line.split_once('\t').filter(|(id, _)| is_commit_id(id))?;
            Some(RemoteRef { name: name.to_owned(), id: id.to_owned() })
        };
        let git = Program::new("git").bounded(MOST_REPLY, MOST_MEMORY);
        let (fault, said) =
            match self.reply_of(git, &name, &["ls-remote", "--heads", "--tags", "--", url]) {
                Ok(reply) => match whole_lines(&String::from_utf8_lossy(&reply), parse) {
                    Some(refs) if !refs.is_empty() => return Ok(refs),
                    _ => (malformed(), String::new()),
                },
                Err(Halt::Query(error))
                    if needs_credentials(&error)
                        || PERMANENT.iter().any(|sign| error.said.contains(sign)) =>
                {
                    let cause = "there is no such repository, or git has no credentials for it";
                    (Fault::Refused(cause.to_owned()), error.said)
                }
                Err(Halt::Query(error))
                    if matches!(error.fault, Fault::TooLong(_))
                        || error.said.to_lowercase().contains("out of memory") =>
                {
                    (
                        Fault::Refused("its list of branches and tags is too long".to_owned()),
                        String::new(),
                    )
                }
                Err(Halt::Query(error)) => (error.fault, error.said),
                Err(signal) => return Err(signal),
            };
        Err(QueryError::new(name, fault, hide(&said)).into())
    }
}
