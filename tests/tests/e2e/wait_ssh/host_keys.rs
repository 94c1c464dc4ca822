//! Which host keys are accepted.

use ci_guards_tests::{Start, read};

use super::{GUARD, on_hosts, wait};

const PINS: &str = "CI_GUARDS_SSH_KNOWN_HOSTS";

#[test]
fn the_guard_is_never_looser_than_the_users_settings() {
    on_hosts(|hosts| {
        hosts.start(2201).start(2202);
        let config = read(hosts.path("config"));
        for strict in [
            "StrictHostKeyChecking yes",
            "StrictHostKeyChecking ask",
            "Match final all\nStrictHostKeyChecking ask",
            "CanonicalizeHostname yes\nHost 127.0.0.1\nStrictHostKeyChecking yes",
        ] {
            hosts.sandbox.write("config", format!("{config}{strict}\n"));
            wait(hosts, &["one"]).expect_result(1, "host-key-unknown");
        }
        // With no setting, a new host is accepted.
        hosts.sandbox.write("config", format!("{config}Match final all\nCompression no\n"));
        let tunnels = "ssh -G one | grep clearallforwardings";
        wait(hosts, &["inner", "--ssh-option=ClearAllForwardings=yes", "--", "sh", "-c", tunnels])
            .expect_exit(0)
            .expect_text("clearallforwardings yes");

        hosts.stop(2201);
        hosts.shell("rm host; ssh-keygen -qt ed25519 -N '' -f host");
        hosts.start(2201);
        for host in ["one", "inner"] {
            wait(hosts, &[host, "nowhere.invalid", "--ssh-option=StrictHostKeyChecking=no"])
                .expect_result(1, "host-key-changed");
        }
    });
}

#[test]
fn only_pinned_keys_are_accepted() {
    on_hosts(|hosts| {
        hosts.start(2201).start(2202).shell(
            r#"echo "* $(cat host.pub)" | tee known >global
               printf '%s\n' "GlobalKnownHostsFile \"$PWD/global\"" 'KnownHostsCommand /bin/cat global' \
                 'NoHostAuthenticationForLocalhost yes' 'StrictHostKeyChecking no' >>config"#,
        );
        let key = read(hosts.path("host.pub"));
        let pinned = |name, ports: &[u16], words: &[&str]| {
            let line = |port| format!("# sshd\r\n  [127.0.0.1]:{port} {}\r\n", key.trim());
            hosts.guard(name, words).env(PINS, ports.iter().map(line).collect::<String>()).run()
        };
        pinned(GUARD, &[2201, 2202], &["inner", "--", "ssh", "inner", "true"]).expect_exit(0);
        let proxy = "--ssh-option=ProxyCommand=ssh -F config -i key -W %h:%p one";
        pinned(GUARD, &[2201, 2202], &["two", proxy]).expect_exit(0);
        for words in
            [&["one", "--ssh-option=StrictHostKeyChecking=no"][..], &["inner"], &["two", proxy]]
        {
            pinned(GUARD, &[2202], words).expect_result(1, "host-key-unknown");
        }
        pinned("inspect-jobs", &[2202], &["one:."]).expect_exit(4).expect_text("Host key verif");
        for (name, place) in [(GUARD, "one"), ("inspect-jobs", "one:.")] {
            pinned(name, &[], &[place]).expect_exit(2).expect_text("HOST KEY-TYPE KEY");
        }

        let script = "ssh -o StrictHostKeyChecking=no -o UserKnownHostsFile=known one touch reached
            scp -O -F config -i key config one:reached
            ssh -F config -i key inner touch reached
            ssh -S socket two touch reached";
        let run = pinned(GUARD, &[2202], &["two", "--", "sh", "-c", script]);
        run.expect_text("for ssh -F with a jump host").expect_text("for ssh -S");
        assert!(!hosts.path("reached").exists());

        hosts.sandbox.write("known", format!("@revoked * {key}"));
        pinned(GUARD, &[2202], &["two"]).expect_result(1, "host-key-changed");
    });
}
