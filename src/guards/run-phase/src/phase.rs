//! Runs a phase: its record, lease and GPU check, and then its processes.

use std::env;
use std::time::{Duration, Instant};

use ci_guards_core::{QueryError, State, duration};
use ci_guards_diagnose::Reason;
use ci_guards_machine::lease::{self, Lease, Turn};
use ci_guards_process::Program;
use ci_guards_step::Step;

use crate::args::Phase;
use crate::attempt::Meters;
use crate::evidence::Counts;
use crate::launch::Launch;
use crate::logs::Logs;
use crate::outcome::{self, PhaseOutcome, Ran};
use crate::process::{self, Process};
use crate::shard::merge;
use crate::shard::record::{Record, Share};
use crate::shard::timings::Timings;
use crate::split::Shard;
use crate::verdict::Verdict;
use crate::{gpus, pool, scope};

const LEASE_TIMEOUT: Duration = Duration::from_secs(3600);

/// What the phases of one run share.
pub(crate) struct Session<'a> {
    step: &'a Step,
    logs: Logs,
    leases: Vec<Lease>,
}

/// What is known about a phase so far.
struct Progress {
    meters: Meters,
    ran: Ran,
    share: Option<Share>,
}

impl<'a> Session<'a> {
    pub(crate) fn new(step: &'a Step) -> Self {
        Self { step, logs: Logs::default(), leases: Vec::new() }
    }

    pub(crate) fn run(&mut self, phase: &Phase) -> PhaseOutcome {
        let (started, settings, kept) = (Instant::now(), &phase.settings, self.leases.len());
        let phase =
            &Phase { deadline: settings.deadline.map(|limit| started + limit.0), ..phase.clone() };
        let mut progress =
            Progress { meters: Meters::of_phase(settings), ran: Ran::default(), share: None };
        let (Ok(verdict) | Err(verdict)) = self.run_recorded(phase, &mut progress);
        if !settings.keep_lease {
            self.leases.truncate(kept);
        }
        let Progress { meters, ran, .. } = progress;
        meters.note_failures(self.step);
        let is_whole = settings.shard.is_none()
            && ran.not_run.is_empty()
            && !ran.processes.is_empty()
            && !verdict.is_interrupted()
            && (settings.merge.is_empty() || verdict.state != State::QueryFailed);
        if let Some(path) = settings.timings.as_ref().filter(|_| is_whole) {
            Timings::update(path, &ran.processes, self.step);
        }
        let empty_ok = self.forgives_empty(phase);
        PhaseOutcome {
            name: phase.name.clone(),
            verdict,
            ran,
            meters,
            empty_ok,
            took: started.elapsed(),
        }
    }

    fn run_recorded(&mut self, phase: &Phase, progress: &mut Progress) -> Result<Verdict, Verdict> {
        let settings = &phase.settings;
        env::set_current_dir(&phase.folder)
            .map_err(|error| Verdict::unusable("the working folder", &phase.folder, &error))?;
        if !settings.merge.is_empty() {
            return merge::run(settings, &mut progress.ran, self.step);
        }
        let unrecorded = |error: QueryError| {
            Verdict::worded(
                State::QueryFailed,
                "result-not-delivered",
                format!("the record {}", error.in_full()),
            )
        };
        let name = phase.is_from_file.then(|| phase.name.clone());
        let record = Record::unfinished(
            name,
            settings.shard.unwrap_or(Shard::WHOLE),
            [settings.min_passed, settings.max_skipped],
        );
        settings.record.iter().try_for_each(|path| record.write(path)).map_err(unrecorded)?;

        let verdict = match self.run_processes(phase, progress) {
            Ok(()) => outcome::of_ran(&progress.ran, settings),
            Err(verdict) if verdict.state == State::Ok => verdict,
            Err(verdict) => outcome::within_limits(verdict, Counts::default(), settings),
        };
        let Some(path) = &settings.record else { return Ok(verdict) };
        match record.finished(progress.share.take(), &verdict, &progress.ran.processes).write(path)
        {
            Err(error) if !verdict.is_interrupted() => Err(unrecorded(error)),
            _ => Ok(verdict),
        }
    }

    /// An error is the verdict of a phase that started no process.
    fn run_processes(&mut self, phase: &Phase, progress: &mut Progress) -> Result<(), Verdict> {
        let (settings, step) = (&phase.settings, self.step);
        if settings.report_only {
            progress.ran.processes.push(process::judge_reports(phase, step));
            return Ok(());
        }
        let log = match settings.has_log_for_each_item() {
            true => None,
            false => Launch { phase, leases: &[], logs: &self.logs }.open_log(phase)?,
        };
        self.take_lease(phase)?;
        let devices = gpus::required(settings, step)?;
        let launch = Launch { phase, leases: &self.leases, logs: &self.logs };
        if !settings.is_split() {
            let program = || {
                launch
                    .prepare(Program::new(&settings.command[0]).args(&settings.command[1..]), phase)
            };
            let process = Process { phase, log: log.as_deref(), step };
            progress.ran.processes.push(process.run(&program, None, &mut progress.meters));
            return Ok(());
        }
        let (items, share) = scope::of(&launch, step)?;
        let list_length = progress.share.insert(share).list_length;
        if items.is_empty() {
            return Err(self.empty_shard(phase, list_length));
        }
        progress.ran = pool::run(&launch, &items, devices, &mut progress.meters, step);
        Ok(())
    }

    fn empty_shard(&self, phase: &Phase, list_length: usize) -> Verdict {
        let message = format!("this shard got none of the {list_length} items");
        if phase.settings.record.is_some() {
            return Verdict::worded(
                State::Ok,
                "empty-shard",
                format!("{message}; the merge decides"),
            );
        }
        // `--empty-ok` is for an empty list, and this one is not.
        let state = if self.forgives_empty(phase) { State::Failed } else { State::ConfirmedEmpty };
        Verdict::red(state, Reason::NoTests, message)
            .advise("use fewer shards, or give each --record and let --merge decide")
    }

    fn forgives_empty(&self, phase: &Phase) -> bool {
        phase.settings.empty_ok || self.step.empty_ok()
    }

    fn take_lease(&mut self, phase: &Phase) -> Result<(), Verdict> {
        let (settings, step) = (&phase.settings, self.step);
        let Some(path) = &settings.lease else { return Ok(()) };
        let timeout = phase.within_deadline(settings.lease_timeout.unwrap_or(LEASE_TIMEOUT));
        let turn = lease::take(path, &phase.name, timeout, &self.leases, step).map_err(|halt| {
            Verdict::halted(&halt, Reason::Infrastructure, "nothing was started")
                .advise("put the lease on a local disk, in a folder that exists and that every runner can read")
        })?;
        let mut lease = match turn {
            Turn::Ours(lease) => lease,
            Turn::StillHeld { by } => {
                let message = format!(
                    "after {}, the lease {} is still held by {by}",
                    duration::display(timeout),
                    path.display()
                );
                return Err(Verdict::red(State::Failed, Reason::Timeout, message)
                    .advise("check the job that holds the lease, or raise --lease-timeout"));
            }
        };
        if settings.keep_lease {
            match lease.keep_for_job() {
                Ok(true) => {}
                Ok(false) => step
                    .say("this is not a CI job, so the lease is kept only until run-phase exits"),
                Err(error) => step
                    .warn(&format!("later steps will have to wait for the lease again: {error}")),
            }
        }
        self.leases.push(lease);
        Ok(())
    }
}
