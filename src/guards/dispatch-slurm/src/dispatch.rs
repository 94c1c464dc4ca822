//! `run` and `hold`: place, submit, follow, try again where that is safe, and leave nothing behind.

use std::time::{Duration, Instant};

use ci_guards_slurm::{self as slurm, Job, JobId, Owner, Show, Tag, User};
use ci_guards_step::{Fault, Halt, QueryError, Report, Step, Wait};

use crate::args::JobArgs;
use crate::folder::{Attempt, Folder, Records};
use crate::placement::Mode;
use crate::sbatch::Submission;
use crate::verdict::Verdict;
use crate::{cancel, report};

const MOST_TRIES: usize = 5;
/// Runners kill a step 10 s after its first signal, and a last look may take one more second.
const GRACE: Duration = Duration::from_secs(6);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Run,
    Hold,
}

/// One job, and what is known of it.
#[derive(Debug)]
pub(crate) struct Submitted {
    pub(crate) id: JobId,
    pub(crate) mode: Mode,
    pub(crate) attempt: Attempt,
    pub(crate) records: Records,
    /// As last listed.
    pub(crate) job: Option<Job>,
    pub(crate) nodes: Vec<String>,
}

/// What follows from one job's end.
#[derive(Debug)]
pub(crate) enum Next {
    Over(Verdict),
    /// The command provably never started. This is the verdict if no other try is left.
    Retry(Verdict, Vec<String>),
    Move(Mode),
}

pub(crate) struct Dispatch<'a> {
    pub(crate) args: &'a JobArgs,
    pub(crate) kind: Kind,
    pub(crate) timeout: Duration,
    pub(crate) step: &'a Step,
    pub(crate) user: User,
    pub(crate) queue_deadline: Instant,
    pub(crate) excluded: Vec<String>,
    /// Enough nodes were free at some time.
    pub(crate) saw_room: bool,
    /// The latest listing has no live job of this dispatch, and none was submitted since.
    pub(crate) is_clear: bool,
    /// When the step began to stop for a signal.
    pub(crate) stopping_since: Option<Instant>,
    /// The start of each submit's token.
    id: String,
    folder: Folder,
    attempts: Vec<Attempt>,
    job_ids: Vec<JobId>,
}

/// What the report is made of.
#[derive(Debug, Default)]
pub(crate) struct History {
    pub(crate) last: Option<Submitted>,
    pub(crate) tries: usize,
    pub(crate) excluded: Vec<String>,
}

pub(crate) fn run(
    args: &JobArgs,
    kind: Kind,
    timeout: Duration,
    step: &Step,
) -> Result<Report, String> {
    step.reserve_stdout();
    let user = match Wait::new(step, timeout, args.interval).retry(|call| User::find(None, call)) {
        Ok(user) => user,
        Err(halt) => return Ok(Report::halted(&halt, "nothing was submitted")),
    };
    let id = format!("{:012x}", fastrand::u64(..1 << 48));
    let mut dispatch = Dispatch {
        folder: Folder::create(args, kind, &id)?,
        queue_deadline: Instant::now() + args.queue_timeout,
        args,
        kind,
        timeout,
        step,
        user,
        id,
        excluded: Vec::new(),
        saw_room: false,
        is_clear: true,
        stopping_since: None,
        attempts: Vec::new(),
        job_ids: Vec::new(),
    };
    let mut history = History::default();
    let verdict = dispatch.until_over(&mut history);
    let left = dispatch.leave(history.last.as_ref().is_some_and(|last| last.records.end.is_some()));
    step.done_waiting();
    // A job that is still there needs its scripts for the clean-up.
    if left.as_ref().is_ok_and(Vec::is_empty)
        && let Err(error) = std::fs::remove_dir_all(&dispatch.folder.0)
    {
        step.say(&format!("could not remove {}: {error}", dispatch.folder.0.display()));
    }
    history.excluded = dispatch.excluded;
    Ok(report::of(verdict, &left, &history, step))
}

