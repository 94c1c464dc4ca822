//! Free space on a file system.

use std::io;
use std::path::Path;
use std::str::FromStr;

/// A number of bytes, which users write with a unit: `512MiB`, `20G` or `1.5TB`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORMS: &str = "write a size with its unit, as 512MiB, 20G or 1.5TB";
        let text = text.trim().to_ascii_lowercase();
        let (number, unit) =
            text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).ok_or(FORMS)?);
        let power =
            (1..).zip("kmgt".chars()).find(|(_, letter)| unit.starts_with(*letter)).ok_or(FORMS)?.0;
        let base: f64 = match &unit[1..] {
            "" | "i" | "ib" => 1024.0,
            "b" => 1000.0,
            _ => return Err(FORMS),
        };
        let number = ci_guards_core::text::number::<f64>(number).filter(|number| *number >= 0.0);
        Ok(Self((number.ok_or(FORMS)? * base.powi(power)) as u64))
    }
}

/// What an unprivileged user can still use of a file system.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Space {
    /// The free bytes.
    pub free_bytes: u64,
    /// The free bytes, and those that are reserved for root.
    pub unused_bytes: u64,
    /// The free inodes.
    pub free_inodes: u64,
    /// 0 on a file system without a fixed number, such as Btrfs.
    pub total_inodes: u64,
}

/// The space on the file system of `folder`. This can hang on a dead network mount.
#[cfg(unix)]
pub fn space(folder: &Path) -> io::Result<Space> {
    let disk = rustix::fs::statvfs(folder)?;
    Ok(Space {
        free_bytes: disk.f_bavail.saturating_mul(disk.f_frsize),
        unused_bytes: disk.f_bfree.saturating_mul(disk.f_frsize),
        free_inodes: disk.f_favail,
        total_inodes: disk.f_files,
    })
}

/// Only Unix has this.
#[cfg(not(unix))]
pub fn space(_: &Path) -> io::Result<Space> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_needs_its_unit() {
        for (text, bytes) in [
            ("1k", 1024),
            ("20G", 20 << 30),
            ("1.5 GiB", 3 << 29),
            ("2GB", 2_000_000_000),
            ("512Mi", 512 << 20),
        ] {
            assert_eq!(text.parse(), Ok(Size(bytes)), "{text}");
        }
        for text in ["20", "G", "-1G", "1GG", "1é", "lots"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }
}
