//! What the guard and its agent on a node tell each other, as lines of JSON through `srun`.
//!
//! Each conversation has a number. It holds one question at a time, and what belongs to the
//! command that is running. An empty line only shows that its sender lives.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use ci_guards_core::{QueryError, Signal};
use ci_guards_gpu::Vendor;
use ci_guards_memory::Oom;
use ci_guards_process::Program;
use ci_guards_process::containers::Started;
use ci_guards_process::supervise::{Ended, Limits};
use ci_guards_step::Notes;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::gpus::Probe;
use crate::plugin::{Given, SlotOrders};

pub(super) const AGENT_FLAG: &str = "--serve-node";
/// A site's task prolog can print to the same stream.
const MARK: &[u8] = b"ci-guards ";
pub(super) const BEAT: Duration = Duration::from_secs(1);
/// After so many silent beats, each side takes the other for dead. Beats are counted and not timed,
/// because a job can be suspended.
pub(super) const MOST_SILENT_BEATS: u32 = 60;

#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    Ask(Question),
    /// Ends the running command as a time-out does.
    Stop,
    /// For the pytest session with this number.
    Forward(usize, Bytes),
    /// The guard talks to that session no more.
    Dismiss(usize),
    /// Ends the conversation.
    Leave,
    /// For all conversations.
    Cancel(Signal),
}

/// Each is answered with what the function of the same name in `desk` returns.
#[derive(Serialize, Deserialize)]
pub(super) enum Question {
    Enter(PathBuf),
    RequiredGpus(Probe, usize),
    WorkingGpus(Probe, Vendor),
    TakePorts,
    RemoveContainers(Vec<Started>),
    Run(Box<Program>, Limits, Role),
}

/// What pytest's plugin does in a command.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) enum Role {
    /// The command's variables stay as they are.
    #[default]
    Untouched,
    Absent,
    Recording(Given),
    /// With the guard's own socket, to which the node's sessions are connected as if they ran there.
    TakingTests(SlotOrders, PathBuf),
}

#[derive(Serialize, Deserialize)]
pub(super) enum News {
    Answer(Value, Notes),
    Output(Bytes),
    /// From the pytest session with this number. The first is empty, and says that it has connected.
    Forward(usize, Bytes),
    Left(usize),
    /// More of the record with this number. It is sent as it grows, so that a failure outlives the node.
    Record(usize, Result<Bytes, QueryError>),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Finished {
    pub(super) ended: Result<Ended, QueryError>,
    pub(super) remains: Remains,
}

/// What a command has left on its node.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Remains {
    pub(crate) oom: Oom,
    pub(crate) lost_worker: Option<QueryError>,
    pub(crate) has_unheeded_marks: bool,
    /// What the running test had printed.
    pub(crate) captured: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Bytes(pub(crate) Vec<u8>);

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(from)?).map(Self).map_err(D::Error::custom)
    }
}

pub(super) fn line(conversation: u64, message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = MARK.to_vec();
    serde_json::to_writer(&mut line, &(conversation, message))?;
    line.push(b'\n');
    Ok(line)
}

/// `None` for a line that is not ours.
pub(super) fn parse<T: DeserializeOwned>(line: &[u8]) -> io::Result<Option<(u64, T)>> {
    Ok(line.strip_prefix(MARK).map(serde_json::from_slice).transpose()?)
}
