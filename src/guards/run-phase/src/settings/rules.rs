//! Refuses settings that contradict each other, or that would have no effect.

use std::ffi::OsString;

use ci_guards_diagnose::Reason;

use super::Settings;
use crate::invocation::Invocation;
use crate::placeholder::{DISTINCT, GPUS, INDEX, ITEM, ITEM_VARIABLES, NAME, NAMED, holds_any};
use crate::plan::{Gpus, Jobs, Ranks};

macro_rules! refuse {
    ($($is_broken:expr => $message:literal,)*) => {
        $(if $is_broken { return Err($message); })*
    };
}

/// Returns the message of the first rule that is broken.
pub(super) fn check(given: &Settings, invocation: &Invocation) -> Result<(), &'static str> {
    let (has_junit, has_command) = (!given.junit.is_empty(), !given.command.is_empty());
    let has_quota = given.min_passed.is_some() || given.max_skipped.is_some();
    let is_merge = !given.merge.is_empty();
    let retries = given.retries.unwrap_or(0) > 0;
    let tunes_retries =
        given.retry_if.len() + given.retry_unless.len() > 0 || given.retry_delay.is_some();
    let is_final = |reason: &Reason| matches!(reason, Reason::Cancelled | Reason::TooFewTests);
    let is_name = |name: &String| !name.is_empty() && !name.contains(['=', '\0']);

    let listings = [!given.each.is_empty(), given.each_from.is_some(), given.each_test.is_some()];
    let listings = listings.into_iter().filter(|is_given| *is_given).count();
    let is_split = listings > 0;
    let names_item =
        |word: &OsString| holds_any(word, &[ITEM, NAME, INDEX]) || holds_any(word, &ITEM_VARIABLES);
    let has_item = given.command.iter().any(names_item)
        || given.env.values().any(|value| holds_any(value, &[NAME, INDEX]));
    let shares_report = (given.junit.iter()).any(|glob| !holds_any(glob.text(), &DISTINCT));
    let assigns_gpus = given.assigns_gpus();
    let by_test = given.goes_test_by_test();
    let needs_split =
        !given.solo.is_empty() || given.fail_fast || given.timings.is_some() && !is_merge;
    let calls_srun = |word: &OsString| {
        let is_apart = |c: char| c.is_whitespace() || "/;|&(".contains(c);
        word.to_string_lossy().split(is_apart).any(|it| it == "srun")
    };
    let is_word = |part: &str| {
        !part.trim().is_empty() && part.trim().chars().all(|c| c.is_alphanumeric() || c == '_')
    };

    refuse! {
        given.report_only && !has_junit => "--report-only needs --junit",
        given.report_only && (has_command || is_split || retries)
            => "--report-only runs nothing: leave out the command, --each and --retries",
        !given.report_only && !has_command && !is_merge
            => "there is no command: put it after `--`, or give --phase",
        given.no_tests && (has_junit || has_quota)
            => "--no-tests reads no evidence: leave out --junit, --min-passed and --max-skipped",
        retries && given.retry_on.is_empty() && given.retry_if.is_empty()
            => "--retries needs --retry-on, with the reasons to retry, or --retry-if",
        given.retries.is_none() && !given.retry_on.is_empty() => "--retry-on needs --retries",
        given.retries.is_none() && tunes_retries
            => "--retry-if, --retry-unless and --retry-delay need --retries",
        given.no_tests && given.forbid_skip.len() + given.allow_skip_reason.len() > 0
            => "--no-tests reads no evidence: leave out --forbid-skip and --allow-skip-reason",
        (is_merge || given.report_only) && given.require_log.len() + given.forbid_log.len() > 0
            => "--merge and --report-only see no log: give --require-log and --forbid-log to the step that runs the tests",
        given.resume && given.record.is_none() => "--resume needs --record",
        given.run_id.is_some() && given.record.is_none() && !is_merge
            => "--run-id needs --record or --merge",
        (given.report_only || is_merge) && (given.serve.is_some() || !given.services.is_empty())
            => "--report-only and --merge run nothing: leave out --serve and `services`",
        given.ranks == Some(Ranks::Exactly(0)) => "--ranks takes a number above 0",
        !assigns_gpus && (given.ranks == Some(Ranks::OfGpus) || invocation.holds_any(&[GPUS]))
            => "{each.gpus} and --ranks gpus need --gpus-each or --gpus-for",
        given.no_tests && given.ranks.is_some()
            => "--no-tests reads no evidence: leave out --ranks",
        given.retry_on.iter().any(is_final) => "cancelled and too-few-tests cannot be retried",
        given.lease.is_none() && (given.keep_lease || given.lease_timeout.is_some())
            => "--keep-lease and --lease-timeout need --lease",
        !given.env.keys().all(is_name) => "a variable's name in `env` is empty or contains `=`",
        listings > 1 => "give only one of --each, --each-from and --each-test",
        is_split && !has_item => "the command has no {} for --each to fill in",
        !is_split && !by_test && needs_split
            => "--solo, --fail-fast and --timings need --jobs, --each, --each-from or --each-test",
        !is_split && !given.preload.is_empty() => "the modules of --preload need --each, --each-from or --each-test",
        !is_split && !assigns_gpus && !given.may_skip.is_empty()
            => "the globs of --may-skip need --each, --each-from, --each-test, --gpus-each or --gpus-for",
        !is_split && invocation.holds_any(if by_test { &[NAME, INDEX] } else { &NAMED })
            => "{each.…} needs --each, --each-from or --each-test",
        by_test && given.command.iter().any(|word| word == ITEM)
            => "{} needs --each, --each-from or --each-test",
        by_test && (given.no_tests || given.no_plugin || given.report_only || is_merge)
            => "without --each, the flags --jobs, --gpus-each, --gpus-for, --all-nodes, --shard, --record, --test-timeout and --list need a pytest command and the plugin",
        given.log.iter().any(|log| holds_any(log, &[GPUS]) && !holds_any(log, &DISTINCT))
            => "{each.gpus} gives no item a --log of its own: add {each.name}",
        by_test && given.log.iter().any(|log| holds_any(log, &NAMED))
            => "all slots write to one --log: leave the placeholder out",
        is_split && given.test_timeout.is_some()
            => "--test-timeout is for a plain pytest command; with --each, --timeout bounds each item",
        given.all_nodes && (given.serve.is_some() || !given.services.is_empty())
            => "a server listens on one host, and --all-nodes runs tests on others: leave one of them out",
        given.all_nodes && given.command.iter().any(calls_srun)
            => "with --all-nodes, srun would leave its slot's node and GPUs: start the ranks with torchrun or mpiexec",
        given.all_nodes && (given.lease.is_some() || !given.preload.is_empty())
            => "--lease and --preload work on one host: leave them out with --all-nodes",
        is_split && shares_report && (given.all_nodes || given.jobs.is_some_and(|jobs| jobs != Jobs::Exactly(1)))
            => "items that run side by side need a report each: put {each.name} in every --junit",
        given.jobs_per_gpu.is_some() && given.jobs.is_none()
            => "--jobs-per-gpu needs --jobs, such as --jobs auto",
        assigns_gpus && given.gpus == Some(Gpus::Hidden)
            => "--gpus none leaves no GPU for --gpus-each or --gpus-for",
        given.no_tests && !assigns_gpus && !given.may_skip.is_empty()
            => "--no-tests reads no evidence: leave out --may-skip",
        given.each_test.as_ref().is_some_and(|words| shlex::split(words).is_none())
            => "--each-test has a quote that is not closed",
        !given.preload.iter().flat_map(|name| name.split([',', '.'])).all(is_word)
            => "--preload takes the names of Python modules, such as torch,numpy",
        is_merge && (has_command || is_split || has_junit || given.no_tests)
            => "--merge runs nothing: leave out the command, --each, --junit and --no-tests",
    }
    Ok(())
}
