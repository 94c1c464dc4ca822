//! Reads shell code: `lower` parses it, `follow` walks it and the scripts that it calls, and
//! `trial` simulates what happens if one command fails.

mod condition;
mod context;
mod follow;
mod lower;
mod options;
mod paths;
mod script;
mod site;
mod syntax;
mod trial;
mod value;

pub(crate) use follow::{ENGINES, Follower, JOB_LAUNCHERS, ShellStep, Visited, is_launcher};
pub(crate) use options::{Options, is_shell, is_short_flag};
pub(crate) use site::Site;
pub(crate) use syntax::{Command, Form, Simple, Word};
pub(crate) use trial::{Branching, Ending, Goal, Leave, try_failing};
pub(crate) use value::Cause;
