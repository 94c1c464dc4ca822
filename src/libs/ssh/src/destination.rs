//! The forms in which users write a host.

use std::net::{Ipv4Addr, Ipv6Addr};

use ci_guards_core::text;

const SCHEME: &str = "ssh://";

/// A host, written as `HOST`, `USER@HOST` or `ssh://[USER@]HOST[:PORT]`. An IPv6 address may be in
/// brackets.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Destination {
    user: Option<String>,
    name: String,
    port: Option<u16>,
}

/// Checks that `host` is a [`Destination`].
pub fn check_host(host: &str) -> Result<(), String> {
    Destination::parse(host).map(drop)
}

impl Destination {
    /// The error is a message for the user. What passes is safe in a command line and a settings file.
    pub fn parse(host: &str) -> Result<Self, String> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.@:/[]%+".contains(c);
        let parsed = match host.strip_prefix(SCHEME) {
            _ if !host.chars().all(is_plain) => None,
            Some(address) => Self::from_uri(address),
            // ssh would look `vm:2222` up as a name, until the deadline.
            None => Self::from_address(host).filter(|parsed| parsed.port.is_none()),
        };
        // A URI can encode any character in the user's name. Windows domains need the backslash.
        let is_safe = |user: &str| {
            !user.starts_with(['-', '@']) && user.chars().all(|c| is_plain(c) || c == '\\')
        };
        parsed.filter(|parsed| parsed.user.as_deref().is_none_or(is_safe)).ok_or_else(|| {
            format!("`{host}` is not a valid host: write HOST, USER@HOST or ssh://USER@HOST:PORT")
        })
    }

    /// Splits `HOST:PATH` or `ssh://HOST[:PORT]/PATH` into the host's text and the path. As for scp,
    /// a place with no colon before its first slash is local, and has no host.
    pub fn split_place(place: &str) -> (Option<&str>, &str) {
        let start = if place.starts_with(SCHEME) { SCHEME.len() } else { 0 };
        let mut in_brackets = false;
        let mut ends = place.char_indices().skip(start).filter(|(_, c)| {
            in_brackets = *c == '[' || in_brackets && *c != ']';
            *c == '/' || *c == ':' && !in_brackets
        });
        let mut end = ends.next();
        if let Some((colon, ':')) = end.filter(|_| start > 0) {
            let next = ends.next();
            let port = &place[colon + 1..next.map_or(place.len(), |(at, _)| at)];
            end = if is_number(port) { next } else { end };
        }
        match end {
            Some((at, ':')) => (Some(&place[..at]), &place[at + 1..]),
            _ if start == 0 => (None, place),
            Some((at, _)) if place[at..].starts_with("/~") => {
                (Some(&place[..at]), &place[at + 1..])
            }
            Some((at, _)) => (Some(&place[..at]), &place[at..]),
            None => (Some(place), ""),
        }
    }

    /// The name that `Host` lines in ssh's settings are matched against.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The port, if one was written.
    pub fn port(&self) -> Option<u16> {
        self.port
    }

    /// The end of ssh's options, and the host. ssh itself takes no IPv6 address in a URI.
    pub fn arguments(&self) -> Vec<String> {
        let port = self.port.iter().flat_map(|port| ["-p".to_owned(), port.to_string()]);
        port.chain(["--".to_owned(), self.with_user(&self.name)]).collect()
    }

    /// The host as scp and rsync need it before `:PATH`. That form has no place for a port.
    pub fn before_path(&self) -> String {
        match is_ipv6(&self.name) {
            true => self.with_user(&format!("[{}]", self.name)),
            false => self.with_user(&self.name),
        }
    }

    /// One host of a `ProxyJump` list.
    pub(crate) fn of_jump(hop: &str) -> Option<Self> {
        hop.strip_prefix(SCHEME).map_or_else(|| Self::from_address(hop), Self::from_uri)
    }

    fn with_user(&self, name: &str) -> String {
        self.user.as_ref().map_or_else(|| name.to_owned(), |user| format!("{user}@{name}"))
    }

    fn from_uri(address: &str) -> Option<Self> {
        let parsed = Self::from_address(address.strip_suffix('/').unwrap_or(address))?;
        let decoded = |user: String| {
            percent_encoding::percent_decode_str(&user).decode_utf8_lossy().into_owned()
        };
        let is_name = is_ipv6(&parsed.name) || !parsed.name.contains(['/', ':']);
        is_name.then(|| Self { user: parsed.user.map(decoded), ..parsed })
    }

    /// Reads `[USER@]HOST[:PORT]`.
    fn from_address(address: &str) -> Option<Self> {
        let (user, host) =
            address.rsplit_once('@').map_or((None, address), |(user, host)| (Some(user), host));
        let (host, port) = match host.rsplit_once(':') {
            Some((name, port)) if is_number(port) && !is_ipv6(host) => {
                (name, Some(text::number::<u16>(port).filter(|port| *port > 0)?))
            }
            _ => (host, None),
        };
        let in_brackets = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        // `ssh -G` puts an IPv4 address in brackets too.
        let name = in_brackets.filter(|name| is_ipv6(name) || is_ipv4(name)).unwrap_or(host);
        let is_word = |word: &str| !word.is_empty() && !word.starts_with('-');
        (is_word(name) && user.is_none_or(is_word) && !name.contains(['[', ']'])).then(|| Self {
            user: user.map(str::to_owned),
            name: name.to_owned(),
            port,
        })
    }
}

