//! The folders that `--workspace` and `--cache` name, and those that they refuse.

use std::os::unix::fs::MetadataExt;
use std::path::{self, Component, Path, PathBuf};

use ci_guards_core::{Answer, Halt, QueryError, files, text};
use globset::GlobBuilder;

/// The folders of the system, and those that hold a user's keys. All below them is refused too.
const SYSTEM: [&str; 9] = [
    "/{bin,sbin,lib,lib32,lib64,libx32,boot,efi,etc,dev,proc,sys,run,snap,nix}",
    "/usr/{bin,sbin,lib,lib32,lib64,libx32,libexec,games,include,share,src}",
    "/usr/local/{bin,sbin,lib,lib64,libexec,etc,include,cuda*}",
    "/opt/{rocm,rocm-*,amdgpu,nvidia,containerd,cni}",
    "/var/{log,spool,mail,backups,db,lock,run,snap,www}",
    "/var/cache/{debconf,ldconfig}",
    "/var/lib/{apt,dpkg,rpm,dnf,snapd,systemd,docker,containerd,containers,kubelet,rancher}",
    "/**/.{ssh,gnupg,aws,azure,kube}",
    "/**/.config/{gcloud,gh}",
];
/// Users' places below those.
const SCRATCH: [&str; 4] =
    ["/dev/shm", "/var/lib/docker/volumes/*/_data", "/run/user/*/*", "/run/media/*/*"];
/// Here the system's programs and a runner keep their data side by side.
const MIXED: [&str; 2] = ["/usr/*", "/var/lib/*"];
/// Words in the name of a folder there that show it to be a runner's.
const RUNNER_WORDS: [&str; 10] =
    ["runner", "runners", "actions", "gha", "ci", "azp", "azagent", "vsts", "agent", "jenkins"];
/// Only these and the folders above them are refused.
const TOPS: [&str; 6] =
    ["/opt", "/root", "/usr/local", "/usr/local/share", "/var/cache", "/var/lib"];

/// Names that only GitHub's runner and Azure's agent put into their folders.
pub(super) const RUNNER_MARKS: [&str; 4] =
    [".runner", "_github_workflow", "_PipelineMapping", "SourceRootMapping"];

/// Whether some runner keeps its checkouts there.
pub(super) fn is_work_folder(folder: &Path) -> Result<bool, QueryError> {
    for mark in ["_temp/_github_workflow", "_PipelineMapping", "SourceRootMapping"] {
        if files::link_metadata(&folder.join(mark))?.is_found() {
            return Ok(true);
        }
    }
    // Azure's agent has both from its first job on.
    Ok(files::is_folder(&folder.join("_temp"))?
        && (folder.ends_with("_work") || files::is_folder(&folder.join("_tasks"))?))
}

/// Absolute paths without links. A folder that does not exist yet is left out.
#[derive(Debug, Default)]
pub(super) struct Folders {
    pub(super) workspaces: Vec<PathBuf>,
    pub(super) caches: Vec<PathBuf>,
}

