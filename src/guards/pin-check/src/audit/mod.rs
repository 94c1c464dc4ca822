//! `--audit`: one file for each rule. Where a condition cannot be decided, a rule stays quiet.

mod allowed_failure;
mod blind_cleanup;
mod called_and_triggered;
mod double_run;
mod draft_never_reruns;
mod expression;
mod failed_query_as_answer;
mod failed_query_as_empty;
mod forgiveness;
mod gate_accepts_skip;
mod hidden_query_error;
mod ignored_test_failure;
mod programs;
mod retry_falls_through;
mod rule;
mod shared_concurrency;
mod silent_skip;
mod skipped_tests;
mod steps;
mod triggers;
mod unpinned_docker_run;
mod unpinned_script;

use rule::Audit;
pub(crate) use rule::Subject;

use crate::entry::Entry;
use crate::finding::{Failure, Remarks};
use crate::pipeline::PipelineKind;
use crate::settings::Settings;
use crate::shell::{Follower, Inspector, Options, Visited};
use crate::source::Source;

const RULES: &[&dyn Audit] = &[
    &double_run::DoubleRun,
    &shared_concurrency::SharedConcurrency,
    &called_and_triggered::CalledAndTriggered,
    &draft_never_reruns::DraftNeverReruns,
    &failed_query_as_empty::FailedQueryAsEmpty,
    &silent_skip::SilentSkip,
    &failed_query_as_answer::FailedQueryAsAnswer,
    &hidden_query_error::HiddenQueryError,
    &blind_cleanup::BlindCleanup,
    &retry_falls_through::RetryFallsThrough,
    &skipped_tests::SkippedTests,
    &ignored_test_failure::IgnoredTestFailure,
    &allowed_failure::AllowedFailure,
    &gate_accepts_skip::GateAcceptsSkip,
    &unpinned_script::UnpinnedScript,
    &unpinned_docker_run::UnpinnedDockerRun,
];

const INSPECTOR: Inspector = Inspector {
    may_apply: |script| RULES.iter().any(|rule| rule.may_apply(script)),
    may_apply_without_errexit: programs::mentions_tests,
    inspect: |site| RULES.iter().filter_map(|rule| rule.command(site)).collect(),
};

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
        let mut follower = Follower::new(entry, source, INSPECTOR, self.settings, &self.visited);
        follower.follow_entry(options);
        follower.finish()
    }

    pub(crate) fn pipeline(&self, subject: &Subject) -> Remarks {
        let mut follower =
            Follower::new(subject.entry, subject.source, INSPECTOR, self.settings, &self.visited);
        let Some(steps) = steps::shell_steps(subject) else {
            let most = steps::MOST_SCRIPT_MIB;
            let cause =
                format!("with what its jobs inherit, it has more than {most} MiB of scripts");
            let failures = vec![Failure::unreadable(&subject.source.path, cause)];
            return Remarks { failures, ..Remarks::default() };
        };
        steps.iter().for_each(|step| follower.follow(step));
        let mut remarks = follower.finish();
        if subject.kind == PipelineKind::Workflow {
            remarks.findings.extend(RULES.iter().flat_map(|rule| rule.workflow(subject)));
        } else {
            remarks.findings.extend(RULES.iter().flat_map(|rule| rule.pipeline(subject)));
        }
        remarks
    }
}
