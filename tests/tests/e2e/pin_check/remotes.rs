//! Real git repositories, and a stand-in for a registry that wants an anonymous token.

use std::process::Command;

use ci_guards_tests::Sandbox;
use ci_guards_tests::git::in_repository;
use ci_guards_tests::http::{Reply, Request};
use serde_json::json;

use super::{digest, pin_check};

const HISTORY: &str = "
git init -qb main
commits 1; git tag v3.9.0; git tag both
commits 1; git tag v4.1.0; git branch feature/v4
commits 1; git tag untagged-later
commits 1; git tag -am a v4.2.2; git tag v4.2; git -c advice.nestedTag=false tag -am a v4 v4.2.2; git tag latest
commits 1; git branch both; git tag -d untagged-later";

pub(super) struct Remotes(pub(super) Sandbox);

impl Remotes {
    /// `a/b` and `a/c` on GitHub, and `My Project/Templates` on Azure, all with one history.
    pub(super) fn new() -> Self {
        let sandbox = Sandbox::default();
        in_repository(&sandbox.folder("a/b"), HISTORY);
        in_repository(
            sandbox.root(),
            "cp -a a/b a/c; mkdir -p 'My Project/_git'; cp -a a/b 'My Project/_git/Templates'",
        );
        Self(sandbox)
    }

    pub(super) fn commit(&self, revision: &str) -> String {
        in_repository(&self.0.path("a/b"), &format!("git rev-parse '{revision}^{{commit}}'"))
    }

    pub(super) fn command(&self, sandbox: &Sandbox, flags: &[&str]) -> Command {
        let (mut command, url) =
            (pin_check(sandbox), format!("file://{}", self.0.root().display()));
        command.args(["--json", "--github-url", &url, "--azure-url", &url]).args(flags);
        command
    }
}

pub(super) const MANIFEST: &str = r#"{"schemaVersion": 2, "manifests": []}"#;

pub(super) fn registry(request: &Request) -> Reply {
    if request.path == "/token" {
        assert_eq!(
            (request.parameter("service"), request.header("authorization")),
            (Some("stand in"), "")
        );
        return Reply::json(
            200,
            &json!({ "access_token": format!("for-{}", request.query["scope"]) }),
        );
    }
    let (name, tag) = request.path.strip_prefix("/v2/").unwrap().split_once("/manifests/").unwrap();
    let scope = format!("repository:{name}:pull,push");
    if request.header("authorization") != format!("Bearer for-{scope}") || name == "private" {
        let challenge = format!(r#"Bearer realm="/token",service="stand in",scope="{scope}""#);
        return Reply::new(401, "").header("WWW-Authenticate", &challenge);
    }
    let takes_lists =
        ["image.index", "manifest.list"].iter().all(|kind| request.header("accept").contains(kind));
    match tag {
        "gone" => Reply::new(404, ""),
        "busy" => Reply::new(429, "").header("Retry-After", "3600"),
        "moved" => Reply::new(307, "").header("Location", "/v2/a/manifests/1"),
        "no-header" => Reply::new(200, MANIFEST),
        _ if takes_lists => Reply::new(200, MANIFEST).header("Docker-Content-Digest", &digest()),
        _ => Reply::new(200, MANIFEST).header("Docker-Content-Digest", &digest().replace('a', "0")),
    }
}
