//! wait-ssh, against a real sshd.

use ci_guards_tests::act::Act;
use ci_guards_tests::azure::{Log, Task};
use ci_guards_tests::sshd::Hosts;
use ci_guards_tests::sweep::{require, sweep};
use ci_guards_tests::{Run, Sandbox, Start, command, guard, isolated, read};

const GUARD: &str = "wait-ssh";

fn on_hosts(test: impl FnOnce(&Hosts)) {
    isolated(|| test(&Hosts::default()));
}

fn wait(hosts: &Hosts, words: &[&str]) -> Run {
    hosts.guard(GUARD, words).run()
}

#[test]
fn waits_for_a_late_sshd_behind_a_late_jump_host() {
    on_hosts(|hosts| {
        let running = hosts.guard(GUARD, &["inner", "one"]).start();
        running.await_text("one: tcp");
        hosts.start(2201);
        running.await_text("one is ready (1 of 2)");
        hosts.start(2202);
        running.finish().expect_result(0, "ready");
    });
}

#[test]
fn names_each_missing_host_and_how_far_it_got() {
    on_hosts(|hosts| {
        let _silent = std::net::TcpListener::bind("127.0.0.1:2202").unwrap();
        hosts.start(2201).sandbox.write(
            "hosts",
            "\u{feff}# all\r\none\r\n\r\ntwo # silent\r\nssh://127.0.0.1:2203\r\nnowhere.invalid",
        );
        let run =
            wait(hosts, &["--hosts-file=hosts", "--timeout=2", "--ssh-option=ConnectTimeout=1"]);
        run.expect_result(4, "unreachable").expect_within(2).expect_text("Connection refused");
        run.expect_text(
            "not ready: two (handshake), ssh://127.0.0.1:2203 (tcp), nowhere.invalid (dns)",
        );
        hosts.sandbox.write("hosts", "# none\n");
        wait(hosts, &["--hosts-file=hosts"]).expect_result(3, "no-host");
        wait(hosts, &["--hosts-file=missing"]).expect_exit(4);
        wait(hosts, &["one; true"]).expect_exit(2);
        wait(hosts, &["one", "--ssh-option=Nonsense=1"]).expect_exit(2).expect_text("nonsense");
    });
}

#[test]
fn a_refused_key_is_retried_too_slowly_for_a_lock_out() {
    on_hosts(|hosts| {
        hosts.start(2201).sandbox.write("authorized", "");
        let running =
            hosts.guard(GUARD, &["alias1", "alias2", "alias3", "alias4", "alias5"]).start();
        ci_guards_tests::eventually("four logins were refused", || {
            read(hosts.path("log")).matches("Failed publickey").count() >= 4
        });
        hosts.shell("cp key.pub authorized");
        running.finish().expect_exit(0);
        assert!(!read(hosts.path("log")).contains("drop connection"));

        hosts.sandbox.write("authorized", "");
        wait(hosts, &["one", "--timeout=1"]).expect_result(1, "key-refused");
        hosts
            .guard(GUARD, &["one"])
            .env("CI_GUARDS_SSH_KEY", "not a key")
            .run()
            .expect_result(1, "key-unusable");
        // This sshd does lock out a client that hurries.
        hosts.shell("for _ in 1 2 3 4 5 6; do ssh -F config -i key -o BatchMode=yes one true || :; done; grep -q 'drop connection' log");
    });
}

