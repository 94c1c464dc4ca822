//! Each route of `scripts/install`. The guard is a small stand-in, so that builds take a second.

use std::process::Command;

use ci_guards_tests::http::{Reply, Server};
use ci_guards_tests::server::FileServer;
use ci_guards_tests::tls::Authority;
use ci_guards_tests::{
    Run, Sandbox, Start, cargo_variables, command, eventually, github, is_alive, read,
};
use rustix::process::Signal;
use serde_json::json;

const GUARD: &str = r#"echo "guard ran: $*"; env; exit 3"#;
const TOKEN: &str = "github_pat_s3cret";

/// An action's unpacked source, a tool cache, and a release server.
struct Runner {
    sandbox: Sandbox,
    step: github::Step,
    server: FileServer,
}

impl Runner {
    fn new() -> Self {
        let sandbox = Sandbox::default();
        let server = FileServer::start(sandbox.folder("served"));
        sandbox.copy_from_repo("action", &["scripts/install"]);
        sandbox.write(
            "action/Cargo.lock",
            "version = 4\n[[package]]\nname = \"demo\"\nversion = \"0.0.0\"\n",
        );
        sandbox.write(
            "action/src/guards/demo/Cargo.toml",
            "[package]\nname = \"demo\"\nedition = \"2021\"",
        );
        let runner = Self { sandbox, step: github::Step::default(), server };
        runner.set_host(&runner.server.url);
        runner.write_source(r#"fn main() { println!("built one ran") }"#);
        runner
    }

    /// At a release commit, whose binary the server has under `folder`.
    fn released(folder: &str) -> Self {
        let runner = Self::new();
        let file = runner.sandbox.script(&format!("served/{folder}/v1.2.3/{}", asset()), GUARD);
        let sums =
            command("sha256sum").current_dir(file.parent().unwrap()).arg(asset()).run().stdout;
        runner
            .sandbox
            .write("action/SHA256SUMS", format!("{}  other-{}\n{sums}", "0".repeat(64), asset()));
        runner
    }

    fn set_host(&self, url: &str) {
        let workspace =
            "[workspace]\nmembers = [\"src/guards/*\"]\n[workspace.package]\nversion = \"1.2.3\"";
        self.sandbox
            .write("action/Cargo.toml", format!("{workspace}\nrepository = \"{url}/o/r\"\n"));
    }

    fn write_source(&self, source: &str) {
        self.sandbox.write("action/src/guards/demo/src/main.rs", source);
    }

    fn install(&self, arguments: &[&str]) -> Command {
        let mut install = command("/bin/bash");
        install.args(["-eo", "pipefail", "-c", r#"source "$0" "$@""#]);
        install.arg(self.sandbox.path("action/scripts/install")).args(arguments);
        install.envs(cargo_variables());
        self.step.apply(&mut install).env("RUNNER_TOOL_CACHE", self.sandbox.path("cache"));
        install
    }

    fn exec(&self) -> Command {
        self.install(&["--exec", "demo"])
    }

    #[track_caller]
    fn expect_refusal(&self, run: &Run, words: &str) {
        run.expect_exit(4).expect_no_text(" ran");
        let (command, text) = github::commands(run).pop().unwrap();
        assert!(command == "error" && text.contains(words), "{run}");
        assert_eq!(self.step.outputs()["state"], "query-failed");
    }
}

fn asset() -> String {
    ci_guards_tests::azure::asset("demo")
}

#[test]
fn a_folder_of_binaries_comes_first_and_never_falls_through() {
    let runner = Runner::released("o/r/releases/download");
    let run = || runner.exec().env("CI_GUARDS_BIN_DIR", runner.sandbox.path("own")).run();
    runner.expect_refusal(&run(), "is not an executable file");
    runner.sandbox.script("own/demo", r#"echo "own one: $*, $root $cache $binary $hasher""#);
    let mut install = runner.exec();
    // The job's variables reach the guard, also those with names that the installer uses.
    install.envs([
        ("root", "a"),
        ("cache", "b"),
        ("binary", "c"),
        ("hasher", "d"),
        ("CI_GUARDS_BIN_DIR", "own"),
    ]);
    install
        .current_dir(runner.sandbox.root())
        .run()
        .expect_exit(0)
        .expect_text("--from-inputs github, a b c d");
    assert_eq!(runner.server.requests(), [""; 0]);
}

#[test]
fn a_release_is_downloaded_once_and_then_comes_from_the_cache() {
    let runner = Runner::released("o/r/releases/download");
    for _ in 0..2 {
        runner.exec().run().expect_exit(3).expect_text("guard ran: --from-inputs github");
    }
    assert_eq!(runner.server.requests(), [format!("/o/r/releases/download/v1.2.3/{}", asset())]);
}

#[test]
fn a_mirror_works_with_only_wget() {
    let runner = Runner::released("mirror");
    let tools = ["wget", "sha256sum", "mktemp", "cp", "mv", "mkdir", "chmod"];
    let mut install = runner.exec();
    install.env("PATH", runner.sandbox.only_programs(&tools));
    install.env("CI_GUARDS_MIRROR", format!("{}/mirror/", runner.server.url));
    install.run().expect_exit(3).expect_text("guard ran");
}

#[test]
fn a_changed_file_in_the_cache_is_not_run() {
    let runner = Runner::released("o/r/releases/download");
    runner.exec().run().expect_exit(3);
    let cached =
        command("find").arg(runner.sandbox.path("cache")).args(["-type", "f"]).run().stdout;
    std::fs::write(cached.trim(), "#!/bin/sh\necho tampered").unwrap();
    runner.exec().run().expect_exit(3).expect_text("does not match").expect_no_text("tampered");
    assert_eq!(runner.server.requests().len(), 2);
    assert!(read(cached.trim()).contains(GUARD));
}

#[test]
fn a_bad_download_is_an_error_and_nothing_is_built_instead() {
    let runner = Runner::released("o/r/releases/download");
    let served = format!("served/o/r/releases/download/v1.2.3/{}", asset());
    runner.sandbox.script(&served, "echo another one ran");
    runner.expect_refusal(&runner.exec().run(), "but this commit pins");
    assert!(!runner.sandbox.path("cache").exists());

    std::fs::remove_file(runner.sandbox.path(&served)).unwrap();
    runner.expect_refusal(&runner.exec().run(), "could not download");
    // curl exits 3 for a malformed address, which must not become `confirmed-empty`.
    runner.expect_refusal(&runner.exec().env("CI_GUARDS_MIRROR", "http://[").run(), "(exit 3)");
    runner.sandbox.write("action/SHA256SUMS", "");
    runner.expect_refusal(&runner.exec().run(), "this release has no demo");
    let on_macos = runner.exec().envs([("OSTYPE", "darwin24"), ("CI_GUARDS_NO_BUILD", "1")]).run();
    runner.expect_refusal(&on_macos, "for Linux only, and CI_GUARDS_NO_BUILD forbids");
}

#[test]
fn any_other_commit_is_built_once_for_each_state_of_its_source() {
    let runner = Runner::new();
    runner.expect_refusal(&runner.exec().env("CI_GUARDS_NO_BUILD", "1").run(), "forbids");
    let mut install = runner.exec();
    install
        .envs([("CARGO_BUILD_TARGET", "no-such-target"), ("CARGO_TARGET_DIR", "/no/such/folder")]);
    install.run().expect_exit(0).expect_text("building demo").expect_text("built one ran");
    runner.exec().run().expect_exit(0).expect_no_text("building").expect_text("built one ran");
    runner.sandbox.write("action/src/guards/other/src/main.rs", "");
    runner.exec().run().expect_exit(0).expect_no_text("building");
    std::fs::remove_dir_all(runner.sandbox.path("action/src/guards/other")).unwrap();
    runner.sandbox.write("action/src/libs/shared/src/lib.rs", "");
    runner.exec().run().expect_exit(0).expect_text("building demo");

    runner.write_source("no Rust");
    runner.expect_refusal(&runner.exec().run(), "cargo could not build demo (exit 101)");
    let tools = runner.sandbox.only_programs(&["mktemp", "find", "sort", "sha256sum"]);
    runner.expect_refusal(&runner.exec().env("PATH", tools).run(), "there is no cargo");
    assert_eq!(runner.server.requests(), [""; 0]);
}

#[test]
fn a_cancel_stops_the_build() {
    let runner = Runner::new();
    runner.sandbox.script("bin/cargo", "echo pid $$; exec sleep 600");
    let install = runner.exec().env("PATH", runner.sandbox.path_variable()).start();
    install.await_text("pid ").signal(Signal::TERM);
    let run = install.finish();
    let pid = run.expect_exit(143).stdout.split("pid ").nth(1).unwrap().trim();
    eventually("cargo is gone", || !is_alive(pid));
}

#[test]
fn on_path_adds_one_folder_with_the_wanted_guards() {
    let runner = Runner::released("o/r/releases/download");
    runner.install(&["--on-path", " demo\r\n"]).run().expect_exit(0);
    let folder = read(runner.step.0.path("GITHUB_PATH"));
    command(format!("{}/demo", folder.trim_end())).run().expect_text("guard ran");
    runner.expect_refusal(
        &runner.install(&["--on-path", "demo ../x"]).run(),
        "no guard named '../x'",
    );
    runner.expect_refusal(&runner.install(&["--on-path", ""]).run(), "is empty");
}

#[test]
fn dispatch_slurm_gets_the_listed_guards_that_its_command_or_script_names() {
    let runner = Runner::new();
    runner.sandbox.write("action/src/guards/dispatch-slurm/carried.txt", "demo\n");
    runner.sandbox.script("own/dispatch-slurm", "type -P demo || echo none");
    runner.sandbox.script("own/demo", "");
    for (script, found) in [
        ("demo -- true", "own/demo"),
        ("cd a &&\ndemo", "own/demo"),
        ("bash -c 'demo a'", "own/demo"),
        ("pytest tests/demo demo-data", "none"),
    ] {
        let mut install = runner.install(&["--exec", "dispatch-slurm"]);
        install
            .env("CI_GUARDS_BIN_DIR", runner.sandbox.path("own"))
            .env("CI_GUARDS_INPUT_RUN", script);
        install.run().expect_exit(0).expect_text(found);

        install.env("CI_GUARDS_INPUT_RUN", "");
        install.env("CI_GUARDS_INPUT_SCRIPT", runner.sandbox.write("job.sbatch", script));
        install.run().expect_exit(0).expect_text(found);
    }
}

/// The API of a private repository that was renamed, and so redirects to itself first.
fn private_api(authority: &Authority, storage: String) -> Server {
    let listed = |id: u8, name: String| {
        json!({ "url": format!("https://elsewhere.invalid/releases/assets/{id}"), "id": id, "name": name,
                "uploader": { "id": 9, "url": "https://elsewhere.invalid/users/9" }, "size": 1 })
    };
    let assets = [
        listed(1, format!("other-{}", asset())),
        listed(2, asset()),
        listed(3, "SHA256SUMS".into()),
    ];
    let release = json!({ "name": asset(), "assets": assets });
    Server::start_with(Some(authority), move |request| {
        let is_allowed = request.header("authorization") == format!("Bearer {TOKEN}");
        match (
            request.path.strip_prefix("/api/v3/").filter(|_| is_allowed),
            request.header("accept"),
        ) {
            (Some("repos/o/r/releases/tags/v1.2.3"), _) => Reply::new(301, "")
                .header("Location", "/api/v3/repositories/5/releases/tags/v1.2.3"),
            (Some("repositories/5/releases/tags/v1.2.3"), _) => {
                Reply::new(200, format!("{release:#}"))
            }
            (Some("repos/o/r/releases/assets/2"), "application/octet-stream") => {
                Reply::new(302, "").header("Location", &format!("{storage}/file?sig=signed&se=1"))
            }
            _ => Reply::json(404, &json!({ "message": "Not Found" })),
        }
    })
}

#[test]
fn the_token_for_a_private_release_goes_to_the_repositorys_api_and_nowhere_else() {
    let (runner, authority) = (Runner::released("mirror"), Authority::default());
    let binary = read(runner.sandbox.path(&format!("served/mirror/v1.2.3/{}", asset())));
    let storage = Server::start_with(Some(&authority), move |_| Reply::new(200, &*binary));
    let api = private_api(&authority, storage.url.clone());
    runner.set_host(&api.url);
    runner.sandbox.write("home/.curlrc", "location-trusted\nverbose\n");
    runner.sandbox.script(
        "bin/curl",
        r#"{ echo "$@"; env; } >>"$HOME/seen"; PATH=${PATH#*:} exec curl "$@""#,
    );
    let install = |token: &str| {
        let mut install = runner.exec();
        install
            .env("PATH", runner.sandbox.path_variable())
            .env("HOME", runner.sandbox.path("home"));
        install
            .env("CURL_CA_BUNDLE", authority.certificate())
            .env("RUNNER_TOOL_CACHE", "/dev/null");
        install.envs([("CI_GUARDS_INSTALL_TOKEN", token), ("token", "the job's own")]);
        install
    };

    let run = install(&format!("{TOKEN}\r\n")).run();
    run.expect_exit(3)
        .expect_text("guard ran")
        .expect_text("token=the job's own")
        .expect_no_text(TOKEN);
    let [request] = &storage.requests()[..] else { panic!("{run}") };
    assert_eq!((request.header("authorization"), request.parameter("sig")), ("", Some("signed")));
    let seen = read(runner.sandbox.path("home/seen"));
    assert!(!seen.contains(TOKEN) && !seen.contains("signed"), "{seen}");

    install(TOKEN).env("CI_GUARDS_MIRROR", &storage.url).run().expect_exit(3);
    assert_eq!(storage.requests()[1].header("authorization"), "");

    runner.expect_refusal(
        &install("").run(),
        "For a private repository, set CI_GUARDS_INSTALL_TOKEN",
    );
    runner.expect_refusal(&install("expired").run(), "needs read access");
    runner.expect_refusal(&install("a\"b").run(), "characters that no GitHub token has");
    let downgrading = private_api(&authority, runner.server.url.clone());
    runner.set_host(&downgrading.url);
    runner.expect_refusal(&install(TOKEN).run(), "could not download");
    runner.set_host(&runner.server.url);
    runner.expect_refusal(&install(TOKEN).run(), "is not https://HOST/OWNER/NAME");
    assert_eq!(runner.server.requests(), [""; 0]);
}

#[test]
fn each_kind_of_github_host_has_its_own_api_address() {
    let runner = Runner::released("mirror");
    // This curl prints the address that it is given, and sends nothing.
    runner.sandbox.script("bin/curl", r#"head -1 "${@: -1}" >&2; exit 7"#);
    for (host, api) in [
        ("github.com", "api.github.com"),
        ("lab.ghe.com", "api.lab.ghe.com"),
        ("git.lab.test:8443", "git.lab.test:8443/api/v3"),
    ] {
        runner.set_host(&format!("https://{host}"));
        let mut install = runner.exec();
        let run = install
            .env("PATH", runner.sandbox.path_variable())
            .env("CI_GUARDS_INSTALL_TOKEN", TOKEN)
            .run();
        assert_eq!(
            run.expect_exit(4).stderr,
            format!("url = https://{api}/repos/o/r/releases/tags/v1.2.3\n")
        );
    }
}
