//! `--fix` and `--verify`.

use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use ci_guards_tests::http::Server;
use ci_guards_tests::tls::Authority;
use ci_guards_tests::{Sandbox, Start, command, read};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::files::savings;
use super::remotes::{MANIFEST, Remotes, registry};
use super::{SHA, WORKFLOW, digest, pin_check, remarks, repository, with_steps};

/// A step before and after. `NEW` is the commit of v4.2.2.
const STEPS: [(&str, &str); 12] = [
    ("- uses: a/b@v4", "- uses: a/b@NEW # v4.2.2"),
    ("-   'uses' :  \"a/c/sub@v4.2\"  # é", "-   'uses' :  \"a/c/sub@NEW\"  # v4.2.2 # é"),
    ("- uses: &x 'A/B@latest'\n    - uses: *x", "- uses: &x 'A/B@NEW' # v4.2.2\n    - uses: *x"),
    ("- {uses: a/b@v4, name: 'x # y'}", "- {uses: a/b@NEW, name: 'x # y'} # v4.2.2"),
    ("- {uses: a/b@v4, name: 'x\n        y'}", "- {uses: a/b@NEW, name: 'x\n        y'}"),
    ("- parallel: [uses: a/b@v4, uses: a/c@v4]", "- parallel: [uses: a/b@NEW, uses: a/c@NEW]"),
    ("- uses: >-\n        a/b@v4", "- uses: >- # v4.2.2\n        a/b@NEW"),
    ("- uses:\n        a/b@v4", "- uses:\n        a/b@NEW # v4.2.2"),
    ("- run: 'uses: a/b@v4' # a/b@v4", "- run: 'uses: a/b@v4' # a/b@v4"),
    ("- uses: a/b@NEW # ours", "- uses: a/b@NEW # ours"),
    (
        "- uses: a/b@v4 # pin-check: ignore[unpinned-action] é",
        "- uses: a/b@v4 # pin-check: ignore[unpinned-action] é",
    ),
    ("- uses: ./a/b@v4\n", "- uses: ./a/b@v4\n"),
];

