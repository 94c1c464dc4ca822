//! The processes of this machine, as /proc shows them, and the one way to end them.

mod clock;
pub(crate) mod ending;
mod parts;
mod process;

pub use clock::{present_tick, start_time};
pub use ending::end;
pub use parts::{Sight, is_worker, link, open_files, read, user_id, variable};
pub use process::Process;
