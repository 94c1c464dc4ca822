//! The folder that the dispatcher and the nodes share. `job.sh` is the other side.

use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use ci_guards_slurm::{JobId, hostlist};
use ci_guards_step::{InnerResult, Step, text};

use crate::args::JobArgs;
use crate::dispatch::Kind;

const OWN_NAME: &str = "dispatch-slurm";
/// The guards that have work to do on a node.
const CARRIED: [&str; 2] = ["run-phase", "gate-tier"];

#[derive(Debug)]
pub(crate) struct Folder(pub(crate) PathBuf);

impl Folder {
    pub(crate) fn create(args: &JobArgs, kind: Kind, id: &str) -> Result<Self, String> {
        let parent = args.shared_dir.as_deref().unwrap_or(Path::new("."));
        let problem = |error: io::Error| {
            format!("could not write to the shared folder {}: {error}", parent.display())
        };
        let parent =
            fs::create_dir_all(parent).and_then(|()| parent.canonicalize()).map_err(problem)?;
        if parent.to_str().is_none_or(|path| path.contains(['\\', '\r', '\n'])) {
            return Err(format!(
                "Slurm cannot write a log below {}: give another --shared-dir",
                parent.display()
            ));
        }
        let folder = Self(parent.join(format!(".{OWN_NAME}-{id}")));
        DirBuilder::new()
            .mode(0o700)
            .create(&folder.0)
            .and_then(|()| folder.fill(args, kind))
            .map_err(problem)?;
        Ok(folder)
    }

    fn fill(&self, args: &JobArgs, kind: Kind) -> io::Result<()> {
        fs::write(self.0.join(".gitignore"), "*\n")?;
        for (name, script) in [("node-check", &args.node_check), ("cleanup", &args.cleanup)] {
            script.iter().try_for_each(|script| {
                fs::write(self.0.join(name), script.replace("\r\n", "\n"))
            })?;
        }
        if kind == Kind::Hold {
            return Ok(());
        }
        let mut words = args.words.clone();
        for guard in CARRIED {
            self.carry(guard, &mut words)?;
        }
        let ended: Vec<_> = words.iter().flat_map(|word| [word.as_bytes(), b"\0"]).collect();
        fs::write(self.0.join("command"), ended.concat())
    }

    /// Copies a guard that the command names. The runner's own folders may not be on the node.
    fn carry(&self, guard: &str, words: &mut [OsString]) -> io::Result<()> {
        if !words.iter().any(|word| word.to_string_lossy().contains(guard)) {
            return Ok(());
        }
        let named = words
            .first_mut()
            .filter(|first| Path::new(first).file_name() == Some(OsStr::new(guard)));
        // A task's binaries have their platform in their names.
        let own = std::env::current_exe()?;
        let sibling = own
            .file_name()
            .map(|name| own.with_file_name(name.to_string_lossy().replace(OWN_NAME, guard)));
        let by_path = named
            .iter()
            .filter(|word| word.as_bytes().contains(&b'/'))
            .map(|word| PathBuf::from(&**word));
        let mut candidates =
            by_path.chain(which::which(guard)).chain(sibling.filter(|sibling| *sibling != own));
        let Some(binary) = candidates.find(|path| path.is_file()) else { return Ok(()) };

        let copy = self.0.join("bin").join(guard);
        fs::create_dir_all(self.0.join("bin"))?;
        fs::copy(binary, &copy)?;
        fs::set_permissions(&copy, Permissions::from_mode(0o755))?;
        named.into_iter().for_each(|first| *first = copy.clone().into());
        Ok(())
    }

    pub(crate) fn attempt(&self, number: usize, kind: Kind, nodes: u32) -> io::Result<Attempt> {
        let attempt = Attempt(self.0.join(number.to_string()));
        fs::create_dir(&attempt.0)?;
        // An inner guard appends to this file, and does not create it.
        fs::write(attempt.0.join("inner"), "")?;
        let (path, kind) =
            (attempt.0.to_string_lossy(), if kind == Kind::Hold { "hold" } else { "run" });
        let head =
            format!("#!/bin/bash\nattempt={} kind={kind} nodes={nodes}\n", text::shell_word(&path));
        fs::write(attempt.0.join("job.sh"), head.clone() + include_str!("job.sh"))?;
        // If Spur sees `srun` in a script, it holds the other nodes with one that never ends.
        fs::write(attempt.script(), head + "exec bash \"$attempt/job.sh\"\n")?;
        Ok(attempt)
    }
}

