//! Support for the end-to-end tests. Whatever is missing makes a test fail; nothing skips.

pub mod act;
pub mod arm;
pub mod azure;
pub mod buildkite;
pub mod cluster;
pub mod devops;
pub mod git;
pub mod github;
pub mod gitlab;
pub mod gpu_host;
pub mod http;
mod isolation;
pub mod pipeline;
mod run;
mod sandbox;
pub mod server;
pub mod sshd;
mod stand_in;
pub mod sweep;
pub mod tls;

use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::{Duration, Instant};

pub use isolation::{isolated, with_docker};
pub use run::{Run, Running, Start, command};
pub use sandbox::Sandbox;

pub fn repo() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The folder with the guards under test: current debug builds, unless `scripts/release` names one.
pub fn bin_dir() -> PathBuf {
    if let Some(folder) = std::env::var_os("CI_GUARDS_TEST_BIN_DIR") {
        return folder.into();
    }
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

/// A static binary loads no library, and so no NVML.
pub fn guards_are_static() -> bool {
    std::env::var_os("CI_GUARDS_TEST_BIN_DIR").is_some()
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
    // Cargo sets these for this test. ring's build script watches them, and would build again.
    let is_ours =
        |name: &String| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for name in std::env::vars().map(|(name, _)| name).filter(is_ours) {
        cargo.env_remove(name);
    }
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
pub fn eventually(what: &str, holds: impl FnMut() -> bool) {
    assert!(comes_true(holds), "gave up waiting until {what}");
}

fn comes_true(mut holds: impl FnMut() -> bool) -> bool {
    let give_up = Instant::now() + Duration::from_secs(60);
    while !holds() {
        if Instant::now() >= give_up {
            return false;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    true
}