impl Dispatch<'_> {
    pub(crate) fn wait(&self) -> Wait<'_> {
        Wait::new(self.step, self.timeout, self.args.interval.min(Duration::from_secs(5)))
    }

    pub(crate) fn owns(&self, job: &Job) -> bool {
        self.job_ids.contains(&job.id)
            || job.name.contains(&self.id)
            || job.comment.contains(&self.id)
    }

    fn until_over(&mut self, history: &mut History) -> Result<Verdict, Halt> {
        let (mut next_mode, mut last_failure) = (None, None::<Verdict>);
        loop {
            let mode = next_mode.take().map_or_else(|| self.place(), Ok)?;
            let (name, why) = mode.words();
            self.step.say(&format!("mode {name}: {why}"));
            let submitted = match self.submit(mode)? {
                Ok(submitted) => history.last.insert(submitted),
                // The reservation may have ended a moment ago.
                Err(_) if mode.uses_reservation() && self.place()? == Mode::ReservationGone => {
                    next_mode = Some(Mode::ReservationGone);
                    continue;
                }
                Err(refusal) => {
                    return Ok(last_failure.map_or_else(
                        || Verdict::refused(&refusal),
                        |failure| failure.with_no_node_left(&refusal),
                    ));
                }
            };
            self.step.say(&format!("submitted job {}", submitted.id));
            let ended = self.follow(submitted);
            history.tries += usize::from(!matches!(ended, Ok(Next::Move(_))));
            match ended? {
                Next::Over(verdict) => return Ok(verdict),
                Next::Move(mode) => next_mode = Some(mode),
                Next::Retry(verdict, nodes) => {
                    self.excluded.extend(nodes);
                    self.excluded.sort();
                    self.excluded.dedup();
                    if history.tries == MOST_TRIES {
                        return Ok(verdict);
                    }
                    self.step.warn(&format!("{}; trying again", verdict.message));
                    last_failure = Some(verdict);
                }
            }
            // The next listing cancels it again if this fails.
            let id = submitted.id;
            if !self.is_clear
                && let Err(Halt::Signal(signal)) =
                    self.wait().act(|call| slurm::cancel(&[id], call))
            {
                return Err(signal.into());
            }
        }
    }

    /// The inner error is the scheduler's refusal.
    fn submit(&mut self, mode: Mode) -> Result<Result<Submitted, QueryError>, Halt> {
        let mut wait = Wait::new(self.step, self.timeout, Duration::from_secs(5));
        self.step.waiting_for("sbatch to answer");
        loop {
            let number = self.attempts.len() + 1;
            let attempt = self.folder.attempt(number, self.kind, self.args.nodes);
            let attempt = attempt.map_err(|error| {
                QueryError::new("the shared folder", Fault::Inaccessible, error.to_string())
            })?;
            self.attempts.push(attempt.clone());
            let borrowed_for = self.args.reservation.clone().filter(|_| mode == Mode::Borrowed);
            #[expect(clippy::disallowed_methods, reason = "outside CI, a job has no owner")]
            let owner = Owner::of_this_job().ok();
            let tag = Tag::new(format!("{}-{number}", self.id), owner, borrowed_for);
            let sbatch = Submission {
                args: self.args,
                kind: self.kind,
                mode,
                tag: &tag,
                attempt: &attempt,
                excluded: &self.excluded,
            };

            let was_clear = std::mem::replace(&mut self.is_clear, false);
            let id = match wait.act(|call| slurm::submit(sbatch.program(), call)) {
                Ok(id) => id,
                Err(Halt::Query(error))
                    if error.fault.is_permanent()
                        || slurm::is_refusal(&error) && attempt.void() =>
                {
                    self.is_clear = was_clear;
                    return if error.fault.is_permanent() {
                        Err(error.into())
                    } else {
                        Ok(Err(error))
                    };
                }
                Err(Halt::Query(error)) => {
                    self.step.say_quoting(
                        &format!("{error}; the job may be queued all the same"),
                        &error.said,
                    );
                    match self.look_up(&tag, &attempt, &mut wait)? {
                        Some(id) => id,
                        None if wait.is_over() => return Err(error.into()),
                        None => {
                            wait.pause()?;
                            continue;
                        }
                    }
                }
                Err(signal) => return Err(signal),
            };
            self.job_ids.push(id);
            return Ok(Ok(Submitted {
                id,
                mode,
                attempt,
                records: Records::default(),
                job: None,
                nodes: Vec::new(),
            }));
        }
    }

    /// The job of a submit whose reply was lost. With none, that submit can no longer run.
    fn look_up(
        &self,
        tag: &Tag,
        attempt: &Attempt,
        wait: &mut Wait,
    ) -> Result<Option<JobId>, Halt> {
        let name = tag.job_name(&self.args.name);
        loop {
            let listing = wait.retry(|call| slurm::jobs_in_detail(&self.user, Show::Recent, call));
            if let Ok(Records { started: Some((id, _)), .. }) = attempt.records() {
                return Ok(Some(id));
            }
            match listing?.items().iter().find(|job| {
                job.name == name || Tag::of(job).is_some_and(|own| own.token == tag.token)
            }) {
                Some(job) => return Ok(Some(job.id)),
                None if attempt.void() => return Ok(None),
                None if wait.is_over() => {
                    return Err(QueryError::new(
                        "squeue",
                        Fault::Withheld("the job has started, and is not listed".to_owned()),
                        "",
                    )
                    .into());
                }
                None => wait.pause()?,
            }
        }
    }

    /// Cancels whatever is left, and returns what survived.
    fn leave(&mut self, has_recorded_its_end: bool) -> Result<Vec<Job>, Halt> {
        // Even if it cannot be cancelled, a job that starts later will run nothing.
        self.attempts.iter().for_each(|attempt| _ = attempt.void());
        if self.is_clear {
            return Ok(Vec::new());
        }
        self.step.waiting_for("the job to leave the queue");
        let cancel = |patience| {
            cancel::until_gone(
                &self.user,
                &mut Wait::new(self.step, patience, Duration::from_millis(500)),
                |job| self.owns(job),
            )
        };
        // After a recorded end, the scheduler has had its time already.
        match self
            .step
            .checkpoint()
            .map_err(Halt::from)
            .and_then(|()| cancel(if has_recorded_its_end { Duration::ZERO } else { self.timeout }))
        {
            Err(Halt::Signal(_)) => {
                let spent = self.stopping_since.map_or(Duration::ZERO, |since| since.elapsed());
                self.step
                    .clean_up(|| cancel(GRACE.saturating_sub(spent).max(Duration::from_secs(1))))
            }
            left => left,
        }
    }
}
