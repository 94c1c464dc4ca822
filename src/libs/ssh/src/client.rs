//! Runs ssh with the guard's settings, and adapts them to each host.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};

use ci_guards_core::{Fault, Halt, QueryError};
use ci_guards_process::Program;
use ci_guards_step::Call;

use crate::frame::{self, Outcome};
use crate::route::{Hop, Route};
use crate::settings::{Flags, MemoryFile, Settings, without_keys};
use crate::{Destination, Reading, Stage, Trouble, words};

/// The user's ssh, with the keys and settings of one guard.
#[derive(Debug)]
pub struct Client {
    settings: Settings,
    per_host: Mutex<PerHost>,
}

/// The settings that apply to single hosts, and the file that puts them before the rest.
#[derive(Debug)]
struct PerHost {
    file: MemoryFile,
    /// By the host as it was written.
    routes: HashMap<String, Route>,
    /// A host's name, and a setting for it.
    corrections: BTreeSet<(String, &'static str)>,
    /// The servers whose tries an agent's keys have used up, and whether those are now left out.
    skips_agent: HashMap<String, bool>,
}

impl PerHost {
    fn write(&mut self, settings: &Settings) -> Result<(), QueryError> {
        let skips_agent = |hop: &&Hop| self.skips_agent.get(&hop.server) == Some(&true);
        let hops = self.routes.values().flat_map(|route| &route.hops);
        let mut rules: BTreeSet<_> =
            hops.filter(skips_agent).map(|hop| (&hop.name, "IdentitiesOnly yes")).collect();
        rules.extend(self.corrections.iter().map(|(name, setting)| (name, *setting)));
        let rules: String =
            rules.iter().map(|(name, setting)| format!("Host {name}\n{setting}\n")).collect();
        self.file.replace(&format!("{rules}Match all\n{}", settings.text)).map_err(unwritable)
    }

    /// Returns whether the file needs to be written again.
    fn add_corrections(&mut self, route: &Route) -> bool {
        let known = self.corrections.len();
        for hop in &route.hops {
            self.corrections.extend(hop.corrections.iter().map(|line| (hop.name.clone(), *line)));
        }
        self.corrections.len() > known
    }
}

fn unwritable(error: std::io::Error) -> QueryError {
    QueryError::new("the file with ssh's settings", Fault::Unwritable, error.to_string())
}

fn destination(host: &str) -> Result<Destination, QueryError> {
    Destination::parse(host).map_err(|problem| QueryError::new("ssh", Fault::Refused(problem), ""))
}

impl Client {
    /// Reads the flags and variables. `--ssh-config` may be a pipe, so this has a deadline.
    pub fn within(flags: &Flags, call: Call) -> Result<Self, Halt> {
        let flags = flags.clone();
        let settings = call.in_thread("--ssh-config", move || Settings::new(&flags))?;
        let settings = settings.map_err(Halt::Usage)?;
        let per_host = PerHost {
            file: MemoryFile::new(&settings.text).map_err(unwritable)?,
            routes: HashMap::new(),
            corrections: BTreeSet::new(),
            skips_agent: HashMap::new(),
        };
        Ok(Self { settings, per_host: per_host.into() })
    }

    fn per_host(&self) -> MutexGuard<'_, PerHost> {
        self.per_host.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The value for `ssh -F`.
    pub fn settings_path(&self) -> String {
        self.per_host().file.path()
    }

    /// Keeps the secrets from a child.
    pub fn without_secrets(program: Program) -> Program {
        without_keys(program)
    }

    fn ssh(&self) -> Program {
        Self::without_secrets(Program::new("ssh")).args(["-F", &self.settings_path()])
    }

    /// Asks ssh what its settings make of a host, and of each jump host before it.
    pub fn route(&self, host: &str, call: Call) -> Result<Route, Halt> {
        Route::resolve(destination(host)?, |hop| {
            match self.ssh().called("ssh -G").args(["-G"]).args(hop.arguments()).ask(call) {
                Ok(reply) => Ok(String::from_utf8_lossy(&reply.stdout).into_owned()),
                Err(Halt::Query(mut error)) => {
                    error.said = self.settings.with_real_names(&error.said);
                    Err(error.into())
                }
                Err(signal) => Err(signal),
            }
        })
    }

