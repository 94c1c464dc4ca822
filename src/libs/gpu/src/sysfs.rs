//! What the kernel knows without a driver.

use std::path::{Path, PathBuf};
use std::{fs, io};

use ci_guards_step::{Fault, QueryError};

use crate::Vendor;

/// Whether the PCI bus has a GPU of this vendor.
pub(crate) fn has_card(root: &Path, vendor: Vendor) -> Result<bool, QueryError> {
    let (id, classes) = match vendor {
        Vendor::Nvidia => ("0x10de", &["0x03"][..]),
        Vendor::Amd => ("0x1002", &["0x03", "0x12"][..]),
    };
    // Some virtual machines have no PCI bus. With no sysfs at all, nothing is known.
    let buses = root.join("sys/bus");
    fs::metadata(&buses).map_err(|error| unreadable(&buses, &error))?;
    for device in entries(&buses.join("pci/devices"))? {
        if read(&device.join("vendor"))?.trim() == id {
            let class = read(&device.join("class"))?;
            if classes.iter().any(|wanted| class.starts_with(wanted)) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// The entries of a folder, of which a missing one has none.
pub(crate) fn entries(folder: &Path) -> Result<Vec<PathBuf>, QueryError> {
    match fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
    {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        result => result.map_err(|error| unreadable(folder, &error)),
    }
}

fn read(path: &Path) -> Result<String, QueryError> {
    fs::read_to_string(path).map_err(|error| unreadable(path, &error))
}

pub(crate) fn unreadable(path: &Path, error: &io::Error) -> QueryError {
    QueryError::new(path.display().to_string(), Fault::Inaccessible, error.to_string())
}
