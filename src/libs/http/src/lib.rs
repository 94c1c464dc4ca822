//! The one place that speaks HTTP. Each request has a deadline and a cap on its reply, no redirect
//! is followed unasked, and a [`Token`] goes to its own host only.

mod client;
mod message;
mod proxy;
mod runs;
mod throttle;
mod token;
mod trust;
mod url;

pub use client::Client;
pub use message::{Request, Response};
pub use runs::ci_runs;
pub use token::Token;
pub use url::Url;
