//! `--send` and `--fetch`: files to and from the job's working folder on a login host.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::Permissions;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use ci_guards_core::{Answer, Fault, Halt, QueryError, files, text};
use ci_guards_host::Command;
use ci_guards_process::Program;
use ci_guards_step::Call;

use crate::cluster::Cluster;
use crate::folder::Folder;

/// Each part has its own deadline, and is sent again if the connection drops.
const PART_BYTES: u64 = 4 << 20;
/// Packing takes as long as the files are large, so `--timeout` is too short for it.
const PACKING: Duration = Duration::from_secs(3600);

const UNPACK: &str = r#"set -o pipefail; cat -- parts/* | tar -xf - --no-same-owner -C work"#;
/// Prints each glob that matches nothing.
const PACK: &str = r#"
shopt -s nullglob globstar
[[ ! -L work ]] && cd work && : >../names || exit
IFS=
for glob; do
  found=
  for path in $glob; do
    while [[ $path == */ ]]; do path=${path%/}; done
    part=$path
    while [[ ! -L $part && $part == */* ]]; do part=${part%/*}; done
    [[ ! -L $part && -e $path ]] || continue
    found=1
    printf './%s\0' "$path" >>../names || exit
  done
  [[ -n $found ]] || printf '%s\n' "$glob"
done
tar -cf ../results.tar --hard-dereference --exclude=.git --null -T ../names
"#;

fn is_git(part: Component) -> bool {
    part.as_os_str().eq_ignore_ascii_case(".git")
}

/// Whether the path stays below the working folder, and out of `.git`.
fn is_plain(path: &Path) -> bool {
    path.components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir) && !is_git(part))
}

pub(crate) fn check_globs(globs: &[String]) -> Result<(), String> {
    match globs.iter().find(|glob| !is_plain(Path::new(glob))) {
        Some(glob) => Err(format!(
            "--fetch {glob}: files come only from below the working folder, and not from .git"
        )),
        None => Ok(()),
    }
}

/// tar's arguments for these paths. One outside the working folder arrives under its last name.
pub(crate) fn members(paths: &[PathBuf]) -> Result<Vec<OsString>, Halt> {
    let real = |path: &Path| Ok::<_, QueryError>(files::real_path(path)?.found());
    let here = files::real_path(".".as_ref())?.or_missing(".".as_ref())?;
    let mut words = Vec::new();
    for path in paths {
        let target = real(path)?
            .ok_or(Halt::Usage(format!("--send {}: there is no such file", path.display())))?;
        if target.components().any(is_git) {
            return Err(Halt::Usage(format!(
                "--send {}: .git holds the checkout's token, and is never sent",
                path.display()
            )));
        }
        let (base, name) =
            match (target.strip_prefix(&here), target.parent().zip(target.file_name())) {
                _ if is_plain(path) => (&*here, &**path),
                (Ok(inside), _) => (&*here, inside),
                (_, Some((parent, name))) => (parent, Path::new(name)),
                _ => {
                    return Err(Halt::Usage(format!(
                        "--send {}: name a folder below it",
                        path.display()
                    )));
                }
            };
        // A closing "." makes tar follow a link that the user named.
        let end = if files::is_folder(&target)? { "." } else { "" };
        let member = Path::new(".").join(name);
        words.extend([
            "-C".into(),
            base.into(),
            if end.is_empty() { member } else { member.join(end) }.into(),
        ]);
    }
    Ok(words)
}

fn spool_error(error: io::Error) -> QueryError {
    QueryError::new("a temporary file", Fault::Unwritable, error.to_string())
}

fn run_in(
    cluster: &Cluster,
    folder: &Folder,
    script: &str,
    args: &[String],
) -> Result<String, Halt> {
    let command =
        Command::new("bash").args(["-c", script, "tar"]).args(args).in_folder(&folder.path);
    let output = cluster
        .on_host(|host, call| host.run(&command, cluster.at_length(PACKING).unwrap_or(call)))?;
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Makes the working folder, with these members in it.
pub(crate) fn send(cluster: &Cluster, folder: &Folder, members: &[OsString]) -> Result<(), Halt> {
    cluster.on_host(|host, call| host.make_folder(&folder.work(), call))?;
    if members.is_empty() {
        return Ok(());
    }
    cluster.step.waiting_for("the files to be sent");
    let mut archive = tempfile::NamedTempFile::new().map_err(spool_error)?;
    // The archive itself may lie in a folder that is sent.
    let own_name = archive.path().file_name().unwrap_or_default().to_string_lossy();
    let tar = Program::new("tar").args(["--exclude=.git", &format!("--exclude={own_name}"), "-cf"]);
    tar.args([archive.path()])
        .args(members)
        .without_env(|name| name == "TAR_OPTIONS")
        .ask(Call::within(cluster.step, PACKING))?;

    let parts = folder.path.join("parts");
    cluster.on_host(|host, call| host.make_folder(&parts, call))?;
    for number in 0.. {
        let mut part = Vec::new();
        if archive.as_file_mut().take(PART_BYTES).read_to_end(&mut part).map_err(spool_error)? == 0
        {
            break;
        }
        cluster.on_host(|host, call| {
            host.write(&parts.join(format!("{number:08}")), &part, 0o600, call)
        })?;
    }
    run_in(cluster, folder, UNPACK, &[])?;
    cluster.on_host(|host, call| host.remove(&parts, call))
}

/// Brings the files that match to the same paths below the runner's working folder.
pub(crate) fn fetch(cluster: &Cluster, folder: &Folder, globs: &[String]) -> Result<(), Halt> {
    cluster.step.waiting_for("the job's files to be fetched");
    for glob in run_in(cluster, folder, PACK, globs)?.lines() {
        cluster.step.warn(&format!("--fetch {glob} matches no file"));
    }
    let (source, mut offset) = (folder.path.join("results.tar"), 0);
    let mut archive = tempfile::tempfile().map_err(spool_error)?;
    loop {
        let part = cluster
            .on_host(|host, call| host.read(&source, offset, PART_BYTES, call))?
            .or_missing(&source)?;
        archive.write_all(&part.bytes).map_err(spool_error)?;
        offset += part.bytes.len() as u64;
        if offset >= part.size {
            break;
        }
        if cluster.is_out_of_time() {
            return Err(
                files::unreadable(&source, "the step was cancelled before it had arrived").into()
            );
        }
    }
    archive.rewind().map_err(spool_error)?;
    let call = cluster.at_length(PACKING).unwrap_or(cluster.call());
    let count = call.in_thread("the fetched files", move || unpack(archive, Path::new(".")))??;
    cluster.step.say(&format!("fetched {}", text::count(count, "file")));
    Ok(())
}

/// The job wrote what is in the archive, so no name in it is trusted.
fn unpack(archive: impl Read, root: &Path) -> Result<usize, QueryError> {
    let damaged = |error: io::Error| files::unreadable("the fetched archive".as_ref(), error);
    // Two globs may name the same file.
    let mut written = BTreeSet::new();
    for entry in tar::Archive::new(archive).entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        if !entry.header().entry_type().is_file() {
            continue;
        }
        let (name, mode) =
            (entry.path().map_err(damaged)?.into_owned(), entry.header().mode().map_err(damaged)?);
        let refused = |why: &str| QueryError::new(name.to_string_lossy(), Fault::Unwritable, why);
        if !is_plain(&name) {
            return Err(refused("it is not below the working folder, or it is in .git"));
        }
        let mut path = root.to_owned();
        for part in name.components() {
            path.push(part);
            if matches!(files::link_metadata(&path)?, Answer::Found(found) if !found.is_dir() && !found.is_file())
            {
                return Err(refused(&format!("{} is a link or a special file", path.display())));
            }
        }
        path.parent()
            .map_or(Ok(()), std::fs::create_dir_all)
            .map_err(|error| refused(&error.to_string()))?;
        files::write_with(&path, |file| {
            file.set_permissions(Permissions::from_mode(mode & 0o755 | 0o600))?;
            io::copy(&mut entry, file).map(drop)
        })?;
        written.insert(path);
    }
    Ok(written.len())
}

#[cfg(test)]
mod tests {
    use tar::{EntryType, Header};

    use super::*;

    fn archive(name: &str, kind: EntryType) -> Vec<u8> {
        let mut header = Header::new_old();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_mode(0o4777);
        header.set_size(0);
        header.set_cksum();
        [&header.as_bytes()[..], &[0; 1024]].concat()
    }

    #[test]
    fn only_regular_files_are_unpacked_and_only_below_the_folder() {
        let outer = tempfile::tempdir().unwrap();
        let root = outer.path().join("root");
        std::fs::create_dir(&root).unwrap();
        std::os::unix::fs::symlink("..", root.join("link")).unwrap();
        let count = |name: &str, kind| unpack(&archive(name, kind)[..], &root);

        assert_eq!(count("./a/b.xml", EntryType::Regular), Ok(1));
        let mode =
            files::metadata(&root.join("a/b.xml")).unwrap().found().unwrap().permissions().mode();
        assert_eq!(mode & 0o7777, 0o755);
        for kind in [EntryType::Symlink, EntryType::Link, EntryType::Fifo] {
            assert_eq!(count("special", kind), Ok(0));
        }
        let absolute = outer.path().join("x");
        for name in
            ["../x", absolute.to_str().unwrap(), ".git/config", "a/.GIT/hooks/x", "link/x", "link"]
        {
            assert!(count(name, EntryType::Regular).is_err(), "{name}");
        }
        let names = |folder: &Path| files::list(folder).unwrap().found().unwrap().len();
        assert_eq!([names(outer.path()), names(&root)], [1, 2]);
    }
}
