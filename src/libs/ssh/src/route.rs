//! What ssh's settings make of a host, as `ssh -G` prints it.

use ci_guards_core::{Fault, Halt, QueryError};

use crate::Destination;
use crate::settings::READ_TWICE;

/// ssh detects only a jump host that names itself, and would follow a longer loop for ever.
const MOST_HOPS: usize = 16;

/// A keyword, its values that would break a guard, and the setting that replaces them. ssh 8.7 added
/// the last three, so they cannot simply be forced.
const CORRECTIONS: [(&str, &[&str], &str); 4] = [
    ("stricthostkeychecking", &["false"], "StrictHostKeyChecking accept-new"),
    ("stdinnull", &["yes"], "StdinNull no"),
    ("sessiontype", &["none", "subsystem"], "SessionType default"),
    ("forkafterauthentication", &["yes"], "ForkAfterAuthentication no"),
];

/// The servers that a login passes through, each as `host:port`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Route {
    /// The host's own sshd.
    pub server: String,
    /// The first jump host, which is the one that this machine connects to.
    pub jump: Option<String>,
    /// The host, and then its jump hosts.
    pub(crate) hops: Vec<Hop>,
}

/// One login of a route.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Hop {
    pub(crate) host: Destination,
    pub(crate) server: String,
    pub(crate) corrections: Vec<&'static str>,
    pub(crate) key_files: usize,
    pub(crate) may_use_agent: bool,
    pub(crate) proxy_command: Option<String>,
    /// It accepts a new host, perhaps only because the default hid a later value of the user's.
    pub(crate) may_be_too_loose: bool,
    jumps: Vec<Destination>,
}

impl Route {
    /// `show` returns the output of `ssh -G` for a host.
    pub(crate) fn resolve(
        host: Destination,
        show: impl Fn(&Destination) -> Result<String, Halt>,
    ) -> Result<Self, Halt> {
        let (mut hops, mut pending) = (Vec::new(), vec![host]);
        while let Some(next) = pending.pop() {
            let hop = Hop::parse(&next, &show(&next)?)?;
            // In a list of jump hosts, only the first one's own ProxyJump applies.
            if pending.is_empty() {
                pending.clone_from(&hop.jumps);
            }
            hops.push(hop);
            if hops.len() > MOST_HOPS {
                let looped = Fault::Unavailable("the jump hosts form a loop".to_owned());
                return Err(QueryError::new(
                    format!("a route to {}", hops[0].host.name()),
                    looped,
                    "",
                )
                .into());
            }
        }
        let jump = hops[1..].last().map(|hop| hop.server.clone());
        Ok(Self { server: hops[0].server.clone(), jump, hops })
    }

    /// Whether a refused key, which ssh reported in `stderr`, was refused by a jump host. The outer
    /// ssh then goes on to report that its own connection closed.
    pub fn was_refused_by_jump(&self, stderr: &str) -> bool {
        let last = stderr.trim_end().lines().next_back().unwrap_or("");
        self.jump.is_some() && (last.contains("exchange") || last.contains("Connection closed by"))
    }

    /// The logins of which one refused a key.
    pub(crate) fn refusing(&self, stderr: &str) -> &[Hop] {
        if self.was_refused_by_jump(stderr) { &self.hops[1..] } else { &self.hops[..1] }
    }
}

fn values<'a>(shown: &'a str, key: &'static str) -> impl Iterator<Item = &'a str> {
    shown.lines().filter_map(move |line| line.strip_prefix(key)?.strip_prefix(' '))
}

fn unreadable(what: String) -> QueryError {
    QueryError::new("ssh -G", Fault::Unreadable(what), "")
}

/// A value that every `ssh -G` shows.
pub(crate) fn require<'a>(shown: &'a str, key: &'static str) -> Result<&'a str, QueryError> {
    values(shown, key).next().ok_or_else(|| unreadable(format!("it lacks {key}")))
}

/// The `known_hosts` files. `ssh -G` does not quote their names, so each way to read a list counts.
pub(crate) fn known_hosts_files(shown: &str) -> Vec<String> {
    let lists = values(shown, "userknownhostsfile").chain(values(shown, "globalknownhostsfile"));
    let names = |list: &str| {
        let whole_paths = list.replace(" /", "\n/");
        whole_paths.lines().chain(list.split(' ')).map(str::to_owned).collect::<Vec<_>>()
    };
    lists.flat_map(names).collect()
}

impl Hop {
    fn parse(host: &Destination, shown: &str) -> Result<Self, QueryError> {
        let all = |key| values(shown, key);
        let get = |key| all(key).next();
        let checking = require(shown, "stricthostkeychecking")?;
        let jumps = all("proxyjump").flat_map(|list| list.split(',')).map(|hop| {
            Destination::of_jump(hop).ok_or_else(|| unreadable(format!("`{hop}` is no jump host")))
        });
        let has_agent = match get("identityagent") {
            None | Some("SSH_AUTH_SOCK") => std::env::var_os("SSH_AUTH_SOCK").is_some(),
            Some(socket) => socket != "none",
        };
        Ok(Self {
            host: host.clone(),
            server: format!("{}:{}", require(shown, "hostname")?, require(shown, "port")?),
            corrections: CORRECTIONS
                .into_iter()
                .filter(|(key, harmful, _)| get(key).is_some_and(|value| harmful.contains(&value)))
                .map(|(.., correction)| correction)
                .collect(),
            key_files: all("identityfile").filter(|file| *file != "none").count(),
            may_use_agent: has_agent && get("identitiesonly") != Some("yes"),
            proxy_command: get("proxycommand").map(str::to_owned),
            may_be_too_loose: checking == "accept-new"
                && all("sendenv").any(|name| name == READ_TWICE),
            jumps: jumps.collect::<Result<_, _>>()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `jumps` holds `HOST=LIST` words.
    fn resolve(jumps: &str) -> Result<Route, Halt> {
        Route::resolve(Destination::parse("vm").unwrap(), |host| {
            let (name, port) = (host.name(), host.port().unwrap_or(22));
            let list = jumps.split(' ').find_map(|rule| rule.strip_prefix(&format!("{name}=")));
            let jump: String = list.iter().map(|list| format!("proxyjump {list}\n")).collect();
            Ok(format!("hostname {name}\nport {port}\nstricthostkeychecking false\n{jump}"))
        })
    }

    #[test]
    fn jump_hosts_are_followed_as_ssh_follows_them() {
        let servers = |jumps| {
            let route = resolve(jumps).unwrap();
            let all: Vec<_> = route.hops.iter().map(|hop| hop.server.as_str()).collect();
            assert_eq!(route.jump.as_deref(), all[1..].last().copied());
            all.join(" ")
        };
        assert_eq!(servers(""), "vm:22");
        assert_eq!(servers("vm=me@corp@[::1]:23"), "vm:22 ::1:23");
        assert_eq!(servers("vm=a,[10.0.0.1] a=b 10.0.0.1=unused"), "vm:22 10.0.0.1:22 a:22 b:22");
        assert!(resolve("vm=a a=b b=a").unwrap_err().to_string().contains("loop"));
    }
}
