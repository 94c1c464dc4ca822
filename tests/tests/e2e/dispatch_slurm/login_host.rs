//! A real sshd in front of the cluster, with an account that the runner does not have.

use std::path::PathBuf;
use std::process::Command;

use ci_guards_tests::cluster::Cluster;
use ci_guards_tests::{Sandbox, eventually, read, repo};

use super::shell;

pub(super) const USER: &str = "on-cluster";

pub(super) struct LoginHost<'c> {
    cluster: &'c Cluster,
    /// The runner's PATH, which has no Slurm.
    programs: PathBuf,
}

impl<'c> LoginHost<'c> {
    /// Each session has `$FAR/bin` first on its PATH, and the pid of its sshd in `$CONNECTION`.
    pub(super) fn start(cluster: &'c Cluster) -> Self {
        let (root, conf) = (cluster.sandbox.root().display(), cluster.conf());
        let path = cluster.sandbox.path_variable();
        cluster.sandbox.write(
            "sshd_config",
            format!(
                "ListenAddress 127.0.0.1:2201\nHostKey \"{root}/host\"\nAuthorizedKeysFile \"{root}/key.pub\"\n\
                 PidFile \"{root}/sshd.pid\"\nStrictModes no\nPerSourcePenalties no\nMaxStartups 100\nMaxSessions 1\nAcceptEnv FAR\n\
                 SetEnv SLURM_CONF={}\nForceCommand printf chatty; export CONNECTION=$PPID PATH=\"${{FAR:+$FAR/bin:}}{}\"; eval \"$SSH_ORIGINAL_COMMAND\"\n",
                conf.display(),
                path.display(),
            ),
        );
        cluster.sandbox.write(
            "ssh_config",
            format!("Host login\nHostName 127.0.0.1\nPort 2201\nForwardAgent yes\nIdentityFile \"{root}/key\"\nUserKnownHostsFile \"{root}/known\"\n"),
        );
        // The test has a mount namespace of its own.
        let set_up = format!(
            "for key in key host; do ssh-keygen -qt ed25519 -N '' -f $key; done
             install -d -o 4711 -g 4711 home; chmod 755 . bin
             (cat /etc/passwd; echo \"{USER}:*:4711:4711::$PWD/home:/bin/sh\") >passwd; mount --bind passwd /etc/passwd
             (cat /etc/group; echo {USER}:x:4711:) >group; mount --bind group /etc/group
             '{}' -f \"$PWD/sshd_config\" -E \"$PWD/sshd.log\"",
            repo().join(".tools/openssh/bin/sshd").display()
        );
        cluster.sandbox.folder("bin");
        shell(cluster, &set_up);
        eventually("sshd listens", || cluster.sandbox.path("sshd.pid").exists());
        Self { cluster, programs: cluster.sandbox.only_programs(&["ssh"]) }
    }

    /// `words` are separated by spaces. The guard starts in `runner`.
    pub(super) fn guard(&self, name: &str, words: &str, runner: &Sandbox) -> Command {
        let mut command = ci_guards_tests::guard(name);
        command.args(words.split(' ')).args([
            "--json",
            &format!("--login={USER}@login"),
            "--ssh-config",
        ]);
        command
            .arg(self.cluster.sandbox.path("ssh_config"))
            .env("PATH", &self.programs)
            .current_dir(runner.root());
        command
    }

    pub(super) fn run(&self, flags: &str, script: &str, runner: &Sandbox) -> Command {
        let words = format!("run --name=far --time=5m --interval=0.5 {flags}");
        let mut command = self.guard(super::GUARD, words.trim(), runner);
        command.args(["--", "bash", "-ec", script]);
        command
    }

    pub(super) fn logins(&self) -> usize {
        read(self.cluster.sandbox.path("sshd.log")).matches("Accepted publickey").count()
    }

    /// Ends every session. New ones are still taken.
    pub(super) fn cut(&self) {
        self.signal_sessions("KILL");
    }

    /// Leaves every session open and silent, as a firewall does that drops its packets.
    pub(super) fn silence(&self) {
        self.signal_sessions("STOP");
    }

    fn signal_sessions(&self, signal: &str) {
        let sessions = r#"$(ps -o pid= --ppid "$(cat sshd.pid)")"#;
        let each = format!("kill -{signal} $(ps -o pid= --ppid $child) $child");
        shell(self.cluster, &format!("for child in {sessions}; do {each}; done"));
    }

    pub(super) fn stop(&self) {
        shell(self.cluster, "kill -STOP $(cat sshd.pid)");
        self.cut();
        shell(self.cluster, "kill -KILL $(cat sshd.pid)");
    }
}
