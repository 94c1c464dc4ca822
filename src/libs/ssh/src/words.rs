//! Reads ssh's stderr: how far it got, and whether waiting can help.

pub(crate) const TOO_MANY_KEYS: &str = "Too many authentication failures";
/// Makes ssh say when the host has let it in. It does not reach a jump host.
pub(crate) const LOG_THE_LOGIN: &str = "-oLogLevel=VERBOSE";

/// The steps of a login, in order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Work on this machine, before any connection.
    Local,
    /// Resolving the host's name.
    Dns,
    /// Opening the TCP connection.
    Tcp,
    /// The SSH handshake, with the host key check.
    Handshake,
    /// Authentication, and the start of the shell.
    Login,
    /// The checks that run on the host.
    Check,
}

impl Stage {
    /// The word for it in a report.
    pub fn name(self) -> &'static str {
        ["local", "dns", "tcp", "handshake", "login", "check"][self as usize]
    }
}

/// What to do about a failed login.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    /// No login was tried, so a retry costs nothing.
    Wait,
    /// The server takes no logins yet. It locks out a client that retries quickly.
    Booting,
    /// The key may still be installed. Retry as slowly as for `Booting`.
    KeyRefused,
    /// Waiting cannot help. It holds the reason for a report.
    Fatal(&'static str),
}

/// Where a login failed, and what that means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Trouble {
    /// The step that failed.
    pub stage: Stage,
    /// Whether and how to retry.
    pub reading: Reading,
}

/// The first that fits wins, so a jump host's own error comes before its consequences.
const SIGNS: [(&[&str], Stage, Reading); 12] = [
    (
        &["REMOTE HOST IDENTIFICATION HAS CHANGED", "REVOKED HOST KEY", "revoked by file"],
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
        &["Unable to negotiate with", "administratively prohibited", "Bad server host key"],
        Stage::Handshake,
        Reading::Fatal("ssh-refused"),
    ),
    (&["Please login as the user"], Stage::Login, Reading::Fatal("wrong-user")),
    (&["System is booting up"], Stage::Login, Reading::Booting),
    (&["Permission denied (", TOO_MANY_KEYS], Stage::Login, Reading::KeyRefused),
    (&["Could not resolve hostname", "Name or service not known"], Stage::Dns, Reading::Wait),
    (&["connect to host", "open failed: connect failed"], Stage::Tcp, Reading::Wait),
    (&["banner exchange", "kex_exchange_identification"], Stage::Handshake, Reading::Wait),
    (&["Connection closed by", "Connection reset by"], Stage::Handshake, Reading::Wait),
    (&["stdio forwarding failed"], Stage::Tcp, Reading::Wait),
];

impl Trouble {
    /// `None` if `said` has none of ssh's messages for a failed connection.
    pub fn of(said: &str) -> Option<Self> {
        let has_any = |signs: &[&str]| signs.iter().any(|sign| said.contains(sign));
        let (_, stage, reading) = SIGNS.iter().find(|(signs, ..)| has_any(signs))?;
        Some(Self { stage: *stage, reading: *reading })
    }
}

/// Whether an ssh with [`LOG_THE_LOGIN`] failed before it could have sent a command.
pub(crate) fn proves_no_login(stderr: &str) -> bool {
    Trouble::of(stderr).is_some() && !stderr.contains("Authenticated to ")
}

/// The key files that ssh could not load. It only warns about each, and tries the next.
pub(crate) fn unusable_keys(stderr: &str) -> impl Iterator<Item = &str> {
    stderr.lines().filter_map(|line| {
        let between = |start, end| Some(line.strip_prefix(start)?.rsplit_once(end)?.0);
        between("Load key \"", "\": ").or_else(|| between("no such identity: ", ": "))
    })
}

/// Whether a line has the first text of a pair and then the second. A message of ssh's may begin
/// inside a line that the command left unfinished.
fn has_line(said: &str, forms: &[(&str, &str)]) -> bool {
    let fits = |line: &str, (first, second): &(&str, &str)| {
        line.split_once(first).is_some_and(|(_, rest)| rest.contains(second))
    };
    said.lines().any(|line| forms.iter().any(|form| fits(line, form)))
}

/// Whether output that also holds a command's own lines shows that ssh could not connect, for a
/// cause that may be transient.
pub fn failed_to_connect(said: &str) -> bool {
    let forms = [
        ("ssh: connect to host ", " port "),
        ("ssh: Could not resolve hostname ", ":"),
        ("kex_exchange_identification: ", ""),
        ("ssh_exchange_identification: ", ""),
        ("banner exchange: ", ""),
        ("Connection timed out during banner exchange", ""),
        ("Connection closed by ", " port "),
        ("Connection reset by ", " port "),
        ("stdio forwarding failed", ""),
    ];
    has_line(said, &forms) && Trouble::of(said).is_some_and(|is| is.reading == Reading::Wait)
}

/// Whether a connection was lost after its command had begun.
pub fn was_cut_off(said: &str) -> bool {
    let forms = [
        ("Connection to ", " closed by remote host"),
        ("Timeout, server ", " not responding"),
        ("Read from remote host ", ": "),
        ("client_loop: ", "Broken pipe"),
        ("packet_write_wait: ", "Broken pipe"),
    ];
    has_line(said, &forms)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_the_tests_sshd_does_not_say() {
        let table = [
            ("\"System is booting up.\"\nConnection closed by 10.0.0.1", Some(Reading::Booting)),
            ("Please login as the user \"ubuntu\" rather than", Some(Reading::Fatal("wrong-user"))),
            (
                "Host key ED25519 x revoked by file y\r\nHost key verification failed.",
                Some(Reading::Fatal("host-key-changed")),
            ),
            ("make: *** Error 1", None),
        ];
        for (said, expected) in table {
            assert_eq!(Trouble::of(said).map(|trouble| trouble.reading), expected, "{said}");
        }
    }

    #[test]
    fn only_a_failure_before_the_login_proves_that_nothing_ran() {
        let table = [
            ("ssh: connect to host a port 22: Connection refused", true),
            ("Connection closed by 10.0.0.1 port 22", true),
            ("Authenticated to a.\r\nConnection reset by 10.0.0.1 port 22", false),
            ("System is booting up.\nAuthenticated to a.", false),
            ("Timeout, server a not responding.", false),
            ("", false),
        ];
        for (said, expected) in table {
            assert_eq!(proves_no_login(said), expected, "{said}");
        }
    }

    #[test]
    fn a_commands_own_network_errors_are_not_sshs() {
        let table = [
            ("ssh: connect to host a port 22: Connection refused\r\n", [true, false]),
            ("kex_exchange_identification: Connection closed by remote host", [true, false]),
            (
                "a: Permission denied (publickey).\nConnection closed by UNKNOWN port 65535",
                [false; 2],
            ),
            ("50%Connection to a closed by remote host.\r\n", [false, true]),
            ("client_loop: send disconnect: Broken pipe", [false, true]),
            ("ConnectionResetError: [Errno 104] Connection reset by peer", [false; 2]),
            ("Connection reset by peer", [false; 2]),
            ("curl: (6) Could not resolve hostname", [false; 2]),
            ("BrokenPipeError: [Errno 32] Broken pipe\nthe server is not responding", [false; 2]),
        ];
        for (said, expected) in table {
            assert_eq!([failed_to_connect(said), was_cut_off(said)], expected, "{said}");
        }
    }
}