    /// Finds the host's route and tightens the settings for it. Call it before the first login.
    pub fn prepare(&self, host: &str, call: Call) -> Result<Route, Halt> {
        let route = self.route(host, call)?;
        let mut per_host = self.per_host();
        per_host.routes.insert(host.to_owned(), route.clone());
        if per_host.add_corrections(&route) || !per_host.skips_agent.is_empty() {
            per_host.write(&self.settings)?;
        }
        Ok(route)
    }

    /// Takes the `stderr` of a failed login to a prepared host, and returns whether to log in again
    /// at once.
    ///
    /// ssh offers an agent's keys before any file, and sshd allows six tries. Once those have been
    /// used up, that server is offered only the files. If it refuses them too, the right key may be
    /// in the agent after all, so later logins alternate.
    pub fn should_retry_without_agent(&self, host: &str, stderr: &str) -> Result<bool, QueryError> {
        let is_refusal = Trouble::of(stderr).is_some_and(|is| is.reading == Reading::KeyRefused);
        let mut per_host = self.per_host();
        let Some(route) = per_host.routes.get(host).filter(|_| is_refusal).cloned() else {
            return Ok(false);
        };
        let is_crowded_out = self.settings.has_given_key && stderr.contains(words::TOO_MANY_KEYS);
        let mut is_first_time = false;
        for hop in route.refusing(stderr) {
            match per_host.skips_agent.get_mut(&hop.server) {
                Some(skips) => *skips = !*skips,
                None if is_crowded_out && hop.may_use_agent => {
                    per_host.skips_agent.insert(hop.server.clone(), true);
                    is_first_time = true;
                }
                None => {}
            }
        }
        if !per_host.skips_agent.is_empty() {
            per_host.write(&self.settings)?;
        }
        Ok(is_first_time)
    }

    /// Runs a POSIX shell script. The login shell sees only `sh -s`, which every shell reads alike.
    pub fn run(&self, host: &str, script: &str, call: Call) -> Result<Outcome, Halt> {
        let arguments = destination(host)?.arguments();
        let log_in = || {
            let ssh = self.ssh().args(["-T"]).args(&arguments).args(["sh -s"]);
            frame::run(ssh, &format!("ssh {host}"), script, call)
        };
        let (mut outcome, mut stderr) = log_in()?;
        // The jump host's tries may be used up, and then the host's.
        while matches!(outcome, Outcome::NotRun { .. })
            && self.should_retry_without_agent(host, &stderr)?
        {
            (outcome, stderr) = log_in()?;
            if !stderr.contains(words::TOO_MANY_KEYS) {
                break;
            }
        }
        if let Outcome::NotRun { trouble, error } = &mut outcome
            && trouble.reading == Reading::KeyRefused
            && self.has_no_usable_key(host, &stderr)
        {
            *trouble = Trouble { stage: Stage::Local, reading: Reading::Fatal("key-unusable") };
            if self.settings.keys.iter().any(|key| key.has_passphrase) {
                error.said += "\nthe given key has a passphrase";
            }
        }
        Ok(outcome)
    }

    /// Whether the given keys, or else all keys of the settings, could not be loaded.
    fn has_no_usable_key(&self, host: &str, stderr: &str) -> bool {
        let unusable: BTreeSet<_> = words::unusable_keys(stderr).collect();
        if !self.settings.keys.is_empty() {
            let mut keys = self.settings.keys.iter();
            return keys
                .all(|key| key.has_passphrase || unusable.contains(key.file.path().as_str()));
        }
        let has_no_other = |hop: &Hop| !hop.may_use_agent && hop.key_files <= unusable.len();
        let per_host = self.per_host();
        let route = per_host.routes.get(host).filter(|_| !unusable.is_empty());
        route.is_some_and(|route| route.refusing(stderr).iter().all(has_no_other))
    }
}
