//! The folders that `--workspace` and `--cache` name, and those that they refuse.

use std::path::{Path, PathBuf};

use ci_guards_core::{Answer, QueryError, files, text};

/// Folders of the system. Those above them are refused too.
const SYSTEM: [&str; 12] = [
    "/bin", "/boot", "/dev", "/etc", "/lib", "/opt", "/proc", "/root", "/run", "/sys", "/usr/lib",
    "/var/lib",
];

/// Absolute paths without links. A folder that does not exist yet is left out.
#[derive(Debug, Default)]
pub(super) struct Folders {
    pub(super) workspaces: Vec<PathBuf>,
    pub(super) caches: Vec<PathBuf>,
}

impl Folders {
    /// The inner error is a refusal.
    pub(super) fn resolve(
        workspaces: &[PathBuf],
        caches: &[PathBuf],
    ) -> Result<Result<Self, String>, QueryError> {
        let mut homes = Vec::new();
        let accounts = files::read_text(Path::new("/etc/passwd"), 64)?.found().unwrap_or_default();
        // A service's account often has its data folder as its home, and no shell.
        let logins = accounts.lines().filter(|line| line.ends_with("sh"));
        homes.extend(logins.filter_map(|line| line.split(':').nth(5)).map(PathBuf::from));
        if let Some(home) = text::variable("HOME") {
            homes.extend(files::real_path(home.as_ref())?.found());
        }
        let work = crate::job::work_folder()
            .map(|work| files::real_path(&work))
            .transpose()?
            .and_then(Answer::found);

        let mut folders = Self::default();
        for (flag, given, resolved) in [
            ("--workspace", workspaces, &mut folders.workspaces),
            ("--cache", caches, &mut folders.caches),
        ] {
            for path in given {
                let Answer::Found(real) = files::real_path(path)? else { continue };
                // A job can put a link in the place of its workspace.
                let is_link = files::link_metadata(&path.components().collect::<PathBuf>())?
                    .found()
                    .is_some_and(|found| found.is_symlink());
                let problem = match flag {
                    _ if !files::is_folder(&real)? => Some("is not a folder"),
                    "--workspace" if is_link => Some("is a link"),
                    "--cache" if work.as_ref().is_some_and(|work| work.starts_with(&real)) => {
                        Some("holds the runner's work folder")
                    }
                    _ => refusal(&real, &homes),
                };
                if let Some(problem) = problem {
                    return Ok(Err(format!("{flag} refuses {}, which {problem}", path.display())));
                }
                resolved.push(real);
            }
        }
        Ok(Ok(folders))
    }
}

fn refusal(folder: &Path, homes: &[PathBuf]) -> Option<&'static str> {
    if SYSTEM.iter().any(|system| Path::new(system).starts_with(folder))
        || folder.parent() == Some(Path::new("/usr"))
    {
        return Some("is a system folder");
    }
    let is_home = Path::new("/home").starts_with(folder.parent()?) && folder.starts_with("/home");
    (is_home || homes.iter().any(|home| home.starts_with(folder)))
        .then_some("is or holds a home folder")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_root_the_system_and_homes_are_refused() {
        let is_refused =
            |folder: &str| refusal(folder.as_ref(), &["/nfs/users/ci".into()]).is_some();
        for folder in [
            "/",
            "/usr",
            "/usr/bin",
            "/var",
            "/etc",
            "/root",
            "/home",
            "/home/other",
            "/nfs/users/ci",
            "/nfs",
        ] {
            assert!(is_refused(folder), "{folder}");
        }
        for folder in [
            "/home/ci/.cache",
            "/nfs/users/ci/work",
            "/nfs/users/ci2",
            "/var/cache/pip",
            "/opt/cache",
            "/scratch",
        ] {
            assert!(!is_refused(folder), "{folder}");
        }
    }
}
