//! What GitHub's runner makes of a step. `act` is more lenient than these rules.

use std::collections::BTreeMap;
use std::process::Command;

use crate::{Run, Sandbox, read};

/// The files and variables of one step.
#[derive(Default)]
pub struct Step(pub Sandbox);

impl Step {
    pub fn apply<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        for file in ["GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY", "GITHUB_PATH"] {
            command.env(file, self.0.write(file, ""));
        }
        command.env("GITHUB_ACTIONS", "true").env("RUNNER_TEMP", self.0.folder("temp"))
    }

    pub fn outputs(&self) -> BTreeMap<String, String> {
        let file = read(self.0.path("GITHUB_OUTPUT"));
        let (mut lines, mut outputs) = (file.lines(), BTreeMap::new());
        while let Some(line) = lines.next() {
            let (name, value) = match line.split_once("<<").filter(|(name, _)| !name.contains('='))
            {
                Some((name, end)) => (
                    name,
                    lines.by_ref().take_while(|line| *line != end).collect::<Vec<_>>().join("\n"),
                ),
                None => line.split_once('=').map(|(name, value)| (name, value.to_owned())).unwrap(),
            };
            outputs.insert(name.to_owned(), value);
        }
        outputs
    }

    pub fn summary(&self) -> String {
        read(self.0.path("GITHUB_STEP_SUMMARY"))
    }
}

/// Name and text of each workflow command that the runner would see, on either stream.
pub fn commands(run: &Run) -> Vec<(String, String)> {
    let command = |line: &str| {
        let modern = line.trim_start().strip_prefix("::").and_then(|rest| rest.split_once("::"));
        let (head, text) = modern.or_else(|| line.split_once("##[")?.1.split_once(']'))?;
        let text = text.replace("%0D", "\r").replace("%0A", "\n").replace("%25", "%");
        Some((head.split(' ').next()?.to_owned(), text))
    };
    run.log().split(['\r', '\n']).filter_map(command).collect()
}
