//! A login host. One ssh process carries every request, and ends with the guard. It goes through the
//! user's master connection if one is open. If it drops, the next request logs in again.

pub(crate) mod session;
#[cfg(test)]
mod tests;

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use ci_guards_core::text::shell_bytes;
use ci_guards_core::{Answer, Fault, Halt, QueryError, files, text};
use ci_guards_process::{Program, Reply};
use ci_guards_ssh::{Client, Destination, Reading, Trouble};
use ci_guards_step::{Call, Wait};

use self::session::{NoReply, Response, Session};
use crate::{Host, Part, Variables};

/// The exit codes of `serve.sh` and bash.
const ABSENT: i32 = 113;
const TAKEN: i32 = 114;
const NOT_ON_PATH: i32 = 127;

const AFTER_FAILED_LOGIN: Duration = Duration::from_secs(1);
/// sshd locks out an address that is refused more often than this.
const AFTER_REFUSED_LOGIN: Duration = Duration::from_millis(5500);

/// A host that is reached with the user's own ssh. It needs bash and coreutils.
#[derive(Debug)]
pub struct Login {
    name: String,
    way: Way,
    preamble: Vec<u8>,
    link: Mutex<Link>,
}

/// How `bash -s` is started there.
#[derive(Debug)]
enum Way {
    Ssh(Box<Client>, Destination),
    #[cfg(test)]
    Local(&'static str),
}

#[derive(Debug, Default)]
struct Link {
    session: Option<Session>,
    /// The last login that failed, and when the next may be tried.
    failure: Option<(QueryError, Instant)>,
    /// The last session fell silent, perhaps because its master connection hangs.
    avoids_master: bool,
}

impl Login {
    /// Reads ssh's settings for `host`, and does not log in yet. If the program `needed` is not on
    /// the PATH that ssh gives there, commands get the environment of a login shell.
    pub fn new(client: Client, host: &str, needed: &str, wait: &mut Wait) -> Result<Self, Halt> {
        let destination = Destination::parse(host)
            .map_err(|problem| QueryError::new("ssh", Fault::Refused(problem), ""))?;
        wait.retry(|call| client.prepare(host, call))?;
        Ok(Self::by(Way::Ssh(Box::new(client), destination), host, needed))
    }

    fn by(way: Way, name: &str, needed: &str) -> Self {
        Self {
            name: name.to_owned(),
            way,
            preamble: line("need", [needed]),
            link: Mutex::default(),
        }
    }

    fn start(&self, avoids_master: bool) -> Result<Session, QueryError> {
        #[expect(clippy::disallowed_methods, reason = "each request has the deadline and the cap")]
        let program = std::process::Command::new;
        let mut shell;
        match &self.way {
            Way::Ssh(client, destination) => {
                shell = program("ssh");
                let shared = client.settings_path_for_masters().filter(|_| !avoids_master);
                let settings = shared.unwrap_or_else(|| client.settings_path());
                shell.args(["-F", &settings, "-T", "-a", "-x"]);
                shell.args(destination.arguments()).arg("bash -s");
            }
            #[cfg(test)]
            Way::Local(script) => {
                shell = program("sh");
                shell.args(["-c", script]);
            }
        }
        // They hold the step's inputs and keys, which a `SendEnv` could pass on.
        for name in crate::Here::environment().keys().filter(|name| name.starts_with("CI_GUARDS_"))
        {
            shell.env_remove(name);
        }
        Session::start(shell, &self.preamble).map_err(|error| {
            let fault =
                if error.kind() == ErrorKind::NotFound { Fault::Missing } else { Fault::Io };
            QueryError::new("ssh", fault, error.to_string())
        })
    }

