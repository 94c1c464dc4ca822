//! What a job's results, logs and Slurm state say together.

use std::time::Duration;

use ci_guards_core::{Answer, Fault, QueryError, text};
use ci_guards_diagnose::{Cause, Diagnosis, Facts, diagnose};
use ci_guards_slurm::JobState;

use crate::claim::Claim;
use crate::job::{File, FileKind, Job};
use crate::{logs, rank, results, slurm};

/// After this long, a job that no scheduler knows is no longer taken to be running.
const LONGEST_SILENCE: Duration = Duration::from_secs(3 * 3600);

#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) reason: &'static str,
    pub(crate) cause: Option<Cause>,
    /// The line that shows it.
    pub(crate) line: String,
}

#[derive(Debug)]
pub(crate) enum JobStatus {
    Succeeded,
    Failed(Failure),
    NoResult,
    /// It has no result, and nothing shows that it still runs.
    Silent(Duration),
    /// What could not be read would decide.
    Unknown(QueryError),
}

impl JobStatus {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Failed(_) => "failed",
            Self::NoResult => "no-result",
            Self::Silent(_) | Self::Unknown(_) => "unknown",
        }
    }

    pub(crate) fn failure(&self) -> Option<&Failure> {
        if let Self::Failed(failure) = self { Some(failure) } else { None }
    }
}

#[derive(Debug)]
pub(crate) struct Judged<'a> {
    pub(crate) job: &'a Job,
    pub(crate) verdict: JobStatus,
    pub(crate) slurm_state: Option<JobState>,
    /// For each of the job's files, the failure that it shows.
    faults: Vec<Option<Diagnosis>>,
    /// The failed queries that the verdict does without.
    pub(crate) doubts: Vec<QueryError>,
}

impl Judged<'_> {
    /// The logs and results, each with its fault. A file of another name may hold anything, a secret
    /// too, so it is among them only if it shows a failure.
    pub(crate) fn shown_files(&self) -> impl Iterator<Item = (&File, Option<&Diagnosis>)> {
        let all = self.job.files.iter().zip(self.faults.iter().map(Option::as_ref));
        all.filter(|(file, fault)| {
            matches!(file.kind, FileKind::Log | FileKind::Json) || fault.is_some()
        })
    }
}

