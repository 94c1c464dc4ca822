//! Reads the replies of `nvidia-smi`.

use ci_guards_core::text::number;
use ci_guards_core::{Fault, QueryError, Sorting};

use super::exit::{CARD_LOST, CORRUPT_INFOROM, OTHER_ERROR};
use crate::model::{Ailment, Depth, Gpu, Holder, Instance};

pub(crate) const NAME: &str = "nvidia-smi";
pub(super) const REMAP_FIELDS: [&str; 2] = ["remapped_rows.pending", "remapped_rows.failure"];
const LOST: &str = "Unable to determine the device handle for";

/// The fields of `--query-gpu`. The name is last, because it may hold commas.
pub(crate) fn fields(depth: Depth) -> Vec<&'static str> {
    let mut fields = vec!["index", "uuid", "memory.total", "memory.used", "mig.mode.current"];
    if depth > Depth::Memory {
        fields.extend(["pstate", "temperature.gpu", "compute_mode", "retired_pages.pending"]);
        fields.extend(["ecc.errors.uncorrected.volatile.total", "gpu_recovery_action"]);
        fields.extend(["reset_status.reset_required", "fabric.state", "fabric.status"]);
        fields.extend(REMAP_FIELDS);
    }
    fields.push("name");
    fields
}

/// One run of the program.
pub(crate) struct Reply {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Reply {
    /// The lines that answer the question, if the run gave an answer. A lost GPU fails the run,
    /// and the other GPUs' lines are still good.
    pub(crate) fn rows(&self) -> Result<Vec<&str>, QueryError> {
        let is_row = |line: &&str| !is_notice(line);
        let rows: Vec<_> = self.stdout.lines().filter(is_row).collect();
        let is_answer = match self.code {
            0 | CORRUPT_INFOROM => true,
            CARD_LOST | OTHER_ERROR => self.lost_cards() > 0 && !rows.is_empty(),
            _ => false,
        };
        if !is_answer {
            return Err(self.error(Fault::Exit(self.code)));
        }
        if self.stderr.lines().filter(is_row).any(|line| line.to_lowercase().contains("error")) {
            return Err(self.error(Fault::Complained));
        }
        if !self.stdout.is_empty() && !self.stdout.ends_with('\n') {
            return Err(self.unreadable("it is cut off"));
        }
        Ok(rows)
    }

    /// The GPUs in the reply to a `--query-gpu` of `fields`.
    pub(crate) fn cards(&self, fields: &[&str]) -> Result<Vec<Gpu>, QueryError> {
        let cards: Option<Vec<_>> = self.rows()?.iter().map(|row| card(fields, row)).collect();
        let mut cards =
            cards.ok_or_else(|| self.unreadable("a row is not in the requested format"))?;
        // A lost GPU has no row, so its index is a gap.
        let gaps = (0..).filter(|index| cards.iter().all(|card| card.index != *index));
        let lost: Vec<_> = gaps.take(self.lost_cards()).collect();
        cards.extend(lost.into_iter().map(|index| Gpu::out_of_reach(index, Ailment::Lost)));
        cards.order_by_key(|card| card.index);
        if self.code == CORRUPT_INFOROM {
            cards.iter_mut().for_each(|card| card.add(Ailment::CorruptInfoRom));
        }
        // With no GPU it exits 6, so silence is no answer.
        if cards.is_empty() { Err(self.unreadable("it is empty")) } else { Ok(cards) }
    }

    /// Adds the reply to `--query-remapped-rows=gpu_uuid,…`.
    pub(super) fn add_remapped_rows(&self, cards: &mut [Gpu]) -> Result<(), QueryError> {
        for row in self.rows()? {
            let [uuid, pending, failure] = self.cells(row)?;
            for card in cards.iter_mut().filter(|card| card.uuid == uuid) {
                for (field, value) in REMAP_FIELDS.into_iter().zip([pending, failure]) {
                    ailment(field, value).into_iter().for_each(|ailment| card.add(ailment));
                }
            }
        }
        Ok(())
    }

