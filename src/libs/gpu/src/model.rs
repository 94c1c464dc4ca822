//! What is known about this host's GPUs.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The maker of a GPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Vendor {
    /// NVIDIA, queried through NVML or `nvidia-smi`.
    Nvidia,
    /// AMD, queried through sysfs.
    Amd,
}

impl fmt::Display for Vendor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Nvidia => "NVIDIA",
            Self::Amd => "AMD",
        })
    }
}

/// A GPU, or a partition of an AMD card. Its memory includes other jobs'; `None` is unknown, not zero.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gpu {
    /// The driver's index for it.
    pub index: u32,
    /// Empty for a GPU that the driver has lost.
    pub uuid: String,
    /// The product name.
    pub name: String,
    /// The size of its memory.
    pub total_bytes: Option<u64>,
    pub used_bytes: Option<u64>,
    /// Where the operating system manages the GPU's memory, `used_bytes` is unknown or includes the
    /// page cache. This is then the use by the processes that the driver shows us.
    pub live_bytes: Option<u64>,
    /// Its instances, if it is in MIG mode.
    pub mig: Option<Vec<Instance>>,
    /// Its compute mode allows one process at a time.
    pub exclusive: bool,
    /// It is `exclusive`, and has its one process. Only [`Depth::Occupancy`] tells.
    pub taken: bool,
    /// This process may not use the GPU. A container sees the host's AMD GPUs all the same.
    pub denied: bool,
    /// It is as small as the graphics unit of a processor.
    pub integrated: bool,
    /// What is wrong with it. [`Depth::Memory`] does not look for every ailment.
    pub ailments: Vec<Ailment>,
}

/// A MIG instance. Only [`Depth::Occupancy`] tells its memory.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Instance {
    pub uuid: String,
    pub total_bytes: Option<u64>,
    pub used_bytes: Option<u64>,
}

impl Gpu {
    /// The ailments that make the GPU unfit for a job.
    pub fn faults(&self) -> impl Iterator<Item = &Ailment> {
        self.ailments.iter().filter(|ailment| ailment.is_fault())
    }

    /// Whether it is an NVIDIA chip whose memory the operating system manages, as in a Grace
    /// superchip. Memory that no process holds is then no leak.
    pub fn is_in_system_memory(&self) -> bool {
        let is_superchip = |word| matches!(word, "GB10" | "GH200" | "GB200" | "GB300");
        self.mig.is_none() && self.name.split(' ').any(is_superchip)
    }

    pub(crate) fn add(&mut self, ailment: Ailment) {
        if !self.ailments.contains(&ailment) {
            self.ailments.push(ailment);
        }
    }

    /// A GPU of which the driver tells nothing else.
    pub(crate) fn out_of_reach(index: u32, ailment: Ailment) -> Self {
        Self { index, name: "NVIDIA GPU".to_owned(), ailments: vec![ailment], ..Self::default() }
    }
}

/// Something that is wrong with a GPU. It displays as the end of "GPU 0 …".
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Ailment {
    /// The driver can no longer reach it.
    #[error("is lost: the driver cannot reach it")]
    Lost,
    /// The driver asks for a reset.
    #[error("needs a reset")]
    NeedsReset,
    /// The driver asks for this recovery action.
    #[error("needs recovery ({0})")]
    NeedsRecovery(String),
    /// Its compute mode allows no process.
    #[error("is in the compute mode Prohibited")]
    Prohibited,
    /// It has had this many uncorrected ECC errors.
    #[error("has uncorrected memory errors ({0})")]
    Uncorrected(u64),
    /// Bad memory pages are waiting to be retired.
    #[error("has bad memory that is not yet retired")]
    RetirementPending,
    /// Bad memory could not be retired or remapped.
    #[error("has bad memory that could not be retired")]
    RetirementFailed,
    /// A transient state after a boot.
    #[error("is still joining its NVLink fabric")]
    JoiningFabric,
    /// It has not joined its NVLink fabric, which has this state or status.
    #[error("has not joined its NVLink fabric ({0})")]
    NoFabric(String),
    /// Memory rows are waiting to be remapped.
    #[error("has rows to remap at its next reset")]
    RemapPending,
    /// `nvidia-smi` reports a corrupt infoROM on this host.
    #[error("is on a host with a corrupt infoROM")]
    CorruptInfoRom,
}

impl Ailment {
    /// Whether it harms a job. Any other ailment is a warning.
    pub fn is_fault(&self) -> bool {
        !matches!(self, Self::RemapPending | Self::CorruptInfoRom)
    }
}

/// A process that the driver lists on a GPU.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    /// The GPU's `index`.
    pub card: u32,
    /// `None` if the driver withholds it. It may be of the host's pid namespace, and not of ours.
    pub pid: Option<u32>,
    pub used_bytes: Option<u64>,
}

/// A GPU or a MIG instance that a child process can be given.
#[derive(Debug, Clone, Eq, Serialize, Deserialize)]
pub struct Device {
    /// The GPU's maker.
    pub vendor: Vendor,
    /// The GPU's `index`.
    pub card: u32,
    /// The instance's UUID, or else the GPU's.
    pub uuid: String,
    /// What names it in a list of visible devices.
    pub(crate) entry: String,
    /// Whether `entry` is the driver's index, which CUDA uses only on request.
    pub(crate) is_in_bus_order: bool,
}

/// Many AMD GPUs have no UUID of their own.
impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.uuid == other.uuid && (self.vendor == Vendor::Nvidia || self.card == other.card)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GPU {}", self.card)?;
        if self.uuid.starts_with("MIG-") { write!(f, " ({})", self.uuid) } else { Ok(()) }
    }
}

/// How many GPUs a child could use, and what limits that.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Usable {
    /// The number of healthy GPUs and MIG instances that a child could use.
    pub count: usize,
    /// The number of physical GPUs that the driver lists.
    pub cards: usize,
    /// A message for each thing that limits `count`.
    pub limits: Vec<String>,
    /// `None` on a host without a GPU.
    pub vendor: Option<Vendor>,
    /// Those that `count` counts.
    pub devices: Vec<Device>,
    /// Each GPU that the variables select, healthy or not.
    pub selected: Vec<Gpu>,
    /// A warning, if the variables do not say for certain which GPUs they select.
    pub doubt: Option<String>,
    /// A UUID in the variables that matches no GPU.
    pub unmatched: Option<String>,
}

/// How much to ask a driver. Each level adds to the one before, and costs more time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// The GPUs and their memory.
    Memory,
    /// Their ailments.
    Health,
    /// Whether each GPU and MIG instance is free.
    Occupancy,
}