fn is_number(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_ipv4(name: &str) -> bool {
    name.parse::<Ipv4Addr>().is_ok()
}

fn is_ipv6(name: &str) -> bool {
    name.split_once('%').map_or(name, |(address, _zone)| address).parse::<Ipv6Addr>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_becomes_arguments_that_ssh_takes() {
        let table = [
            ("vm", "-- vm", "vm"),
            ("me@corp@vm", "-- me@corp@vm", "me@corp@vm"),
            ("ssh://me%40corp@vm:2222/", "-p 2222 -- me@corp@vm", "me@corp@vm"),
            ("ssh://ci@[::1]:2222", "-p 2222 -- ci@::1", "ci@[::1]"),
            ("fe80::1%eth0", "-- fe80::1%eth0", "[fe80::1%eth0]"),
            ("[fd00::22]", "-- fd00::22", "[fd00::22]"),
            ("i-12:us-east", "-- i-12:us-east", "i-12:us-east"),
        ];
        for (host, arguments, before_path) in table {
            let parsed = Destination::parse(host).unwrap();
            assert_eq!(
                [parsed.arguments().join(" "), parsed.before_path()],
                [arguments, before_path]
            );
        }
        let refused =
            "|-oX|a@-b|@a|a b|a*|vm:22|n[1-4]|[gpu]|ssh://|ssh://a:0|ssh://a:70000|ssh://a/b";
        let encoded = ["ssh://%2DoX@a", "ssh://%24%28b%29@a", "ssh://b%20c@a", "@b@a"];
        for host in refused.split('|').chain(encoded) {
            assert!(check_host(host).is_err(), "{host}");
        }
    }

    #[test]
    fn a_place_takes_the_same_forms_of_host() {
        let table = [
            ("jobs", None, "jobs"),
            ("./a:b", None, "./a:b"),
            ("ci@vm:a:b", Some("ci@vm"), "a:b"),
            ("vm:2024", Some("vm"), "2024"),
            ("ci@[::1]:jobs", Some("ci@[::1]"), "jobs"),
            ("ssh://ci@vm:22/data/a:b", Some("ssh://ci@vm:22"), "/data/a:b"),
            ("ssh://[::1]:22:jobs", Some("ssh://[::1]:22"), "jobs"),
            ("ssh://vm:jobs/a", Some("ssh://vm"), "jobs/a"),
            ("ssh://vm/~/jobs", Some("ssh://vm"), "~/jobs"),
            ("ssh://vm:22", Some("ssh://vm:22"), ""),
        ];
        for (place, host, path) in table {
            assert_eq!(Destination::split_place(place), (host, path));
        }
    }
}