    /// Adds the reply to `-L`, which lists each GPU's MIG instances below it.
    pub(crate) fn add_instances(&self, cards: &mut [Gpu]) -> Result<(), QueryError> {
        let mut parent = None;
        for row in self.rows()? {
            match row.rsplit_once("(UUID: ").and_then(|(_, end)| end.trim_end().strip_suffix(')')) {
                Some(uuid) if uuid.starts_with("MIG-") => {
                    let instances = parent.and_then(|index: usize| cards[index].mig.as_mut());
                    if let Some(instances) = instances {
                        instances.push(Instance { uuid: uuid.to_owned(), ..Instance::default() });
                    }
                }
                uuid => parent = cards.iter().position(|card| Some(&*card.uuid) == uuid),
            }
        }
        match cards.iter().all(|card| self.stdout.contains(&card.uuid)) {
            true => Ok(()),
            false => Err(self.unreadable("it does not list every GPU")),
        }
    }

    /// The reply to `--query-compute-apps=gpu_uuid,pid,used_gpu_memory`.
    pub(crate) fn holders(&self, cards: &[Gpu]) -> Result<Vec<Holder>, QueryError> {
        let mut holders = Vec::new();
        for row in self.rows()? {
            let [uuid, pid, used] = self.cells(row)?;
            let holder =
                |card: &Gpu| Holder { card: card.index, pid: number(pid), used_bytes: bytes(used) };
            holders.extend(cards.iter().find(|card| card.uuid == uuid).map(holder));
        }
        Ok(holders)
    }

    fn cells<'a>(&self, row: &'a str) -> Result<[&'a str; 3], QueryError> {
        let cells: Vec<_> = row.split(',').map(str::trim).collect();
        cells.try_into().map_err(|_| self.unreadable("a row is not in the requested format"))
    }

    fn lost_cards(&self) -> usize {
        self.stdout.lines().chain(self.stderr.lines()).filter(|line| line.starts_with(LOST)).count()
    }

    fn unreadable(&self, problem: &str) -> QueryError {
        self.error(Fault::Unreadable(problem.to_owned()))
    }

    fn error(&self, fault: Fault) -> QueryError {
        QueryError::new(NAME, fault, format!("{}\n{}", self.stderr, self.stdout))
    }
}

fn is_notice(line: &str) -> bool {
    line.trim().is_empty() || line.starts_with(LOST) || line.starts_with("WARNING:")
}

fn card(fields: &[&str], row: &str) -> Option<Gpu> {
    let cells: Vec<_> = row.splitn(fields.len(), ',').map(str::trim).collect();
    let cell = |name| cells.get(fields.iter().position(|field| *field == name)?).copied();
    let mut card = Gpu {
        index: number(cell("index")?)?,
        uuid: cell("uuid")?.to_owned(),
        name: cell("name")?.to_owned(),
        total_bytes: cell("memory.total").and_then(bytes),
        used_bytes: cell("memory.used").and_then(bytes),
        mig: (cell("mig.mode.current") == Some("Enabled")).then(Vec::new),
        exclusive: cell("compute_mode").is_some_and(|mode| mode.starts_with("Exclusive")),
        ..Gpu::default()
    };
    for (field, value) in fields.iter().zip(&cells) {
        // The status means nothing before the state is complete.
        if *field != "fabric.status" || cell("fabric.state") == Some("Completed") {
            ailment(field, value).into_iter().for_each(|ailment| card.add(ailment));
        }
    }
    Some(card)
}

/// Anything but a number of MiB, such as `[N/A]` or `[Insufficient Permissions]`, is unknown.
pub(super) fn bytes(mib: &str) -> Option<u64> {
    number::<u32>(mib).map(|mib| u64::from(mib) << 20)
}

