//! Gives other users' files back to the owner of a workspace.

use std::env;
use std::ffi::OsString;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use ci_guards_core::text::count;
use ci_guards_core::{Halt, QueryError, files};
use ci_guards_process::Program;
use rustix::fs::{AtFlags, FileType, Gid, Mode, Stat, Uid, chmod, chownat};

use super::folders::real_work_folder;
use super::view::Paths;
use super::walk::{mounts_below, walk};
use crate::args::CleanArgs;
use crate::engine::{Engine, Engines};
use crate::findings::{Findings, Item, Reason};
use crate::place::Place;

/// Makes the guard the helper that `sudo` runs.
const FLAG: &str = "--give-back";

#[derive(Debug, Clone)]
struct Workspace {
    folder: PathBuf,
    uid: u32,
    gid: u32,
    /// The runner's user, who keeps their own files in a folder that is another's.
    runner: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pass {
    Look,
    /// Also opens the folders that this user has closed to themselves, to look into them.
    Open,
    Repair,
}

#[derive(Clone, Copy)]
enum Way<'a> {
    Directly,
    Sudo,
    Container(&'a Engine, &'a str),
}

/// Returns `None` if there was nothing to do, or after a failure, which is recorded.
pub(super) fn give_back(
    folder: &Path,
    args: &CleanArgs,
    place: &Place,
    engines: &Engines,
    findings: &mut Findings,
) -> Option<()> {
    let name = folder.display().to_string();
    let (question, folder) = (format!("who owns the files in {name}"), folder.to_owned());
    let is_root = rustix::process::geteuid().is_root();
    let Some(workspace) = findings.read(&question, move || Workspace::find(folder))? else {
        if !is_root {
            findings
                .step
                .warn(&format!("root owns {name} itself, so its files stay owned by root"));
        }
        return None;
    };
    let pass = if args.dry_run { Pass::Look } else { Pass::Open };
    let count_foreign = |findings: &mut Findings| {
        let workspace = workspace.clone();
        findings.read(&question, move || workspace.visit(pass))
    };
    let found = count_foreign(findings).filter(|found| *found > 0)?;
    let mut ways = vec![if is_root { Way::Directly } else { Way::Sudo }];
    if let Some(image) = &args.helper_image {
        ways.extend(engines.answered.iter().map(|engine| Way::Container(engine, image)));
    }
    let (mut left, mut refusals) = (if args.dry_run { 0 } else { found }, String::new());
    for way in ways {
        if left > 0 {
            if let Err(refusal) = workspace.repair(way, place, findings) {
                let words = if let Halt::Query(error) = &refusal {
                    error.in_full()
                } else {
                    refusal.to_string()
                };
                refusals += &format!("; {words}");
            }
            left = count_foreign(findings)?;
        }
    }
    if left > 0 {
        findings.unfit(
            Reason::RootOwned,
            format!("root or another user still owns {} in {name}{refusals}", count(left, "file")),
        );
    } else {
        let why = format!("root or another user owned at least {} in it", count(found, "file"));
        findings.removed.push(Item { kind: "ownership", id: name.clone(), name, why });
    }
    Some(())
}

impl Workspace {
    /// `None` if the folder is root's own.
    fn find(folder: PathBuf) -> Result<Option<Self>, QueryError> {
        let owner = |path: &PathBuf| {
            let metadata = files::metadata(path)?.or_missing(path)?;
            Ok::<_, QueryError>(Some((metadata.uid(), metadata.gid())).filter(|(uid, _)| *uid != 0))
        };
        // A container can make or take the workspace itself. It belongs with the work folder.
        let work = real_work_folder()?.filter(|work| folder.starts_with(work));
        let (own, works) = (owner(&folder)?, work.as_ref().map(owner).transpose()?.flatten());
        let user = rustix::process::geteuid().as_raw();
        let owner = own.filter(|(uid, _)| *uid == user).or(works).or(own);
        Ok(owner.map(|(uid, gid)| Self {
            folder,
            uid,
            gid,
            runner: if user == 0 { uid } else { user },
        }))
    }

