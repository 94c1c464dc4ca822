//! `--login`.

use ci_guards_tests::http::Server;
use ci_guards_tests::{Sandbox, Start, bin_dir, command, eventually, read};
use rustix::process::Signal;
use serde_json::json;

use super::login_host::{LoginHost, USER};
use super::{GUARD, github_job, on_cluster, orphans, reserve, shell};

#[test]
fn files_go_out_and_results_come_back_over_one_login() {
    on_cluster("", |cluster| {
        let (host, runner) = (LoginHost::start(cluster), Sandbox::default());
        for name in ["src/it's.txt", ".git/config", "src/module/.git", "src/.env"] {
            runner.write(name, "text");
        }
        cluster.wrap("sbatch", r#"ps -eo args >"$HOME/processes"; real "$@""#);
        let script = r#"echo "as $(id -un) in $(stat -c %a ..) with $WANTED ${OTHER-nothing} ${SSH_AUTH_SOCK-no agent}"; find . -type f
            mkdir -p out/.git; echo passed >'out/a b.xml'; echo hook >out/.git/hook.xml
            ln -s /etc linked; mkdir -p cache/module; chmod 0 cache/module; chmod 500 cache; exit 1"#;
        let mut run = host.run("--send=. --fetch=**/*.xml --fetch=linked/passwd --fetch=out --export=WANTED,ALL --shared-dir=~/ci", script, &runner);
        let run = run.envs([("WANTED", "se cret"), ("OTHER", "private")]).run();
        run.expect_result(1, "command-failed")
            .expect_text(&format!(
                "as {USER} in 700 with se cret nothing no agent\n./src/it's.txt\nwarning"
            ))
            .expect_text("--export ALL passes nothing")
            .expect_text("--fetch linked/passwd matches no file that the job wrote\nfetched 1 file")
            .expect_text("--send left out src/.env: ");
        let fetched =
            command("find").args(["out", "linked"]).current_dir(runner.root()).run().stdout;
        assert_eq!(
            (&*fetched, &*read(runner.path("out/a b.xml"))),
            ("out\nout/a b.xml\n", "passed\n")
        );
        assert_eq!((host.logins(), &*shell(cluster, "ls -A home/ci")), (1, ""));
        assert!(!read(cluster.sandbox.path("home/processes")).contains("se cret"));

        runner.script("job.sh", "#SBATCH -t 5 -o job-%j.out\ncat; gate-tier --version");
        let mut script = host.guard(GUARD, "run --script=job.sh", &runner);
        script
            .env("PATH", std::env::join_paths([bin_dir(), runner.only_programs(&["ssh"])]).unwrap())
            .run()
            .expect_exit(0);
        assert!(read(runner.path("job-2.out")).starts_with("gate-tier "));

        for (words, named) in [
            ("run --send=.git/config", ".git"),
            ("run --fetch=../x", "--fetch"),
            ("run --send=job.sh --log=./job.sh", "--log would overwrite"),
            ("run --export=A=b", "--export takes a name"),
            ("hold", "--login"),
        ] {
            let mut refused = host.guard(GUARD, &format!("{words} --name=a --time=1m"), &runner);
            refused.args(["--", "true"]).run().expect_result(2, "usage").expect_text(named);
        }
    });
}

#[test]
fn what_does_not_arrive_is_red_and_stays_on_the_cluster() {
    on_cluster("", |cluster| {
        let (host, runner) = (LoginHost::start(cluster), Sandbox::default());
        runner.write("out/stale.xml", "old");
        let flags = "--send=. --log=out/log --fetch=out --fetch=out/log --fetch=out/stale.xml --fetch=*.png";
        let script =
            "echo printed; echo new | tee out/new out/closed >/dev/null; chmod 0 out/closed";
        let run = host.run(flags, script, &runner).run();
        run.expect_result(4, "result-not-delivered")
            .expect_text(": out/closed may not be read; the job did not write out/stale.xml\n");
        assert_eq!(
            ["out/log", "out/new"].map(|name| read(runner.path(name))),
            ["printed\n", "new\n"]
        );
        assert_eq!(shell(cluster, "cat home/.dispatch-slurm-*/work/out/closed"), "new");
    });
}

#[test]
fn a_token_reaches_the_job_only_by_name_whatever_sbatch_is_told_to_export() {
    on_cluster("", |cluster| {
        for list in ["ALL", "NONE"] {
            cluster.sandbox.script("job.sh", &format!("#SBATCH -t 5 --export={list}\nenv"));
            let mut run = super::guard(cluster, "run --script=job.sh --export=OTHER,GH_TOKEN");
            run.envs([
                ("GITHUB_TOKEN", "made-up-token-1"),
                ("INDEX", "https://ci:made-up-token-1@index"),
                ("GH_TOKEN", "wanted"),
            ]);
            run.run()
                .expect_exit(0)
                .expect_text("GH_TOKEN=wanted")
                .expect_text("INDEX contains GITHUB_TOKEN")
                .expect_no_text("made-up");
        }
    });
}

#[test]
fn a_dropped_connection_loses_no_line_and_a_cancel_gets_past_a_silent_one() {
    on_cluster("", |cluster| {
        let (host, runner) = (LoginHost::start(cluster), Sandbox::default());
        let script = "seq 1 20000; until [ -e ~/go ]; do sleep 0.05; done; seq 20001 40000";
        let running = host.run("--log=log", script, &runner).start();
        running.await_text("\n20000\n");
        host.cut();
        cluster.sandbox.write("home/go", "");
        running.finish().expect_result(0, "completed");
        assert!(
            read(runner.path("log"))
                == (1..=40000).map(|line| format!("{line}\n")).collect::<String>()
        );
        assert_eq!(host.logins(), 2);

        let running =
            host.run("--fetch=partial", "touch partial; echo begun; sleep 600", &runner).start();
        running.await_text("begun");
        host.silence();
        running.signal(Signal::INT);
        assert_eq!(running.finish().expect_exit(130).json()["released"], true);
        assert!(runner.path("partial").exists());
    });
}

#[test]
fn a_dead_login_host_is_no_empty_queue() {
    on_cluster("", |cluster| {
        let (host, runner) = (LoginHost::start(cluster), Sandbox::default());
        let mut stranger = ci_guards_tests::guard("reclaim-slurm-jobs");
        stranger.args(["--name=a", "--json", "--login=ssh://stranger@login:2201", "--ssh-config"]);
        stranger.arg(cluster.sandbox.path("ssh_config")).run().expect_result(4, "query-refused");

        let running = host.run("--timeout=10", "echo begun; sleep 600", &runner).start();
        running.await_text("begun");
        host.stop();
        running.finish().expect_exit(4).expect_text("--this-job --login");
        let all =
            [("reclaim-slurm-jobs", "--name=a"), (GUARD, "reservation ci"), (GUARD, "follow 1")]
                .map(|(guard, words)| {
                    host.guard(guard, &format!("{words} --timeout=0.3"), &runner).start()
                });
        for running in all {
            running.finish().expect_exit(4).expect_text("ssh");
        }
        shell(cluster, &format!("scancel --user={USER}"));
    });
}

#[test]
fn every_command_works_as_the_login_hosts_user() {
    on_cluster("", |cluster| {
        let (host, runner) = (LoginHost::start(cluster), Sandbox::default());
        let run =
            |guard, words: &str| github_job(&mut host.guard(guard, words, &runner), "1", "a").run();
        let orphan = || {
            orphans::orphan(github_job(
                &mut host.run("", "echo begun; sleep 600", &runner),
                "1",
                "a",
            ))
        };
        let roots = cluster.submit("far", &["--hold"]);
        orphan();
        run("reclaim-slurm-jobs", &format!("--job-id={roots}")).expect_result(3, "no-match");
        run("reclaim-slurm-jobs", "--this-job").expect_result(0, "reclaimed");
        run(GUARD, "follow 2").expect_result(1, "job-cancelled").expect_text("begun");

        orphan();
        let api = Server::start(orphans::github);
        let mut sweep = host.guard(GUARD, "sweep", &runner);
        github_job(&mut sweep, "9", "b")
            .envs([("GITHUB_API_URL", &*api.url), ("GITHUB_TOKEN", "github-token")]);
        assert_eq!(sweep.run().expect_exit(0).json()["cancelled"], json!([3]));
        assert_eq!((cluster.queue(), &*shell(cluster, "ls -A home")), (vec![roots], ""));
        // No ssh outlives a guard that was killed.
        eventually("the sessions have ended", || {
            shell(cluster, "ps -o pid= --ppid $(cat sshd.pid) || true").is_empty()
        });

        reserve(cluster, "n1");
        run(GUARD, "reservation ci").expect_result(0, "found");
        shell(cluster, "scancel --me");
    });
}

#[test]
fn an_open_master_connection_is_used_and_left_open_unless_keys_are_pinned() {
    on_cluster("", |cluster| {
        let (host, runner) = (LoginHost::start(cluster), Sandbox::default());
        let socket = runner.path("master");
        let shared = format!(
            "ControlMaster auto\nControlPersist yes\nControlPath \"{}\"\n",
            socket.display()
        );
        cluster.sandbox.write("ssh_config", read(cluster.sandbox.path("ssh_config")) + &shared);
        let ask = || host.guard(GUARD, "reservation ci", &runner);
        ask().run().expect_exit(3);
        assert!(!socket.exists());

        // From here on, only the master gets in.
        let ssh = format!("ssh -F ssh_config {USER}@login");
        shell(cluster, &format!("{ssh} -fN >/dev/null 2>&1; : >key.pub"));
        host.run("", "echo far", &runner).run().expect_exit(0).expect_text("far\n");
        let pinned = format!("[127.0.0.1]:2201 {}", read(cluster.sandbox.path("host.pub")));
        let refused = ask().env("CI_GUARDS_SSH_KNOWN_HOSTS", pinned).run();
        refused.expect_exit(4).expect_text("rule out a master connection");
        assert_eq!(host.logins(), 2);
        shell(cluster, &format!("{ssh} -O exit"));
    });
}

#[test]
fn run_phase_reaches_all_nodes_of_a_job_behind_the_login() {
    on_cluster("", |cluster| {
        let (host, runner) = (LoginHost::start(cluster), Sandbox::default());
        let meet =
            "echo $SLURMD_NODENAME >>nodes; until [ $(wc -l <nodes) = 4 ]; do sleep 0.1; done";
        runner.script("meet", meet);
        let words = "run --name=far --time=5m --interval=0.5 --nodes=4 --send=. --fetch=nodes";
        let mut guard = host.guard(GUARD, words, &runner);
        let path = std::env::join_paths([bin_dir(), runner.only_programs(&["ssh"])]).unwrap();
        guard.env("PATH", path).args(["--", "run-phase", "--all-nodes", "--no-tests"]);
        guard.args(["--each-from", "seq 4", "--", "./meet", "{}"]).run().expect_exit(0);
        let mut nodes = Vec::from_iter(read(runner.path("nodes")).lines().map(str::to_owned));
        nodes.sort();
        assert_eq!(nodes, ["n1", "n2", "n3", "n4"]);
    });
}
