//! `--send` and `--fetch`: files to and from the job's working folder on a login host.

mod credentials;
mod matches;
mod names;
mod pack;
mod sent;
#[cfg(test)]
mod tests;
mod unpack;

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ci_guards_core::{Fault, Halt, QueryError, files, text};
use ci_guards_process::Program;
use ci_guards_step::Call;

use self::names::{Glob, Member};
use self::sent::Sent;
use self::unpack::{Found, Workspace};
use crate::cluster::Cluster;
use crate::run::folder::Folder;

/// Each part has its own deadline, and is sent again if the connection drops.
const PART_BYTES: u64 = 4 << 20;
/// Packing takes as long as the files are large, so `--timeout` is too short for it.
const PACKING: Duration = Duration::from_secs(3600);

/// An earlier try, whose reply was lost, may have left read-only folders.
const UNPACK: &str = "set -o pipefail; chmod -R u+rwX work &&
cat -- parts/* | tar -xf - --no-same-owner --delay-directory-restore -C work";

#[derive(Debug)]
pub(crate) struct Transfer {
    members: Vec<Member>,
    globs: Vec<Glob>,
    sent: Arc<Sent>,
    /// `None` if there is nothing to fetch.
    workspace: Option<Workspace>,
}

impl Transfer {
    /// Refuses the paths that cannot work, and copies nothing yet.
    pub(crate) fn plan(send: &[PathBuf], fetch: &[String], call: Call) -> Result<Self, Halt> {
        let globs = fetch.iter().map(|glob| Glob::parse(glob)).collect::<Result<_, _>>()?;
        let send = send.to_vec();
        let members = call.in_thread("--send", move || names::members(&send, ".".as_ref()))??;
        Ok(Self { members, globs, sent: Arc::default(), workspace: None })
    }

    /// Makes the job's working folder on a login host, with the files of `--send` in it.
    pub(crate) fn send(&mut self, cluster: &Cluster, folder: &Folder) -> Result<(), Halt> {
        if cluster.host().login().is_none() {
            return Ok(());
        }
        cluster.on_host(|host, call| host.make_folder(&folder.work(), call))?;
        if !self.globs.is_empty() {
            let now = || Workspace::now(".".as_ref()).map_err(spool_error);
            self.workspace = Some(cluster.call().in_thread("the working folder", now)??);
        }
        if self.members.is_empty() {
            return Ok(());
        }
        cluster.step.waiting_for("the files to be sent");
        let members = self.members.clone();
        let (packed, mut archive) = at_length(cluster).in_thread("--send", move || {
            let archive = tempfile::tempfile().map_err(spool_error)?;
            Ok::<_, QueryError>((pack::all(&members, &archive)?, archive))
        })??;
        for (paths, why) in [
            (&packed.credentials, "may hold credentials. To send one, name it in --send"),
            (&packed.special, "are pipes, sockets or devices"),
        ] {
            if !paths.is_empty() {
                let paths = some_of(paths.iter().map(|path| path.display().to_string()), ", ");
                cluster.step.warn(&format!("--send left out {paths}: such files {why}"));
            }
        }
        self.sent = Arc::new(packed.sent);
        upload(cluster, folder, &mut archive)
    }

    /// Brings what the job wrote or changed to the same paths below the runner's working folder.
    /// `is_owed` says whether the job had to write a file that is named without wildcards.
    pub(crate) fn fetch(
        &self,
        cluster: &Cluster,
        folder: &Folder,
        is_owed: impl Fn(&Path) -> bool,
    ) -> Result<(), Halt> {
        let Some(workspace) = self.workspace.clone() else { return Ok(()) };
        cluster.step.waiting_for("the job's files to be fetched");
        let patterns: Vec<_> = self.globs.iter().map(|glob| &*glob.pattern).collect();
        let matches = matches::parse(&run_in(cluster, folder, matches::SCRIPT, &patterns)?)?;
        let (archive, sent) = (download(cluster, folder)?, self.sent.clone());
        let unpack = move || workspace.unpack(&matches, &archive, &sent);
        let mut fetched = at_length(cluster).in_thread("the fetched files", unpack)??;

        for (index, Glob { given, named, .. }) in self.globs.iter().enumerate() {
            match fetched.found.get(&index) {
                Some(Found::Written) => {}
                None if named.as_deref().is_some_and(&is_owed) => {
                    fetched.problems.insert(format!("the job did not write {given}"));
                }
                _ => cluster
                    .step
                    .warn(&format!("--fetch {given} matches no file that the job wrote")),
            }
        }
        cluster.step.say(&format!("fetched {}", text::count(fetched.count, "file")));
        if fetched.problems.is_empty() {
            return Ok(());
        }
        let kept = format!("the job's files are kept in {}", cluster.show(&folder.work()));
        let problems = some_of(fetched.problems.into_iter(), "; ");
        Err(QueryError::new("--fetch", Fault::Withheld(kept), problems).into())
    }
}

fn some_of(items: impl ExactSizeIterator<Item = String>, separator: &str) -> String {
    const MOST: usize = 50;
    let rest = (items.len() > MOST).then(|| format!("and {} more", items.len() - MOST));
    Vec::from_iter(items.take(MOST).chain(rest)).join(separator)
}

fn at_length<'a>(cluster: &Cluster<'a>) -> Call<'a> {
    cluster.at_length(PACKING).unwrap_or(cluster.call())
}

fn spool_error(error: io::Error) -> QueryError {
    QueryError::new("a temporary file", Fault::Unwritable, error.to_string())
}

fn run_in(
    cluster: &Cluster,
    folder: &Folder,
    script: &str,
    args: &[&str],
) -> Result<Vec<u8>, Halt> {
    let command = Program::new("bash").args(["-c", script, "tar"]).args(args);
    let command = command.unset(["TAR_OPTIONS"]).current_dir(&folder.path);
    Ok(cluster.on_host(|host, _| host.run(&command, at_length(cluster)))?.stdout)
}

fn upload(cluster: &Cluster, folder: &Folder, archive: &mut File) -> Result<(), Halt> {
    let parts = folder.path.join("parts");
    cluster.on_host(|host, call| host.make_folder(&parts, call))?;
    archive.rewind().map_err(spool_error)?;
    for number in 0.. {
        let mut part = Vec::new();
        if archive.take(PART_BYTES).read_to_end(&mut part).map_err(spool_error)? == 0 {
            break;
        }
        cluster.on_host(|host, call| {
            host.write(&parts.join(format!("{number:08}")), &part, 0o600, call)
        })?;
    }
    run_in(cluster, folder, UNPACK, &[])?;
    cluster.on_host(|host, call| host.remove(&parts, call))
}

fn download(cluster: &Cluster, folder: &Folder) -> Result<File, Halt> {
    let (source, mut offset) = (folder.path.join("results.tar"), 0);
    let mut archive = tempfile::tempfile().map_err(spool_error)?;
    loop {
        let part = cluster
            .on_host(|host, call| host.read(&source, offset, PART_BYTES, call))?
            .or_missing(&source)?;
        archive.write_all(&part.bytes).map_err(spool_error)?;
        offset += part.bytes.len() as u64;
        if offset >= part.size {
            return Ok(archive);
        }
        if cluster.is_out_of_time() {
            let why = "the step was cancelled before it had arrived";
            return Err(files::unreadable(&source, why).into());
        }
    }
}
