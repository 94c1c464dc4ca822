//! The files of one submit. `job.sh` is the other side.

use std::path::{Path, PathBuf};

use ci_guards_core::{Halt, Signal, files};
use ci_guards_host::Host;
use ci_guards_step::{Call, InnerResult};

use crate::cluster::Cluster;
use crate::records::{self, Inner, Records};

const SCRIPT: &str = "submit.sh";
/// Holds the name of the cluster that has the job, for a `sweep` on another that shares the disk.
pub(crate) const CLUSTER: &str = "cluster";

#[derive(Debug, Clone)]
pub(crate) struct Attempt {
    pub(super) path: PathBuf,
    /// The dispatcher has the claim, so the job will run nothing.
    pub(super) is_void: bool,
    pub(super) has_tried_cluster: bool,
}

impl Attempt {
    pub(crate) fn script(&self) -> PathBuf {
        self.path.join(SCRIPT)
    }

    /// The log, and stderr if that is kept apart.
    pub(crate) fn logs(&self) -> [PathBuf; 2] {
        ["log", "errors"].map(|name| self.path.join(name))
    }

    /// Makes sure that this submit never runs the command. `false` if it may have begun.
    pub(crate) fn void(&mut self, cluster: &Cluster) -> Result<bool, Halt> {
        let claim = self.path.join("claim");
        let take_claim = |host: &dyn Host, call: Call| {
            // A command that has removed the job's files has removed its own claim too.
            let names = host.list(&self.path, call)?.or_missing(&self.path)?;
            Ok(names.iter().any(|name| name == SCRIPT) && host.make_folder(&claim, call)?)
        };
        if !self.is_void && cluster.on_host(take_claim)? {
            self.is_void = true;
            // Only Spur's other copies of the script wait for this, and a cancel ends them too.
            cluster
                .tried(cluster.host().make_folder(&claim.join("void"), cluster.call()).map(drop))?;
        }
        Ok(self.is_void)
    }

    /// Records the cluster of a job that waits, and so cannot do that itself. Without the record,
    /// `sweep` keeps the folder.
    pub(crate) fn record_cluster(&mut self, cluster: &Cluster) -> Result<(), Signal> {
        if std::mem::replace(&mut self.has_tried_cluster, true) {
            return Ok(());
        }
        cluster.tried(cluster.slurm.cluster_name(cluster.call()).and_then(|name| {
            cluster.host().write(&self.path.join(CLUSTER), name.as_bytes(), 0o600, cluster.call())
        }))
    }

    /// Tells a hold's job to clean up and end.
    pub(crate) fn release(&self, cluster: &Cluster) -> Result<(), Halt> {
        cluster.on_host(|host, call| host.write(&self.path.join("release"), b"", 0o600, call))
    }

    /// Tells a requeued job to run the command again, in the next submit's folder.
    pub(crate) fn resume(&self, cluster: &Cluster) -> Result<(), Halt> {
        cluster.on_host(|host, call| host.write(&self.path.join("resume"), b"", 0o600, call))
    }

    /// Lists the folder first, which makes NFS refresh its cache. What `known` has is not read again.
    pub(crate) fn records(
        &self,
        host: &dyn Host,
        known: &Records,
        call: Call,
    ) -> Result<Records, Halt> {
        let mut records = Records { bad_nodes: Vec::new(), ..known.clone() };
        for name in host.list(&self.path, call)?.or_missing(&self.path)? {
            let path = self.path.join(&name);
            match &*name {
                "started" if records.started.is_none() => {
                    records.started = Some(read(host, &path, records::parse_started, call)?);
                }
                "end" if records.end.is_none() => {
                    records.end = Some((
                        read(host, &path, records::parse_end, call)?,
                        self.inner(host, call)?,
                    ));
                }
                "stopping" => records.is_stopping = true,
                "restarted" => records.has_restarted = true,
                "ready" => records.is_ready = true,
                name => records.bad_nodes.extend(name.strip_prefix("bad.").map(str::to_owned)),
            }
        }
        records.bad_nodes.sort();
        Ok(records)
    }

    fn inner(&self, host: &dyn Host, call: Call) -> Result<Inner, Halt> {
        let path = self.path.join("inner");
        match host.read_whole(&path, 16, call) {
            Err(Halt::Query(error)) if !ci_guards_host::is_outage(&error) => Ok(Err(error)),
            read => Ok(read?.or_missing(&path).and_then(|bytes| {
                InnerResult::parse(&bytes).map_err(|error| files::unreadable(&path, error))
            })),
        }
    }

    /// The variables that a hold's script was given.
    pub(crate) fn variables(&self, cluster: &Cluster) -> Result<Vec<(String, String)>, Halt> {
        let pairs = |listing: &str| {
            let pairs = listing.lines().filter_map(|pair| pair.split_once('='));
            Some(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
        };
        cluster.on_host(|host, call| read(host, &self.path.join("ready"), pairs, call))
    }
}

fn read<T>(
    host: &dyn Host,
    path: &Path,
    parse: impl Fn(&str) -> Option<T>,
    call: Call,
) -> Result<T, Halt> {
    let record = host.read_whole(path, 1, call)?;
    let record = String::from_utf8_lossy(&record.or_missing(path)?).into_owned();
    Ok(parse(&record)
        .ok_or_else(|| files::unreadable(path, format!("it is not a valid record: {record}")))?)
}
