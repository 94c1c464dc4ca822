//! Packs the paths of `--send`, while other programs may be changing them.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use ci_guards_core::{Answer, Fault, QueryError, files};
use tar::{Builder, EntryType, Header};

use super::credentials;
use super::names::{Member, is_git};
use super::sent::{self, Sent};
use crate::run::folder::PREFIX;

#[derive(Debug, Default)]
pub(super) struct Packed {
    pub(super) sent: Sent,
    /// What was left out.
    pub(super) credentials: Vec<PathBuf>,
    pub(super) special: Vec<PathBuf>,
}

struct Packer<'a> {
    members: &'a [Member],
    archive: Builder<&'a File>,
    /// The latest time that a file is given. Times are whole seconds, and a file that the job
    /// writes again at once must get another.
    latest: u64,
    packed: Packed,
}

pub(super) fn all(members: &[Member], archive: &File) -> Result<Packed, QueryError> {
    let latest =
        SystemTime::now().duration_since(UNIX_EPOCH).map_or_else(|_| 0, |now| now.as_secs() - 1);
    let mut packer =
        Packer { members, archive: Builder::new(archive), latest, packed: Packed::default() };
    for Member { source, name } in members {
        let found = files::metadata(source)?.or_missing(source)?;
        // To name a folder such as .aws is to name what is in it.
        let is_wanted =
            !found.is_dir() || credentials::is_folder(source) || credentials::is_folder(name);
        packer.add(source, name, &found, is_wanted)?;
    }
    packer.archive.finish().map_err(|error| unpacked("the archive".as_ref(), &error))?;
    Ok(packer.packed)
}

fn unpacked(path: &Path, error: &io::Error) -> QueryError {
    QueryError::new(format!("the copy of {}", path.display()), Fault::Unwritable, error.to_string())
}

impl Packer<'_> {
    /// What has vanished since it was listed is passed over. `is_wanted` lets credentials through.
    fn add(
        &mut self,
        source: &Path,
        name: &Path,
        found: &Metadata,
        is_wanted: bool,
    ) -> Result<(), QueryError> {
        let is_credential =
            if found.is_dir() { credentials::is_folder } else { credentials::is_file };
        if !is_wanted && !found.is_symlink() && is_credential(source) {
            self.packed.credentials.push(name.to_owned());
        } else if found.is_dir() {
            self.add_folder(source, name, found, is_wanted)?;
        } else if found.is_file() {
            let Answer::Found(file) = files::open(source)? else { return Ok(()) };
            self.add_file(&file, name, is_wanted).map_err(|error| unpacked(source, &error))?;
        } else if !found.is_symlink() {
            self.packed.special.push(name.to_owned());
        } else if let Answer::Found(target) = files::link_target(source)? {
            let mut header = self.header(EntryType::Symlink, found);
            self.archive
                .append_link(&mut header, name, &target)
                .map_err(|error| unpacked(source, &error))?;
            self.packed.sent.links.insert(name.to_owned(), target);
        }
        Ok(())
    }

    fn add_folder(
        &mut self,
        source: &Path,
        name: &Path,
        found: &Metadata,
        is_wanted: bool,
    ) -> Result<(), QueryError> {
        let Answer::Found(mut entries) = files::list(source)? else { return Ok(()) };
        if !name.as_os_str().is_empty() {
            let mut header = self.header(EntryType::Directory, found);
            self.archive
                .append_data(&mut header, name, io::empty())
                .map_err(|error| unpacked(source, &error))?;
        }
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        for entry in entries {
            let (mut source, name) = (source.join(&entry.name), name.join(&entry.name));
            // On a shared disk, the private folders of this job and of others may lie here.
            let is_private =
                name.components().any(is_git) || entry.name.to_string_lossy().starts_with(PREFIX);
            if is_private || self.members.iter().any(|member| member.name == name) {
                continue;
            }
            // A named path must not be unpacked through a link, so a folder takes the link's place.
            // It is whole if the link's target is sent anyway.
            if entry.kind.is_symlink()
                && self.members.iter().any(|member| member.name.starts_with(&name))
            {
                source = files::real_path(&source)?.or_missing(&source)?;
                if !self.members.iter().any(|member| source.starts_with(&member.source)) {
                    continue;
                }
            }
            if let Answer::Found(found) = files::link_metadata(&source)? {
                self.add(&source, &name, &found, is_wanted)?;
            }
        }
        Ok(())
    }

    /// Sends at most the bytes that the file had when it was opened.
    fn add_file(&mut self, file: &File, name: &Path, is_wanted: bool) -> io::Result<()> {
        let found = file.metadata()?;
        let (mut content, mut head) = (file.take(found.len()), Vec::new());
        content.by_ref().take(credentials::HEAD_BYTES).read_to_end(&mut head)?;
        if !is_wanted && (credentials::is_key(&head) || credentials::sets_secret(name, &head)) {
            self.packed.credentials.push(name.to_owned());
            return Ok(());
        }
        let mut header = self.header(EntryType::Regular, &found);
        let mut entry = self.archive.append_writer(&mut header, name)?;
        let digest = sent::copy(head.as_slice().chain(content), &mut entry)?;
        entry.finish()?;
        self.packed.sent.files.insert(name.to_owned(), (header.mtime()?, digest));
        Ok(())
    }

    fn header(&self, kind: EntryType, found: &Metadata) -> Header {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(found.mode() & 0o777);
        header.set_mtime(found.mtime().max(0).unsigned_abs().min(self.latest));
        header.set_uid(0);
        header.set_gid(0);
        header.set_size(0);
        header
    }
}
