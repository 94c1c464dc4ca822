//! This machine's disks, mounts, leases and processes.

#[cfg(unix)]
mod arrival;
pub mod disk;
#[cfg(fuzzing)]
pub mod fuzz;
#[cfg(target_os = "linux")]
pub mod lease;
pub mod procfs;

#[cfg(unix)]
pub use arrival::arrived;
