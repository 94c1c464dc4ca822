//! What the globs of `--fetch` match in the job's working folder, as `matches.sh` lists it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ci_guards_core::{QueryError, files, text};

use super::names::plain;

pub(super) const SCRIPT: &str = include_str!("matches.sh");

#[derive(Debug)]
pub(super) struct Match {
    /// The index of the glob.
    pub(super) glob: usize,
    pub(super) name: PathBuf,
    pub(super) kind: Kind,
    /// The first link on the way to `name`, and its target.
    pub(super) link: Option<(PathBuf, PathBuf)>,
}

#[derive(Debug)]
pub(super) enum Kind {
    Folder,
    /// Its path without links, under which the archive has it.
    File(PathBuf),
    /// Why it cannot be brought.
    Unusable(&'static str),
}

pub(super) fn parse(listing: &[u8]) -> Result<Vec<Match>, QueryError> {
    let fields: Vec<_> = listing.split(|byte| *byte == 0).collect();
    let (records, rest) = fields.as_chunks();
    let matches = records.iter().map(one).collect::<Option<_>>().filter(|_| rest == [b""]);
    matches
        .ok_or_else(|| files::unreadable("the list of the job's files".as_ref(), "it is damaged"))
}

fn one([glob, kind, name, real, link, target]: &[&[u8]; 6]) -> Option<Match> {
    let [name, real, link, target] =
        [name, real, link, target].map(|path| Path::new(OsStr::from_bytes(path)));
    Some(Match {
        glob: text::number(&String::from_utf8_lossy(glob))?,
        name: plain(name)?,
        kind: match *kind {
            b"folder" => Kind::Folder,
            b"file" => plain(real).map_or(Kind::Unusable("leads into .git"), Kind::File),
            b"dead" => Kind::Unusable("is a link that leads nowhere"),
            b"outside" => Kind::Unusable("is a link that leads out of the job's folder"),
            b"closed" => Kind::Unusable("may not be read"),
            b"special" => Kind::Unusable("is a pipe, socket or device"),
            _ => return None,
        },
        link: Some((plain(link)?, target.to_owned())).filter(|_| !link.as_os_str().is_empty()),
    })
}