    /// `asked` is what an error calls the request.
    fn ask(&self, asked: &str, script: &[u8], input: &[u8], call: Call) -> Result<Response, Halt> {
        let mut link = self.link.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((error, retry_at)) = &link.failure {
            let pause = retry_at.saturating_duration_since(Instant::now());
            if pause > AFTER_FAILED_LOGIN || pause >= call.limit() {
                return Err(error.clone().into());
            }
            call.step.sleep(pause)?;
        }
        let is_new = link.session.is_none();
        let avoids_master = is_new && link.avoids_master;
        let mut session = link.session.take().map_or_else(|| self.start(avoids_master), Ok)?;
        let result = match session.ask(script, input, call) {
            Ok(reply) => Ok(reply),
            // An upload that was abandoned may block the session.
            Err(NoReply::Signal(signal)) if !input.is_empty() => return Err(signal.into()),
            Err(NoReply::Signal(signal)) => Err(signal.into()),
            Err(NoReply::Slow) => {
                Err(QueryError::new(asked, Fault::TimedOut(call.limit()), "").into())
            }
            Err(NoReply::Broken(fault)) => {
                link.avoids_master = !avoids_master && matches!(fault, Fault::TimedOut(_));
                let (mut error, pause) = self.explain(fault.clone(), &session.said(), is_new);
                // Where a login needs a second factor, only the master gets in, and it may recover.
                if avoids_master {
                    error.fault = fault;
                }
                link.failure = is_new.then(|| (error.clone(), Instant::now() + pause));
                return Err(error.into());
            }
        };
        *link = Link { session: Some(session), ..Link::default() };
        result
    }

    /// The error for a broken connection, and the pause before the next login.
    fn explain(&self, fault: Fault, said: &str, is_login: bool) -> (QueryError, Duration) {
        let reading = Trouble::of(said).filter(|_| is_login).map(|trouble| trouble.reading);
        let (fault, pause) = match reading {
            Some(Reading::Fatal(cause)) => (Fault::Refused(cause.to_owned()), AFTER_REFUSED_LOGIN),
            Some(Reading::KeyRefused) if self.may_try_other_keys(said) => (fault, Duration::ZERO),
            Some(Reading::KeyRefused) => {
                let is_pinned = matches!(&self.way, Way::Ssh(client, _) if client.settings_path_for_masters().is_none());
                let note = if is_pinned {
                    ", and pinned host keys rule out a master connection"
                } else {
                    ""
                };
                (Fault::Refused(format!("no key was accepted{note}")), AFTER_REFUSED_LOGIN)
            }
            Some(Reading::Booting) => (fault, AFTER_REFUSED_LOGIN),
            _ => (fault, AFTER_FAILED_LOGIN),
        };
        (QueryError::new(format!("ssh {}", self.name), fault, said), pause)
    }

    /// Whether an agent's many keys used up sshd's tries, and the next login will pass them over.
    fn may_try_other_keys(&self, said: &str) -> bool {
        matches!(&self.way, Way::Ssh(client, _) if client.should_retry_without_agent(&self.name, said) == Ok(true))
    }

