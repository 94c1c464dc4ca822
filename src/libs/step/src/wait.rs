//! One deadline for a whole guard, and the retries and pauses inside it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use ci_guards_core::{Fault, Halt, QueryError, Signal, duration};

use crate::Step;

/// How far past the deadline the last poll may run, so that it has time to succeed.
const LAST_LOOK: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(25);
/// Slurm's clients explain their own failure after 10 s, which is worth waiting for.
const USUAL_PATIENCE: Duration = Duration::from_secs(11);

/// The time that one call to the outside may take.
#[derive(Debug, Clone, Copy)]
pub struct Call<'a> {
    /// The step that makes the call.
    pub step: &'a Step,
    pub(crate) limit: Duration,
    deadline: Instant,
    called_off: Option<&'a AtomicBool>,
}

impl<'a> Call<'a> {
    /// A call that may take up to `limit`.
    pub fn within(step: &'a Step, limit: Duration) -> Self {
        Self { step, limit, deadline: Instant::now() + limit, called_off: None }
    }

    /// The call's timeout.
    pub fn limit(&self) -> Duration {
        self.limit
    }

    /// Runs `ask` on a thread that is left behind if it hangs, as on a dead network mount.
    pub fn in_thread<T: Send + 'static>(
        self,
        what: &str,
        ask: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Halt> {
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || sender.send(ask()).is_ok());
        loop {
            self.step.checkpoint()?;
            match receiver.recv_timeout(crate::signal::TICK) {
                Ok(answer) => return Ok(answer),
                Err(_) if self.is_over() => {
                    return Err(QueryError::new(what, Fault::TimedOut(self.limit), "").into());
                }
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(lost) => return Err(QueryError::new(what, Fault::Io, lost.to_string()).into()),
            }
        }
    }

    /// Lets another thread end the call early, as if its time had run out.
    pub fn unless(self, called_off: &'a AtomicBool) -> Self {
        Self { called_off: Some(called_off), ..self }
    }

    /// Whether the call's time has run out.
    pub fn is_over(&self) -> bool {
        Instant::now() >= self.deadline
            || self.called_off.is_some_and(|flag| flag.load(Ordering::Relaxed))
    }
}

/// A clone keeps the deadline, for questions that are asked side by side.
#[derive(Debug, Clone)]
pub struct Wait<'a> {
    step: &'a Step,
    deadline: Instant,
    backoff: Backoff,
    patience: Duration,
    most_tries: Option<u32>,
    last_noted: Option<QueryError>,
}

impl<'a> Wait<'a> {
    /// Pauses start at 25 ms and double up to `interval`.
    pub fn new(step: &'a Step, timeout: Duration, interval: Duration) -> Self {
        let deadline = Instant::now() + timeout;
        step.console.extend_deadline(deadline);
        Self {
            step,
            deadline,
            backoff: Backoff::up_to(interval),
            patience: first_patience(timeout),
            most_tries: None,
            last_noted: None,
        }
    }

    /// Makes [`Self::retry`] give up after this many tries, where a person is waiting.
    #[must_use]
    pub fn tries(self, most: u32) -> Self {
        Self { most_tries: Some(most), ..self }
    }

    /// The step that is waiting.
    pub fn step(&self) -> &'a Step {
        self.step
    }

    /// The time until the deadline.
    pub fn left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    /// Whether the deadline has passed. Calls can still be made for a second.
    pub fn is_over(&self) -> bool {
        Instant::now() >= self.deadline
    }

    /// Whether there is too little time left for even one more call.
    pub fn is_spent(&self) -> bool {
        self.time_for_calls() < LAST_LOOK / 2
    }

    /// Tries a change once, and leaves time for the read that must confirm it.
    pub fn act<T>(&mut self, act: impl FnOnce(Call) -> Result<T, Halt>) -> Result<T, Halt> {
        let left = self.time_for_calls();
        self.call(left - (left / 2).min(LAST_LOOK), act)
    }

    /// Retries until there is an answer. At the deadline it returns the most informative error.
    pub fn retry<T>(&mut self, mut ask: impl FnMut(Call) -> Result<T, Halt>) -> Result<T, Halt> {
        let (mut earlier, mut tries) = (None, 0);
        loop {
            tries += 1;
            let error = match self.call(self.time_for_calls(), &mut ask) {
                Err(Halt::Query(error)) if !error.fault.is_permanent() => error,
                settled => return settled,
            };
            if self.is_over() || self.most_tries == Some(tries) {
                return Err(most_telling(earlier, error).into());
            }
            self.note(&error);
            earlier = Some(most_telling(earlier, error));
            self.pause()?;
        }
    }

    /// Logs a failure that will be tried again, unless it only repeats the last one.
    pub fn note(&mut self, error: &QueryError) {
        if self.last_noted.as_ref() != Some(error) {
            let left = format!(" for {}", duration::display(self.left()));
            let left = if self.most_tries.is_some() { "" } else { &left };
            self.step.say_quoting(&format!("{error}; trying again{left}"), &error.said);
            self.last_noted = Some(error.clone());
        }
    }

    /// Sleeps until the next poll, which is at the deadline at the latest.
    pub fn pause(&mut self) -> Result<(), Signal> {
        let left = self.left();
        let limit = if left.is_zero() { LAST_LOOK / 10 } else { left };
        self.step.sleep(self.backoff.next(fastrand::f64()).min(limit))
    }

    /// Polls fast again, because something is about to change.
    pub fn hurry(&mut self) {
        self.backoff.pause = FIRST_PAUSE;
    }

    /// A call that hangs is ended, and the next one gets twice as long.
    fn call<T>(
        &mut self,
        most: Duration,
        ask: impl FnOnce(Call) -> Result<T, Halt>,
    ) -> Result<T, Halt> {
        let result = ask(Call::within(self.step, self.patience.min(most)));
        if let Err(Halt::Query(QueryError { fault: Fault::TimedOut(_), .. })) = result {
            self.patience = self.patience.saturating_mul(2);
        }
        result
    }

    fn time_for_calls(&self) -> Duration {
        (self.deadline + LAST_LOOK).saturating_duration_since(Instant::now())
    }
}