impl Folders {
    pub(super) fn resolve(workspaces: &[PathBuf], caches: &[PathBuf]) -> Result<Self, Halt> {
        let mut homes = Vec::new();
        let accounts = files::read_text(Path::new("/etc/passwd"), 64)?.found().unwrap_or_default();
        // A service's account often has its data folder as its home, and no shell.
        let logins = accounts.lines().filter(|line| line.ends_with("sh"));
        homes.extend(logins.filter_map(|line| line.split(':').nth(5)).map(PathBuf::from));
        if let Some(home) = text::variable("HOME") {
            homes.extend(files::real_path(home.as_ref())?.found());
        }
        let (written_work, work) = (crate::job::work_folder(), real_work_folder()?);
        let user = rustix::process::geteuid();

        let mut folders = Self::default();
        for (flag, given, resolved) in [
            ("--workspace", workspaces, &mut folders.workspaces),
            ("--cache", caches, &mut folders.caches),
        ] {
            for path in given {
                let Answer::Found(real) = files::real_path(path)? else { continue };
                let found = files::metadata(&real)?.or_missing(&real)?;
                // A job can put a link in the place of its workspace.
                let is_link = files::link_metadata(&path.components().collect::<PathBuf>())?
                    .found()
                    .is_some_and(|found| found.is_symlink());
                // The system's folders are often links to a larger disk.
                let written =
                    path::absolute(path).map_err(|error| files::unreadable(path, error))?;
                let is_systems = |folder: &PathBuf| {
                    !folder.components().any(|part| part == Component::ParentDir)
                        && !written_work.iter().chain(&work).any(|work| folder.starts_with(work))
                        && is_system(folder, !user.is_root() && found.uid() == user.as_raw())
                };
                let holds_work = || -> Result<bool, QueryError> {
                    Ok(work.as_ref().is_some_and(|work| work.starts_with(&real))
                        || is_work_folder(&real)?
                        || files::is_file(&real.join(".runner"))?
                        || files::is_file(&real.join(".agent"))?)
                };
                let problem = match flag {
                    _ if !found.is_dir() => "is not a folder",
                    _ if is_systems(&real) || is_systems(&written) => "is a system folder",
                    _ if holds_home(&real, &homes) => "is or holds a home folder",
                    "--workspace" if is_link => "is a link",
                    "--cache" if holds_work()? => "is or holds a runner's work folder",
                    _ => {
                        resolved.push(real);
                        continue;
                    }
                };
                let path = path.display();
                return Err(Halt::Usage(format!("{flag} refuses {path}, which {problem}")));
            }
        }
        Ok(folders)
    }
}

/// This runner's work folder, without links.
pub(super) fn real_work_folder() -> Result<Option<PathBuf>, QueryError> {
    let real = crate::job::work_folder().map(|work| files::real_path(&work)).transpose()?;
    Ok(real.and_then(Answer::found))
}

/// `is_own` is whether the folder belongs to the guard's user, and that is not root.
fn is_system(folder: &Path, is_own: bool) -> bool {
    let is_in = |patterns: &[&str]| {
        patterns.iter().any(|pattern| {
            match GlobBuilder::new(pattern).literal_separator(true).build() {
                Ok(glob) => {
                    let glob = glob.compile_matcher();
                    folder.ancestors().any(|top| glob.is_match(top))
                }
                Err(error) => unreachable!("{error}"),
            }
        })
    };
    let name = folder.to_string_lossy().to_lowercase();
    let is_runners = is_own
        || name.contains("cache")
        || name.split(['/', '-', '_', '.']).any(|word| RUNNER_WORDS.contains(&word));
    TOPS.iter().any(|top| Path::new(top).starts_with(folder))
        || !is_in(&SCRATCH) && (is_in(&SYSTEM) || is_in(&MIXED) && !is_runners)
}

fn holds_home(folder: &Path, homes: &[PathBuf]) -> bool {
    [Some(folder), folder.parent()].contains(&Some("/home".as_ref()))
        || homes.iter().any(|home| home.starts_with(folder))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_system_at_any_depth_and_homes_are_refused() {
        let is_refused = |folder: &str, is_own| {
            is_system(folder.as_ref(), is_own)
                || holds_home(folder.as_ref(), &["/nfs/users/ci".into()])
        };
        let always = "/ /usr /usr/bin /usr/local /usr/local/bin /usr/local/cuda-12.4/lib64 /var
            /var/cache /var/log/journal /etc/ssh /boot/grub /lib64 /usr/lib/python3/__pycache__
            /var/lib/dpkg/info /var/lib/docker/buildkit/cache /dev/dri /run/systemd /opt
            /var/www/html /var/cache/debconf /home/ci/.config/gcloud
            /opt/rocm-6.2/lib /root /root/.ssh /home /home/other /home/ci/.aws/cli /nfs/users/ci /nfs";
        let unless_own = "/var/lib/postgresql/16 /var/lib/waagent /var/lib/models /usr/local/go";
        let never = "/home/ci/.cache /root/.cache/pip /nfs/users/ci/work /nfs/users/ci2 /scratch
            /var/cache/pip /opt/hostedtoolcache /opt/models /var/lib/github-runner/models /library
            /var/lib/ccache /usr/local/share/.cache/yarn /dev/shm/models /run/user/1000/build";
        for (folders, expected) in
            [(always, [true, true]), (unless_own, [true, false]), (never, [false, false])]
        {
            for folder in folders.split_whitespace() {
                assert_eq!([false, true].map(|own| is_refused(folder, own)), expected, "{folder}");
            }
        }
    }
}