pub(crate) fn of(job: &Job) -> Judged<'_> {
    let (mut successes, mut bad_result, mut unreadable) = (Vec::new(), None, Vec::new());
    for file in job.files.iter().filter(|file| file.error.is_none()) {
        match results::claim(file) {
            Ok(Answer::Found(Claim::Success)) => successes.push(file),
            Ok(Answer::Found(Claim::Failure(error))) => {
                bad_result = bad_result.or(Some((file, error)))
            }
            Ok(Answer::Empty) => {}
            Err(error) => unreadable.push(error),
        }
    }
    let has_succeeded = !successes.is_empty();
    let slurm_state = slurm_state(job, has_succeeded);
    let bad_state = slurm_state.as_ref().filter(|state| state.is_bad());
    let faults: Vec<_> =
        job.files.iter().map(|file| logs::fault(file, slurm_state.as_ref())).collect();
    // A success outdates the failures before it, but it says nothing of another rank.
    let is_current = |file: &File, fault: &Diagnosis| {
        let (rank, was_rerun) = (rank_of(job, file, fault), was_rerun(job, file));
        let own = successes.iter().filter(|result| was_rerun || speaks_for(job, result, &rank));
        let latest = own.max_by_key(|result| result.modified);
        latest.is_none_or(|result| logs::fails_after(file, slurm_state.as_ref(), result))
    };
    let has_failed = bad_result.is_some() || bad_state.is_some();
    let current = (job.files.iter().zip(&faults)).filter_map(|(file, fault)| {
        fault.as_ref().filter(|fault| has_failed || is_current(file, fault))
    });
    let fault = logs::root_cause(&current.collect::<Vec<_>>());

    let slurm_errors = || job.slurm.iter().filter_map(|asked| asked.state.clone().err());
    // A host without Slurm, or one that hides the job, will never say more.
    let dead_slurm =
        slurm_errors().find(|error| !error.fault.is_permanent()).filter(|_| !has_succeeded);
    let cut_off =
        || QueryError::new(&job.name, Fault::Withheld("its end did not arrive".to_owned()), "");
    // What was not searched could hold a failure of any rank, unless the log's name tells its rank.
    let is_outdated = |log: &File| {
        let rank = rank::of_path(job.path_of(log));
        let was_rerun = was_rerun(job, log);
        successes
            .iter()
            .any(|result| was_rerun || !rank.is_empty() && speaks_for(job, result, &rank))
    };
    let unsearched = |kind| {
        let logs =
            job.files.iter().filter(move |file| file.kind == kind && file.unsearched.is_some());
        logs.filter(|log| logs::may_be_log(log) && !is_outdated(log))
            .filter_map(|log| log.unsearched.clone())
    };
    let missing = job
        .read_errors()
        .chain(&unreadable)
        .next()
        .cloned()
        .or(dead_slurm)
        .or((!job.is_whole).then(cut_off));

    let verdict = if has_failed || fault.is_some() {
        let of_result = bad_result.as_ref().and_then(|(_, error)| diagnose(error));
        let line = match (fault, &bad_result) {
            (Some(fault), _) => text::excerpt(&fault.line, 400),
            (None, Some((file, _))) => format!("{} reports a failure", file.path),
            (None, None) => format!("Slurm says {}", bad_state.map_or("", JobState::word)),
        };
        let diagnoses = fault.into_iter().chain(&of_result);
        JobStatus::Failed(explain(
            diagnoses.min_by_key(|found| found.cause.is_none()),
            bad_state,
            line,
        ))
    } else if let Some(error) = missing {
        JobStatus::Unknown(error)
    } else if has_succeeded || slurm_state == Some(JobState::Completed) {
        unsearched(FileKind::Log).next().map_or(JobStatus::Succeeded, JobStatus::Unknown)
    } else if slurm_state.is_some() {
        JobStatus::NoResult
    } else {
        match job.silence {
            Some(silence) if silence >= LONGEST_SILENCE => JobStatus::Silent(silence),
            Some(_) => JobStatus::NoResult,
            None => {
                let ageless = Fault::Withheld("`date -r` did not tell its age".to_owned());
                JobStatus::Unknown(QueryError::new(&job.name, ageless, ""))
            }
        }
    };
    let texts = job.files.iter().filter(|file| file.kind == FileKind::Text);
    let doubts = unreadable
        .into_iter()
        .chain(slurm_errors())
        .chain(texts.filter_map(|file| file.error.clone()))
        .chain(unsearched(FileKind::Log).chain(unsearched(FileKind::Text)))
        .filter(|doubt| !matches!(&verdict, JobStatus::Unknown(error) if error == doubt))
        .collect();
    Judged { job, verdict, slurm_state, faults, doubts }
}

/// The rank that has failed, by the name of its log, or else by the line that shows the failure.
fn rank_of(job: &Job, log: &File, fault: &Diagnosis) -> Vec<u64> {
    let of_path = rank::of_path(job.path_of(log));
    if !of_path.is_empty() {
        return of_path;
    }
    let text = log.text();
    let lines = text.lines().chain(log.passages.lines());
    let lines = lines.filter(|line| line.contains(&fault.line)).chain([&*fault.line]);
    Vec::from_iter(lines.filter_map(rank::of_line).max())
}

/// A result that names no rank is written by the first, or by a job that has only one.
fn speaks_for(job: &Job, result: &File, rank: &[u64]) -> bool {
    let own = rank::of_path(job.path_of(result));
    own == rank || own.is_empty() && rank.iter().all(|number| *number == 0)
}

