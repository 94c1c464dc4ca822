//! What is known so far, and the phase that the dispatch is in.

use std::collections::BTreeSet;
use std::time::Duration;

use ci_guards_core::{QueryError, Verdict};
use ci_guards_slurm::{Job, JobId, JobNumber, Tag, Waiting, hostlist};

use super::messages::{Action, CommandEnd, Effect, Fate, Listing, Poll, Submitted};
use super::tasks::Tasks;
use super::verdict;
use crate::mode::Mode;
use crate::policy::{JobKind, Policy};

/// The first pause between two listings.
pub(super) const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// How long a reason must last that only an administrator can lift.
const SHORT_WAIT: Duration = Duration::from_secs(15);

#[derive(Debug)]
pub(super) enum Phase {
    /// With the refusal of a job in the reservation, which may have ended a moment ago.
    Placing(Option<QueryError>),
    Submitting(Sending),
    /// sbatch failed with this error, and may have queued the job all the same.
    Unsure(Sending, QueryError),
    Queued(Queued),
    /// This is the job's fate, once it is sure never to run the command.
    Voiding(Fate),
    Diagnosing(Verdict),
    /// The job lost a node or was requeued, and the state of its nodes tells what follows.
    Interrupted(Verdict),
    Resuming,
    /// A hold's nodes are being checked.
    Preparing(Preparing),
    Holding,
    Running(Running),
    /// Another tool submitted the job. Its listings have been failing since this time.
    Following(Option<Duration>),
    /// A followed job is over. If `true`, no task can have been forgotten before a listing showed it.
    Accounting(bool),
    /// A followed array is over, and may have lost tasks before the first listing.
    Counting(Ending),
}

#[derive(Debug)]
pub(super) struct Ending {
    pub(super) is_whole: bool,
    pub(super) exit_code: Option<i32>,
    /// The error of accounting, if it was needed.
    pub(super) said: String,
}

#[derive(Debug)]
pub(super) struct Sending {
    pub(super) mode: Mode,
    pub(super) since: Duration,
    pub(super) pause: Duration,
    pub(super) was_clear: bool,
}

#[derive(Debug)]
pub(super) struct Queued {
    pub(super) since: Duration,
    pub(super) pause: Duration,
    pub(super) placed_at: Duration,
    /// It is not, or no longer, held until it is known to be within the spill cap.
    pub(super) is_admitted: bool,
    pub(super) has_checked_partitions: bool,
}

#[derive(Debug)]
pub(super) struct Preparing {
    pub(super) since: Duration,
    pub(super) failing_since: Option<Duration>,
}

#[derive(Debug)]
pub(super) struct Running {
    pub(super) since: Duration,
    /// When the records or the scheduler first told of the end.
    pub(super) ending_since: Option<Duration>,
    pub(super) is_listed_as_over: bool,
    /// That of the latest listing.
    pub(super) error: Option<QueryError>,
    /// A hold's command has ended, and its job was told to end.
    pub(super) command: Option<CommandEnd>,
}

#[derive(Debug)]
pub(crate) struct State {
    pub(super) policy: Policy,
    /// The start of each submit's token.
    id: String,
    pub(super) phase: Phase,
    /// To be carried out before the next action.
    pub(crate) effects: Vec<Effect>,
    /// The latest job. It is a placeholder while `tries` and `moves` are 0.
    pub(crate) job: Submitted,
    /// The parts of the job that `follow` has taken over.
    pub(crate) tasks: Tasks,
    /// That of the latest job's command.
    pub(crate) exit_code: Option<i32>,
    pub(crate) submits: usize,
    pub(crate) tries: usize,
    pub(super) moves: usize,
    pub(super) bad_launches: usize,
    pub(super) reruns: u32,
    pub(super) last_failure: Option<Verdict>,
    pub(super) excluded: BTreeSet<String>,
    /// The nodes that failed under a job. They are excluded unless no job can do without them.
    pub(super) avoided: BTreeSet<String>,
    /// The ids whose rows had our token. A job stays ours if it is renamed.
    pub(crate) proven: BTreeSet<JobId>,
    /// The latest listing has no live job of this dispatch, and none was submitted since.
    pub(crate) is_clear: bool,
    /// Enough nodes were free at some time.
    pub(super) saw_room: bool,
    pub(super) is_widened: bool,
    pub(super) queue_deadline: Duration,
    pub(super) listed_at: Option<Duration>,
    /// Since when the records cannot be read, and why.
    pub(super) unreadable: Option<(Duration, QueryError)>,
    /// The reason that every listing has given since this time.
    pub(super) obstacle: Option<(Waiting, Duration)>,
    /// What was last said of the waiting job.
    pub(super) last_wait: Option<String>,
    /// A row had our tag, so the site leaves comments alone.
    keeps_comments: bool,
    last_note: Option<QueryError>,
}

