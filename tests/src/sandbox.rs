//! A test's own folder.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::{Start, command, repo};

/// Its path has a space and an accent, so every test covers those. Any user may enter it.
pub struct Sandbox(TempDir);

impl Default for Sandbox {
    fn default() -> Self {
        let folder = tempfile::Builder::new().prefix("ci-guards tést ").tempdir_in("/tmp").unwrap();
        fs::set_permissions(folder.path(), Permissions::from_mode(0o755)).unwrap();
        Self(folder)
    }
}

impl Sandbox {
    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    pub fn folder(&self, name: &str) -> PathBuf {
        fs::create_dir_all(self.path(name)).unwrap();
        self.path(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Writes an executable bash script.
    pub fn script(&self, name: &str, body: &str) -> PathBuf {
        // Another thread's fork could inherit a handle that is open for writing, and the script
        // would then fail to start with "text file busy". A copy made by a child has no such handle.
        let draft = self.write(&format!("{name}.draft"), format!("#!/bin/bash\n{body}\n"));
        command("install").arg(&draft).arg(self.path(name)).run().expect_exit(0);
        fs::remove_file(draft).unwrap();
        self.path(name)
    }

    /// Copies files and folders of the repository into `folder`, at their own paths.
    pub fn copy_from_repo(&self, folder: &str, paths: &[&str]) -> PathBuf {
        let target = self.folder(folder);
        let mut copy = command("cp");
        copy.current_dir(repo())
            .args(["-R", "--parents"])
            .args(paths)
            .arg(&target)
            .run()
            .expect_exit(0);
        target
    }

    /// A PATH with this sandbox's `bin` in front.
    pub fn path_variable(&self) -> OsString {
        let mut path = self.folder("bin").into_os_string();
        path.extend([":".into(), crate::run::path()]);
        path
    }

    /// A folder with only these programs, to use as the whole PATH.
    pub fn only_programs(&self, programs: &[&str]) -> PathBuf {
        let folder = self.folder(&format!("only-{}", programs.len()));
        let link = r#"for program; do ln -s "$(type -P "$program")" .; done"#;
        command("bash")
            .current_dir(&folder)
            .args(["-ec", link, "-"])
            .args(programs)
            .run()
            .expect_exit(0);
        folder
    }
}