/// The files of one submit.
#[derive(Debug, Clone, Default)]
pub(crate) struct Attempt(PathBuf);

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Records {
    pub(crate) started: Option<(JobId, Vec<String>)>,
    /// The nodes of a hold have passed their check.
    pub(crate) is_ready: bool,
    /// A hold has been released or signalled, and may still be cleaning up.
    pub(crate) is_stopping: bool,
    pub(crate) bad_nodes: Vec<String>,
    pub(crate) end: Option<End>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct End {
    /// If not, a node was unfit and the command never started.
    pub(crate) has_run: bool,
    pub(crate) exit_code: i32,
    pub(crate) was_signalled: bool,
    pub(crate) cleanup_code: i32,
    pub(crate) log_bytes: u64,
}

impl Attempt {
    pub(crate) fn script(&self) -> PathBuf {
        self.0.join("submit.sh")
    }

    pub(crate) fn log(&self) -> PathBuf {
        self.0.join("log")
    }

    /// Makes sure that this submit never runs the command. `false` if it may have begun.
    /// `mkdir` is decided by the file server, so no cache can let both sides win.
    pub(crate) fn void(&self) -> bool {
        let mark = self.0.join("claim/void");
        match fs::create_dir(self.0.join("claim")) {
            Ok(()) => fs::create_dir(mark).is_ok(),
            Err(_) => mark.exists(),
        }
    }

    /// Tells a hold's job to clean up and end.
    pub(crate) fn release(&self) -> io::Result<()> {
        fs::write(self.0.join("release"), "")
    }

    /// Lists the folder first, which makes NFS look again.
    pub(crate) fn records(&self) -> io::Result<Records> {
        let mut records = Records::default();
        for entry in fs::read_dir(&self.0)? {
            let entry = entry?;
            let content = || {
                text::read_limited(&entry.path(), 1).map(|bytes| text::decode(&bytes).into_owned())
            };
            match &*entry.file_name().to_string_lossy() {
                "started" => records.started = started(&content()?),
                "end" => records.end = end(&content()?),
                "stopping" => records.is_stopping = true,
                "ready" => records.is_ready = true,
                name => records.bad_nodes.extend(name.strip_prefix("bad.").map(str::to_owned)),
            }
        }
        records.bad_nodes.sort();
        Ok(records)
    }

    pub(crate) fn inner_results(&self) -> io::Result<Vec<InnerResult>> {
        InnerResult::read_all(&self.0.join("inner"))
    }

    /// Relays the log from `offset` on, and returns how much that was. Opening it again each time
    /// makes NFS show what was added.
    pub(crate) fn relay_log(&self, offset: u64, step: &Step) -> io::Result<u64> {
        let mut file = match File::open(self.log()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(0),
            file => file?,
        };
        file.seek(SeekFrom::Start(offset))?;
        let mut bytes = Vec::new();
        file.take(1 << 20).read_to_end(&mut bytes)?;
        if !bytes.is_empty() {
            step.relay(&bytes)?;
        }
        Ok(bytes.len() as u64)
    }
}

fn started(line: &str) -> Option<(JobId, Vec<String>)> {
    let (id, nodes) = line.strip_suffix('\n')?.split_once(' ')?;
    Some((text::number(id)?, hostlist::expand(nodes)?))
}

fn end(line: &str) -> Option<End> {
    let [what, exit_code, signalled, cleanup, log_bytes] =
        line.strip_suffix('\n')?.splitn(5, ' ').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    Some(End {
        has_run: what == "ran",
        exit_code: text::number(exit_code)?,
        was_signalled: signalled != "0",
        cleanup_code: text::number(cleanup)?,
        // The command may have removed its log.
        log_bytes: text::number(log_bytes).unwrap_or(0),
    })
}