/// Whether a later run has written this log anew.
fn was_rerun(job: &Job, log: &File) -> bool {
    let mut later =
        job.files.iter().filter(|other| log.modified.is_some_and(|at| other.modified > Some(at)));
    later.any(|other| rank::are_runs_of_one_log(job.path_of(log), job.path_of(other)))
}

/// A folder may hold the logs of several Slurm jobs. A successful result outdates all but the last.
fn slurm_state(job: &Job, has_succeeded: bool) -> Option<JobState> {
    let last = job.slurm.iter().map(|asked| asked.number).max()?;
    let counted = job.slurm.iter().filter(|asked| !has_succeeded || asked.number == last);
    slurm::worst(counted.filter_map(|asked| match &asked.state {
        Ok(Answer::Found(state)) => Some(state.clone()),
        // The verdict takes in the error.
        Ok(Answer::Empty) | Err(_) => None,
    }))
}

fn explain(diagnosis: Option<&Diagnosis>, bad_state: Option<&JobState>, line: String) -> Failure {
    // A job is often cancelled because of the fault that its log shows.
    let has_cause = diagnosis.is_some_and(|found| found.cause.is_some());
    let by_slurm = bad_state.filter(|state| **state != JobState::Cancelled || !has_cause);
    let by_slurm = by_slurm.and_then(JobState::cause).and_then(Cause::named);
    let facts = Facts {
        sign: by_slurm.and_then(Cause::reason).or(diagnosis.and_then(|found| found.reason)),
        tests_failed: diagnosis.is_some_and(|found| found.tests_failed),
        ..Facts::default()
    };
    let cause = by_slurm.or(diagnosis.and_then(|found| found.cause));
    Failure { reason: facts.reason().name(), cause, line }
}

#[cfg(test)]
mod tests {
    use JobState::{Cancelled, Completed, Failed, OutOfMemory, Running, Timeout};

    use super::*;
    use crate::slurm::SlurmJob;

    /// Each file is a name and its content, in the order of writing, and each Slurm job an id and squeue's record.
    fn judged(files: &[(&str, &str)], slurm: &[(&str, &str)]) -> String {
        let file = |((path, content), second): (&(&str, &str), u64)| File {
            modified: Some(Duration::from_secs(40 * second)),
            path: (*path).to_owned(),
            kind: match path.rsplit('.').next() {
                Some("json") => FileKind::Json,
                Some("pkl") => FileKind::Pickle,
                Some("log") => FileKind::Log,
                _ => FileKind::Text,
            },
            bytes: Some(content.len() as u64),
            content: content.as_bytes().to_vec(),
            error: (*content == "closed").then(|| QueryError::new(*path, Fault::Inaccessible, "")),
            ..File::default()
        };
        let asked = |(id, record): &(&str, &str)| {
            let mut asked = SlurmJob::new(id);
            asked.take("squeue", record);
            asked
        };
        let (files, slurm) =
            (files.iter().zip(0..).map(file).collect(), slurm.iter().map(asked).collect());
        let job =
            Job { files, slurm, silence: Some(Duration::ZERO), is_whole: true, ..Job::default() };
        let Judged { verdict, doubts, .. } = of(&job);
        let why = verdict
            .failure()
            .map(|is| format!("{} {}", is.reason, is.cause.map_or("-", Cause::name)));
        why.unwrap_or(verdict.name().to_owned()) + &"?".repeat(doubts.len())
    }