#[test]
fn a_changed_host_key_fails_at_once_whatever_the_settings() {
    on_hosts(|hosts| {
        hosts.start(2201).start(2202);
        wait(hosts, &["one", "--ssh-option=StrictHostKeyChecking=yes"])
            .expect_result(1, "host-key-unknown");
        let known = format!("[127.0.0.1]:2201 {}", read(hosts.path("host.pub")));
        hosts
            .guard(GUARD, &["one", "--ssh-option=StrictHostKeyChecking=yes"])
            .env("CI_GUARDS_SSH_KNOWN_HOSTS", known)
            .run()
            .expect_exit(0);
        wait(hosts, &["inner", "--ssh-option=StrictHostKeyChecking=ask"]).expect_exit(0);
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
fn many_hosts_on_one_sshd_stay_below_its_limit() {
    on_hosts(|hosts| {
        let names: Vec<_> = (0..25).map(|n| format!("alias{n}")).collect();
        let mut command = hosts
            .start(2201)
            .guard(GUARD, &["--check=touch in.$$; ls in.* | wc -l >>counts; sleep 0.3; rm in.$$"]);
        command.args(names).run().expect_exit(0);
        assert!((2..10).contains(&hosts.shell("sort -n counts | tail -1").parse::<u32>().unwrap()));
    });
}

#[test]
fn a_reboot_is_sent_once_and_needs_a_new_boot_id() {
    on_hosts(|hosts| {
        hosts.start(2201).sandbox.write("boot", "old\n");
        let reboot = |script: &str, timeout| {
            hosts.guard(
                GUARD,
                &["one", "--boot-id-file=boot", timeout, &format!("--reboot={script}")],
            )
        };
        reboot("true", "--timeout=6").run().expect_result(1, "not-rebooted");
        reboot("echo no sudo; exit 7", "--timeout=1m")
            .run()
            .expect_result(1, "reboot-failed")
            .expect_text("no sudo");
        let running =
            reboot("echo >>sent; kill $(cat pid2201); pkill -KILL -x sshd-session", "--timeout=1m")
                .start();
        running.await_text("one: tcp");
        hosts.start(2201);
        running.await_text("old boot id");
        hosts.sandbox.write("boot", "new\n");
        running.finish().expect_exit(0);
        assert_eq!(read(hosts.path("sent")), "\n");
    });
}

#[test]
fn a_host_must_be_usable_and_stay_up() {
    on_hosts(|hosts| {
        hosts
            .start(2201)
            .sandbox
            .script("remote/nvidia-smi", r"printf 'GPU 0: a\n  MIG 1g\nGPU 1: b\n'");
        wait(hosts, &["one", "--gpus=2", "--stable=1", "--check=[ -e seen ] || ! touch seen"])
            .expect_exit(0);
        wait(hosts, &["one", "--gpus=3", "--timeout=2"])
            .expect_result(1, "check-failed")
            .expect_text("2 of 3 GPUs");
        wait(
            hosts,
            &["one", "--stable=1", "--timeout=4", "--boot-id-file=/proc/sys/kernel/random/uuid"],
        )
        .expect_result(1, "not-stable");
    });
}

#[test]
fn the_command_gets_the_keys_and_is_repeated_only_where_that_is_safe() {
    on_hosts(|hosts| {
        hosts.start(2201).start(2202).shell("touch quiet; echo x >'a file'");
        wait(hosts, &["one", "inner", "--", "rsync", "a file", "{}:copy-{}"]).expect_exit(0);
        wait(hosts, &["one", "--", "sh", "-c", "env; scp -O 'a file' one:by-scp"])
            .expect_exit(0)
            .expect_no_text("PRIVATE KEY");
        hosts.shell("cmp copy-one copy-inner; cmp by-scp copy-one");

        let tries = |flags: &[&str], script: &str| {
            let run = wait(
                hosts,
                &[
                    &["one"],
                    flags,
                    &[
                        "--",
                        "sh",
                        "-c",
                        &format!("echo >>tries; [ $(wc -l <tries) = 2 ] || {script}"),
                    ],
                ]
                .concat(),
            );
            (run.code, hosts.shell("wc -l <tries; rm tries"))
        };
        let cut_off = "ssh one 'pkill -KILL -x sshd-session'";
        assert_eq!(tries(&[], "ssh -p 2203 one true"), (0, "2".to_owned()));
        assert_eq!(tries(&[], "ssh one exit 255"), (1, "1".to_owned()));
        assert_eq!(tries(&[], cut_off), (1, "1".to_owned()));
        assert_eq!(tries(&["--repeat"], cut_off), (0, "2".to_owned()));
        hosts.sandbox.script(
            "remote/dies-once",
            r#"mkdir died 2>/dev/null && pkill -KILL -x sshd-session; rsync "$@""#,
        );
        hosts.sandbox.script("remote/ends-once", r#"mkdir ended 2>/dev/null || rsync "$@""#);
        for remote in ["--rsync-path=dies-once", "--rsync-path=ends-once"] {
            wait(hosts, &["one", "--", "rsync", remote, "a file", "one:again"])
                .expect_exit(0)
                .expect_text("trying again");
        }
    });
}

#[test]
fn no_fault_makes_a_host_ready_or_a_folder_empty() {
    on_hosts(|hosts| {
        hosts.start(2201).sandbox.write("jobs/a/run.log", "Segmentation fault\n");
        wait(hosts, &["one"]).expect_exit(0);
        for (guard, words) in
            [(GUARD, &["one", "--check=false"][..]), ("inspect-jobs", &["one:jobs"])]
        {
            // wait-ssh asks until its deadline, so only its first calls are certain.
            let scenario = |case: &ci_guards_tests::sweep::Case| {
                let run = case.inject(hosts.guard(guard, words).arg("--timeout=3")).run();
                require(
                    [1, 4].contains(&run.expect_within(3).code),
                    "a fault is never a pass",
                    &run,
                )
            };
            if guard == GUARD {
                ci_guards_tests::sweep::sweep_first(2, &["ssh"], scenario)
            } else {
                sweep(&["ssh"], scenario)
            }
        }
    });
}

#[test]
fn both_guards_run_as_actions_and_tasks() {
    on_hosts(|hosts| {
        let config = hosts.start(2201).path("config").display().to_string();
        let act = Act::default();
        let mut act = act.workflow("ssh.yml");
        act.args([
            "workflow_dispatch",
            &format!("--env=CONFIG={config}"),
            &format!("--env=CI_GUARDS_SSH_KEY={}", hosts.key()),
        ]);
        act.run().expect_exit(0).expect_text("| seen one confirmed-empty");

        let outputs = |name, guard, input, code| {
            let (task, mut node) = (Task::staged(name, guard), command("node"));
            let run = task
                .apply(node.env("CI_GUARDS_SSH_KEY", hosts.key()), &[("sshConfig", &config), input])
                .run();
            Log::of(run.expect_exit(code)).outputs
        };
        assert_eq!(outputs("WaitSsh", GUARD, ("hosts", "one\nalias2"), 0)["ready"], "one alias2");
        assert_eq!(outputs("WaitSsh", GUARD, ("hosts", ""), 3)["state"], "confirmed-empty");
        hosts.sandbox.write("jobs/a/run.log", "##vso[task.complete] Segmentation fault\n");
        assert_eq!(
            outputs("InspectJobs", "inspect-jobs", ("folder", "one:jobs"), 1)["failed"],
            "1"
        );
    });
}

/// An `ssh` that runs its script here, after `before`. It needs no sshd, and so takes a moment.
fn without_a_server(before: &str, words: &[&str]) -> Run {
    let sandbox = Sandbox::default();
    let ssh = format!(
        r#"[[ " $* " != *" -G "* ]] || PATH=${{PATH#*:}} exec ssh "$@"; {before}; LOGIN=$$ exec sh -s"#
    );
    sandbox.script("bin/ssh", &ssh);
    sandbox.write("boot", "old\n");
    let mut command = guard(GUARD);
    command.args(["--json", "--boot-id-file=boot", "--timeout=2"]).args(words);
    command.current_dir(sandbox.root()).env("PATH", sandbox.path_variable()).run()
}

#[test]
fn each_way_of_not_being_ready_is_red() {
    let refused = "echo 'ssh: connect to host a port 22: Connection refused' >&2; exit 255";
    let only_b = format!(r#"[[ " $* " != *" b "* ]] || {{ {refused}; }}"#);
    let unknown = "{ echo 'Host key verification failed.' >&2; exit 255; }";
    let unknown_later = format!("mkdir once 2>&- || {unknown}");
    let unknown_and_b = format!("{only_b}; {unknown}");
    let table: [(&str, &[&str], i32, &str); 17] = [
        (&unknown_later, &["a", "--reboot=true"], 1, "host-key-unknown"),
        (&unknown_and_b, &["a", "b"], 1, "host-key-unknown"),
        (":", &["a", "--gpus=0"], 0, "ready"),
        (":", &["a", "--reboot=echo new >boot"], 0, "ready"),
        (":", &["a", "--reboot=echo new >boot; kill -KILL $LOGIN"], 0, "ready"),
        (":", &["a", "--", "false"], 1, "command-failed"),
        (":", &["a", "--check=false", "--", "true"], 1, "check-failed"),
        (":", &["a", "--stable=1m"], 1, "not-stable"),
        ("echo $RANDOM$$ >boot", &["a", "--stable=0.2"], 1, "not-stable"),
        (":", &["a", "--reboot=true"], 1, "not-rebooted"),
        (":", &["a", "--reboot=rm boot"], 1, "not-rebooted"),
        (":", &["a", "--reboot=echo new >boot; exit 7"], 1, "reboot-failed"),
        ("rm -f boot", &["a", "--reboot=true"], 1, "no-boot-id"),
        (":", &["a", "--check=kill -KILL $LOGIN"], 4, "unreachable"),
        (refused, &["a", "--", "true"], 4, "unreachable"),
        (&only_b, &["a", "b"], 4, "unreachable"),
        (&only_b, &["b", "a", "--check=false"], 4, "unreachable"),
    ];
    std::thread::scope(|scope| {
        for (before, words, code, reason) in table {
            scope.spawn(move || {
                without_a_server(before, words).expect_result(code, reason);
            });
        }
    });
}

#[test]
fn the_commands_exit_code_is_reported_and_not_passed_on() {
    for (script, ours, its) in [("true", 0, 0), ("[ {} = a ] || exit 3", 1, 3)] {
        let run = without_a_server(":", &["a", "b", "--", "sh", "-c", script]);
        assert_eq!(run.expect_exit(ours).json()["exit_code"], its);
    }
}

#[test]
fn a_host_whose_settings_cannot_be_read_stops_the_others_and_no_host_is_rebooted() {
    let sandbox = Sandbox::default();
    let ssh = r#"[[ " $* " != *" -G -- b "* ]] || { sleep 0.5; echo 'no settings' >&2; exit 1; }
        [[ " $* " != *" -G "* ]] || PATH=${PATH#*:} exec ssh "$@"
        exec sh -s"#;
    sandbox.script("bin/ssh", ssh);
    for flag in ["--check=true", "--check=false", "--reboot=touch rebooted"] {
        let mut command = guard(GUARD);
        command.args(["a", "b", "--timeout=1h", flag, "--", "touch", "ran"]);
        command.current_dir(sandbox.root()).env("PATH", sandbox.path_variable());
        command.run().expect_exit(4).expect_text("no settings");
    }
    assert!(!sandbox.path("rebooted").exists() && !sandbox.path("ran").exists());
}
