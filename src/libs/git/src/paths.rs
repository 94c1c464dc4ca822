//! Lists of files.

use std::path::PathBuf;

use ci_guards_core::Halt;

use crate::client::{Git, name_of, unreadable};

/// Paths from the top of the checkout. Bytes that are not UTF-8 become U+FFFD.
#[derive(Debug, Default)]
pub struct Paths(String);

impl Paths {
    /// Adds the paths of `other`.
    pub fn add(&mut self, other: &Self) {
        self.0.push_str(&other.0);
    }

    /// Each path once, in byte order.
    pub fn sorted(&self) -> Vec<&str> {
        let mut paths: Vec<_> = self.0.split_terminator('\0').collect();
        // git's lists are sorted already, which this sort detects.
        paths.sort();
        paths.dedup();
        paths
    }
}

impl Git<'_> {
    /// The top folder of the checkout.
    pub fn top(self) -> Result<PathBuf, Halt> {
        let args = ["rev-parse", "--show-toplevel"];
        let reply = self.bytes(&name_of(&args), &args)?;
        let top = reply.strip_suffix(b"\n").map(path_of).filter(|top| top.is_absolute());
        top.ok_or_else(|| unreadable(&args, &String::from_utf8_lossy(&reply)))
    }

    /// The files that differ between two commits, with both names of a rename.
    pub fn changed(self, from: &str, to: &str) -> Result<Paths, Halt> {
        if from == to {
            return Ok(Paths::default());
        }
        let flags = ["-r", "-z", "--name-only", "--no-renames", "--ignore-submodules=none"];
        let args = [&["diff-tree"], &flags[..], &[from, to, "--"]].concat();
        let paths = self.paths(&args)?;
        // No output means "no change" only if the two trees are the same.
        if paths.0.is_empty() {
            let trees = [from, to].map(|commit| format!("{commit}^{{tree}}"));
            if !matches!(&self.ids(&["rev-parse", &trees[0], &trees[1]])?[..], [a, b] if a == b) {
                return Err(unreadable(&args, "it lists no file, and the two trees differ"));
            }
        }
        Ok(paths)
    }

    /// The files that are staged, edited or new in the work tree.
    pub fn uncommitted(self) -> Result<Paths, Halt> {
        let flags = ["--untracked-files=all", "--no-renames", "--ignore-submodules=none"];
        let args = [&["status", "--porcelain", "-z", "--branch"], &flags[..]].concat();
        let Paths(listing) = self.paths(&args)?;
        let parse = || {
            // The branch line comes first, even in a clean tree.
            let (_, entries) = listing.strip_prefix("## ")?.split_once('\0')?;
            entries
                .split_inclusive('\0')
                .map(|entry| entry.get("XY ".len()..))
                .collect::<Option<String>>()
        };
        parse().map(Paths).ok_or_else(|| unreadable(&args, &listing))
    }

    /// Every file in the index.
    pub fn tracked(self) -> Result<Paths, Halt> {
        self.paths(&["ls-files", "-z", "--full-name", "--", ":/"])
    }

    /// The files in the index that match `pathspecs`, from the client's folder, byte for byte.
    pub fn tracked_matching(self, pathspecs: &[&str]) -> Result<Vec<PathBuf>, Halt> {
        let listing = self.listing(&[&["ls-files", "-z", "--"], pathspecs].concat())?;
        Ok(listing.split(|byte| *byte == 0).filter(|name| !name.is_empty()).map(path_of).collect())
    }

    fn paths(self, args: &[&str]) -> Result<Paths, Halt> {
        Ok(Paths(match String::from_utf8(self.listing(args)?) {
            Ok(text) => text,
            Err(error) => String::from_utf8_lossy(error.as_bytes()).into_owned(),
        }))
    }

    /// Names that each end in a NUL.
    fn listing(self, args: &[&str]) -> Result<Vec<u8>, Halt> {
        let listing = self.bytes(&name_of(args), args)?;
        match listing.last() {
            None | Some(0) => Ok(listing),
            Some(_) => Err(unreadable(args, &String::from_utf8_lossy(&listing))),
        }
    }
}

#[cfg(unix)]
fn path_of(name: &[u8]) -> PathBuf {
    <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(name).into()
}

/// Git for Windows prints every name as UTF-8.
#[cfg(not(unix))]
fn path_of(name: &[u8]) -> PathBuf {
    String::from_utf8_lossy(name).into_owned().into()
}
