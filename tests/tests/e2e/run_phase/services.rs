//! Servers beside the tests. Each test has a network of its own, so fixed ports are free.

use std::process::Command;

use ci_guards_tests::gpu_host::{GpuHost, Interface};
use ci_guards_tests::http::{Reply, Server};
use ci_guards_tests::{
    Run, Sandbox, Start, command, eventually, is_alive, isolated, read, with_docker,
};
use rustix::process::Signal;

use super::{GUARD, PASS, in_folder, phase};

/// `server.py PORT [STATUS]` serves until a signal, or a request for /die. It notes both in `events`.
const SERVER: &str = r#"
import http.server, os, signal, sys
name, status = os.environ.get("NAME", "server"), int((sys.argv + ["200"])[2])
def note(event):
    print(event, name, file=open("events", "a"), flush=True)
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/die":
            print("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB")
            os._exit(1)
        self.send_response(status)
        self.end_headers()
signal.signal(signal.SIGTERM, lambda *_: (note("stop"), os._exit(0)))
server = http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
note("start")
print("\x1b[32mlistening\x1b[0m on", sys.argv[1])
server.serve_forever()
"#;
const SERVE: &str = "python3 server.py {service.port}";
const HEALTH: &str = "http://127.0.0.1:{service.port}/health";

fn project() -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.write("server.py", SERVER);
    sandbox
}

#[test]
fn a_guard_inside_another_has_a_port_of_its_own() {
    isolated(|| {
        let own = ["--no-tests", "--serve=echo up {service.port}; sleep 60", "--ready=log:up"];
        let (guard, flags) = (ci_guards_tests::bin_dir().join(GUARD), own.join("' '"));
        let check = "sh -c '[ {service.port} = $CI_GUARDS_SERVICE_PORT ]'";
        let inner = format!("{} '{flags}' -- {check}", guard.display());
        for outer in [&own[..1], &own] {
            phase(&Sandbox::default(), outer, &inner).run().expect_exit(0);
        }
    });
}

/// `tests` run before the lines of a passing pytest. They leave the file `ran`.
fn serving(sandbox: &Sandbox, serve: &str, flags: &[&str], tests: &str) -> Command {
    let flags = [&["--serve", serve], flags].concat();
    phase(sandbox, &flags, &format!("set -e; : >ran; {tests}; {PASS}"))
}

#[track_caller]
fn expect_no_test(sandbox: &Sandbox, run: &Run, reason: &str) {
    run.expect_result(1, reason);
    assert!(!sandbox.path("ran").exists(), "{run}");
}

#[test]
fn the_tests_start_after_each_kind_of_sign_and_get_the_port() {
    isolated(|| {
        let tests = r#"[[ $CI_GUARDS_SERVICE_PORT == {service.port} ]]; curl -fsS 127.0.0.1:{service.port}"#;
        for ready in [HEALTH, "tcp:{service.port}", r"log:^listening on \d+$", "run:test -s events"]
        {
            let sandbox = project();
            let run = serving(&sandbox, SERVE, &["--ready", ready], tests).run();
            run.expect_result(0, "tests-passed").expect_no_text("listening on");
            assert_eq!(read(sandbox.path("events")), "start server\nstop server\n");
        }
        let (sandbox, step) = (project(), ci_guards_tests::github::Step::default());
        sandbox.write("a.item", "");
        let flags = ["--ready", HEALTH, "--each", "*.item", "--jobs=2"];
        let mut each = serving(&sandbox, SERVE, &flags, &format!(": {{}}; {tests}"));
        step.apply(&mut each)
            .run()
            .expect_exit(0)
            .expect_text("::group::the log of the server\n\x1b[32m");
    });
}

