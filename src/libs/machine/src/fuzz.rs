//! The entry point for `scripts/fuzz`.

/// Parses any text as a mount and as a size.
pub fn inputs(text: &str) {
    let _ = text.parse::<crate::disk::Size>();
    let _ = crate::procfs::parse::<procfs_core::process::MountInfos>("".as_ref(), text.as_bytes());
}
