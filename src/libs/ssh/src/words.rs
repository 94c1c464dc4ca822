//! Reads ssh's own words: how far it got, and whether waiting can help.

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Local,
    Dns,
    Tcp,
    Handshake,
    Login,
    Check,
}

impl Stage {
    pub fn name(self) -> &'static str {
        ["local", "dns", "tcp", "handshake", "login", "check"][self as usize]
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    Wait,
    /// A new sshd locks out a client that retries this fast.
    Booting,
    KeyRefused,
    /// The reason for a report.
    Fatal(&'static str),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Trouble {
    pub stage: Stage,
    pub reading: Reading,
}

/// The first that fits wins, so a jump host's own error comes before its consequences.
const SIGNS: [(&[&str], Stage, Reading); 12] = [
    (
        &["REMOTE HOST IDENTIFICATION HAS CHANGED", "REVOKED HOST KEY"],
        Stage::Handshake,
        Reading::Fatal("host-key-changed"),
    ),
    (&["Host key verification failed"], Stage::Handshake, Reading::Fatal("host-key-unknown")),
    (
        &["Bad configuration option", "contains invalid characters", "Bad owner or permissions"],
        Stage::Local,
        Reading::Fatal("bad-ssh-settings"),
    ),
    (
        &["Unable to negotiate with", "administratively prohibited"],
        Stage::Handshake,
        Reading::Fatal("ssh-refused"),
    ),
    (&["Please login as the user"], Stage::Login, Reading::Fatal("wrong-user")),
    (&["System is booting up"], Stage::Login, Reading::Booting),
    (
        &["Permission denied (", "Too many authentication failures"],
        Stage::Login,
        Reading::KeyRefused,
    ),
    (&["Could not resolve hostname", "Name or service not known"], Stage::Dns, Reading::Wait),
    (&["connect to host", "open failed: connect failed"], Stage::Tcp, Reading::Wait),
    (&["banner exchange", "kex_exchange_identification"], Stage::Handshake, Reading::Wait),
    (&["Connection closed by", "Connection reset by"], Stage::Handshake, Reading::Wait),
    (&["stdio forwarding failed"], Stage::Tcp, Reading::Wait),
];

impl Trouble {
    /// `None` if `said` has none of ssh's words for a failed connection.
    pub fn of(said: &str) -> Option<Self> {
        let has_any = |signs: &[&str]| signs.iter().any(|sign| said.contains(sign));
        let (_, stage, reading) = SIGNS.iter().find(|(signs, ..)| has_any(signs))?;
        // These are only warnings, until no other key works.
        let is_key_unusable = *reading == Reading::KeyRefused
            && has_any(&["UNPROTECTED PRIVATE KEY", "Load key \"", "not accessible"]);
        Some(if is_key_unusable {
            Self { stage: Stage::Local, reading: Reading::Fatal("key-unusable") }
        } else {
            Self { stage: *stage, reading: *reading }
        })
    }
}

/// Whether a connection was lost after its command had begun.
pub fn was_cut_off(said: &str) -> bool {
    let lines = said.lines().filter(|line| !line.contains("kex_exchange_identification"));
    lines.into_iter().any(|line| {
        ["closed by remote host", "not responding", "Broken pipe", "Read from remote host"]
            .iter()
            .any(|sign| line.contains(sign))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_the_tests_sshd_does_not_say() {
        let reading = |said| Trouble::of(said).map(|trouble| trouble.reading);
        assert_eq!(
            reading("\"System is booting up.\"\nConnection closed by 10.0.0.1"),
            Some(Reading::Booting)
        );
        assert_eq!(
            reading("Please login as the user \"ubuntu\" rather than"),
            Some(Reading::Fatal("wrong-user"))
        );
        assert_eq!(reading("make: *** Error 1"), None);
        assert!(!was_cut_off("kex_exchange_identification: Connection closed by remote host"));
    }
}
