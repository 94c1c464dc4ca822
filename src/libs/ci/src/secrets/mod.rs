//! Which variables are secret, and how their values are kept out of all that a guard writes.

mod mask;
mod names;

pub use mask::{across, copy_masked, mask, mask_command, mask_json, remember};
pub use names::is_credential;
