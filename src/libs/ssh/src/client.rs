//! Runs ssh with the guard's settings, and adapts them to each host.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};

use ci_guards_core::{Fault, Halt, QueryError};
use ci_guards_process::Program;
use ci_guards_step::Call;

use crate::frame::{self, Outcome};
use crate::memory_file::{MemoryFile, unwritable};
use crate::pins::Pins;
use crate::route::{self, Hop, Route};
use crate::settings::{Flags, Settings, without_keys};
use crate::{Destination, Reading, Stage, Trouble, words};

/// The user's ssh, with the keys and settings of one guard.
#[derive(Debug)]
pub struct Client {
    settings: Settings,
    /// The settings without the pinned keys, and without a default that could hide the user's value.
    users_own: MemoryFile,
    per_host: Mutex<PerHost>,
}

/// The settings that apply to single hosts, and the file that puts them before the rest.
#[derive(Debug)]
struct PerHost {
    file: MemoryFile,
    /// The same, but with the user's tunnels.
    file_for_command: MemoryFile,
    /// The same as `file`, but with the user's master connections.
    file_for_masters: MemoryFile,
    pins: Option<Pins>,
    /// By the host as it was written.
    routes: HashMap<String, Route>,
    /// A host's name, and a setting for it.
    corrections: BTreeSet<(String, String)>,
    /// The servers whose tries an agent's keys have used up, and whether those are now left out.
    skips_agent: HashMap<String, bool>,
}

impl PerHost {
    fn write(&mut self, settings: &Settings) -> Result<(), QueryError> {
        let skips_agent = |hop: &&Hop| self.skips_agent.get(&hop.server) == Some(&true);
        let hops = self.routes.values().flat_map(|route| &route.hops);
        let mut rules: BTreeSet<_> =
            hops.filter(skips_agent).map(|hop| (hop.host.name(), "IdentitiesOnly yes")).collect();
        rules.extend(self.corrections.iter().map(|(name, setting)| (&**name, &**setting)));

        // The first value of a setting wins.
        let pinning = self.pins.iter().flat_map(|pins| &pins.options);
        let mut text: String = pinning.map(|option| format!("{option}\n")).collect();
        text.extend(rules.iter().map(|(name, setting)| format!("Host {name}\n{setting}\n")));
        text += &format!("Match all\n{}", settings.with_defaults());
        // A shared connection proves no new login, and hangs after a reboot.
        let (unshared, no_tunnels) = ("ControlPath none\n", "ClearAllForwardings yes\n");
        self.file_for_command.replace(&format!("{unshared}{text}")).map_err(unwritable)?;
        self.file_for_masters.replace(&format!("{no_tunnels}{text}")).map_err(unwritable)?;
        self.file.replace(&format!("{unshared}{no_tunnels}{text}")).map_err(unwritable)
    }

    /// `users_own` is what `ssh -G` makes of the user's own settings, where that had to be asked.
    fn correct(&mut self, hop: &Hop, users_own: Option<&str>) -> Result<(), QueryError> {
        let mut settings: Vec<_> = hop.corrections.iter().map(|line| (*line).to_owned()).collect();
        match (&mut self.pins, users_own) {
            (Some(pins), Some(shown)) => {
                for file in route::known_hosts_files(shown) {
                    pins.keep_revocations(&file)?;
                }
                let command = hop.proxy_command.as_deref();
                settings.extend(command.and_then(|line| pinned_proxy(line, &pins.arguments())));
            }
            (None, Some(shown)) => {
                if ["true", "ask"].contains(&route::require(shown, "stricthostkeychecking")?) {
                    settings.push("StrictHostKeyChecking yes".to_owned());
                }
            }
            (_, None) => {}
        }
        self.corrections
            .extend(settings.into_iter().map(|line| (hop.host.name().to_owned(), line)));
        Ok(())
    }
}

/// A `ProxyCommand` that is an ssh reads none of the guard's settings, so it gets the pinned keys as
/// arguments.
fn pinned_proxy(command: &str, pinning: &str) -> Option<String> {
    let (program, rest) = command.split_once([' ', '\t'])?;
    let is_ssh = program.rsplit('/').next() == Some("ssh");
    (is_ssh && !rest.contains(pinning)).then(|| format!("ProxyCommand {program} {pinning} {rest}"))
}

