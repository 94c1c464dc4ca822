//! What lists, branches and loops do in a trial.

use std::ops::Range;

use super::dependence::PIPE_STATUS;
use super::state::{Ending, Flow, Frame, Leave, Stop, Trial};
use crate::shell::condition::{either, joint};
use crate::shell::syntax::{Command, Form, Word};
use crate::shell::value::{Cause, Status, Value};
use crate::wildcard::wildcard;

const MOST_STEPS: usize = 4000;
/// Each command may start a trial. Once a script has cost this much, its trials are kept short.
const MOST_EFFORT: usize = 200_000;
/// Most logs are never read again, and must not each cost a walk to the end of the script.
const MOST_STEPS_TO_READER: usize = 200;

impl<'a> Trial<'a> {
    pub(super) fn holds_site(&self, span: &Range<usize>) -> bool {
        self.is_seeking && span.contains(&self.site.span.start)
    }

    pub(super) fn leave(
        &self,
        leave: Leave,
        status: Status,
        at: &Range<usize>,
        frame: Frame,
    ) -> Stop {
        let ending = Ending {
            leave,
            at: frame.call.map_or(at, |(call, _)| call).clone(),
            cause: frame.cause,
            said: self.state.said.clone(),
            compared: self.state.compared.clone(),
            bypassed: self.state.bypassed.clone(),
            is_recorded: self.state.is_recorded || self.follows_status() && self.outlives_scope(),
        };
        let leaves_the_scope = frame.call.is_none() || leave == Leave::Exit;
        // What does not depend on the failure is taken to go well.
        let cause = status.cause.or(frame.cause);
        let is_healthy = if self.follows_status() { cause.is_none() } else { leave == Leave::End };
        let succeeds = status.succeeded().unwrap_or(is_healthy);
        if succeeds && leaves_the_scope && (self.goal.is_reached)(&ending) {
            Stop::Reached(ending)
        } else {
            Stop::Left(leave, Status { cause, ..status })
        }
    }

    /// Whether the failure can still decide anything.
    fn is_alive(&self, frame: Frame) -> bool {
        self.is_seeking
            || self.follows_status()
            || self.state.bypassed.is_some()
            || !self.state.written.is_empty() && self.steps < MOST_STEPS_TO_READER
            || frame.cause.or(self.state.last.cause).is_some()
            || self.state.compared.is_some()
            || self.state.variables.values().any(|value| value.cause.is_some())
    }

    pub(super) fn run(&mut self, command: &'a Command, frame: Frame<'a>) -> Flow {
        self.steps += 1;
        let effort = &self.site.script.effort;
        effort.set(effort.get() + 1 + self.state.variables.len());
        let few = if self.is_thorough() { 20 } else { MOST_STEPS_TO_READER };
        let most = if effort.get() < MOST_EFFORT { MOST_STEPS } else { few };
        if self.steps > most || !self.is_alive(frame) {
            return Err(Stop::Undecided);
        }
        let is_next = !self.is_seeking && matches!(command.form, Form::Simple(_) | Form::Pipe(_));
        let tested = Frame { is_tested: true, ..frame };
        let status = match &command.form {
            Form::Simple(_) | Form::Pipe(_)
                if self.is_thorough()
                    && let Some((_, status)) = self.reread(command) =>
            {
                status
            }
            Form::Simple(simple) => self.simple(simple, &command.span, frame)?,
            Form::Pipe(_) if self.holds_site(&command.span) => {
                self.capture(command).ok_or(Stop::Undecided)?.1
            }
            Form::Pipe(stages) => self.pipe(stages, frame)?,
            Form::Block(all) => {
                let is_past = |one: &Command| one.span.end <= self.site.span.start;
                let first = if self.is_seeking { all.partition_point(is_past) } else { 0 };
                all[first..].iter().try_fold(Status::SUCCESS, |_, next| self.run(next, frame))?
            }
            Form::Subshell(inner) if self.holds_site(&command.span) || frame.cause.is_some() => {
                self.subshell(inner, frame)?
            }
            Form::Subshell(_) => Status::of(None, self.dependence(&command.span)),
            // `$!` stands for the job's status, which `wait` hands over.
            Form::Background(inner) if self.follows_status() => {
                let job =
                    if self.is_seeking { self.subshell(inner, frame)? } else { Status::SUCCESS };
                self.state.variables.insert("!".to_owned(), job.as_value());
                Status::SUCCESS
            }
            Form::Background(inner) => self.run(inner, frame)?,
            Form::Not(inner) => self.run(inner, tested)?.negated(),
            Form::Chain(both, on_success) => self.chain(both, *on_success, frame)?,
            Form::If(parts) => match parts[1..].iter().find(|branch| self.holds_site(&branch.span))
            {
                Some(branch) => self.run(branch, frame)?,
                None => self.conditional(parts, frame)?,
            },
            Form::Loop { items, .. }
                if let [item] = &items[..]
                    && self.is_thorough()
                    && self.expand(item)? == Value::known("", Some(Cause::Output)) =>
            {
                self.note_branching([None, Some(command)], &command.span, Some(Cause::Output));
                Status::SUCCESS
            }
            Form::Loop { items, body, .. }
                if let Some(cause) = items.iter().find_map(|it| self.dependence(&it.span)) =>
            {
                self.fork(&[body], Some(cause), frame)?
            }
            Form::Loop { condition, body, .. } => self.repeat(condition.as_deref(), body, frame)?,
            Form::Case { subject, arms } => self.case(subject, arms, frame)?,
            Form::Function { .. } => Status::SUCCESS,
            Form::Unread => return Err(Stop::Undecided),
        };
        if matches!(command.form, Form::Simple(_) | Form::Pipe(_) | Form::Subshell(_)) {
            self.apply_errexit(status, frame)?;
        }
        let is_assertion =
            matches!(command.form, Form::Not(_)) || command.simple().is_some_and(|it| it.is_test());
        if is_assertion && !frame.is_tested && status.code == Some(0) {
            self.note_branching([None, None], &command.span, status.cause);
        }
        if is_next {
            self.state.variables.remove(PIPE_STATUS);
        }
        self.state.last = status;
        Ok(status)
    }