    /// Calls a function of `serve.sh`. `Empty` is its code for a name that is absent or taken.
    fn on_file(
        &self,
        (function, fault): (&str, Fault),
        path: &Path,
        numbers: &[String],
        input: &[u8],
        call: Call,
    ) -> Result<Answer<Vec<u8>>, Halt> {
        let asked = format!("{}:{}", self.name, path.display());
        let words = [path.as_os_str()].into_iter().chain(numbers.iter().map(OsStr::new));
        let reply = self.ask(&asked, &line(function, words), input, call)?;
        match reply.status {
            0 => Ok(Answer::Found(reply.stdout)),
            ABSENT | TAKEN => Ok(Answer::Empty),
            _ => Err(QueryError::new(asked, fault, reply.stderr).into()),
        }
    }
}

/// A line of shell: `start`, and each word quoted.
fn line(start: &str, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Vec<u8> {
    let words = words.into_iter().flat_map(|word| [b" ".to_vec(), shell_bytes(word)]).flatten();
    start.bytes().chain(words).chain([b'\n']).collect()
}

fn script_of(command: &Program) -> Vec<u8> {
    let mut script = line("set -e; unset -v --", command.variables.keys());
    for (name, value) in &command.variables {
        let export = |value| line("export --", [[OsStr::new(name), value].join("=".as_ref())]);
        script.extend(value.as_deref().into_iter().flat_map(export));
    }
    script.extend(command.folder.iter().flat_map(|folder| line("cd --", [folder])));
    [script, line("exec --", [&command.program].into_iter().chain(&command.arguments))].concat()
}

impl Host for Login {
    fn login(&self) -> Option<&str> {
        Some(&self.name)
    }

    fn variables(&self, call: Call) -> Result<Variables, Halt> {
        let listing = self.run(&Program::new("env").args(["-0"]), call)?.stdout;
        let listing = String::from_utf8_lossy(&listing);
        let pairs = listing.split('\0').filter_map(|pair| pair.split_once('='));
        Ok(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    }

    fn run(&self, command: &Program, call: Call) -> Result<Reply, Halt> {
        let asked = format!("{} on {}", command.name, self.name);
        let started = Instant::now();
        let Response { status, stdout, stderr } =
            self.ask(&asked, &script_of(command), b"", call)?;
        call.step.trace(|| {
            format!(
                "{asked} {:?}: exit {status} after {:.0?}",
                command.arguments,
                started.elapsed()
            )
        });
        let fault = match status {
            0 => return Ok(Reply { stdout, stderr }),
            NOT_ON_PATH if stderr.contains(&format!("exec: {}: ", command.name)) => Fault::Missing,
            129..=159 => Fault::Killed(status - 128),
            _ => Fault::Exit(status),
        };
        // Some programs explain a failure on stdout.
        let said =
            if stderr.trim().is_empty() { String::from_utf8_lossy(&stdout) } else { stderr.into() };
        Err(QueryError::new(asked, fault, said).into())
    }

    fn read(&self, path: &Path, offset: u64, most: u64, call: Call) -> Result<Answer<Part>, Halt> {
        let numbers = [offset.to_string(), most.to_string()];
        let reply = self.on_file(("read_part", Fault::Inaccessible), path, &numbers, b"", call)?;
        let Answer::Found(mut head) = reply else { return Ok(Answer::Empty) };
        let bytes = head.split_off(memchr::memchr(b'\n', &head).map_or(0, |end| end + 1));
        match text::number::<u64>(String::from_utf8_lossy(&head).trim()) {
            Some(size) if bytes.len() as u64 == size.saturating_sub(offset).min(most) => {
                Ok(Answer::Found(Part { bytes, size }))
            }
            _ => Err(files::unreadable(path, "fewer bytes arrived than it holds").into()),
        }
    }

    fn list(&self, folder: &Path, call: Call) -> Result<Answer<Vec<String>>, Halt> {
        let names = self.on_file(("list_folder", Fault::Inaccessible), folder, &[], b"", call)?;
        Ok(names.map(|names| String::from_utf8_lossy(&names).lines().map(str::to_owned).collect()))
    }

    fn write(&self, path: &Path, content: &[u8], mode: u32, call: Call) -> Result<(), Halt> {
        let numbers = [format!("{mode:o}"), content.len().to_string()];
        self.on_file(("write_file", Fault::Unwritable), path, &numbers, content, call).map(drop)
    }

    fn make_folder(&self, path: &Path, call: Call) -> Result<bool, Halt> {
        Ok(self.on_file(("make_folder", Fault::Unwritable), path, &[], b"", call)?.is_found())
    }

    fn ensure_folder(&self, path: &Path, call: Call) -> Result<PathBuf, Halt> {
        let real = self.on_file(("ensure_folder", Fault::Unwritable), path, &[], b"", call)?;
        Ok(OsString::from_vec(real.or_missing(path)?).into())
    }

    fn remove(&self, path: &Path, call: Call) -> Result<(), Halt> {
        self.on_file(("remove", Fault::Unwritable), path, &[], b"", call).map(drop)
    }
}
