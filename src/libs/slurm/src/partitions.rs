//! The limits of partitions, from `scontrol show partition`.

use ci_guards_core::{Halt, text};
use ci_guards_step::Call;

use crate::Slurm;
use crate::nodes::{records, unreadable, value};

/// What a partition lets one job have.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Partition {
    /// The partition's name.
    pub name: String,
    /// `UNLIMITED`, or a time as sbatch takes it.
    pub max_time: String,
    /// The most nodes that one job can get.
    pub most_nodes: usize,
}

impl Slurm {
    /// The partitions that the user may see.
    pub fn partitions(&self, call: Call) -> Result<Vec<Partition>, Halt> {
        let reply = self.ask("scontrol", ["show", "partition"], call)?;
        parse_partitions(&reply).map_err(|problem| unreadable(problem, &reply))
    }
}

pub(crate) fn parse_partitions(reply: &str) -> Result<Vec<Partition>, &'static str> {
    let partition = |record: &Vec<(&str, &str)>| {
        let counts = [value(record, "MaxNodes")?, value(record, "TotalNodes")?];
        Ok(Partition {
            name: value(record, "PartitionName")?.to_owned(),
            max_time: value(record, "MaxTime")?.to_owned(),
            most_nodes: counts
                .into_iter()
                .filter_map(text::number)
                .min()
                .ok_or("TotalNodes is not a number")?,
        })
    };
    records(reply, "PartitionName=")?.iter().map(partition).collect()
}