    pub(super) fn is_thorough(&self) -> bool {
        self.goal.is_bypass.is_some()
    }

    pub(super) fn subshell(&mut self, inner: &'a Command, frame: Frame<'a>) -> Flow {
        let flow = self.run(inner, frame);
        if let Err(Stop::Left(Leave::Exit, status)) = flow { Ok(status) } else { flow }
    }

    fn conditional(&mut self, [test, then, otherwise]: &'a [Command; 3], frame: Frame<'a>) -> Flow {
        let had_compared = self.state.compared.is_some();
        let condition = self.run(test, Frame { is_tested: true, ..frame })?;
        if let Some(holds) = condition.succeeded() {
            let [taken, skipped] = if holds { [then, otherwise] } else { [otherwise, then] };
            self.note_branching([Some(taken), Some(skipped)], &test.span, condition.cause);
            return self.branch(taken, condition.cause, frame);
        }
        // As in `[[ $status -eq 5 && $PLATFORM == a ]]`, which forgives on some runs.
        if self.is_thorough() && !had_compared && self.state.compared.is_some() && !test.opts_in() {
            return self.branch(then, Some(Cause::Status), frame);
        }
        self.fork(&[then, otherwise], condition.cause, frame)
    }

    fn apply_errexit(&self, status: Status, frame: Frame) -> Flow {
        let cause = status.cause.or(frame.cause);
        match status.succeeded() {
            Some(false) if self.state.options.errexit && !frame.is_tested => {
                Err(Stop::Left(Leave::Exit, Status { cause, ..status }))
            }
            // It may be the check that catches the failure.
            None if self.follows_status() && status.cause.is_some() && !frame.is_tested => {
                Err(Stop::Undecided)
            }
            _ => Ok(status),
        }
    }

    /// Runs a branch that was chosen for `cause`.
    fn branch(&mut self, branch: &'a Command, cause: Option<Cause>, frame: Frame<'a>) -> Flow {
        self.run(branch, Frame { cause: joint(cause, frame.cause), ..frame })
    }

    fn chain(
        &mut self,
        [first, second]: &'a [Command; 2],
        on_success: bool,
        frame: Frame<'a>,
    ) -> Flow {
        if self.holds_site(&second.span) {
            return self.run(second, frame);
        }
        let status = self.run(first, Frame { is_tested: true, ..frame })?;
        let is_condition = matches!(&second.form, Form::Not(_))
            || matches!(&second.form, Form::Simple(simple) if simple.is_test());
        if let Some(holds) = status.succeeded() {
            let branches =
                if holds == on_success { [Some(second), None] } else { [None, Some(second)] };
            self.note_branching(branches, &first.span, status.cause);
        }
        match status.succeeded() {
            Some(holds) if holds != on_success => Ok(status),
            // Two tests make one condition.
            _ if is_condition && frame.is_tested => {
                Ok(either(status, self.run(second, frame)?, !on_success))
            }
            // In `a && b || c`, it is `a` that passes over `c`.
            Some(true) if self.is_thorough() => {
                let next = self.branch(second, status.cause, frame)?;
                Ok(Status { cause: next.cause.or(status.cause), ..next })
            }
            Some(_) => self.branch(second, status.cause, frame),
            None => self.fork(&[second], status.cause, frame),
        }
    }

