//! The sbatch command for one submit.

use std::collections::BTreeSet;
use std::ffi::OsString;

use ci_guards_process::Program;
use ci_guards_slurm::{Slurm, Tag};

use crate::machine::Submission;
use crate::mode::Mode;
use crate::policy::JobKind;
use crate::run::description::Description;
use crate::run::folder::Attempt;
use crate::sbatch::environment;

pub(crate) fn job_name(job: &Description, tag: &Tag) -> String {
    if job.keeps_name { job.name.clone() } else { tag.job_name(&job.name) }
}

/// A later flag overrides an earlier one, so ours come last.
pub(crate) fn arguments(
    job: &Description,
    Submission { mode, is_widened, .. }: Submission,
    tag: &Tag,
    attempt: &Attempt,
    bad_nodes: &BTreeSet<String>,
) -> Vec<OsString> {
    let (seconds, is_borrowed) = (job.policy.time.as_secs(), mode == Mode::Borrowed);
    let comment: Vec<_> = job.comment.iter().cloned().chain([tag.comment()]).collect();
    let excluded: Vec<_> = job.excluded.iter().chain(bad_nodes).cloned().collect();
    let [log, errors] = attempt.logs().map(|path| path.to_string_lossy().replace('%', "%%"));
    let valued = [
        ("job-name", Some(job_name(job, tag))),
        ("comment", Some(comment.join(" "))),
        ("time", Some(format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60))),
        ("nodes", job.nodes.filter(|_| !is_widened).map(|nodes| nodes.to_string())),
        ("output", Some(log)),
        ("error", job.kept_logs[1].is_some().then_some(errors)),
        ("partition", job.spill_partition.clone().filter(|_| is_borrowed)),
        ("reservation", job.policy.reservation.clone().filter(|_| mode.uses_reservation())),
        ("exclude", (!excluded.is_empty()).then(|| excluded.join(","))),
    ];
    let mut words: Vec<_> = job.flags.iter().flat_map(|flag| flag.words.clone()).collect();
    // First, so that a plugin's flag that lacks its value swallows nothing that matters.
    words.extend(["--open-mode=append", "--parsable"].map(str::to_owned));
    words.extend(
        valued.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?))),
    );
    words.extend((job.policy.kind == JobKind::Hold).then(|| "--exclusive".to_owned()));
    words.extend(job.policy.may_requeue.then(|| "--requeue".to_owned()));
    // It is released once it is known to be within the spill cap.
    words.extend(is_borrowed.then(|| "--hold".to_owned()));
    words.into_iter().map(OsString::from).chain([attempt.script().into()]).collect()
}

/// sbatch, with the environment that the job is to have.
pub(crate) fn sbatch(job: &Description, slurm: &Slurm) -> Program {
    let is_withheld = |name: &&str| {
        let is_default_reservation = ["SBATCH_RESERVATION", "SPUR_RESERVATION"].contains(name);
        environment::is_private(name)
            && !job.exported.iter().chain(&job.named_to_sbatch).any(|given| given == name)
            || environment::is_runners(name)
            || is_default_reservation && job.policy.reservation.is_some()
    };
    let withheld = slurm.variables().keys().map(String::as_str).filter(is_withheld);
    let sbatch =
        Program::new("sbatch").unset(withheld.chain(environment::of_outer_job(slurm.variables())));
    if slurm.host().login().is_none() {
        return sbatch;
    }
    let exported = job.exported.iter().filter(|name| !name.is_empty() && !name.contains('='));
    let values = exported.filter_map(|name| Some((name, std::env::var_os(name)?)));
    values.fold(sbatch, |sbatch, (name, value)| sbatch.env(name, value))
}