fn ailment(field: &str, value: &str) -> Option<Ailment> {
    Some(match (field, value) {
        (_, "[GPU requires reset]") => Ailment::NeedsReset,
        (_, "[GPU is lost]") => Ailment::Lost,
        ("pstate" | "temperature.gpu", "[Unknown Error]" | "ERR!") => Ailment::Lost,
        // What a GPU or driver does not support is no fault.
        (_, "" | "N/A" | "Not Supported") => return None,
        _ if value.starts_with('[') => return None,
        ("compute_mode", "Prohibited") => Ailment::Prohibited,
        ("ecc.errors.uncorrected.volatile.total", _) => {
            Ailment::Uncorrected(number(value).filter(|count| *count > 0)?)
        }
        ("retired_pages.pending", "Yes" | "1") => Ailment::RetirementPending,
        ("remapped_rows.pending", "Yes" | "1") => Ailment::RemapPending,
        ("remapped_rows.failure", "Yes" | "1") => Ailment::RetirementFailed,
        ("reset_status.reset_required", "Yes") | ("gpu_recovery_action", "Reset") => {
            Ailment::NeedsReset
        }
        ("gpu_recovery_action", "None")
        | ("fabric.state", "Completed")
        | ("fabric.status", "Success") => return None,
        ("gpu_recovery_action", _) => Ailment::NeedsRecovery(value.to_owned()),
        ("fabric.state", "In Progress") => Ailment::JoiningFabric,
        ("fabric.state" | "fabric.status", _) => Ailment::NoFabric(value.to_owned()),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIELDS: [&str; 4] = ["index", "uuid", "memory.used", "name"];

    fn cards(code: i32, stdout: &str) -> Result<Vec<Gpu>, Fault> {
        let reply = Reply { code, stdout: stdout.to_owned(), stderr: String::new() };
        reply.cards(&FIELDS).map_err(|error| error.fault)
    }

    #[test]
    fn a_value_that_is_withheld_is_unknown() {
        let seen =
            cards(0, "0, GPU-a, [Insufficient Permissions], A, B\n1, GPU-b, 3, C\n").unwrap();
        let seen: Vec<_> = seen.iter().map(|card| (card.used_bytes, &*card.name)).collect();
        assert_eq!(seen, [(None, "A, B"), (Some(3 << 20), "C")]);
        for reply in
            ["", "\n", "No devices were found\n", "0, GPU-a, 0\n", "x, a, 1, b\n", "0, a, 1, b"]
        {
            assert!(matches!(cards(0, reply), Err(Fault::Unreadable(_))), "{reply}");
        }
    }

    #[test]
    fn a_lost_card_fills_its_gap_and_a_corrupt_inforom_is_no_fault() {
        let lost = format!("{LOST} GPU0000:02:00.0: Unknown Error\n");
        for code in [0, 15, 255] {
            let seen = cards(code, &format!("0, GPU-a, 0, A\n{lost}2, GPU-c, 0, A\n")).unwrap();
            let faults: Vec<_> =
                seen.iter().map(|card| (card.index, card.faults().count())).collect();
            assert_eq!(faults, [(0, 0), (1, 1), (2, 0)]);
        }
        assert_eq!(cards(255, &lost), Err(Fault::Exit(255)));
        assert_eq!(cards(255, "0, GPU-a, 0, A\n"), Err(Fault::Exit(255)));
        let warned = cards(14, "0, GPU-a, 0, A\nWARNING: infoROM is corrupted at gpu 0\n").unwrap();
        assert_eq!((warned[0].ailments.len(), warned[0].faults().count()), (1, 0));
    }

    #[test]
    fn only_a_bad_value_is_a_fault() {
        let table = [
            ("pstate", "P8", "[GPU requires reset]"),
            ("temperature.gpu", "41", "[Unknown Error]"),
            ("memory.used", "[Unknown Error]", "[GPU is lost]"),
            ("compute_mode", "Exclusive_Process", "Prohibited"),
            ("ecc.errors.uncorrected.volatile.total", "0", "2"),
            ("retired_pages.pending", "No", "Yes"),
            ("remapped_rows.failure", "0", "1"),
            ("reset_status.reset_required", "No", "Yes"),
            ("gpu_recovery_action", "None", "Drain and Reset"),
            ("fabric.state", "Completed", "Not Started"),
            ("fabric.status", "Success", "Timeout"),
        ];
        for (field, good, bad) in table {
            assert!(ailment(field, bad).unwrap().is_fault(), "{field}");
            for value in [good, "[N/A]", "N/A", "[Not Supported]", "[Deprecated]"] {
                assert_eq!(ailment(field, value), None, "{field}: {value}");
            }
        }
        assert!(!ailment("remapped_rows.pending", "Yes").unwrap().is_fault());
    }
}
