//! Keys and ssh's settings.

use ci_guards_tests::{Start, guard, read};

use super::{GUARD, on_hosts, wait};

#[test]
fn a_refused_key_is_retried_too_slowly_for_a_lock_out() {
    on_hosts(|hosts| {
        hosts.start(2201).sandbox.write("authorized", "");
        let running =
            hosts.guard(GUARD, &["alias1", "alias2", "alias3", "alias4", "alias5"]).start();
        ci_guards_tests::eventually("two logins were refused", || {
            read(hosts.path("log")).matches("Failed publickey").count() >= 2
        });
        hosts.shell("cp key.pub authorized");
        running.finish().expect_exit(0);
        assert!(!read(hosts.path("log")).contains("drop connection"));

        hosts.sandbox.write("authorized", "");
        wait(hosts, &["one", "--timeout=3"]).expect_result(1, "key-refused");
        // This sshd does lock out a client that hurries.
        hosts.shell("for _ in 1 2 3 4 5 6; do ssh -F config -i key -o BatchMode=yes one true || :; done; grep -q 'drop connection' log");
    });
}

#[test]
fn the_given_key_is_offered_behind_a_full_agent_and_the_agent_still_serves() {
    on_hosts(|hosts| {
        let agent = hosts.start(2201).start(2202).agent(7);
        let run =
            |name, words: &[&str]| hosts.guard(name, words).env("SSH_AUTH_SOCK", &agent).run();
        run(GUARD, &["inner", "--timeout=5m", "--", "ssh", "inner", "mkdir jobs"]).expect_exit(0);
        run("inspect-jobs", &["one:jobs"]).expect_exit(3);
        assert_eq!(read(hosts.path("log")).matches("maximum authentication attempts").count(), 3);

        hosts.shell("cp other2.pub authorized");
        run(GUARD, &["two"]).expect_exit(0);
    });
}

#[test]
fn an_unusable_key_ends_the_wait_only_if_there_is_no_other() {
    on_hosts(|hosts| {
        hosts.start(2201).start(2202).shell(
            ": >authorized; ssh-keygen -qt ecdsa -m PEM -N '' -f open; rm open.pub; chmod 644 open
             ssh-keygen -qt ed25519 -N secret -f locked",
        );
        let with_open_key = |host| hosts.guard(GUARD, &[host, "--ssh-option=IdentityFile=open"]);
        let running = with_open_key("one").start();
        running.await_text("one: login");

        with_open_key("two").env_remove("CI_GUARDS_SSH_KEY").run().expect_result(1, "key-unusable");
        for (key, cause) in
            [("not a key".to_owned(), "Load key"), (read(hosts.path("locked")), "passphrase")]
        {
            let run = hosts.guard(GUARD, &["two"]).env("CI_GUARDS_SSH_KEY", key).run();
            run.expect_result(1, "key-unusable").expect_text(cause);
        }
        hosts.shell("cp key.pub authorized");
        running.finish().expect_exit(0);
    });
}

#[test]
fn the_settings_may_be_any_file_that_ssh_takes() {
    on_hosts(|hosts| {
        hosts.start(2201).shell(
            r#"odd='a [b] "%h*'; (cat config; printf 'StdinNull yes\nSessionType none\n') >"$odd"
               chown 1001 "$odd"; chmod 666 "$odd"
               mkfifo pipe; (cat config >pipe) >/dev/null 2>&1 &
               printf '\nNonsense 1\n' >bad"#,
        );
        let known =
            format!("--ssh-option=UserKnownHostsFile \"{}\"", hosts.path("known").display());
        let run = |config: &str, host: &str| {
            let mut command = guard(GUARD);
            command.args(["--ssh-config", config, host, &known]).current_dir(hosts.sandbox.root());
            command.env("CI_GUARDS_SSH_KEY", hosts.key()).run()
        };
        run("pipe", "one").expect_exit(0);
        run("a [b] \"%h*", "one").expect_exit(0);
        for nothing in ["none", "/dev/null"] {
            run(nothing, "ssh://root@127.0.0.1:2201").expect_exit(0);
        }
        run("bad", "one").expect_exit(2).expect_text("bad: line 2");
        run("missing", "one").expect_exit(2).expect_text("No such file");
    });
}
