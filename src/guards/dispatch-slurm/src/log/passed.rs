//! What has been passed on of one log, and whether the file still begins with it.

use std::hash::{DefaultHasher, Hasher};
use std::path::Path;

use ci_guards_core::{Answer, Halt};

use super::copy::PART_BYTES;
use crate::cluster::Cluster;

const OVERLAP_BYTES: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Passed {
    pub(super) length: u64,
    /// The last bytes, which each read can compare cheaply.
    pub(super) end: Vec<u8>,
    digest: DefaultHasher,
}

impl Passed {
    pub(super) fn extend(&mut self, bytes: &[u8]) {
        self.length += bytes.len() as u64;
        self.digest.write(bytes);
        self.end.extend(&bytes[bytes.len().saturating_sub(OVERLAP_BYTES)..]);
        self.end.drain(..self.end.len().saturating_sub(OVERLAP_BYTES));
    }

    /// Reads all of it again.
    pub(super) fn is_start_of(&self, cluster: &Cluster, source: &Path) -> Result<bool, Halt> {
        let mut again = Self::default();
        while again.length < self.length && !cluster.is_out_of_time() {
            let most = PART_BYTES.min(self.length - again.length);
            match cluster.host().read(source, again.length, most, cluster.call())? {
                Answer::Found(part) if !part.bytes.is_empty() => again.extend(&part.bytes),
                _ => return Ok(false),
            }
        }
        Ok(again.length < self.length || again.digest.finish() == self.digest.finish())
    }
}
