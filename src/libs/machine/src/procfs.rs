//! The kernel's tables in /proc, read through `files` and parsed by `procfs-core`.

use std::path::Path;

use ci_guards_core::{Answer, QueryError, files};
use procfs_core::FromBufRead;
use procfs_core::process::{MountInfo, MountInfos};

/// One of the tables, such as `/proc/locks`.
pub fn read<T: FromBufRead>(path: &Path) -> Result<Answer<T>, QueryError> {
    let Answer::Found(bytes) = files::read(path, 64)? else { return Ok(Answer::Empty) };
    parse(path, &bytes).map(Answer::Found)
}

/// A table that was read from `path`. The names in it can be any bytes.
pub fn parse<T: FromBufRead>(path: &Path, bytes: &[u8]) -> Result<T, QueryError> {
    T::from_buf_read(String::from_utf8_lossy(bytes).as_bytes())
        .map_err(|_| files::unreadable(path, "it is not in the kernel's format"))
}

/// This process's mounts, oldest first. `proc` is where procfs is mounted.
pub fn mounts(proc: &Path) -> Result<Answer<Vec<MountInfo>>, QueryError> {
    let table = read::<MountInfos>(&proc.join("self/mountinfo"))?;
    Ok(table.map(|table| table.into_iter().map(unescape).collect()))
}

/// `procfs-core` leaves the kernel's escapes in the paths.
fn unescape(mount: MountInfo) -> MountInfo {
    let plain = |path: &str| {
        let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
        escapes.iter().fold(path.to_owned(), |text, (code, plain)| text.replace(code, plain))
    };
    let (root, point) = (plain(&mount.root), plain(&mount.mount_point.to_string_lossy()));
    MountInfo { root, mount_point: point.into(), ..mount }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_unescaped_once() {
        let line = r"30 1 0:26 /a\040b /c\134040 rw shared:4 - cgroup none rw,memory";
        let mount = unescape(MountInfo::from_line(line).unwrap());
        assert_eq!((&*mount.root, &*mount.mount_point), ("/a b", Path::new(r"/c\040")));
    }
}
