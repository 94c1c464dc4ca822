//! Asks Python for its own stacks, which needs no debugger and no right to trace.
//!
//! A Python that offers them keeps open a file whose name has [`MARK`], and has registered
//! faulthandler for SIGURG with it. A process without a handler ignores that signal.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::thread::sleep;
use std::time::{Duration, Instant};

use ci_guards_core::{files, parallel};
use rustix::process::{Pid, Signal, kill_process};

use crate::proc::{self, Process};

const MARK: &str = "ci-guards-stacks";
/// How long a process gets to start writing, and how long a pause ends its reply.
const ANSWER_TIME: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(40);
const MOST_BYTES: u64 = 1 << 20;
const AT_ONCE: usize = 64;

/// By pid. No process is asked after `limit`.
#[expect(clippy::disallowed_methods, reason = "a process that cannot be asked has no such stack")]
pub(super) fn stacks(processes: &[Process], limit: Duration) -> HashMap<u32, String> {
    let deadline = Instant::now() + limit - ANSWER_TIME;
    // A forked process shares its parent's file, so those take turns.
    let mut by_file = HashMap::<_, (File, Vec<u32>)>::new();
    for process in processes {
        let Some(file) = offer(process) else { continue };
        let Ok(found) = file.metadata() else { continue };
        by_file.entry((found.dev(), found.ino())).or_insert((file, Vec::new())).1.push(process.pid);
    }
    let groups: Vec<_> = by_file.into_values().collect();
    let replies = parallel::map(&groups, AT_ONCE, |(file, pids)| -> Vec<_> {
        let in_time = pids.iter().take_while(|_| Instant::now() < deadline);
        in_time.filter_map(|pid| Some((*pid, ask(*pid, file).ok()?))).collect()
    });
    replies.into_iter().flatten().collect()
}

#[expect(clippy::disallowed_methods, reason = "a process that cannot be asked has no such stack")]
fn offer(process: &Process) -> Option<File> {
    let open = proc::open_files(process).ok()?.seen()?;
    let mut marked = open.iter().filter(|[_, target]| {
        target.file_name().is_some_and(|name| name.to_string_lossy().contains(MARK))
    });
    // If it has registered twice, the later file counts.
    files::open(&marked.next_back()?[0]).ok()?.found()
}

fn ask(pid: u32, mut file: &File) -> io::Result<String> {
    let (start, asked) = (file.metadata()?.len(), Instant::now());
    kill_process(Pid::from_raw(pid.cast_signed()).ok_or(io::ErrorKind::NotFound)?, Signal::URG)?;
    let mut seen = start;
    while asked.elapsed() < ANSWER_TIME {
        sleep(PAUSE);
        let before = std::mem::replace(&mut seen, file.metadata()?.len());
        if seen > start && seen == before {
            break;
        }
    }
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(start))?;
    match file.take(MOST_BYTES).read_to_end(&mut bytes)? {
        0 => Err(io::ErrorKind::TimedOut.into()),
        _ => Ok(String::from_utf8_lossy(&bytes).into_owned()),
    }
}
