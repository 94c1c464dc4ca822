//! Follows one job: by its records all the time, and by the scheduler now and then.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use ci_guards_slurm::{self as slurm, Job, Show, hostlist};
use ci_guards_step::{Call, Fault, Halt, QueryError, Step, duration};

use crate::dispatch::{Dispatch, Kind, Next, Submitted};
use crate::folder::Attempt;
use crate::placement::{self, Mode};
use crate::verdict::{self, Verdict};

const FIRST_LOOK: Duration = Duration::from_millis(500);
/// Slurm's clients explain their own failure after 10 s.
const ONE_LOOK: Duration = Duration::from_secs(11);
/// How long a job that the scheduler has ended gets to write its last lines.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// How often the files are read: often for a short job, and gently for a long one.
pub(crate) fn tick(since: Instant) -> Duration {
    (since.elapsed() / 50).clamp(Duration::from_millis(10), Duration::from_millis(250))
}

impl Dispatch<'_> {
    pub(crate) fn follow(&mut self, job: &mut Submitted) -> Result<Next, Halt> {
        let (attempt, step, log) = (job.attempt.clone(), self.step, Log::default());
        let early = self.await_start(job);
        thread::scope(|scope| {
            let relay = scope.spawn(|| log.relay(&attempt, step));
            let ended = early.and_then(|early| match (early, self.kind) {
                (Some(early), _) => Ok(early),
                (None, Kind::Run) => self.await_end(job, None),
                (None, Kind::Hold) => self.hold(job),
            });
            let waiting = Instant::now();
            while log.relayed.load(Relaxed) < job.records.end.map_or(0, |end| end.log_bytes)
                && !relay.is_finished()
            {
                if waiting.elapsed() > self.timeout || step.sleep(tick(waiting)).is_err() {
                    step.warn("the end of the job's log did not arrive");
                    break;
                }
            }
            log.is_over.store(true, Relaxed);
            relay.thread().unpark();
            ended
        })
    }

    pub(crate) fn read_records(&self, job: &mut Submitted) {
        match job.attempt.records() {
            Ok(records) => job.records = records,
            // The scheduler may still tell, and without a record nothing passes.
            Err(error) => self
                .step
                .warn(&format!("could not read the job's records in the shared folder: {error}")),
        }
        job.nodes = job
            .records
            .started
            .as_ref()
            .map_or(std::mem::take(&mut job.nodes), |(_, nodes)| nodes.clone());
    }

    /// Lists the queue once, and cancels this dispatch's other jobs.
    pub(crate) fn look(&mut self, job: &mut Submitted, limit: Duration) -> Result<Vec<Job>, Halt> {
        let call = || Call::within(self.step, ONE_LOOK.min(limit.max(Duration::from_secs(1))));
        let jobs = slurm::jobs_in_detail(&self.user, Show::Recent, call())?.items().to_vec();
        job.job = jobs.iter().find(|listed| listed.id == job.id).cloned();
        if let Some(nodes) = job
            .job
            .as_ref()
            .and_then(|listed| hostlist::expand(&listed.nodes))
            .filter(|nodes| !nodes.is_empty())
        {
            job.nodes = nodes;
        }
        let live: Vec<_> =
            jobs.iter().filter(|listed| !listed.has_ended() && self.owns(listed)).collect();
        let twins: Vec<_> = live
            .iter()
            .filter(|twin| twin.id != job.id && !twin.is_completing())
            .map(|twin| twin.id)
            .collect();
        for twin in &twins {
            self.step.say(&format!(
                "cancelling job {twin}, an earlier submit that can no longer run the command"
            ));
        }
        // The next listing shows whether it worked.
        if let Err(Halt::Signal(signal)) = slurm::cancel(&twins, call()) {
            return Err(signal.into());
        }
        self.is_clear = live.is_empty();
        Ok(jobs)
    }

    /// `None` once the job has started, or has ended without a record of that.
    fn await_start(&mut self, job: &mut Submitted) -> Result<Option<Next>, Halt> {
        let (since, step) = (Instant::now(), self.step);
        let (mut pause, mut looked, mut placed) =
            (FIRST_LOOK.min(self.args.interval), since, since);
        let (mut is_admitted, mut said) = (job.mode != Mode::Borrowed, String::new());
        let mut notes = ci_guards_step::Wait::new(
            step,
            self.queue_deadline.saturating_duration_since(since),
            Duration::ZERO,
        );
        step.waiting_for(&format!("job {} to start", job.id));
        loop {
            step.sleep(tick(since))?;
            self.read_records(job);
            if job.records.started.is_some() {
                step.say(&format!("job {} started on {}", job.id, job.nodes.join(",")));
                return Ok(None);
            }
            let is_late = Instant::now() >= self.queue_deadline;
            if looked.elapsed() < pause && !is_late && (is_admitted || looked != since) {
                continue;
            }
            let listing =
                self.look(job, self.queue_deadline.saturating_duration_since(Instant::now()));
            (looked, pause) = (Instant::now(), (pause * 2).min(self.args.interval));
            let jobs = match listing {
                Err(Halt::Query(error))
                    if error.fault.is_permanent() || is_late && job.attempt.void() =>
                {
                    return Err(error.into());
                }
                Err(Halt::Query(_)) if is_late => return Ok(None),
                Err(Halt::Query(error)) => {
                    notes.note(&error);
                    continue;
                }
                listing => listing?,
            };
            let Some(listed) = job.job.clone().filter(|listed| !listed.has_ended()) else {
                return Ok(None);
            };
            let next = if is_late {
                let lost_race = self.kind == Kind::Hold && self.saw_room;
                Some(Next::Over(Verdict::not_placed(&listed, lost_race, self.args.queue_timeout)))
            } else if !listed.is_pending() {
                None
            } else if !is_admitted && listed.reason == "JobHeldUser" {
                self.admit(job, &jobs)?
            } else {
                is_admitted = true;
                let state = verdict::waiting(&listed);
                if std::mem::replace(&mut said, state.clone()) != state {
                    step.say(&format!("job {} is queued: {state}", job.id));
                }
                let may_ask =
                    self.args.reservation.is_some() && placed.elapsed() >= self.args.interval * 3;
                placed = if may_ask { Instant::now() } else { placed };
                self.reconsider(job, &listed, may_ask)?
            };
            match next {
                Some(next) if job.attempt.void() => return Ok(Some(next)),
                // It has started in the meantime, and its record is on the way.
                Some(_) => return Ok(None),
                None => {}
            }
        }
    }

    /// Of the jobs that were submitted to borrow at the same time, the lowest ids get to.
    fn admit(&self, job: &Submitted, jobs: &[Job]) -> Result<Option<Next>, Halt> {
        let all = placement::borrowed(jobs, self.args.reservation.as_deref().unwrap_or(""));
        if all.filter(|other| other.id < job.id && !self.owns(other)).count() >= self.args.spill_cap
        {
            return Ok(Some(Next::Move(Mode::Queued)));
        }
        // While it is listed as held, this is tried again.
        match self.wait().act(|call| slurm::release(job.id, call)) {
            Err(Halt::Query(error)) if !error.fault.is_permanent() => self.wait().note(&error),
            released => released?,
        }
        Ok(None)
    }

    fn reconsider(
        &mut self,
        job: &Submitted,
        listed: &Job,
        may_ask: bool,
    ) -> Result<Option<Next>, Halt> {
        if verdict::is_held_after_requeue(listed) {
            // Slurm forgets the node at a requeue, and drains it itself. It may have been seen before.
            let nodes: Vec<_> = job.nodes.iter().take(1).cloned().collect();
            return Ok(Some(Next::Retry(Verdict::launch_failed(listed, &nodes), nodes)));
        }
        let is_hopeless = verdict::can_never_start(listed);
        if may_ask
            || self.args.reservation.is_some()
                && (is_hopeless || listed.reason.contains("ReservationDeleted"))
        {
            let better = self.place()?;
            if job.mode.gives_way_to(better) && (!is_hopeless || better == Mode::ReservationGone) {
                return Ok(Some(Next::Move(better)));
            }
        }
        Ok(is_hopeless.then(|| Next::Over(Verdict::never_starts(listed))))
    }

    /// Waits until the records and the scheduler have both told the end, or until one of them has
    /// had its time. `released` is when a hold's job was told to end.
    pub(crate) fn await_end(
        &mut self,
        job: &mut Submitted,
        released: Option<Instant>,
    ) -> Result<Next, Halt> {
        let (since, step, timeout) = (Instant::now(), self.step, self.timeout);
        let give_up = released
            .map_or(since + self.args.time + Duration::from_secs(60), |released| released)
            + timeout;
        let (mut looked, mut is_listed_as_over) = (since, self.is_clear);
        let (mut ending_since, mut error) =
            (is_listed_as_over.then_some(since), None::<QueryError>);
        // What was listed before the start says nothing about the end.
        job.job = job.job.take().filter(|_| is_listed_as_over);
        step.waiting_for(&format!("job {} to end", job.id));
        loop {
            self.read_records(job);
            if job.records.end.is_some() && ending_since.is_none() {
                ending_since = Some(Instant::now());
            }
            let waited = ending_since.map_or(Duration::ZERO, |since| since.elapsed());
            let pause = match ending_since {
                Some(_) => (waited / 4).clamp(
                    Duration::from_millis(20),
                    self.args.interval.max(Duration::from_millis(20)),
                ),
                None if job.records.started.is_none() => {
                    self.args.interval.min(since.elapsed().max(FIRST_LOOK))
                }
                None => self.args.interval,
            };
            if !is_listed_as_over && looked.elapsed() >= pause {
                match self.look(job, timeout.saturating_sub(waited)) {
                    Ok(_) => {
                        // A job that has started and waits again was requeued.
                        is_listed_as_over = job
                            .job
                            .as_ref()
                            .is_none_or(|listed| listed.has_ended() || listed.is_pending());
                        ending_since = ending_since.or(is_listed_as_over.then(Instant::now));
                        error = None;
                    }
                    Err(Halt::Query(failed)) => {
                        if error.as_ref().is_none_or(|earlier| earlier.fault != failed.fault) {
                            step.say_quoting(
                                &format!("{failed}; following the job by its records"),
                                &failed.said,
                            );
                        }
                        error = Some(failed);
                    }
                    Err(signal) => return Err(signal),
                }
                looked = Instant::now();
                self.read_records(job);
            }

            let has_end = job.records.end.is_some();
            if is_listed_as_over && !has_end && job.records.started.is_none() && job.attempt.void()
            {
                return Ok(verdict::without_a_start(job));
            }
            let scheduler_suffices = is_listed_as_over
                && job.job.as_ref().is_some_and(verdict::has_bad_end)
                && waited >= LAST_WORDS.min(timeout);
            if is_listed_as_over && has_end
                || scheduler_suffices
                || waited >= timeout && ending_since.is_some()
            {
                if let Some(error) = &error {
                    step.degrade(
                        "how the scheduler saw the job end",
                        error,
                        "going by the job's own record",
                    );
                }
                return Ok(verdict::of_end(job, step));
            }
            // A suspended job outlives its time limit, so only silence or a release sets a deadline.
            if Instant::now() >= give_up
                && ending_since.is_none()
                && (error.is_some() || released.is_some())
            {
                let fault = Fault::TimedOut(since.elapsed());
                return Err(error
                    .unwrap_or_else(|| {
                        QueryError::new(format!("the released job {}", job.id), fault, "")
                    })
                    .into());
            }
            step.sleep(tick(ending_since.unwrap_or(since)))?;
        }
    }
}

#[derive(Default)]
struct Log {
    relayed: AtomicU64,
    is_over: AtomicBool,
}

impl Log {
    fn relay(&self, attempt: &Attempt, step: &Step) {
        let (since, mut over_since) = (Instant::now(), None::<Instant>);
        loop {
            over_since = over_since.or(self.is_over.load(Relaxed).then(Instant::now));
            match attempt.relay_log(self.relayed.load(Relaxed), step) {
                Err(error) => {
                    return step.warn(&format!(
                        "could not pass the job's log on after {}: {error}",
                        duration::display(since.elapsed())
                    ));
                }
                Ok(0) if over_since.is_some() => return,
                Ok(0) => thread::park_timeout(tick(since)),
                // A cancelled job may go on printing.
                Ok(_)
                    if over_since
                        .is_some_and(|since| since.elapsed() > Duration::from_millis(300)) =>
                {
                    return;
                }
                Ok(bytes) => drop(self.relayed.fetch_add(bytes, Relaxed)),
            }
        }
    }
}