    /// Tries each branch of a choice that is not known, and keeps what they agree on.
    fn fork(&mut self, branches: &[&'a Command], cause: Option<Cause>, frame: Frame<'a>) -> Flow {
        let fails = |branch: &&Command| branch.any_simple(&mut |simple| simple.fails());
        if self.is_thorough() && cause.is_some() && branches.iter().any(fails) {
            return Err(Stop::Undecided);
        }
        let cause = cause.filter(|_| self.follows_status());
        let frame = Frame { cause: joint(cause, frame.cause), ..frame };
        let before = self.state.clone();
        // Of two branches one is taken. Any other choice may take none.
        let mut after = Vec::from_iter((branches.len() != 2).then(|| before.clone()));
        let mut left = None;
        for branch in branches {
            self.state = before.clone();
            match self.run(branch, frame) {
                Ok(_) => after.push(std::mem::take(&mut self.state)),
                // Behaviour that a variable opts into is not a finding.
                Err(_) if frame.cause.is_some() => return Err(Stop::Undecided),
                Err(Stop::Reached(ending))
                    if ending.cause.is_some() || ending.compared != before.compared =>
                {
                    return Err(Stop::Reached(ending));
                }
                Err(Stop::Undecided) if self.follows_status() => return Err(Stop::Undecided),
                Err(Stop::Left(_, left)) if left.cause.is_some() && left.code != Some(0) => {
                    return Err(Stop::Undecided);
                }
                Err(stop @ Stop::Left(..)) => left = Some(stop),
                Err(_) => {}
            }
        }
        self.state = after.pop().ok_or(left.unwrap_or(Stop::Undecided))?;
        for other in after {
            let both = [&std::mem::take(&mut self.state.variables), &other.variables];
            for name in both.iter().flat_map(|side| side.keys()) {
                let [a, b] = both.map(|side| side.get(name).cloned().unwrap_or_default());
                let either = Value { text: None, cause: joint(a.cause, b.cause) };
                self.state.variables.insert(name.clone(), if a == b { a } else { either });
            }
            self.state.is_recorded |= other.is_recorded;
            self.state.compared = self.state.compared.take().or(other.compared);
            self.state.bypassed = self.state.bypassed.take().or(other.bypassed);
            self.state.written.retain(|file| other.written.contains(file));
        }
        Ok(Status { code: None, cause })
    }

    /// Simulates one iteration. A condition that the empty output ends counts as a `break`.
    fn repeat(
        &mut self,
        condition: Option<&'a Command>,
        body: &'a Command,
        frame: Frame<'a>,
    ) -> Flow {
        let started_inside = self.holds_site(&body.span);
        if started_inside {
            match self.run(body, frame) {
                Ok(_) | Err(Stop::Left(Leave::Continue, _)) => {}
                Err(Stop::Left(Leave::Break, _)) => return Ok(Status::SUCCESS),
                Err(stop) => return Err(stop),
            }
        }
        let status = condition
            .map_or(Ok(Status::default()), |c| self.run(c, Frame { is_tested: true, ..frame }))?;
        match (status.succeeded(), condition) {
            (Some(false), Some(condition)) => {
                let frame = Frame { cause: status.cause, ..frame };
                match self.leave(Leave::Break, Status::SUCCESS, &condition.span, frame) {
                    reached @ Stop::Reached(_) => Err(reached),
                    _ => Ok(Status::SUCCESS),
                }
            }
            // The loop repeats the query.
            _ if status.cause.is_some() || frame.cause.is_some() => Err(Stop::Undecided),
            _ if started_inside => Ok(Status::default()),
            _ => self.fork(&[body], None, frame),
        }
    }

    fn case(
        &mut self,
        subject: &'a Word,
        arms: &'a [(Vec<Word>, Command)],
        frame: Frame<'a>,
    ) -> Flow {
        if let Some((_, body)) = arms.iter().find(|(_, body)| self.holds_site(&body.span)) {
            return self.run(body, frame);
        }
        let value = self.expand(subject)?;
        let Some(text) = &value.text else {
            let bodies: Vec<_> = arms.iter().map(|(_, body)| body).collect();
            return self.fork(&bodies, value.cause, frame);
        };
        for (patterns, body) in arms {
            for pattern in patterns {
                let literal = pattern.literal().ok_or(Stop::Undecided)?;
                if literal.split('|').any(|literal| wildcard(literal, text)) {
                    let sides = [value.clone(), Value::known(literal, None)];
                    self.note_comparison(&sides, &pattern.span, frame);
                    return self.branch(body, value.cause, frame);
                }
            }
            self.note_branching([None, Some(body)], &subject.span, value.cause);
        }
        Ok(Status::SUCCESS)
    }

    pub(super) fn note_comparison(&mut self, values: &[Value], at: &Range<usize>, frame: Frame) {
        let failure = self.failure.to_string();
        let has = |cause| {
            values.iter().any(|v| {
                v.cause == cause && v.text.iter().flat_map(|t| t.split('|')).any(|t| t == failure)
            })
        };
        if has(Some(Cause::Status)) && has(None) {
            self.state.compared.get_or_insert(frame.call.map_or(at, |(call, _)| call).clone());
        }
    }
}
