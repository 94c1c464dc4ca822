//! What the walk through a script knows at each command.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::options::Options;
use super::paths::Paths;
use super::script::{Origin, Script};
use super::site::Functions;
use super::syntax::Command;

/// One shell process.
pub(super) struct Shell {
    pub(super) options: Options,
    pub(super) paths: Paths,
    pub(super) functions: Functions,
    pub(super) called: HashSet<(String, Options, bool)>,
    pub(super) sourced: HashSet<PathBuf>,
}

#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub(super) script: &'a Rc<Script>,
    pub(super) title: &'a str,
    pub(super) scope: &'a Command,
    pub(super) substitution: Option<&'a Command>,
    /// Its status is tested, which switches `-e` off in a function that it calls.
    pub(super) is_tested: bool,
    pub(super) ignores_errexit: bool,
    pub(super) is_opted_into: bool,
    pub(super) depth: usize,
}

impl<'a> Context<'a> {
    pub(super) fn top_of(script: &'a Rc<Script>, title: &'a str, depth: usize) -> Self {
        let scope = &script.root;
        Self {
            script,
            title,
            scope,
            substitution: None,
            is_tested: false,
            ignores_errexit: false,
            is_opted_into: false,
            depth,
        }
    }

    pub(super) fn file(&self) -> Option<&'a Path> {
        if let Origin::File(_, path) = &self.script.origin { Some(path) } else { None }
    }
}