/// How often files are read: often for a short job, and gently for a long one.
pub(crate) fn tick(age: Duration) -> Duration {
    (age / 50).clamp(Duration::from_millis(10), Duration::from_millis(250))
}

impl State {
    pub(crate) fn new(policy: Policy, id: &str) -> Self {
        Self {
            queue_deadline: policy.queue_timeout,
            policy,
            id: id.to_owned(),
            phase: Phase::Placing(None),
            effects: Vec::new(),
            job: Submitted::new(JobNumber { id: 0, cluster: None }, 0, Mode::Open),
            tasks: Tasks::default(),
            exit_code: None,
            submits: 0,
            tries: 0,
            moves: 0,
            bad_launches: 0,
            reruns: 0,
            last_failure: None,
            excluded: BTreeSet::new(),
            avoided: BTreeSet::new(),
            proven: BTreeSet::new(),
            is_clear: true,
            saw_room: false,
            is_widened: false,
            listed_at: None,
            unreadable: None,
            obstacle: None,
            last_wait: None,
            keeps_comments: false,
            last_note: None,
        }
    }

    /// For a job or array that another tool submitted.
    pub(crate) fn following(policy: Policy, id: JobId) -> Self {
        Self { phase: Phase::Following(None), tasks: Tasks::new(id), ..Self::new(policy, "") }
    }

    pub(crate) fn last_job(&self) -> Option<&Submitted> {
        (self.tries + self.moves > 0).then_some(&self.job)
    }

    /// The nodes that the next job is kept from.
    pub(crate) fn shunned(&self) -> BTreeSet<String> {
        &self.excluded | &self.avoided
    }

    /// Lets the next job have the nodes that failed, and returns whether there were any.
    pub(super) fn stop_avoiding(&mut self) -> bool {
        let nodes = Vec::from_iter(std::mem::take(&mut self.avoided));
        if !nodes.is_empty() {
            self.say(format!("the job cannot do without {}, so it may run there", nodes.join(",")));
        }
        !nodes.is_empty()
    }

    /// Whether the last try to read the records failed.
    pub(crate) fn is_blind(&self) -> bool {
        self.unreadable.is_some()
    }

    pub(crate) fn token(&self, number: usize) -> String {
        format!("{}-{number}", self.id)
    }

    /// Whether any submit of this dispatch made the job. An id alone may be another cluster's.
    pub(crate) fn owns(&self, row: &Job) -> bool {
        self.proven.contains(&row.id) || self.submit_of(row).is_some()
    }

    /// The number of our submit whose token the row has. A site may rewrite the name or the comment.
    /// The comment is the better proof, since the command may name a job of its own after ours.
    pub(super) fn submit_of(&self, row: &Job) -> Option<usize> {
        let by_name = || self.submit_in(&row.name).filter(|_| !self.keeps_comments);
        Tag::of(row).and_then(|tag| self.submit_in(&tag.token)).or_else(by_name)
    }

    fn submit_in(&self, text: &str) -> Option<usize> {
        let (_, rest) = text.split_once(&format!("{}-", self.id))?;
        ci_guards_core::text::number(rest.split(|c: char| !c.is_ascii_digit()).next()?)
    }

    pub(super) fn say(&mut self, message: String) {
        self.effects.push(Effect::Say(message));
    }

    /// Says why a job waits, and returns whether that reason has lasted. The scheduler also gives
    /// dire reasons in passing, as while nodes reboot or its settings are read again.
    pub(super) fn has_lasted(&mut self, row: &Job, now: Duration) -> bool {
        if let Some(why) = verdict::waiting(row).filter(|why| self.last_wait.as_ref() != Some(why))
        {
            self.say(format!("job {} is queued: {why}", row.label()));
            self.last_wait = Some(why);
        }
        let same = self.obstacle.filter(|(reason, _)| *reason == row.waiting);
        let (reason, since) = *self.obstacle.insert(same.unwrap_or((row.waiting, now)));
        let is_firm = matches!(reason, Waiting::OverPartitionLimit | Waiting::DependencyFailed);
        now - since
            >= if is_firm { self.policy.timeout.min(SHORT_WAIT) } else { self.policy.timeout }
    }

    /// Logs an error, unless it only repeats the last one.
    pub(super) fn note(&mut self, error: &QueryError, remedy: &'static str) {
        if self.last_note.replace(error.clone()).as_ref() != Some(error) {
            self.effects.push(Effect::Note(error.clone(), remedy));
        }
    }

