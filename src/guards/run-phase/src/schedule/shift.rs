//! The talk with one process of a slot, whose ranks all get the same tests in the same order.
//!
//! Each rank sends its events as lines of JSON. Two of them are questions. `peek` comes when a test
//! is torn down, and asks what follows. `take` comes after the test, and waits for all ranks.

use std::io::{self, BufRead, Write};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use ci_guards_core::parallel::lock;
use ci_guards_core::{State, Verdict};
use ci_guards_diagnose::Reason;
use serde::Serialize;

use super::board::{Board, Setting};
use super::ledger::Standing;
use super::trial::Trial;
use crate::plugin::event::{Event, Told};
use crate::pool::slot::Slot;
use crate::queue::Next;

pub(super) const FORBIDDEN: &str = "the log matches --forbid-log";
pub(super) const POLL: Duration = Duration::from_millis(10);

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "snake_case")]
enum Answer {
    Run(String),
    /// Only to `peek`: keep the session's fixtures.
    Wait(()),
    /// `failed` is there once the suite has ended. `is_last` asks for the reports on coverage.
    Stop {
        failed: Option<Vec<String>>,
        is_last: bool,
    },
}

const LEAVE: Answer = Answer::Stop { failed: None, is_last: false };

pub(super) struct Shift<'s, 'a> {
    setting: Setting<'a>,
    board: &'s Mutex<Board<'a>>,
    pub(super) slot: usize,
    pub(super) ranks: usize,
    pub(super) started: Instant,
    talk: Mutex<Talk>,
    answered: Condvar,
}

#[derive(Default)]
pub(super) struct Talk {
    pub(super) joined: usize,
    pub(super) collected: usize,
    pub(super) first_collected: Option<Instant>,
    /// The test that this process was started for.
    pub(super) retry: Option<usize>,
    pub(super) turn: Option<Turn>,
    /// What `peek` was told.
    foreseen: Option<Next>,
    arrived: usize,
    answers: u64,
    answer: Option<Answer>,
    pub(super) ran: usize,
    pub(super) has_failure: bool,
    /// A test has asked for a fresh process.
    pub(super) is_spent: bool,
    pub(super) dismissed: Option<Instant>,
    /// Why pytest says that it has left tests out.
    pub(super) last_words: Option<String>,
    /// Since when it gets no further test, because a rank has left or it is being ended.
    pub(super) broken: Option<Instant>,
}

/// The test that is running.
pub(super) struct Turn {
    pub(super) id: usize,
    pub(super) since: Instant,
    pub(super) results: Vec<Told>,
    /// A failure whose teardown has not ended.
    pub(super) failing: Option<Told>,
    fixtures: Option<Duration>,
}

impl<'s, 'a> Shift<'s, 'a> {
    pub(super) fn new(
        setting: Setting<'a>,
        board: &'s Mutex<Board<'a>>,
        slot: &Slot,
        retry: Option<usize>,
    ) -> Self {
        let ranks = slot.ranks(&setting.each.schedule, setting.launch).unwrap_or(1) as usize;
        let talk = Mutex::new(Talk { retry, ..Talk::default() });
        Self {
            setting,
            board,
            slot: slot.number,
            ranks,
            started: Instant::now(),
            talk,
            answered: Condvar::new(),
        }
    }

