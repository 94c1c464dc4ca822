//! Real git repositories: an author's, which is also the remote, and checkouts of it as CI makes them.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::{Sandbox, Start, command};

/// `change FILE…` adds a line to each file and commits. `commits N` makes empty commits.
const HELPERS: &str = r##"
change() { for f; do mkdir -p -- "$(dirname -- "$f")"; echo "# $EPOCHREALTIME" >>"$f"; done; git add -A; git commit -qm change; }
commits() { for _ in $(seq "$1"); do git commit -q --allow-empty -m "$EPOCHREALTIME"; done; }
"##;

pub struct Remote {
    pub sandbox: Sandbox,
    checkouts: AtomicUsize,
}

/// Runs a bash script in `folder`, and returns what it printed.
#[track_caller]
pub fn in_repository(folder: &Path, script: &str) -> String {
    let mut bash = command("bash");
    bash.current_dir(folder).args(["-ec", &format!("{HELPERS}\n{script}")]);
    for role in ["AUTHOR", "COMMITTER"] {
        bash.env(format!("GIT_{role}_NAME"), "test")
            .env(format!("GIT_{role}_EMAIL"), "test@example.com");
    }
    bash.run().expect_exit(0).stdout.trim().to_owned()
}

impl Remote {
    /// Has a branch `main` with these settings and a few files.
    pub fn new(settings: impl AsRef<[u8]>) -> Self {
        let remote = Self { sandbox: Sandbox::default(), checkouts: AtomicUsize::new(0) };
        remote.sandbox.write("remote/.ci-guards.yml", settings);
        remote.run("git init -qb main; change README.md LICENSE docs/a.txt src/a.py tests/e2e/t.py tools/x.sh");
        remote
    }

    pub fn folder(&self) -> PathBuf {
        self.sandbox.path("remote")
    }

    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        in_repository(&self.folder(), script)
    }

    pub fn id(&self, revision: &str) -> String {
        self.run(&format!("git rev-parse {revision}"))
    }

    /// Makes the branch `topic` from `main` with `script`, and its test merge `refs/pull/1/merge`.
    pub fn open_pull_request(&self, script: &str) {
        self.run(&format!(
            "git checkout -qB topic main; {script}
             git checkout -q --detach main; git merge -q --no-ff -m test topic
             git update-ref refs/pull/1/merge HEAD; git checkout -q main"
        ));
    }

    /// One commit of `reference`, detached, as both CI systems fetch it by default.
    pub fn shallow_checkout(&self, reference: &str) -> PathBuf {
        self.checkout(&format!(
            r#"git init -q; git remote add origin "file://$PWD/../remote"
               git fetch -q --depth=1 origin {reference}; git checkout -q FETCH_HEAD"#
        ))
    }

    pub fn full_clone(&self) -> PathBuf {
        self.checkout("git clone -q ../remote .")
    }

    fn checkout(&self, script: &str) -> PathBuf {
        let folder = self
            .sandbox
            .folder(&format!("checkout{}", self.checkouts.fetch_add(1, Ordering::Relaxed)));
        in_repository(&folder, script);
        folder
    }
}
