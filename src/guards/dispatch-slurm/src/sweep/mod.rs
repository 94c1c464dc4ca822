//! `sweep`: cancels the jobs, and removes the folders, whose CI run is confirmed finished.

mod folders;
mod report;
mod runs;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ci_guards_core::{Fault, Halt, Signal, parallel, text};
use ci_guards_slurm::{Job, Ledger, Show, Tag, Target};
use ci_guards_step::{Report, Step, Wait};
use regex::bytes::{Regex, RegexBuilder};

use self::report::{Finished, Swept};
use self::runs::{Run, Runs};
use crate::args::SweepArgs;
use crate::cluster::{Connection, unless_signalled};

const PAUSE: Duration = Duration::from_secs(2);
/// GitHub counts requests that overlap against its secondary rate limit.
const RUNS_AT_ONCE: usize = 4;

pub(crate) fn run(args: &SweepArgs, timeout: Duration, step: &Step) -> Result<Report, Halt> {
    let patterns =
        args.pattern.iter().map(|pattern| compile(pattern)).collect::<Result<Vec<_>, _>>()?;
    let runs = Runs::of_this_repository(args.ca_file.as_deref()).map_err(Halt::Usage)?;
    let connection = Connection::open(&args.access, timeout, step)?;
    let cluster = &connection.cluster(timeout, step);
    step.waiting_for("the scheduler and the CI system to answer");
    // The jobs come first. In the other order, a run that was started again in between would lose its new jobs.
    let mut wait = Wait::new(step, timeout, PAUSE);
    let queue = wait.retry(|call| cluster.slurm.jobs_in_detail(cluster.user, Show::Live, call))?;
    let mut jobs = Vec::new();
    for job in queue.items() {
        let run = match Tag::of(job) {
            Some(tag) => tag.owner.and_then(|owner| runs.run_of(&owner)),
            None => run_in_name(&job.name, &patterns)?,
        };
        jobs.extend(run.map(|run| (job, run)));
    }
    let folders = folders::find(cluster, args.shared_dir.as_deref(), queue.items())?;
    let folders: Vec<_> = folders
        .iter()
        .filter_map(|(path, tag)| Some((path, tag, runs.run_of(tag.owner.as_ref()?)?)))
        .collect();
    let asked = jobs.iter().map(|(_, run)| run).chain(folders.iter().map(|(.., run)| run));
    let finished = ask_about(asked.collect(), &runs, timeout, step)?;

    let is_finished = |run: &Run| finished[run] == Ok(true);
    let orphans: Vec<_> =
        jobs.iter().filter(|(_, run)| is_finished(run)).map(|(job, _)| job.id).collect();
    let is_orphan = |job: &Job| orphans.contains(&job.id) || orphans.contains(&job.parent_id());
    let left = if orphans.is_empty() || args.dry_run {
        Ok(Vec::new())
    } else {
        let (target, mut ledger) = (
            Target { user: cluster.user, takes: &is_orphan, needs_comments: false, dry_run: false },
            Ledger::default(),
        );
        let ended = cluster.slurm.cancel_until_gone(
            &target,
            &mut ledger,
            &mut Wait::new(step, timeout, PAUSE),
        );
        ended.map(|_| ledger.remaining().into_iter().flatten().cloned().collect())
    };

    let mut removed = Vec::new();
    if let Ok(survivors) = &left {
        let live: Vec<_> =
            queue.items().iter().filter(|job| !is_orphan(job)).chain(survivors).cloned().collect();
        for (path, tag, run) in &folders {
            if let Err(error) = &finished[run] {
                step.degrade("whether a folder's run has finished", error, "keeping the folder");
            }
            let is_dead = is_finished(run) && !folders::is_in_use(tag, &live);
            // After a signal, the report still names the jobs that were cancelled.
            let is_dead = is_dead
                && (folders::is_in_use(tag, queue.items())
                    || folders::may_run_elsewhere(cluster, path) == Ok(false));
            if is_dead && (args.dry_run || folders::remove(cluster, path) == Ok(true)) {
                removed.push(cluster.show(path));
            }
        }
    }
    let jobs = jobs.iter().map(|(job, run)| (*job, run.id, &finished[run])).collect();
    Ok(report::of(&Swept { jobs, orphans: &orphans, left, removed, dry_run: args.dry_run }))
}

fn compile(pattern: &str) -> Result<Regex, Halt> {
    match RegexBuilder::new(&format!("^(?:{pattern})$")).unicode(false).build() {
        Ok(regex) if regex.captures_len() > 1 => Ok(regex),
        Ok(_) => Err(Halt::Usage(format!(
            r"--pattern {pattern} captures no run id: put `(\d+)` in its place"
        ))),
        Err(error) => Err(Halt::Usage(format!("--pattern: {error}"))),
    }
}

/// Part of a number is another run's id, and that run may well have finished.
fn run_in_name(name: &str, patterns: &[Regex]) -> Result<Option<Run>, Halt> {
    let bytes = name.as_bytes();
    let found = patterns.iter().find_map(|pattern| {
        let groups = pattern.captures(bytes)?;
        let id = groups.name("run").or(groups.get(1))?;
        Some((text::number(&String::from_utf8_lossy(id.as_bytes()))?, id.range()))
    });
    let Some((id, place)) = found else { return Ok(None) };
    if bytes[..place.start].last().into_iter().chain(bytes.get(place.end)).any(u8::is_ascii_digit) {
        return Err(Halt::Usage(format!(
            "--pattern captures {id} from the job name {name}, which is only part of a number: \
             put the separators on both sides of the group"
        )));
    }
    Ok(Some(Run { id, attempt: None, job: String::new() }))
}

fn ask_about(
    asked: BTreeSet<&Run>,
    runs: &Runs,
    timeout: Duration,
    step: &Step,
) -> Result<BTreeMap<Run, Finished>, Signal> {
    // One run that gives no answer must leave time for the others.
    let [usual, longer] = [1, 2].map(|times| Wait::new(step, timeout * times, PAUSE).tries(4));
    let ask = |run: &&Run| {
        // The runs before this one may have waited out a rate limit.
        let first = if usual.is_over() { &longer } else { &usual };
        let finished = match unless_signalled(runs.has_finished(run, &mut first.clone()))? {
            // GitHub's usual pause is a minute, which ends just after the default timeout.
            Err(error) if matches!(error.fault, Fault::Unavailable(_)) => {
                unless_signalled(runs.has_finished(run, &mut longer.clone()))?
            }
            finished => finished,
        };
        Ok(((*run).clone(), finished))
    };
    parallel::map(&Vec::from_iter(asked), RUNS_AT_ONCE, ask).into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_captures_a_whole_number_or_is_refused() {
        let table = [
            (r"ci-(\d+)-.*", Ok(Some(123))),
            (r"(ci)-(?<run>\d+).*", Ok(Some(123))),
            (r"old-(\d+)", Ok(None)),
            (r".*(\d+)-gpu", Err(())),
            (r"ci-(\d).*", Err(())),
        ];
        for (pattern, expected) in table {
            let run = run_in_name("ci-123-gpu", &[compile(pattern).unwrap()]);
            assert_eq!(run.map(|run| run.map(|run| run.id)).map_err(drop), expected, "{pattern}");
        }
    }
}