#[test]
fn a_port_that_another_server_holds_or_takes_is_never_tested() {
    isolated(|| {
        let (sandbox, ready) = (project(), ["--ready", "http://localhost:8000/"]);
        let old =
            || command("python3").args(["server.py", "8000"]).current_dir(sandbox.root()).start();
        let slow = serving(&sandbox, ": >loading; sleep 600", &ready, ":").start();
        eventually("the new server is loading", || sandbox.path("loading").exists());
        let old = old();
        for run in [slow.finish(), serving(&sandbox, SERVE, &ready, ":").run()] {
            expect_no_test(&sandbox, &run, "port-taken");
            run.expect_text(&format!("(pid {}) listens there", old.pid()));
        }
    });
}

#[test]
fn a_server_that_exits_ends_the_wait_or_the_tests() {
    isolated(|| {
        let (sandbox, ready) = (project(), ["--ready", HEALTH]);
        for (serve, words) in
            [("echo no model; exit 7", "> no model"), ("sleep 600 &", "foreground")]
        {
            let run = serving(&sandbox, serve, &ready, ":").run();
            expect_no_test(&sandbox, run.expect_text(words), "service-failed");
        }
        // The tests pass at once, or would wait for ever, also beside a child that outlives the server.
        let serve = format!("sleep 600 & exec {SERVE}");
        for then in [":", "sleep 600"] {
            let tests = format!(
                "curl -s 127.0.0.1:{{service.port}}/die || :; while pgrep -f '^[^ ]*python3 server'; do sleep 0.01; done; {then}"
            );
            let run = serving(&sandbox, &serve, &ready, &tests).run();
            assert_eq!(run.expect_result(1, "service-failed").json()["cause"], "oom-pytorch");
        }
    });
}

#[test]
fn a_server_that_answers_503_is_not_ready_and_the_heartbeat_shows_its_last_line() {
    isolated(|| {
        let sandbox = project();
        let flags = ["--ready", HEALTH, "--ready-timeout=5", "--heartbeat=0.2"];
        let run = serving(&sandbox, &format!("{SERVE} 503"), &flags, ":").run();
        expect_no_test(&sandbox, &run, "service-not-ready");
        run.expect_text("answered with HTTP 503").expect_text("its last line: 127.0.0.1 - -");
    });
}

#[test]
fn no_proxy_stands_in_for_the_server_or_in_its_way() {
    isolated(|| {
        let (sandbox, proxy) = (project(), Server::start(|_| Reply::new(200, "")));
        let mut absent =
            serving(&sandbox, "sleep 600", &["--ready", HEALTH, "--ready-timeout=0.5"], ":");
        expect_no_test(&sandbox, &absent.env("http_proxy", &proxy.url).run(), "service-not-ready");
        assert!(proxy.requests().is_empty());

        let tests = "curl -fsS http://127.0.0.1:{service.port}";
        let mut healthy = serving(&sandbox, SERVE, &["--ready", HEALTH], tests);
        healthy.env("http_proxy", "http://127.0.0.1:9").run().expect_result(0, "tests-passed");
    });
}

#[test]
fn however_the_phase_ends_no_process_of_the_server_stays() {
    isolated(|| {
        let stubborn = r#"setsid -f bash -c 'trap "" INT TERM; echo $$ >child; exec sleep 600'"#;
        let serve = format!("{stubborn}; until [[ -s child ]]; do sleep 0.01; done; {SERVE}");
        let started = [None, Some(Signal::TERM), Some(Signal::KILL)].map(|signal| {
            let sandbox = project();
            let tests = if signal.is_some() { "exec sleep 20 >/dev/null 2>&1" } else { ":" };
            let guard = serving(&sandbox, &serve, &["--ready", HEALTH], tests).start();
            (sandbox, guard, signal)
        });
        for (sandbox, guard, signal) in &started {
            eventually("the tests run", || sandbox.path("ran").exists());
            signal.iter().for_each(|signal| guard.signal(*signal));
        }
        for ((sandbox, guard, _), code) in started.into_iter().zip([0, 143, -9]) {
            let child = read(sandbox.path("child"));
            guard.finish().expect_exit(code);
            assert!(code < 0 || !is_alive(&child));
            eventually("the detached child is gone", || !is_alive(&child));
            assert!(read(sandbox.path("events")).ends_with("stop server\n"));
        }
    });
}

