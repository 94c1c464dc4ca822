//! The mount table, in the format of `/proc/PID/mountinfo`.

use std::path::{Path, PathBuf};

use ci_guards_core::{Answer, QueryError, files};

/// One mounted file system, or one folder of it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mount {
    /// The folder of the file system that is mounted.
    pub root: PathBuf,
    /// Where it is mounted.
    pub point: PathBuf,
    /// The type of the file system, such as `cgroup2`.
    pub kind: String,
    /// The file system's options, separated by commas.
    pub options: String,
}

/// This process's mounts, oldest first. `proc` is where procfs is mounted.
pub fn read(proc: &Path) -> Result<Answer<Vec<Mount>>, QueryError> {
    let path = proc.join("self/mountinfo");
    let Answer::Found(table) = files::read(&path, 64)? else { return Ok(Answer::Empty) };
    let mounts: Option<_> = String::from_utf8_lossy(&table).lines().map(parse).collect();
    mounts.map(Answer::Found).ok_or_else(|| files::unreadable(&path, "a line is not a mount"))
}

pub(crate) fn parse(line: &str) -> Option<Mount> {
    let (place, source) = line.split_once(" - ")?;
    let mut paths = place.split(' ').skip(3).map(|field| {
        let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
        escapes.iter().fold(field.to_owned(), |text, (code, plain)| text.replace(code, plain))
    });
    Some(Mount {
        root: paths.next()?.into(),
        point: paths.next()?.into(),
        kind: source.split(' ').next()?.to_owned(),
        options: source.split(' ').nth(2)?.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_unescaped_once() {
        let mount = parse(r"30 1 0:26 /a\040b /c\134040 rw shared:4 - cgroup none rw,memory");
        let Mount { root, point, kind, options } = mount.unwrap();
        assert_eq!([root, point], [Path::new("/a b"), Path::new(r"/c\040")]);
        assert_eq!([kind, options], ["cgroup", "rw,memory"]);
        assert_eq!(parse("30 1 0:26 /"), None);
    }
}