    /// Stays in `phase`, which began `age` ago, and lists the queue every `pause`.
    pub(super) fn poll(
        &mut self,
        phase: Phase,
        age: Duration,
        pause: Duration,
        now: Duration,
    ) -> Action {
        self.phase = phase;
        // Without the records, only the scheduler can tell of the job.
        let pause = if self.unreadable.is_some() { pause.min(self.policy.timeout) } else { pause };
        match self.listed_at {
            None => Action::Poll { after: Duration::ZERO, list: true },
            Some(at) => Action::Poll { after: tick(age), list: now + tick(age) >= at + pause },
        }
    }

    pub(super) fn void(&mut self, fate: Fate) -> Action {
        self.phase = Phase::Voiding(fate);
        Action::Void
    }

    /// The job's script has begun.
    pub(super) fn start(&mut self, now: Duration) -> Action {
        if self.policy.kind == JobKind::Run {
            return self.await_end(None, now);
        }
        self.effects
            .push(Effect::WaitingFor(format!("the nodes of job {} to be ready", self.job.id)));
        let preparing = Preparing { since: now, failing_since: None };
        self.poll(Phase::Preparing(preparing), Duration::ZERO, self.policy.interval, now)
    }

    pub(super) fn await_end(&mut self, command: Option<CommandEnd>, now: Duration) -> Action {
        self.effects.push(Effect::WaitingFor(format!("job {} to end", self.job.id)));
        // What was listed before the start says nothing about the end.
        let is_over = self.is_clear;
        self.job.row = self.job.row.take().filter(|_| is_over);
        self.listed_at = self.listed_at.map(|_| now);
        let ending_since = is_over.then_some(now);
        let running =
            Running { since: now, ending_since, is_listed_as_over: is_over, error: None, command };
        self.poll(Phase::Running(running), Duration::ZERO, self.policy.interval, now)
    }

    /// Takes in a poll, and hands its listing on.
    pub(super) fn absorb(&mut self, poll: Poll, now: Duration) -> Option<Listing> {
        match poll.records {
            Ok(records) => {
                if let Some((id, nodes)) = &records.started {
                    (self.job.id, self.job.nodes) = (*id, nodes.clone());
                }
                (self.job.records, self.unreadable) = (records, None);
            }
            Err(error) if self.unreadable.is_none() => {
                self.note(&error, "trying again");
                self.unreadable = Some((now, error));
            }
            Err(_) => {}
        }
        let queue = poll.queue?;
        self.listed_at = Some(now);
        let Ok(rows) = queue else { return Some(queue) };
        self.find_job(&rows);
        if let Some(cluster) = self.job.cluster.take().filter(|_| !self.job.was_listed) {
            self.say(format!("job {} was sent to the cluster {cluster}", self.job.id));
            self.effects.push(Effect::UseCluster(cluster));
            self.proven.clear();
            self.listed_at = None;
            return None;
        }
        self.cancel_twins(&rows);
        Some(Ok(rows))
    }

    fn find_job(&mut self, rows: &[Job]) {
        let is_tagged = |row| Tag::of(row).is_some_and(|tag| self.submit_in(&tag.token).is_some());
        self.keeps_comments |= rows.iter().any(is_tagged);
        let ours: Vec<_> = rows.iter().filter(|row| self.owns(row)).collect();
        self.proven.extend(ours.iter().map(|row| row.id));
        // A site's wrapper may have printed some other number.
        let by_token = || ours.iter().find(|row| self.submit_of(row) == Some(self.job.number));
        let row = ours.iter().find(|row| row.id == self.job.id).or_else(by_token);
        self.job.row = row.map(|row| (*row).clone());
        if let Some(row) = &self.job.row {
            (self.job.id, self.job.was_listed) = (row.id, true);
            if let Some(nodes) = hostlist::expand(&row.nodes).filter(|nodes| !nodes.is_empty()) {
                self.job.nodes = nodes;
            }
        }
    }

    fn cancel_twins(&mut self, rows: &[Job]) {
        let live: Vec<_> = rows.iter().filter(|row| !row.has_ended() && self.owns(row)).collect();
        self.is_clear = live.is_empty() && (self.job.was_listed || self.job.records.end.is_some());
        let twins = live.iter().filter(|row| row.id != self.job.id && !row.is_completing());
        let twins: Vec<_> = twins.map(|row| row.id).collect();
        for id in &twins {
            self.say(format!(
                "cancelling job {id}, an earlier submit that can no longer run the command"
            ));
        }
        self.effects.extend((!twins.is_empty()).then_some(Effect::Cancel(twins)));
    }
}
