//! The CI system that a guard runs under. No other crate names one of its variables.
//!
//! Each system is one file that implements [`System`], and one variant of [`Platform`].

mod annotation;
pub mod azure;
mod birth;
mod buildkite;
mod event;
pub mod github;
mod gitlab;
mod job;
mod platform;
pub mod secrets;
mod system;
mod unknown;
mod variable;

pub use annotation::{Annotation, Level, Outcome, Output, Place};
pub use event::{Base, Event, EventKind, on_origin};
pub use gitlab::GITLAB_KEYWORDS;
pub use job::{Api, Job, Proxy, Repository, Run, Stamp, Token};
pub use platform::Platform;
pub use system::System;
pub use variable::{Setting, unexpanded};