#[test]
fn fix_changes_only_the_references_and_is_idempotent() {
    let (remotes, sandbox) = (Remotes::new(), Sandbox::default());
    let commit = remotes.commit("v4.2.2");
    let files = (
        prop::collection::vec(select(&STEPS[..]), 1..8),
        0..savings("").len(),
        select(&["", "\n"][..]),
    );
    let config = Config {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&files, |(steps, saving, end)| {
        let [before, after] = [0, 1].map(|side| {
            let lines: Vec<_> =
                steps.iter().map(|(a, b)| format!("    {}", [a, b][side])).collect();
            savings(&(with_steps(&lines.join("\n")).replace("NEW", &commit) + end))
                .swap_remove(saving)
        });
        let file = sandbox.write(WORKFLOW, before);
        for _ in 0..2 {
            remotes.command(&sandbox, &["--fix", "--verify"]).run().expect_exit(0);
            prop_assert_eq!(
                fs::read(&file).unwrap().escape_ascii().to_string(),
                after.escape_ascii().to_string()
            );
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_dry_run_writes_nothing_and_a_fix_keeps_the_mode_and_links() {
    let (remotes, text) = (Remotes::new(), with_steps("    - uses: a/b@feature/v4"));
    let sandbox = repository(&[("real.txt", &text)]);
    let (real, link) =
        (sandbox.path("real.txt"), sandbox.folder(".github/workflows").join("ci.yml"));
    fs::set_permissions(&real, fs::Permissions::from_mode(0o751)).unwrap();
    std::os::unix::fs::symlink(&real, &link).unwrap();
    let pinned = format!("a/b@{} # feature/v4", remotes.commit("feature/v4"));

    let run = remotes.command(&sandbox, &["--fix", "--dry-run"]).run();
    run.expect_result(1, "findings").expect_text(&format!("would pin: {pinned}"));
    assert_eq!(read(&real), text);
    remotes.command(&sandbox, &["--fix"]).run().expect_result(0, "fixed");
    assert!(read(&real).ends_with(&pinned) && link.is_symlink());
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o751);
}

#[test]
fn what_cannot_be_resolved_stays_and_the_rest_is_fixed() {
    let remotes = Remotes::new();
    let stays = "    - uses: a/b@both\n    - uses: a/b@v9\n    - uses: ../x@v4\n";
    let sandbox = repository(&[(WORKFLOW, &with_steps(&format!("{stays}    - uses: a/b@v4\n")))]);
    let run = remotes.command(&sandbox, &["--fix"]).run();
    run.expect_exit(1)
        .expect_text("is both a branch and a tag")
        .expect_text("no branch or tag `v9`");
    let fixed = with_steps(&format!("{stays}    - uses: a/b@{} # v4.2.2\n", remotes.commit("v4")));
    assert_eq!(read(sandbox.path(WORKFLOW)), fixed);

    sandbox.write(WORKFLOW, with_steps("    - uses: a/missing@v4\n    - uses: a/b@v4\n"));
    let run = remotes.command(&sandbox, &["--fix"]).run();
    run.expect_result(4, "lookup-failed").expect_text("does not appear to be a git repository");
    assert_eq!(remarks(&run), [format!("{WORKFLOW}:5 unpinned-action")]);
}

#[test]
fn each_repository_is_asked_once_and_all_at_the_same_time() {
    let remotes = Remotes::new();
    let steps = with_steps("    - uses: a/b@v4\n    - uses: a/b/x@main\n    - uses: a/c@v4");
    let sandbox = repository(&[(WORKFLOW, &steps), (".github/workflows/b.yml", &steps)]);
    // Neither answers before the other has been asked.
    sandbox.script("bin/git", r#"echo "$GIT_TERMINAL_PROMPT" >>calls; until (($(wc -l <calls) > 1)); do sleep 0.05; done; PATH=${PATH#*:} git "$@""#);
    remotes.command(&sandbox, &["--fix"]).env("PATH", sandbox.path_variable()).run().expect_exit(0);
    assert_eq!(read(sandbox.path("calls")), "0\n0\n");
}

#[test]
fn a_file_that_changes_during_the_lookups_is_left_alone() {
    let (remotes, sandbox) =
        (Remotes::new(), repository(&[(WORKFLOW, &with_steps("    - uses: a/b@v4"))]));
    sandbox
        .script("bin/git", &format!(r#"sed -i '1i # new' {WORKFLOW}; PATH=${{PATH#*:}} git "$@""#));
    remotes
        .command(&sandbox, &["--fix"])
        .env("PATH", sandbox.path_variable())
        .run()
        .expect_result(4, "not-written");
    assert!(read(sandbox.path(WORKFLOW)).ends_with("a/b@v4"));
}

#[test]
fn credentials_in_the_url_are_not_printed() {
    let server = Server::start(|_| ci_guards_tests::http::Reply::new(403, ""));
    let sandbox = repository(&[(WORKFLOW, &with_steps("    - uses: a/b@v4"))]);
    let asks = Server::start(|_| ci_guards_tests::http::Reply::new(401, ""));
    let token = "ghp_s3cret0123456789abcdef0123456789abcd";
    for (login, server) in [("me:s3cret", &server), ("me:a@s3cret", &server), (token, &asks)] {
        let url = format!("http://{login}@{}", server.address());
        let run = super::check(&sandbox, &["--fix", "--verbose", "--github-url", &url]);
        run.expect_exit(4).expect_no_text("s3cret");
    }
    // git is a stand-in here, because the real one would take a part of the login for a host.
    sandbox.script("bin/git", r#"echo "fatal: '${*: -1}' not found" >&2; exit 128"#);
    for url in ["http://me:a/s3cret@localhost", "http://me:a s3cret@localhost"] {
        let mut fix = super::pin_check(&sandbox);
        fix.args(["--fix", "--github-url", url]).env("PATH", sandbox.path_variable());
        fix.run().expect_exit(4).expect_no_text("s3cret");
    }
}

#[test]
fn a_fix_changes_no_file_outside_the_checkout() {
    let (remotes, text) = (Remotes::new(), with_steps("    - uses: a/b@v4"));
    let sandbox = repository(&[("theirs.yml", &text), ("cached.yml", &text)]);
    let folder = sandbox.folder("ours/.github/workflows");
    std::os::unix::fs::symlink(sandbox.path("theirs.yml"), folder.join("soft.yml")).unwrap();
    fs::hard_link(sandbox.path("cached.yml"), folder.join("hard.yml")).unwrap();
    for path in ["ours", "ours/.github/workflows/soft.yml"] {
        let run = remotes.command(&sandbox, &["--fix", path]).run();
        run.expect_result(4, "not-written").expect_text("outside the checkout");
        sandbox.folder("ours/.git");
    }
    assert!(read(folder.join("hard.yml")).ends_with("# v4.2.2"));
    assert_eq!(["theirs.yml", "cached.yml"].map(|file| read(sandbox.path(file))), [&*text; 2]);
}

#[test]
fn azure_templates_get_their_commit() {
    let remotes = Remotes::new();
    let pipeline = |[tag, branch, block, flow]: [&str; 4]| {
        let entries = [
            format!("repository: a\n    name: My Project/Templates\n    ref: {tag}"),
            format!("repository: b\n    type: github\n    name: a/b\n    ref: {branch}"),
            format!("repository: c # no ref{block}\n    name: Templates"),
            format!("{{repository: d{flow}, name: Templates}}"),
        ];
        format!("resources:\n  repositories:\n  - {}\n", entries.join("\n  - "))
            .replace('\n', "\r\n")
    };
    let sandbox = repository(&[("ci.yml", &pipeline(["refs/tags/v4", "both", "", ""]))]);
    super::check(&sandbox, &["--fix", "--dry-run", "--github-url=/nowhere"])
        .expect_exit(4)
        .expect_text("--azure-url");
    remotes
        .command(&sandbox, &["--fix"])
        .env("SYSTEM_TEAMPROJECT", "My Project")
        .run()
        .expect_exit(0);
    let (tag, main) = (remotes.commit("v4"), remotes.commit("main"));
    let pins = [
        format!("{tag} # v4.2.2"),
        format!("{main} # both"),
        format!("\n    ref: {main} # main"),
        format!(r#", "ref": "{main}""#),
    ];
    assert_eq!(read(sandbox.path("ci.yml")), pipeline(pins.each_ref().map(String::as_str)));
}

fn with_images(images: &[String]) -> String {
    with_steps(
        &images.iter().map(|image| format!("    - uses: docker://{image}\n")).collect::<String>(),
    )
}

#[test]
fn images_get_the_digest_of_their_index() {
    let (server, sandbox) = (Server::start(registry), Sandbox::default());
    let limited = Server::start(registry);
    let hashed = command("sha256sum").arg(sandbox.write("manifest", MANIFEST)).run().stdout;
    let at = |image: &str| format!("{}/{image}", server.address());
    let table = [
        (at("a/b:1"), format!("@{}", digest())),
        ("ubuntu".to_owned(), format!(":latest@{}", digest())),
        (at("a:moved"), format!("@{}", digest())),
        (at("a:no-header"), format!("@sha256:{}", &hashed[..64])),
        (at("a:gone"), String::new()),
        (format!("{}/a:busy", limited.address()), String::new()),
        (at("private:1"), String::new()),
    ];
    sandbox.write(WORKFLOW, with_images(&table.clone().map(|(image, _)| image)));
    let run = super::check(&sandbox, &["--fix", "--docker-hub-url", &server.url]);
    run.expect_result(4, "lookup-failed")
        .expect_text("no such image or tag")
        .expect_text("is private")
        .expect_text("asks for a pause");
    assert_eq!(read(sandbox.path(WORKFLOW)), with_images(&table.map(|(image, pin)| image + &pin)));
    let pulls = server.requests().into_iter().filter(|r| r.method == "GET" && r.path != "/token");
    assert_eq!(
        pulls.map(|request| request.path).collect::<Vec<_>>(),
        ["/v2/a/manifests/no-header"]
    );
    assert!(
        server
            .requests()
            .iter()
            .any(|request| request.path == "/v2/library/ubuntu/manifests/latest")
    );
}

#[test]
fn a_registry_with_a_private_ca_needs_that_ca() {
    let authority = Authority::default();
    let server = Server::start_with(Some(&authority), registry);
    let sandbox = repository(&[(WORKFLOW, &with_images(&[format!("{}/a:1", server.address())]))]);
    super::check(&sandbox, &["--fix"]).expect_exit(4).expect_text("--ca-file");
    super::check(&sandbox, &["--fix", "--ca-file", authority.certificate().to_str().unwrap()])
        .expect_result(0, "fixed");
}

#[test]
fn a_matrix_value_that_is_compared_is_not_rewritten() {
    let server = Server::start(registry);
    let job = "on: push\njobs:\n  a:\n    container: ${{ matrix.i }}\n    strategy: {matrix: {i: [x], exclude: [{i: x}]}}";
    let run =
        super::check(&repository(&[(WORKFLOW, job)]), &["--fix", "--docker-hub-url", &server.url]);
    run.expect_exit(1).expect_text("compares this value");
}

#[test]
fn verify_finds_comments_that_lie() {
    let remotes = Remotes::new();
    let table = [
        ("v4.2.2", "v4.2.2", ""),
        ("v4.2.2", "4.2.2", ""),
        ("v4.1.0", "v4", ""),
        ("v4.1.0", "see the notes", ""),
        ("v4.1.0", "v4.2.2", "version-mismatch"),
        ("v3.9.0", "tag=v4", "version-mismatch"),
        ("v4.1.0", "v4.1.9", "version-mismatch"),
        ("main~2", "v4.1.0", "version-mismatch"),
        ("main~2", "v4", "unchecked"),
    ];
    for (revision, comment, remark) in table {
        let step = format!("    - uses: a/b@{} # {comment}", remotes.commit(revision));
        let run =
            remotes.command(&repository(&[(WORKFLOW, &with_steps(&step))]), &["--verify"]).run();
        assert_eq!(remarks(&run).concat().rsplit(' ').next(), Some(remark), "{revision} {comment}");
    }
    let sandbox = repository(&[(WORKFLOW, &with_steps("    - uses: a/missing@SHA # v1"))]);
    remotes.command(&sandbox, &["--verify"]).run().expect_result(4, "lookup-failed");
}

#[test]
fn an_endless_list_of_tags_is_cut_off() {
    let sandbox = repository(&[(WORKFLOW, &with_steps("    - uses: a/b@v4"))]);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("git://{}", listener.local_addr().unwrap());
    // It gives up at 400 MB, so that a git without a limit cannot fill the machine.
    let server = std::thread::spawn(move || {
        let (mut client, _) = listener.accept().unwrap();
        let line = format!("{SHA} refs/tags/{}\n", "v".repeat(4000));
        let packet = format!("{:04x}{line}", line.len() + 4);
        (0..100_000).any(|_| client.write_all(packet.as_bytes()).is_err())
    });
    let flags = ["--json", "--fix", "--github-url", &url];
    pin_check(&sandbox).args(flags).run().expect_result(4, "lookup-failed").expect_text("too long");
    assert!(server.join().unwrap(), "git took all that was sent");

    sandbox.script("bin/git", "case $* in *ls-remote*) exec head -c 20000000 /dev/zero ;; esac");
    let run = pin_check(&sandbox).args(flags).env("PATH", sandbox.path_variable()).run();
    run.expect_result(4, "lookup-failed").expect_text("too long");
}
