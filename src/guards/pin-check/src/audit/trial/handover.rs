//! What the later steps and jobs make of the files and outputs that a step has left.

use std::cell::Cell;

use super::state::{Flow, Frame, Stop, Trial};
use super::story::Loss;
use super::value::{Cause, Value};
use crate::audit::expression::{self, Expression};
use crate::audit::programs::has_any;
use crate::audit::work::{Work, purpose, work_in};
use crate::pipeline::github_steps;
use crate::shell::ShellStep;
use crate::yaml::Node;

const MOST_LATER_STEPS: usize = 50;
/// Parts of the names of outputs that switch work on.
const SWITCHES: [&str; 6] = ["run", "should", "change", "test", "trigger", "relevant"];

impl<'a> Trial<'a> {
    pub(super) fn hand_over(&mut self) -> Flow<()> {
        self.state.variables.clear();
        if self.fault.is_test && self.state.traces().any(|it| it.1.cause == Some(Cause::Status)) {
            return Err(Stop::Caught);
        }
        let (mut is_read, mut steps) = (false, self.site.steps.iter().take(MOST_LATER_STEPS));
        let place = steps
            .next()
            .and_then(|it| it.place)
            .filter(|_| self.state.traces().count() > 0 || !self.story.omissions.is_empty());
        if let Some([own, job, root]) = place {
            let later = github_steps(job).into_iter().skip_while(|it| !std::ptr::eq(*it, own));
            for step in later.skip(1).take(MOST_LATER_STEPS) {
                let shell =
                    steps.clone().find(|it| it.place.is_some_and(|it| std::ptr::eq(it[0], step)));
                let runs = self.gate(step);
                is_read |= runs.is_some();
                if let Some(shell) = shell.filter(|_| runs != Some(false)) {
                    self.run_step(shell, step, runs.is_some())?;
                }
            }
            let outputs = self.traces_in(job.get("outputs")).into_iter();
            self.state
                .handed
                .extend(outputs.map(|(name, value)| (format!("outputs.{name}"), value)));
            root.get("jobs").entries().iter().for_each(|it| is_read |= self.gate(it.1).is_some());
        }
        let unread = self.state.traces().filter(|it| !is_read && !it.0.starts_with("env."));
        let losses = unread.map(|(name, it)| {
            (if switches_off(name, it) { Loss::Tests } else { Loss::Handover }, it.cause)
        });
        losses.max().inspect(|(loss, cause)| self.omit(*loss, *cause, None));
        Ok(())
    }

    /// The entries of a mapping whose expressions name a trace of the failure.
    fn traces_in(&self, mapping: &Node) -> Vec<(String, Value)> {
        let value = |node: &Node| self.handed_to(node.text()?.split("||").next()?).cloned();
        mapping
            .entries()
            .iter()
            .filter_map(|it| Some((it.0.text.to_string(), value(it.1)?)))
            .collect()
    }

    /// Whether a step or job runs, if the failure decides that.
    fn gate(&mut self, holder: &Node) -> Option<bool> {
        holder.get("if").text().filter(|it| self.is_mentioned(it))?;
        let cause = Cell::new(None);
        let known = |path: &str| {
            let value = self.handed_to(path).inspect(|it| cause.set(it.cause))?;
            value.known().map(|text| expression::Value::String(text.to_lowercase()))
        };
        let runs = Expression::condition(holder)?.share_of(&known)?;
        let loss = github_steps(holder).into_iter().chain([holder]).map(weigh).max();
        self.omit(loss.filter(|_| !runs).unwrap_or(Loss::Setting), cause.get(), None);
        Some(runs)
    }

    fn run_step(&mut self, shell: &'a ShellStep<'a>, step: &Node, is_chosen: bool) -> Flow<()> {
        self.state.variables = self.traces_in(step.get("env")).into_iter().collect();
        let objects = is_chosen && weigh(step) == Loss::Verdict;
        if objects || shell.lines.iter().any(|line| self.is_mentioned(&line.text)) {
            (self.script, self.state.options) = (shell.script(), shell.options);
            let passes = self.subshell(&self.script.root, Frame::default())?.passes();
            (passes || step.has("continue-on-error")).then_some(()).ok_or(Stop::Caught)?;
        }
        self.state.variables.clear();
        Ok(())
    }
}

/// What is lost with a step or a job.
fn weigh(part: &Node) -> Loss {
    let [name, uses, run] = ["name", "uses", "run"].map(|key| part.get(key).text().unwrap_or(""));
    let called = uses.strip_prefix("./").and_then(|path| purpose(path, true));
    match () {
        _ if run.lines().any(|line| line.trim_end() == "exit 1") => Loss::Verdict,
        _ if [purpose(name, true), called, work_in(run)].contains(&Some(Work::Tests)) => {
            Loss::Tests
        }
        _ if has_any(&name.to_lowercase(), &["build", "compile"]) => Loss::Work,
        _ => Loss::Setting,
    }
}

/// Whether an output such as `run_tests` or `skip` says that the work is not needed.
fn switches_off(name: &str, value: &Value) -> bool {
    let name = name.to_lowercase().replace("running", "").replace("runner", "");
    let is_skip = name.contains("skip");
    value.text == is_skip.to_string() && (is_skip || has_any(&name, &SWITCHES))
}