/// Short enough to leave room for another try.
fn first_patience(timeout: Duration) -> Duration {
    if timeout > USUAL_PATIENCE { USUAL_PATIENCE } else { (timeout / 2).max(LAST_LOOK) }
}

/// The deadline often cuts the last call short. That must not hide what an earlier one said.
fn most_telling(earlier: Option<QueryError>, latest: QueryError) -> QueryError {
    let silent_timeout = |error: &QueryError| match error.fault {
        Fault::TimedOut(length) if error.said.is_empty() => Some(length),
        _ => None,
    };
    match (earlier, silent_timeout(&latest)) {
        (Some(earlier), Some(length)) if silent_timeout(&earlier).is_none_or(|l| l > length) => {
            earlier
        }
        _ => latest,
    }
}

#[derive(Debug, Clone)]
struct Backoff {
    pause: Duration,
    longest: Duration,
}

impl Backoff {
    fn up_to(interval: Duration) -> Self {
        Self { pause: FIRST_PAUSE, longest: interval.max(FIRST_PAUSE) }
    }

    /// `jitter`, from 0 to 1, keeps the legs of a cancelled matrix from asking in step.
    fn next(&mut self, jitter: f64) -> Duration {
        let pause = self.pause.mul_f64(1.0 - 0.2 * jitter);
        self.pause = (self.pause * 2).min(self.longest);
        pause
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(fault: Fault, said: &str) -> QueryError {
        QueryError::new("probe", fault, said)
    }

    #[test]
    fn pauses_double_up_to_the_interval() {
        let mut backoff = Backoff::up_to(Duration::from_millis(300));
        let pauses: Vec<_> = (0..6).map(|_| backoff.next(0.0).as_millis()).collect();
        assert_eq!(pauses, [25, 50, 100, 200, 300, 300]);
        assert_eq!(backoff.next(1.0).as_millis(), 240);
    }

    #[test]
    fn a_cut_off_last_call_does_not_hide_the_cause() {
        let refused = error(Fault::Exit(1), "refused");
        let timeout = |seconds| error(Fault::TimedOut(Duration::from_secs(seconds)), "");
        assert_eq!(most_telling(Some(refused.clone()), timeout(1)), refused);
        assert_eq!(most_telling(Some(timeout(9)), refused.clone()), refused);
        assert_eq!(most_telling(Some(timeout(9)), timeout(1)), timeout(9));
        assert_eq!(most_telling(None, timeout(1)), timeout(1));
    }

    #[test]
    fn retries_passing_faults_but_not_permanent_ones() {
        let step = Step::for_test();
        let mut wait = Wait::new(&step, Duration::from_secs(60), Duration::ZERO);
        let mut replies = vec![Ok(7), Err(error(Fault::Exit(1), "").into())];
        assert_eq!(wait.retry(|_| replies.pop().unwrap()), Ok(7));
        let missing = Halt::from(error(Fault::Missing, ""));
        let mut replies = vec![Ok(7), Err(missing.clone())];
        assert_eq!(wait.retry(|_| replies.pop().unwrap()), Err(missing));
    }

    #[test]
    fn a_slow_server_gets_longer_each_time() {
        let step = Step::for_test();
        let mut wait = Wait::new(&step, Duration::from_secs(600), Duration::ZERO);
        let limit = wait.retry(|call| match call.limit.as_secs() {
            ..40 => Err(error(Fault::TimedOut(call.limit), "").into()),
            enough => Ok(enough),
        });
        assert_eq!(limit, Ok(44));
    }
}
