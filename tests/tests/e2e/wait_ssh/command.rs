//! The command after `--`.

use ci_guards_tests::{Sandbox, Start, eventually, isolated, read};
use rustix::process::Signal;

use super::{on_hosts, wait, with_stand_in, without_a_server};

#[test]
fn it_gets_the_keys_and_the_hosts_port() {
    on_hosts(|hosts| {
        hosts.start(2201).start(2202).shell("touch quiet; echo x >'a file'");
        wait(hosts, &["one", "inner", "--", "rsync", "a file", "{}:copy-{}"]).expect_exit(0);
        wait(hosts, &["one", "--", "sh", "-c", "env; scp -O 'a file' one:by-scp"])
            .expect_exit(0)
            .expect_no_text("PRIVATE KEY");
        let script = "scp -O 'a file' {}:by-port; ssh {} cp by-port again";
        wait(hosts, &["ssh://root@127.0.0.1:2202", "--", "sh", "-ec", script]).expect_exit(0);
        hosts.shell("for copy in copy-one copy-inner by-scp again; do cmp 'a file' $copy; done");

        let tunnel = "ssh -fN -L 2299:127.0.0.1:2202 one; read -r hello </dev/tcp/127.0.0.1/2299; echo $hello";
        wait(hosts, &["one", "--", "bash", "-ec", tunnel]).expect_exit(0).expect_text("SSH-2.0");
    });
}

#[test]
fn it_is_repeated_only_after_a_failure_of_its_own_connection() {
    on_hosts(|hosts| {
        hosts.start(2201).shell("touch quiet; echo x >'a file'");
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
        assert_eq!(tries(&[], "scp -P 2203 config one:"), (0, "2".to_owned()));
        // The ssh that fails is the remote command's own.
        assert_eq!(tries(&[], "ssh one ssh -p 2203 127.0.0.1"), (1, "1".to_owned()));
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
fn its_exit_code_is_reported_and_not_passed_on() {
    for (script, ours, its) in
        [("true", 0, 0), ("[ {} = a ] || exit 3", 1, 3), ("kill $$ # {}", 1, 143)]
    {
        let run = without_a_server(":", &["a", "b", "--", "sh", "-c", script]);
        assert_eq!(run.expect_exit(ours).json()["exit_code"], its);
    }
    without_a_server(":", &["a", "--", "no-such-program", "{}"])
        .expect_result(4, "command-missing");
}

#[test]
fn each_host_may_print_much_and_leave_a_child() {
    isolated(|| {
        let sandbox = Sandbox::default();
        let script = "(until [ -e go ]; do sleep 0.05; done; echo late && touch {}.wrote) & [ {} != n3 ] || head -c 9000000 /dev/zero >&2; printf 'end of {}'";
        let run = with_stand_in(&sandbox, ":", &["n[1-10]", "--", "sh", "-c", script]).run();
        run.expect_exit(0).expect_text("n10:\nend of n10\n").expect_text("\0end of n3\n");
        assert_eq!(run.stderr.matches('\0').count(), 9_000_000);
        sandbox.write("go", "");
        eventually("the child writes after the guard has gone", || {
            sandbox.path("n3.wrote").exists()
        });
    });
}

#[test]
fn a_cancel_lets_it_clean_up_and_ends_its_whole_tree() {
    isolated(|| {
        let sandbox = Sandbox::default();
        let script = "trap 'sleep 0.2; echo {} cleaned up; exit 1' INT
            setsid sleep 600 & echo $! >{}.pid; touch {}.started; wait";
        let running = with_stand_in(&sandbox, ":", &["n[1-9]", "--", "sh", "-c", script]).start();
        let started =
            || (1..=9).filter(|n| sandbox.path(&format!("n{n}.started")).exists()).count();
        eventually("eight commands run", || started() == 8);
        running.signal(Signal::INT);
        running.finish().expect_exit(130).expect_text("n1 cleaned up");
        assert_eq!(started(), 8);
        let child = format!("/proc/{}", read(sandbox.path("n1.pid")).trim());
        assert!(!std::path::Path::new(&child).exists());
    });
}
