//! The memory of MIG instances, which `nvidia-smi` gives only in its XML report.

use std::collections::HashMap;

use quick_xml::Reader;
use quick_xml::events::Event;

use super::rows::bytes;
use crate::model::Gpu;

/// Adds the reply to `-q -x`, which lists the instances in the order of `-L`. `None` unless the
/// report is whole.
pub(super) fn add_memory(report: &str, cards: &mut [Gpu]) -> Option<()> {
    let (mut reader, mut path) = (Reader::from_str(report), Vec::new());
    let (mut uuid, mut instances, mut by_uuid) = ("", Vec::new(), HashMap::new());
    loop {
        let start = reader.buffer_position() as usize;
        let Ok(event) = reader.read_event() else { return None };
        let raw = report.get(start..reader.buffer_position() as usize)?.trim();
        match event {
            Event::Start(_) => {
                path.push(raw.split(['<', '>', ' ']).nth(1)?);
                if path.last() == Some(&"mig_device") {
                    instances.push((None, None));
                }
            }
            Event::Text(_) => match path[..] {
                [_, "gpu", "uuid"] => uuid = raw,
                [.., "mig_device", "fb_memory_usage", figure] => {
                    let (total, used) = instances.last_mut()?;
                    let value = raw.strip_suffix(" MiB").and_then(bytes);
                    match figure {
                        "total" => *total = value,
                        "used" => *used = value,
                        _ => {}
                    }
                }
                _ => {}
            },
            Event::End(_) => match path.pop()? {
                "gpu" if path.len() == 1 => {
                    by_uuid.insert(uuid, std::mem::take(&mut instances));
                }
                "nvidia_smi_log" => break,
                _ => {}
            },
            Event::Eof => return None,
            _ => {}
        }
    }
    for card in cards {
        let Some(instances) = &mut card.mig else { continue };
        let figures = by_uuid.get(&*card.uuid).filter(|all| all.len() == instances.len())?;
        for (instance, figures) in instances.iter_mut().zip(figures) {
            (instance.total_bytes, instance.used_bytes) = *figures;
        }
    }
    Some(())
}
