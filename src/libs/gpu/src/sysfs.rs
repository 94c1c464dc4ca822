//! What the kernel knows without a driver.

use std::path::{Path, PathBuf};

use ci_guards_core::{QueryError, files};

use crate::model::Vendor;

/// The number of this vendor's GPUs on the PCI bus.
pub(crate) fn count_cards(root: &Path, vendor: Vendor) -> Result<usize, QueryError> {
    let (id, classes) = match vendor {
        Vendor::Nvidia => ("0x10de", &["0x03"][..]),
        Vendor::Amd => ("0x1002", &["0x03", "0x12"][..]),
    };
    // Some virtual machines have no PCI bus. With no sysfs at all, nothing is known.
    let buses = root.join("sys/bus");
    files::metadata(&buses)?.or_missing(&buses)?;
    let read = |path: PathBuf| files::read_text(&path, 1)?.or_missing(&path);
    let mut count = 0;
    for device in entries(&buses.join("pci/devices"))? {
        if read(device.join("vendor"))?.trim() == id {
            let class = read(device.join("class"))?;
            count += usize::from(classes.iter().any(|wanted| class.starts_with(wanted)));
        }
    }
    Ok(count)
}

/// The entries of a folder, of which a missing one has none. Numbered names come in their order.
pub(crate) fn entries(folder: &Path) -> Result<Vec<PathBuf>, QueryError> {
    let entries = files::list(folder)?.found().into_iter().flatten();
    let mut paths: Vec<_> = entries.map(|entry| folder.join(entry.name)).collect();
    paths.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
    Ok(paths)
}
