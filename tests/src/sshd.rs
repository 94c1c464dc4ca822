//! A real sshd on loopback, new enough to lock a client out. It needs an isolated test.

use std::path::PathBuf;
use std::process::Command;

use crate::{Sandbox, Start, command, eventually, guard, repo};

/// `one` and `two` are ports 2201 and 2202, and `inner` is `two` by way of `one`.
const CLIENT: &str = "Host one alias*\nPort 2201\nHost two inner\nPort 2202\nHost inner\nProxyJump one\nHost one two inner alias*\nHostName 127.0.0.1\nHost *\n";

pub struct Hosts {
    pub sandbox: Sandbox,
}

impl Default for Hosts {
    fn default() -> Self {
        assert!(crate::isolation::is_inside(), "sshd takes fixed ports: isolate the test");
        let hosts = Self { sandbox: Sandbox::default() };
        hosts.shell("for key in key host; do ssh-keygen -qt ed25519 -N '' -f $key; done; cp key.pub authorized");
        hosts.sandbox.write(
            "config",
            format!("{CLIENT}UserKnownHostsFile \"{}\"\n", hosts.path("known").display()),
        );
        hosts
    }
}

impl Hosts {
    pub fn path(&self, name: &str) -> PathBuf {
        self.sandbox.path(name)
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        command("bash")
            .args(["-ec", script])
            .current_dir(self.sandbox.root())
            .run()
            .expect_exit(0)
            .stdout
            .trim()
            .to_owned()
    }

    /// Each login is greeted by a banner and a chatty profile, and starts in the sandbox.
    /// That is also its home, because the real `.bashrc` may be slow or take a lock. Its PATH starts
    /// with the folder `remote`. The default key exchange would take most of a login's time.
    pub fn start(&self, port: u16) -> &Self {
        let root = self.sandbox.root().display();
        self.sandbox.write("banner", "Welcome\n");
        let settings = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey \"{root}/host\"\nAuthorizedKeysFile \"{root}/authorized\"\nPidFile \"{root}/pid{port}\"\n\
             KexAlgorithms curve25519-sha256\nStrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\nBanner \"{root}/banner\"\nLogLevel VERBOSE\n\
             SetEnv \"HOME={root}\"\nForceCommand cd '{root}'; PATH=$PWD/remote:$PATH; [ -e quiet ] || printf chatty; eval \"$SSH_ORIGINAL_COMMAND\"\n"
        );
        self.sandbox.write(&format!("sshd{port}"), settings);
        let sshd = repo().join(".tools/openssh/bin/sshd");
        self.shell(&format!(
            "rm -f pid{port}; '{}' -f \"$PWD/sshd{port}\" -E \"$PWD/log\"",
            sshd.display()
        ));
        eventually("sshd listens", || self.path(&format!("pid{port}")).exists());
        self
    }

    pub fn stop(&self, port: u16) {
        self.shell(&format!("kill $(cat pid{port}); while [ -e pid{port} ]; do sleep 0.02; done"));
    }

    /// Starts an agent that holds `count` keys of no use, and returns its socket.
    pub fn agent(&self, count: u32) -> PathBuf {
        self.shell(&format!(
            "ssh-agent -a \"$PWD/agent\" >/dev/null; for n in $(seq {count}); do \
             ssh-keygen -qt ed25519 -N '' -f other$n; SSH_AUTH_SOCK=agent ssh-add -q other$n; done"
        ));
        self.path("agent")
    }

    /// The key as a secret store may hand it over: with CRLF, and no last line break.
    pub fn key(&self) -> String {
        crate::read(self.path("key")).trim().replace('\n', "\r\n")
    }

    pub fn guard(&self, name: &str, words: &[&str]) -> Command {
        let mut command = guard(name);
        command
            .args(["--json", "--ssh-config=config"])
            .args(words)
            .current_dir(self.sandbox.root());
        command.env("CI_GUARDS_SSH_KEY", self.key());
        command
    }
}