    #[test]
    fn a_later_success_outdates_only_its_own_ranks_failure_or_an_earlier_run() {
        let raised = |tag: &str| {
            format!(
                "{tag}Traceback (most recent call last):\n{tag}  File \"t.py\", line 1\n{tag}KeyError: 'x'\n"
            )
        };
        let table = [
            ("rank1.log", "", "", "result_rank0.json", false),
            ("1/a.log", "", "", "0/result.json", false),
            ("rank1.log", "", "rank0.log", "result.json", false),
            ("471100_1_log.err", "", "471100_0_log.err", "result.json", false),
            ("a.log", "[rank1]: ", "", "result.json", false),
            ("a.log", "1: ", "", "result.json", false),
            ("a.log", "", "", "result_0.json", false),
            ("rank1.log", "", "", "result_rank1.json", true),
            ("a.log", "[rank0]: ", "", "result.json", true),
            ("attempt_0/1/a.log", "", "attempt_1/1/a.log", "result.json", true),
            ("slurm-7.log", "[rank1]: ", "slurm-8.log", "result.json", true),
        ];
        for (log, tag, later_log, result, is_outdated) in table {
            let files = [(log, &*raised(tag)), (later_log, "done"), (result, r#"{"ok": 1}"#)];
            let expected = if is_outdated { "succeeded" } else { "command-failed -" };
            assert_eq!(judged(&files, &[]), expected, "{log} {tag} {result}");
        }
    }

    #[test]
    fn results_logs_and_slurm_decide_together() {
        type Pairs<'a> = &'a [(&'a str, &'a str)];
        let (good, broken, crash) =
            (("r.json", r#"{"ok": 1}"#), ("r.json", "{"), ("a.log", "Segmentation fault"));
        let (completed, failed, dead) =
            (("2", &*format!("0 {Completed}")), ("1", &*format!("0 {Failed}")), ("3", "1 down"));
        let early = format!("Segmentation fault\n{}", "copying a file\n".repeat(1000));
        let table: [(Pairs, Pairs, &str); 28] = [
            (&[good, ("a.log", &early)], &[], "succeeded"),
            (&[good, ("b.txt", ""), ("a.log", &early)], &[], "signal crash"),
            (&[("a.log", &early), good], &[], "succeeded"),
            (&[], &[completed], "succeeded"),
            (&[], &[("1", &*format!("0 {Running}"))], "no-result"),
            (&[crash, good], &[], "succeeded"),
            (&[good, crash], &[], "signal crash"),
            (&[crash, ("r.json", r#"{"loss": 1}"#)], &[], "signal crash"),
            (&[("r.json", "{}"), crash], &[], "signal crash"),
            (&[crash], &[completed], "signal crash"),
            (&[crash, ("result.pkl", "x")], &[], "signal crash"),
            (&[("job.o7", "Segmentation fault")], &[], "signal crash"),
            (&[("core", "\0Segmentation fault")], &[], "no-result"),
            (&[good], &[("1", &*format!("0 {Timeout}"))], "timeout slurm-time-limit"),
            (&[crash], &[("1", &*format!("0 {OutOfMemory}"))], "host-oom slurm-memory"),
            (&[], &[("1", &*format!("0 {Cancelled}"))], "cancelled slurm-cancelled"),
            (&[good, ("error.pkl", "x")], &[], "command-failed -"),
            (
                &[("r.json", r#"{"error": "OSError: No space left on device"}"#)],
                &[],
                "infrastructure disk-full",
            ),
            // A second job in the same folder, and an array.
            (&[], &[failed, completed], "command-failed -"),
            (&[good], &[failed, completed], "succeeded"),
            (
                &[good],
                &[("2_0", &*format!("0 {Failed}")), ("2_1", &*format!("0 {Completed}"))],
                "command-failed -",
            ),
            // A failed query is never "no result yet".
            (&[broken], &[completed], "unknown"),
            (&[broken, crash], &[], "signal crash?"),
            (&[good, ("a.log", "closed")], &[], "unknown"),
            (&[("notes", "closed")], &[], "no-result?"),
            (&[], &[dead], "unknown"),
            (&[good], &[dead], "succeeded?"),
            (&[], &[("1", "127 ")], "no-result?"),
        ];
        for (files, slurm, expected) in table {
            assert_eq!(judged(files, slurm), expected, "{files:?} {slurm:?}");
        }
    }
}