    pub(super) fn talk(&self) -> MutexGuard<'_, Talk> {
        lock(&self.talk)
    }

    /// Serves one rank until it leaves. Whatever breaks the talk shows as a test without a result.
    pub(super) fn serve(&self, events: impl BufRead, answers: impl Write) {
        let mut talk = self.talk();
        talk.joined += 1;
        if talk.joined > self.ranks {
            let message = format!(
                "the command started more than {} in one slot",
                ci_guards_core::text::count(self.ranks, "pytest session")
            );
            let advice = "pass --ranks N if they are the N ranks of a launcher, and otherwise give each pytest a phase of its own";
            let verdict = Verdict::new(State::QueryFailed, Reason::NoEvidence.name(), message);
            return lock(self.board).halt(verdict.advise(advice));
        }
        drop(talk);
        if let Err(error) = self.listen(events, answers) {
            self.setting.launch.step.trace(|| format!("slot {}: {error}", self.slot));
        }
        let mut talk = self.talk();
        if talk.dismissed.is_none() {
            talk.broken.get_or_insert_with(Instant::now);
        }
    }

    fn listen(&self, mut events: impl BufRead, mut answers: impl Write) -> io::Result<()> {
        let (mut files, mut rank) = (Vec::new(), String::new());
        loop {
            let mut line = Vec::new();
            if events.read_until(b'\n', &mut line)? == 0 {
                return Ok(());
            }
            let mut event = serde_json::from_slice(&line)?;
            drop(line);
            match &mut event {
                Event::Session(opening) if self.ranks > 1 => rank = opening.rank.clone(),
                Event::Failing(told) | Event::Result(told)
                    if told.has_failed() && !rank.is_empty() =>
                {
                    told.text.insert_str(
                        0,
                        &format!("On rank {}:\n", rank.rsplit_once('/').map_or(&*rank, |it| it.1)),
                    );
                }
                _ => {}
            }
            let answer = match event {
                Event::Peek => self.peek(),
                Event::Take => self.take(),
                event => {
                    self.note(event, &mut files);
                    continue;
                }
            };
            let mut line = serde_json::to_vec(&answer)?;
            line.push(b'\n');
            answers.write_all(&line)?;
        }
    }

    fn note(&self, event: Event, files: &mut Vec<Told>) {
        let mut talk = self.talk();
        match (event, &mut talk.turn) {
            (Event::File(file), _) => files.push(file),
            (Event::Suite(collected), _) => {
                talk.collected += 1;
                talk.first_collected.get_or_insert_with(Instant::now);
                talk.has_failure |= files.iter().any(Told::has_failed);
                let mut board = lock(self.board);
                board.processes.measured += usize::from(collected.has_coverage);
                board.processes.start_up = self.started.elapsed();
                board.receive(self.slot, *collected, std::mem::take(files));
            }
            (Event::Properties(properties), _) if !properties.is_empty() => {
                lock(self.board).processes.properties = properties;
            }
            (Event::Fixtures(seconds), Some(turn)) if turn.fixtures.is_none() => {
                let took = Duration::from_millis((seconds * 1000.0).round() as u64);
                turn.fixtures = Some(took);
                let mut board = lock(self.board);
                let now = board.now();
                board.queue.tell(self.slot, |queue| {
                    queue.built_fixtures(self.slot, took.as_secs_f64(), now)
                });
                board.note_fixtures(turn.id, took);
            }
            (Event::Printed(text), _) => {
                let (patterns, mut board) =
                    (&self.setting.launch.run.evidence.patterns, lock(self.board));
                let matches = &mut board.processes.matches;
                let had_forbidden = matches.has_forbidden();
                matches.search_demands(patterns, text.as_bytes(), 0);
                if matches.has_forbidden() && !had_forbidden {
                    self.setting.journal.add_trouble(FORBIDDEN);
                }
            }
            (Event::Failing(told), Some(turn)) => drop(turn.failing.get_or_insert(told)),
            (Event::Result(told), Some(turn)) => turn.results.push(told),
            (Event::End(closing), _) => talk.last_words = talk.last_words.take().or(closing.cut),
            (Event::Result(_), None) => {
                let message = "a plugin or conftest.py runs the tests in a loop of its own";
                let verdict = Verdict::new(State::QueryFailed, Reason::NoEvidence.name(), message);
                lock(self.board)
                    .abort(verdict.advise("turn that plugin off, or split the suite with --each"));
            }
            _ => {}
        }
    }

    fn peek(&self) -> Answer {
        let (mut talk, mut board) = (self.talk(), lock(self.board));
        let next = *talk.foreseen.get_or_insert_with(|| {
            let now = board.now();
            board.queue.tell(self.slot, |queue| queue.ran(self.slot, now));
            board.next(self.slot)
        });
        match next {
            Next::Run(id) => Answer::Run(board.suite.name(id).to_owned()),
            Next::Wait => Answer::Wait(()),
            Next::Done => LEAVE,
        }
    }

    fn take(&self) -> Answer {
        let mut talk = self.talk();
        talk.arrived += 1;
        if talk.arrived < self.ranks {
            let answers = talk.answers;
            while talk.answers == answers && talk.broken.is_none() {
                talk = self.pause(talk);
            }
            return talk.answer.clone().filter(|_| talk.answers > answers).unwrap_or(LEAVE);
        }
        self.end_turn(&mut talk);
        let since = Instant::now();
        let answer = loop {
            match self.decide(&mut talk, since) {
                Some(answer) => break answer,
                None => talk = self.pause(talk),
            }
        };
        (talk.arrived, talk.answers, talk.answer) = (0, talk.answers + 1, Some(answer.clone()));
        self.answered.notify_all();
        answer
    }

    fn pause<'t>(&self, talk: MutexGuard<'t, Talk>) -> MutexGuard<'t, Talk> {
        self.answered.wait_timeout(talk, POLL).unwrap_or_else(PoisonError::into_inner).0
    }

    /// Settles a test that has run to its end.
    pub(super) fn end_turn(&self, talk: &mut Talk) {
        let Some(Turn { id, since, results, fixtures, .. }) = talk.turn.take() else { return };
        let mut trial = Trial::of_ranks(results, &self.setting.launch.run.evidence.patterns);
        let mut board = lock(self.board);
        board.suite.name(id).clone_into(&mut trial.test.name);
        trial.test.took =
            trial.test.took.map(|all| all.saturating_sub(fixtures.unwrap_or_default()));
        talk.has_failure |= trial.test.fault().is_some();
        talk.is_spent = trial.may_poison();
        if talk.foreseen.is_none() {
            let now = board.now();
            board.queue.tell(self.slot, |queue| queue.ran(self.slot, now));
        }
        board.note_survival(Some(id), false);
        talk.is_spent |= board.settle(self.slot, id, since, trial);
    }

    /// `None` while the process is to wait, as it has `since` then.
    fn decide(&self, talk: &mut Talk, since: Instant) -> Option<Answer> {
        let mut board = lock(self.board);
        let foreseen = talk.foreseen.take().filter(|next| matches!(next, Next::Run(_)));
        let next = if talk.is_spent || talk.broken.is_some() || !board.is_open() {
            foreseen
                .into_iter()
                .for_each(|_| board.queue.tell(self.slot, |queue| queue.put_back(self.slot)));
            board.queue.tell(self.slot, |queue| queue.give_back(self.slot));
            Next::Done
        } else {
            talk.retry.take().map(Next::Run).or(foreseen).unwrap_or_else(|| board.next(self.slot))
        };
        // A process that waits is silent, and must not be taken for one that hangs.
        let idle_limit = self.setting.launch.run.limits.process.idle_timeout;
        let is_patient = idle_limit.is_none_or(|limit| since.elapsed() < limit / 2);
        match next {
            Next::Run(id) => {
                let (since, name) = (Instant::now(), board.suite.name(id));
                talk.turn =
                    Some(Turn { id, since, results: Vec::new(), failing: None, fixtures: None });
                talk.ran += 1;
                self.setting.progress.begin(self.slot, name);
                Some(Answer::Run(name.to_owned()))
            }
            Next::Wait if is_patient => None,
            Next::Wait | Next::Done => self.dismiss(talk, &mut board),
        }
    }

    /// Processes with coverage data end one after another, since they write the same files.
    fn dismiss(&self, talk: &mut Talk, board: &mut Board) -> Option<Answer> {
        if talk.broken.is_some() {
            return Some(LEAVE);
        }
        if board.has_coverage() && *board.processes.closing.get_or_insert(self.slot) != self.slot {
            return None;
        }
        talk.dismissed = Some(Instant::now());
        let has_ended = board.ledger.due == 0 || !board.is_open();
        let is_last = has_ended && board.processes.alive == 1;
        board.processes.has_gathered |= is_last;
        let failed = || {
            let ids = board.ledger.ids(|it| matches!(it, Standing::Ended { has_failed: true, .. }));
            ids.into_iter().map(|id| board.suite.name(id).to_owned()).collect()
        };
        Some(Answer::Stop { failed: has_ended.then(failed), is_last })
    }

    /// The process has ended, and its tests go back to the queue. Returns the test that was running.
    pub(super) fn leave(&self) -> (Talk, Option<Turn>) {
        let mut talk = std::mem::take(&mut *self.talk());
        if talk.turn.as_ref().is_some_and(|turn| turn.results.len() >= self.ranks) {
            self.end_turn(&mut talk);
        }
        let mut board = lock(self.board);
        if let Some(Next::Run(_)) = talk.foreseen {
            board.queue.tell(self.slot, |queue| queue.put_back(self.slot));
        }
        board.queue.tell(self.slot, |queue| queue.give_back(self.slot));
        talk.retry.into_iter().for_each(|id| board.queue.retry(self.slot, id));
        let turn = talk.turn.take();
        (talk, turn)
    }
}
