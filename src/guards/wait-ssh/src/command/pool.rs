//! Runs the command for several hosts at once, and shows each one's output when it ends.
//!
//! A process can supervise only one tree, so one shell starts them all. Their output goes to files:
//! it has no limit, and a child in the background holds nothing up.

use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use ci_guards_core::{Fault, Halt, QueryError, files, parallel, text};
use ci_guards_process::Program;
use ci_guards_step::Step;

use super::launch::{self, End, Tail, lost_output};
use super::task::{Task, unwritable};

/// Below the limit of an sshd that all hosts may share.
const AT_ONCE: usize = 8;
const POLL: Duration = Duration::from_millis(20);

/// The ends are in the order of `tasks`.
pub(super) fn run(tasks: &[Task], folder: &Path, step: &Step) -> Result<Vec<End>, Halt> {
    // The shell would report this as the command's own exit 127.
    let program = &tasks[0].words[0];
    if !files::find_program(program)?.is_found() {
        return Err(QueryError::new(program.to_string_lossy(), Fault::Missing, "").into());
    }
    files::write(&folder.join("pool.sh"), script(tasks, folder)?)?;
    files::write(&folder.join("ended"), "")?;

    let mut ends: Vec<_> = tasks.iter().map(|_| None).collect();
    let is_over = AtomicBool::new(false);
    let (shown, pool) = parallel::both(
        || show_as_they_end(tasks, folder, &mut ends, &is_over, step),
        || {
            let _done = SetOnDrop(&is_over);
            launch::supervised(Program::new("sh").args([folder.join("pool.sh")]), step)
        },
    );
    // After a cancel, the output of a command that was stopped tells where it was.
    for (task, _) in tasks.iter().zip(&ends).filter(|(_, end)| end.is_none() && shown.is_ok()) {
        if files::is_file(&task.folder.join("output"))? {
            show(task, step)?;
        }
    }
    let pool = pool?;
    shown?;
    let unknown = Fault::Unavailable("it was not recorded".to_owned());
    let unknown = QueryError::new("the command's exit code", unknown, pool.last_output);
    ends.into_iter().collect::<Option<_>>().ok_or(unknown.into())
}

struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

fn script(tasks: &[Task], folder: &Path) -> Result<Vec<u8>, QueryError> {
    let quoted = |word: &[u8]| {
        let quoted = shlex::bytes::try_quote(word).map(Vec::from);
        quoted.map_err(|error| unwritable(std::io::Error::other(error)))
    };
    let mut script = include_bytes!("pool.sh").to_vec();
    script.extend(
        [&b"folder="[..], &quoted(folder.as_os_str().as_bytes())?, b"\ntasks() {"].concat(),
    );
    for task in tasks {
        script.extend(format!("\ntask {}", task.index).bytes());
        for word in &task.words {
            script.push(b' ');
            script.extend(quoted(word.as_bytes())?);
        }
    }
    // The lanes are a pipeline, because a shell's background jobs would ignore SIGINT.
    let lanes = vec!["lane"; AT_ONCE.min(tasks.len())].join(" | ");
    script.extend(format!("\n}}\n{lanes}\n").bytes());
    Ok(script)
}

fn show_as_they_end(
    tasks: &[Task],
    folder: &Path,
    ends: &mut [Option<End>],
    is_over: &AtomicBool,
    step: &Step,
) -> Result<(), QueryError> {
    let (path, mut seen) = (folder.join("ended"), 0);
    loop {
        let is_last_round = is_over.load(SeqCst);
        let record = files::read_text(&path, 1)?.or_missing(&path)?;
        for line in record.split_inclusive('\n').filter(|line| line.ends_with('\n')).skip(seen) {
            let parsed = line.split_once(' ').and_then(|(index, code)| {
                let index: usize = text::number(index)?;
                Some((tasks.iter().position(|task| task.index == index)?, text::number(code)?))
            });
            let (at, code) = parsed.ok_or_else(|| files::unreadable(&path, line))?;
            ends[at] = Some(show(&tasks[at], step)?.ending_with(code));
            seen += 1;
        }
        if is_last_round {
            return Ok(());
        }
        std::thread::sleep(POLL);
    }
}

/// Passes on a task's output under its host's name.
fn show(task: &Task, step: &Step) -> Result<Tail, QueryError> {
    let path = task.folder.join("output");
    let file = files::open(&path)?.or_missing(&path)?;
    // A child in the background may write for ever.
    let length = file.metadata().map_err(|error| files::unreadable(&path, error))?.len();
    let (mut output, mut buffer, tail) = (file.take(length), vec![0; 1 << 16], Tail::default());
    step.relay(format!("{}:\n", task.host.unwrap_or("")).as_bytes()).map_err(lost_output)?;
    let mut is_mid_line = false;
    loop {
        let read = output.read(&mut buffer).map_err(|error| files::unreadable(&path, error))?;
        let Some(last) = buffer[..read].last() else { break };
        is_mid_line = *last != b'\n';
        step.relay(&buffer[..read]).map_err(lost_output)?;
        tail.push(&buffer[..read]);
    }
    if is_mid_line {
        step.relay(b"\n").map_err(lost_output)?;
    }
    Ok(tail)
}
