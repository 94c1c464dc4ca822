//! `--audit`: one file for each rule. Where a condition cannot be decided, a rule stays quiet.

mod allowed_failure;
mod blind_cleanup;
mod called_and_triggered;
mod double_run;
mod draft_never_reruns;
mod expression;
mod failed_query_as_answer;
mod failed_query_as_empty;
mod gate_accepts_skip;
mod hidden_query_error;
mod ignored_test_failure;
mod lost_status;
mod programs;
mod retry_falls_through;
mod shared_concurrency;
mod silent_skip;
mod skipped_tests;
mod steps;
mod subject;
mod triggers;
mod unpinned_docker_run;
mod unpinned_script;
mod work;

pub(crate) use subject::Subject;

use crate::entry::Entry;
use crate::finding::{Failure, Finding, Remarks};
use crate::pipeline::PipelineKind;
use crate::settings::Settings;
use crate::shell::{Follower, Options, Site, Visited};
use crate::source::Source;

/// Judges one command of a step, or of a script that a step calls.
fn inspect(site: &Site) -> Vec<Finding> {
    let rules = [
        failed_query_as_empty::check,
        silent_skip::check,
        failed_query_as_answer::check,
        hidden_query_error::check,
        blind_cleanup::check,
        retry_falls_through::check,
        skipped_tests::check,
        ignored_test_failure::check,
        unpinned_script::check,
        unpinned_docker_run::check,
    ];
    rules.iter().filter_map(|rule| rule(site)).collect()
}

pub(crate) struct Auditor<'a> {
    settings: &'a Settings,
    visited: Visited,
}

impl<'a> Auditor<'a> {
    pub(crate) fn new(settings: &'a Settings) -> Self {
        Self { settings, visited: Visited::default() }
    }

    /// A shell script that the user has named.
    pub(crate) fn script(&self, entry: &Entry, source: &Source, options: Options) -> Remarks {
        let mut follower = Follower::new(entry, source, inspect, self.settings, &self.visited);
        follower.follow_entry(options);
        follower.remarks
    }

    pub(crate) fn pipeline(&self, subject: &Subject) -> Remarks {
        let mut follower =
            Follower::new(subject.entry, subject.source, inspect, self.settings, &self.visited);
        let Some(steps) = steps::shell_steps(subject) else {
            let most = steps::MOST_SCRIPT_MIB;
            let cause =
                format!("with what its jobs inherit, it has more than {most} MiB of scripts");
            let failures = vec![Failure::unreadable(&subject.source.path, cause)];
            return Remarks { failures, ..Remarks::default() };
        };
        steps.iter().for_each(|step| follower.follow(step));
        for part in [subject.root.get("jobs"), subject.root.get("runs")] {
            part.visit_scalars(&mut |scalar| follower.note_named(&scalar.text, "".as_ref()));
        }
        follower.follow_named();
        let mut remarks = follower.remarks;
        let findings = &mut remarks.findings;
        if subject.kind == PipelineKind::Workflow {
            findings.extend(double_run::check(subject));
            findings.extend(shared_concurrency::check(subject));
            findings.extend(called_and_triggered::check(subject));
            findings.extend(draft_never_reruns::check(subject));
            findings.extend(gate_accepts_skip::check(subject));
        }
        findings.extend(allowed_failure::check(subject));
        remarks
    }
}
