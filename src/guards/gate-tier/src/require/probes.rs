//! Asks the host for one thing each. What touches a file system may hang, and so has a deadline.

use std::env;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use ci_guards_core::text::{count, size};
use ci_guards_core::{Fault, Halt, QueryError, files};
use ci_guards_machine::disk;
use ci_guards_memory::Kernel;
use ci_guards_step::Call;

/// A probe's answer, with what it saw.
pub(super) enum Finding {
    Met(String),
    Missing(String),
}

pub(super) fn command(name: &str, call: Call) -> Result<Finding, Halt> {
    let name = name.to_owned();
    let found = call.in_thread("the search of PATH", move || files::find_program(name))??.found();
    Ok(match found {
        Some(path) => Finding::Met(path.display().to_string()),
        None => Finding::Missing(not_on_path()),
    })
}

pub(super) fn not_on_path() -> String {
    format!("not found on PATH={}", env::var_os("PATH").unwrap_or_default().display())
}

pub(super) fn gpus(wanted: usize, call: Call) -> Result<Finding, Halt> {
    let usable = ci_guards_gpu::usable(wanted, &ci_guards_gpu::inherited, call)?;
    let seen = [format!("{} usable, of {}", usable.count, count(usable.cards, "GPU"))];
    Ok(at_least(usable.count >= wanted, [&seen[..], &usable.limits].concat().join("; ")))
}

pub(super) fn writable(folder: &Path, call: Call) -> Result<Finding, Halt> {
    on_disk(folder, call, |folder| {
        let mut file = tempfile::tempfile_in(folder)?;
        // A network mount reports a full disk only when the data goes out.
        file.write_all(b"probe").and_then(|()| file.sync_data())?;
        Ok(Finding::Met(std::path::absolute(folder)?.display().to_string()))
    })
}

pub(super) fn free_disk(folder: &Path, wanted: u64, call: Call) -> Result<Finding, Halt> {
    on_disk(folder, call, move |folder| {
        let free = disk::space(folder)?.free_bytes;
        Ok(at_least(
            free >= wanted,
            format!("{} free in {}", size(free), std::path::absolute(folder)?.display()),
        ))
    })
}

pub(super) fn memory(wanted: u64) -> Result<Finding, Halt> {
    let limit = Kernel::new(Path::new("/proc"))
        .memory_limit()?
        .ok_or_else(|| QueryError::new("/proc/meminfo", Fault::Inaccessible, ""))?;
    Ok(at_least(limit >= wanted, format!("this step may use {}", size(limit))))
}

/// Never shows the value, which may be a secret.
pub(super) fn variable(name: &str) -> Finding {
    let problem = match env::var_os(name).map(|value| value.to_string_lossy().trim().to_owned()) {
        None => "not set",
        Some(value) if value.is_empty() => "empty",
        Some(value) if ci_guards_ci::unexpanded(&value) == Some(&value) => {
            "an unexpanded $(…): the pipeline has no such variable"
        }
        Some(_) => return Finding::Met("set".to_owned()),
    };
    Finding::Missing(problem.to_owned())
}

fn at_least(is_enough: bool, seen: String) -> Finding {
    if is_enough { Finding::Met(seen) } else { Finding::Missing(seen) }
}

/// A permission error means "not writable". An I/O error or a stale handle means that the probe
/// failed.
fn on_disk(
    folder: &Path,
    call: Call,
    probe: impl FnOnce(&Path) -> io::Result<Finding> + Send + 'static,
) -> Result<Finding, Halt> {
    use ErrorKind::{
        NotADirectory, NotFound, PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull,
    };
    let (name, folder) = (folder.display().to_string(), folder.to_owned());
    // The probe's own "not found" would not tell a dead link from a folder that is not there.
    let probed = call.in_thread(&name, move || match probe(&folder) {
        Err(error) if error.kind() == NotFound => files::metadata(&folder).map(|_| Err(error)),
        result => Ok(result),
    });
    match probed?? {
        Ok(finding) => Ok(finding),
        Err(error)
            if [
                NotFound,
                NotADirectory,
                PermissionDenied,
                ReadOnlyFilesystem,
                StorageFull,
                QuotaExceeded,
            ]
            .contains(&error.kind()) =>
        {
            Ok(Finding::Missing(format!("{name}: {}", error.kind())))
        }
        Err(error) => Err(QueryError::new(name, Fault::Inaccessible, error.to_string()).into()),
    }
}
