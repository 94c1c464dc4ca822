//! Support for the end-to-end tests. Whatever is missing makes a test fail; nothing skips.

pub mod act;
pub mod arm;
pub mod azure;
pub mod cluster;
pub mod devops;
pub mod git;
pub mod github;
pub mod gpu_host;
pub mod http;
mod isolation;
mod run;
mod sandbox;
pub mod server;
pub mod sshd;
pub mod sweep;
pub mod tls;

use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::{Duration, Instant};

pub use isolation::isolated;
pub use run::{Run, Running, Start, command};
pub use sandbox::Sandbox;

pub fn repo() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The folder with current debug builds of the guards.
pub fn bin_dir() -> PathBuf {
    static BUILT: Once = Once::new();
    BUILT.call_once(|| {
        if std::env::var_os("CI_GUARDS_TEST_BUILT").is_none() {
            cargo().args(["build", "--quiet", "--workspace", "--bins"]).run().expect_exit(0);
        }
    });
    std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned()
}

/// A guard's command, in an environment that names no CI system.
pub fn guard(name: &str) -> std::process::Command {
    command(bin_dir().join(name))
}

/// The names of all guards.
pub fn guards() -> Vec<String> {
    let folders = std::fs::read_dir(repo().join("src/guards")).unwrap();
    let names: Vec<_> = folders.map(|f| f.unwrap().file_name().into_string().unwrap()).collect();
    assert!(!names.is_empty());
    names
}

/// Cargo, with the developer's own settings for it.
pub fn cargo() -> std::process::Command {
    let mut cargo = std::process::Command::new("cargo");
    cargo.current_dir(repo());
    cargo
}

/// The variables that Cargo needs to find its toolchain from a clean environment.
pub fn cargo_variables() -> impl Iterator<Item = (String, String)> {
    std::env::vars().filter(|(name, _)| {
        ["HOME", "CARGO_HOME"].contains(&name.as_str()) || name.starts_with("RUSTUP_")
    })
}

pub fn is_alive(pid: &str) -> bool {
    std::fs::read(format!("/proc/{}/cmdline", pid.trim())).is_ok_and(|line| !line.is_empty())
}

pub fn read(path: impl AsRef<Path>) -> String {
    let path = path.as_ref();
    std::fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let give_up = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < give_up, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}