fn ssh(settings: &str) -> Program {
    without_keys(Program::new("ssh")).args(["-F", settings])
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
        let mut per_host = PerHost {
            file: MemoryFile::new("").map_err(unwritable)?,
            file_for_command: MemoryFile::new("").map_err(unwritable)?,
            file_for_masters: MemoryFile::new("").map_err(unwritable)?,
            pins: Pins::from_variable(call)?,
            routes: HashMap::new(),
            corrections: BTreeSet::new(),
            skips_agent: HashMap::new(),
        };
        per_host.write(&settings)?;
        let users_own = MemoryFile::new(&settings.users_own()).map_err(unwritable)?;
        Ok(Self { settings, users_own, per_host: per_host.into() })
    }

    fn per_host(&self) -> MutexGuard<'_, PerHost> {
        self.per_host.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The value for `ssh -F`.
    pub fn settings_path(&self) -> String {
        self.per_host().file.path()
    }

    /// The value for `ssh -F` that uses a master connection if the user has one open. It starts none
    /// and ends none. `None` with pinned keys, since nothing tells which key a master has accepted.
    pub fn settings_path_for_masters(&self) -> Option<String> {
        let per_host = self.per_host();
        per_host.pins.is_none().then(|| per_host.file_for_masters.path())
    }

    /// The value for `ssh -F` in a command of the user's, which may open tunnels.
    pub fn settings_path_for_command(&self) -> String {
        self.per_host().file_for_command.path()
    }

    /// Arguments for ssh, as a shell's words, that put the pinned keys above any later `-o`. Without
    /// pinned keys there are none.
    pub fn pinning_arguments(&self) -> String {
        self.per_host().pins.iter().map(Pins::arguments).collect()
    }

    /// Keeps the secrets from a child.
    pub fn without_secrets(program: Program) -> Program {
        without_keys(program)
    }

    /// Asks ssh what a file of settings makes of a host.
    fn show(&self, settings: &str, host: &Destination, call: Call) -> Result<String, Halt> {
        match ssh(settings).called("ssh -G").args(["-G"]).args(host.arguments()).ask(call) {
            Ok(reply) => Ok(String::from_utf8_lossy(&reply.stdout).into_owned()),
            Err(Halt::Query(mut error)) => {
                error.said = self.settings.with_real_names(&error.said);
                Err(error.into())
            }
            Err(other) => Err(other),
        }
    }

    /// Finds the host's route and tightens the settings for it. Call it before the first login.
    pub fn prepare(&self, host: &str, call: Call) -> Result<Route, Halt> {
        let (path, is_pinned) = (self.settings_path(), self.per_host().pins.is_some());
        let route = Route::resolve(destination(host)?, |hop| self.show(&path, hop, call))?;
        let ask = |hop: &Hop| {
            let is_needed = is_pinned || hop.may_be_too_loose;
            is_needed.then(|| self.show(&self.users_own.path(), &hop.host, call)).transpose()
        };
        let users_own: Vec<_> = route.hops.iter().map(ask).collect::<Result<_, _>>()?;

        let mut per_host = self.per_host();
        per_host.routes.insert(host.to_owned(), route.clone());
        let known = per_host.corrections.len();
        for (hop, shown) in route.hops.iter().zip(&users_own) {
            per_host.correct(hop, shown.as_deref())?;
        }
        if per_host.corrections.len() > known || !per_host.skips_agent.is_empty() {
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
        self.run_script(host, script, false, call)
    }

    /// As [`Self::run`], for a script that must not run twice. A host that goes down may swallow every
    /// reply, so the outcome is `NotRun` only if ssh says that it did not get in.
    pub fn run_at_most_once(&self, host: &str, script: &str, call: Call) -> Result<Outcome, Halt> {
        self.run_script(host, script, true, call)
    }

    fn run_script(
        &self,
        host: &str,
        script: &str,
        needs_proof: bool,
        call: Call,
    ) -> Result<Outcome, Halt> {
        let arguments = destination(host)?.arguments();
        let log_in = || {
            let ssh = ssh(&self.settings_path()).args(needs_proof.then_some(words::LOG_THE_LOGIN));
            let ssh = ssh.args(["-T"]).args(&arguments).args(["sh -s"]);
            let (outcome, stderr) = frame::run(ssh, &format!("ssh {host}"), script, call)?;
            let outcome = match outcome {
                Outcome::NotRun { error, .. }
                    if needs_proof && !words::proves_no_login(&stderr) =>
                {
                    Outcome::Lost { output: Vec::new(), error }
                }
                outcome => outcome,
            };
            Ok::<_, Halt>((outcome, stderr))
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