#[test]
fn services_start_together_or_in_order_each_on_its_own_gpu_and_stop_in_reverse() {
    isolated(|| {
        let host = GpuHost::new(Interface::NvidiaSmi);
        let sandbox = &host.0;
        sandbox.write("server.py", SERVER);
        host.describe("works\n0 -1\n0 -1\n0 -1");
        // Each of the first two waits for the other, so they cannot start in turn.
        let service = |name: &str, other: &str| {
            let wait = format!(
                "echo $CUDA_VISIBLE_DEVICES >{name}; until [[ -s {other} ]]; do sleep 0.01; done"
            );
            format!("{{run: '{wait}; {SERVE}', ready: '{HEALTH}', gpus: 1, env: {{NAME: {name}}}}}")
        };
        let settings = format!(
            "version: 1\nphases:\n  e2e:\n    gpus: 1\n    \
             run: echo $CUDA_VISIBLE_DEVICES >tests; curl -f 127.0.0.1:$CI_GUARDS_SERVICE_ROUTER_PORT; {PASS}\n    \
             services:\n      \
             router: {{run: 'curl -f 127.0.0.1:{{service.a.port}} 127.0.0.1:{{service.b.port}}; {SERVE}', \
             ready: '{HEALTH}', after: [a, b], env: {{NAME: router}}}}\n      a: {}\n      b: {}\n",
            service("a", "b"),
            service("b", "a"),
        );
        sandbox.write(".ci-guards.yml", settings);
        let mut guard = host.guard(GUARD);
        guard.args(["--json", "--phase=e2e"]).run().expect_result(0, "tests-passed");
        assert!(
            read(sandbox.path("events")).ends_with("start router\nstop router\nstop b\nstop a\n")
        );
        let mut gpus = Vec::from(["a", "b", "tests"].map(|name| read(sandbox.path(name))));
        gpus.dedup();
        assert!(gpus.len() == 3 && !gpus.concat().contains(','), "{gpus:?}");
    });
}

#[test]
fn flags_that_cannot_work_are_refused() {
    let table: [(&[&str], &str); 4] = [
        (&["--serve=a", "--", "true"], "--serve needs --ready"),
        (&["--ready=tcp:80", "--", "true"], "--ready needs --serve"),
        (&["--serve=a", "--ready=localhost:80", "--", "true"], "give a URL, tcp:PORT"),
        (&["--", "curl", "{service.port}"], "names no service"),
    ];
    for (words, message) in table {
        in_folder(&Sandbox::default()).args(words).run().expect_exit(2).expect_text(message);
    }
}

#[test]
fn a_container_on_the_hosts_network_is_the_servers_own_listener() {
    with_docker(|| {
        let serve = "docker run --rm --network host bb busybox httpd -f -p {service.port}";
        let sandbox = project();
        let mut phase = serving(&sandbox, serve, &["--ready", "tcp:{service.port}"], ":");
        let run = phase.env("DOCKER_HOST", std::env::var_os("DOCKER_HOST").unwrap()).run();
        run.expect_result(0, "tests-passed").expect_text("which was free before");
    });
}

#[test]
fn a_full_temporary_folder_starts_no_server() {
    isolated(|| {
        let sandbox = project();
        let fill =
            "mkdir full; mount -t tmpfs -o size=4k none full; head -c 4096 /dev/zero >full/all";
        command("bash").args(["-ec", fill]).current_dir(sandbox.root()).run().expect_exit(0);
        let mut guard =
            phase(&sandbox, &["--serve", SERVE, "--ready", HEALTH, "--ready-timeout=1m"], PASS);
        guard.env("TMPDIR", sandbox.path("full")).run().expect_exit(4).expect_text("No space left");
        command("umount").arg(sandbox.path("full")).run().expect_exit(0);
    });
}