    /// Counts the files of other users.
    fn visit(&self, pass: Pass) -> Result<usize, QueryError> {
        let (mut found, user) = (0, rustix::process::geteuid());
        let gaps =
            walk(&self.folder, &mounts_below(&self.folder)?, &mut |_, handle, stat: &Stat| {
                let is_folder = FileType::from_raw_mode(stat.st_mode) == FileType::Directory;
                // A file with a second hard link may also be outside the folder.
                if ![self.uid, self.runner].contains(&stat.st_uid)
                    && (is_folder || stat.st_nlink == 1)
                {
                    found += 1;
                    if pass == Pass::Repair {
                        let (owner, group) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid));
                        chownat(handle, c"", Some(owner), Some(group), AtFlags::EMPTY_PATH)?;
                    }
                } else if pass == Pass::Open
                    && is_folder
                    && stat.st_uid == user.as_raw()
                    && stat.st_mode & 0o500 != 0o500
                {
                    let mode = Mode::from_raw_mode(stat.st_mode) | Mode::RWXU;
                    chmod(format!("/proc/self/fd/{}", handle.as_raw_fd()), mode)?;
                }
                Ok(())
            })?;
        match gaps.closed.first() {
            Some(closed) if found == 0 => Err(files::unreadable(closed, "Permission denied")),
            _ => Ok(found),
        }
    }

    fn repair(&self, way: Way, place: &Place, findings: &Findings) -> Result<(), Halt> {
        let call = findings.call();
        match way {
            Way::Directly => {
                let workspace = self.clone();
                call.in_thread("chown", move || workspace.visit(Pass::Repair))??;
            }
            Way::Sudo => {
                let guard = env::current_exe()
                    .map_err(|error| files::unreadable("/proc/self/exe".as_ref(), error))?;
                let words = [
                    guard.into(),
                    FLAG.into(),
                    self.uid.to_string().into(),
                    self.gid.to_string().into(),
                    self.runner.to_string().into(),
                    OsString::from(&self.folder),
                ];
                Program::new("sudo").args(["-n", "--"]).args(words).ask(call)?;
            }
            Way::Container(engine, image) => {
                let source = Paths::of(engine, place)?.on_host(&self.folder);
                let source = source.ok_or_else(|| {
                    files::unreadable(&self.folder, "its path on the engine's host is not known")
                })?;
                if let Some(refusal) =
                    engine.client.act(self.helper_command(&source, image)?, call)?
                {
                    return Err(refusal.into());
                }
            }
        }
        Ok(())
    }

    /// `--mount`, because `-v` would make a missing folder.
    fn helper_command(&self, source: &Path, image: &str) -> Result<Vec<String>, QueryError> {
        let words = |line: &str| line.split(' ').map(str::to_owned).collect::<Vec<_>>();
        let source = source.to_string_lossy().replace('"', "\"\"");
        let mut command =
            words("run --rm --pull never --network none --user 0 --entrypoint find --mount");
        command.extend([format!("type=bind,\"source={source}\",target=/w"), image.to_owned()]);
        command.extend(words("/w -xdev"));
        for point in mounts_below(&self.folder)? {
            let inside: PathBuf = Path::new("/w")
                .iter()
                .chain(point.iter().skip(self.folder.iter().count()))
                .collect();
            let literal =
                ['\\', '*', '?', '['].iter().fold(inside.display().to_string(), |path, sign| {
                    path.replace(*sign, &format!("\\{sign}"))
                });
            command.extend(["-path".to_owned(), literal, "-prune".to_owned(), "-o".to_owned()]);
        }
        command.extend(words(&format!(
            "! -user {0} ! -user {2} ( -type d -o -links 1 ) -exec chown -h {0}:{1} {{}} +",
            self.uid, self.gid, self.runner
        )));
        Ok(command)
    }
}

/// Runs the helper, if this process was started as one.
pub(crate) fn serve() -> Option<ExitCode> {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let [flag, uid, gid, runner, folder] = &arguments[..] else { return None };
    let id = |word: &OsString| ci_guards_core::text::number(word.to_str()?);
    let workspace = (flag == FLAG).then(|| {
        Some(Workspace { folder: folder.into(), uid: id(uid)?, gid: id(gid)?, runner: id(runner)? })
    })??;
    Some(match workspace.visit(Pass::Repair) {
        Ok(_) => ExitCode::SUCCESS,
        Err(error) => {
            // The exit code tells of the failure, even if this message is lost.
            let _ = writeln!(std::io::stderr(), "{}", error.in_full());
            ExitCode::FAILURE
        }
    })
}
