//! What the walk through a script knows at each command.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::options::Options;
use super::paths::Paths;
use super::script::{Origin, Script};
use super::site::{Functions, Site};
use super::step::ShellStep;
use super::syntax::Command;

/// One shell process.
pub(super) struct Shell {
    pub(super) options: Options,
    pub(super) paths: Rc<Paths>,
    pub(super) functions: Rc<Functions>,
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
    pub(super) caller: Option<&'a Site<'a>>,
    pub(super) ends_shell: bool,
    pub(super) steps: &'a [ShellStep<'a>],
}

impl<'a> Context<'a> {
    /// The top of a script that `from` leads to.
    pub(super) fn top_of(script: &'a Rc<Script>, title: &'a str, from: Option<Self>) -> Self {
        Self {
            script,
            title,
            scope: &script.root,
            substitution: None,
            is_tested: false,
            ignores_errexit: false,
            is_opted_into: false,
            depth: from.map_or(0, |it| it.depth),
            caller: from.and_then(|it| it.caller),
            ends_shell: true,
            steps: from.map_or(&[], |it| it.steps),
        }
    }

    pub(super) fn file(&self) -> Option<&'a Path> {
        if let Origin::File(_, path) = &self.script.origin { Some(path) } else { None }
    }
}
