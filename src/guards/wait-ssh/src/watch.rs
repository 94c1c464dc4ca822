//! Decides, from one login after another, whether a host is ready. It does no I/O.

use std::time::{Duration, Instant};

use ci_guards_core::{Answer, QueryError, State};
use ci_guards_ssh::{Outcome, Reading, Stage, Trouble};

use crate::Args;
use crate::probe::{Probe, Reply};

/// sshd charges a second for a connection that tries no login, and nothing if TCP is refused.
const PAUSE_BEFORE_SSHD: Duration = Duration::from_millis(400);
const PAUSE: Duration = Duration::from_millis(1100);
/// A host that goes down may end its reboot script with SIGHUP, SIGKILL or SIGTERM.
const REBOOT_STATUSES: [i32; 4] = [0, 129, 137, 143];

/// Why a host is not ready.
#[derive(Debug, Clone)]
pub(crate) struct Miss {
    pub(crate) state: State,
    pub(crate) reason: &'static str,
    pub(crate) stage: Stage,
    pub(crate) said: String,
    /// Its wait was cut short, because another host is not ready.
    pub(crate) was_given_up: bool,
}

impl Miss {
    fn new(state: State, reason: &'static str, stage: Stage, said: impl Into<String>) -> Self {
        Self { state, reason, stage, said: said.into(), was_given_up: false }
    }

    fn silent(stage: Stage, said: impl Into<String>) -> Self {
        Self::new(State::QueryFailed, "unreachable", stage, said)
    }

    fn unfit(reason: &'static str, said: impl Into<String>) -> Self {
        Self::new(State::Failed, reason, Stage::Check, said)
    }

    fn unanswered(stage: Stage, error: &QueryError) -> Self {
        Self::new(State::QueryFailed, error.fault.reason(), stage, error.in_full())
    }
}

impl From<QueryError> for Miss {
    fn from(error: QueryError) -> Self {
        Self::unanswered(Stage::Check, &error)
    }
}

/// What follows a login.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Next {
    Ready,
    /// The host has passed a step, and the next one needs a login of its own.
    Advance,
    Retry(Duration),
    /// Waiting cannot help.
    Hopeless,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Phase {
    ReadBootId,
    Reboot,
    /// `--check` waits until the host has rebooted and shows its GPUs.
    Prerequisites,
    Check,
}

pub(crate) struct Watch<'a> {
    args: &'a Args,
    phase: Phase,
    old_boot: Option<String>,
    /// Since when every probe has passed, and with which boot id.
    up_since: Option<(Instant, Answer<String>)>,
    /// The most telling reason so far why the host is not ready.
    pub(crate) miss: Miss,
    /// `--stable` had no boot id to compare.
    pub(crate) lacks_boot_id: bool,
}

/// Whether to keep an earlier error: a lock-out hides a refused key, and the deadline cuts the last try short.
fn hides(latest: Stage, furthest: Stage, is_over: bool) -> bool {
    latest == Stage::Handshake && furthest == Stage::Login || is_over && furthest > latest
}

impl<'a> Watch<'a> {
    pub(crate) fn new(args: &'a Args) -> Self {
        let phase = match (&args.reboot, args.gpus) {
            (Some(_), _) => Phase::ReadBootId,
            (None, Some(_)) => Phase::Prerequisites,
            (None, None) => Phase::Check,
        };
        let miss = Miss::silent(Stage::Local, "the time ran out before it was tried");
        Self { args, phase, old_boot: None, up_since: None, miss, lacks_boot_id: false }
    }

    /// What the next login asks.
    pub(crate) fn probe(&self) -> Probe<'a> {
        let args = self.args;
        // Reading it costs the host a process, so it is read only to be compared.
        let compares_boots = args.reboot.is_some() || !args.stable.is_zero();
        let boot_id_file = compares_boots.then_some(args.boot_id_file.as_str());
        match self.phase {
            Phase::ReadBootId => Probe { boot_id_file, ..Probe::default() },
            Phase::Reboot => {
                Probe { user_script: args.reboot.as_deref(), is_reboot: true, ..Probe::default() }
            }
            Phase::Prerequisites | Phase::Check => Probe {
                boot_id_file,
                counts_gpus: args.gpus.is_some(),
                user_script: args.check.as_deref().filter(|_| self.phase == Phase::Check),
                is_reboot: false,
            },
        }
    }

    /// The boot that its reboot is to end, if that is the next step.
    pub(crate) fn boot_to_end(&self) -> Option<&str> {
        self.old_boot.as_deref().filter(|_| self.phase == Phase::Reboot)
    }

    /// Goes on to wait for a new boot id.
    pub(crate) fn rebooting(&mut self) -> Next {
        self.advance(Phase::Prerequisites, "it has not answered since its reboot")
    }

    /// Takes in a login. `is_over` says that the deadline may have cut it short.
    pub(crate) fn observe(
        &mut self,
        login: Result<Outcome, QueryError>,
        now: Instant,
        is_over: bool,
    ) -> Next {
        let up_since = self.up_since.take();
        let judged = match login {
            Ok(Outcome::Whole { status, output }) => {
                self.judge(&Reply::parse(status, &output), up_since, now)
            }
            // The script may have begun, so it is never sent again.
            Ok(Outcome::Lost { .. }) if self.phase == Phase::Reboot => Ok(self.rebooting()),
            Ok(Outcome::Lost { error, .. }) => Err(Miss::silent(Stage::Login, error.in_full())),
            Ok(Outcome::NotRun { trouble: Trouble { stage, reading }, error }) => match reading {
                Reading::Fatal(reason) => {
                    Ok(self.hopeless(Miss::new(State::Failed, reason, stage, error.said)))
                }
                Reading::KeyRefused => {
                    Err(Miss::new(State::Failed, "key-refused", stage, error.said))
                }
                Reading::Wait | Reading::Booting => Err(Miss::silent(stage, error.in_full())),
            },
            Err(error) => Ok(self.hopeless(Miss::unanswered(Stage::Local, &error))),
        };
        judged.unwrap_or_else(|miss| {
            let pause = if miss.stage < Stage::Handshake { PAUSE_BEFORE_SSHD } else { PAUSE };
            if !hides(miss.stage, self.miss.stage, is_over) {
                self.miss = miss;
            }
            Next::Retry(pause)
        })
    }

    /// An error means that the host is not ready yet, and may be later.
    fn judge(
        &mut self,
        reply: &Reply,
        up_since: Option<(Instant, Answer<String>)>,
        now: Instant,
    ) -> Result<Next, Miss> {
        let args = self.args;
        let boot = match self.probe().boot_id_file {
            Some(_) => reply.boot_id()?,
            None => Answer::Empty,
        };
        match (self.phase, &boot) {
            (Phase::ReadBootId, Answer::Empty) => {
                let said = format!("it has no {}", args.boot_id_file);
                return Ok(self.hopeless(Miss::unfit("no-boot-id", said)));
            }
            (Phase::ReadBootId, Answer::Found(id)) => {
                self.old_boot = Some(id.clone());
                return Ok(self.advance(
                    Phase::Reboot,
                    "it was not rebooted: reboots wait until every host has answered",
                ));
            }
            (Phase::Reboot, _) if REBOOT_STATUSES.contains(&reply.status) => {
                return Ok(self.rebooting());
            }
            (Phase::Reboot, _) => {
                return Ok(self.hopeless(Miss::unfit("reboot-failed", reply.own_end())));
            }
            (Phase::Prerequisites | Phase::Check, _) => {}
        }

        self.require_new_boot(&boot)?;
        self.require_gpus(reply)?;
        if self.phase == Phase::Prerequisites && args.check.is_some() {
            return Ok(self.advance(Phase::Check, "the time ran out before its check"));
        }
        if reply.status != 0 {
            return Err(Miss::unfit("check-failed", reply.own_end()));
        }
        self.lacks_boot_id = !args.stable.is_zero() && boot == Answer::Empty;
        let since = up_since.filter(|(_, same)| *same == boot).map_or(now, |(since, _)| since);
        self.up_since = Some((since, boot));
        match now.duration_since(since) >= args.stable {
            true => Ok(Next::Ready),
            false => Err(Miss::unfit("not-stable", "it has not stayed up for the --stable period")),
        }
    }

    fn require_new_boot(&self, boot: &Answer<String>) -> Result<(), Miss> {
        match (&self.old_boot, boot) {
            (Some(_), Answer::Empty) => Err(Miss::unfit("not-rebooted", "its boot id is gone")),
            (Some(old), Answer::Found(id)) if old == id => {
                Err(Miss::unfit("not-rebooted", "it answers with its old boot id"))
            }
            _ => Ok(()),
        }
    }

    fn require_gpus(&self, reply: &Reply) -> Result<(), Miss> {
        let Some(wanted) = self.args.gpus.filter(|wanted| *wanted > 0) else { return Ok(()) };
        let usable = reply.gpus(wanted as usize)?;
        if usable.count >= wanted as usize {
            return Ok(());
        }
        let said: Vec<_> = usable
            .limits
            .into_iter()
            .chain([format!("{} of {wanted} GPUs", usable.count)])
            .collect();
        Err(Miss::unfit("check-failed", said.join("\n")))
    }

    fn advance(&mut self, phase: Phase, meanwhile: &str) -> Next {
        (self.phase, self.miss) = (phase, Miss::silent(Stage::Local, meanwhile));
        Next::Advance
    }

    fn hopeless(&mut self, miss: Miss) -> Next {
        self.miss = miss;
        Next::Hopeless
    }
}

#[cfg(test)]
mod tests {
    use ci_guards_core::Fault;
    use clap::Parser;

    use super::*;

    /// Each login is a word, and takes a second. Returns `ready` or the reason, and after each login
    /// that ran the user's script a `!`.
    fn play(flags: &str, logins: &str) -> String {
        let args = Args::parse_from(format!("wait-ssh {flags}").split_whitespace());
        let (mut watch, start) = (Watch::new(&args), Instant::now());
        let (mut next, mut scripts) = (Next::Advance, String::new());
        for (second, word) in (0..).zip(logins.split(' ')) {
            assert!(matches!(next, Next::Advance | Next::Retry(_)), "{logins} ended before {word}");
            let error = QueryError::new("ssh", Fault::Exit(255), "");
            let failed = |stage, reading| Outcome::NotRun {
                trouble: Trouble { stage, reading },
                error: error.clone(),
            };
            let whole = |status, boot: (i32, &str), gpus: (i32, &str)| Outcome::Whole {
                status,
                output: Reply::output(&[("boot-id", boot.0, boot.1), ("gpus", gpus.0, gpus.1)]),
            };
            let (new, one_gpu) =
                ((0, "new"), (0, "nvidia 0 index,uuid,name\n0, a, A\n--files--\n/sys/bus:"));
            let outcome = match word {
                "down" => failed(Stage::Tcp, Reading::Wait),
                "dropped" => failed(Stage::Handshake, Reading::Wait),
                "refused" => failed(Stage::Login, Reading::KeyRefused),
                "impostor" => failed(Stage::Handshake, Reading::Fatal("host-key-changed")),
                "lost" => Outcome::Lost { output: Vec::new(), error: error.clone() },
                "fails" => whole(7, new, one_gpu),
                "signalled" => whole(143, new, one_gpu),
                "no-id" => whole(0, (0, ""), one_gpu),
                "closed-id" => whole(0, (1, "Permission denied"), one_gpu),
                "no-gpu" => whole(0, new, (0, "absent\n--files--\n/sys/bus:")),
                "no-driver" => whole(0, new, (0, "nvidia 9 uuid\nno driver\n--files--\n/sys/bus:")),
                id => whole(0, (0, id), one_gpu),
            };
            if watch.probe().user_script.is_some() && !matches!(outcome, Outcome::NotRun { .. }) {
                scripts.push('!');
            }
            next = watch.observe(Ok(outcome), start + Duration::from_secs(second), false);
        }
        let end = if next == Next::Hopeless { " at once" } else { "" };
        format!("{}{end}{scripts}", if next == Next::Ready { "ready" } else { watch.miss.reason })
    }

    #[test]
    fn only_a_host_that_passes_every_step_is_ready() {
        let table = [
            ("", "down refused new", "ready"),
            ("", "refused dropped", "key-refused"),
            ("", "refused down", "unreachable"),
            ("", "lost", "unreachable"),
            ("", "impostor", "host-key-changed at once"),
            ("--check=x", "fails", "check-failed!"),
            ("--gpus=1", "new", "ready"),
            ("--gpus=2", "new", "check-failed"),
            ("--gpus=1", "no-driver", "query-error"),
            ("--gpus=0", "no-driver", "ready"),
            ("--gpus=1 --check=x", "no-gpu new", "unreachable"),
            ("--gpus=1 --check=x", "no-gpu new new", "ready!"),
            ("--gpus=1 --check=x", "new no-gpu", "check-failed!"),
            ("--stable=2", "new new", "not-stable"),
            ("--stable=2", "new new new", "ready"),
            ("--stable=2", "old new new", "not-stable"),
            ("--stable=2", "new down new new", "not-stable"),
            ("--stable=1", "closed-id closed-id", "query-error"),
            ("--stable=1", "no-id no-id", "ready"),
            ("--reboot=x", "old down lost down old new", "ready!"),
            ("--reboot=x", "old signalled old", "not-rebooted!"),
            ("--reboot=x", "old old no-id", "not-rebooted!"),
            ("--reboot=x", "old old closed-id", "query-error!"),
            ("--reboot=x", "old fails", "reboot-failed at once!"),
            ("--reboot=x", "no-id", "no-boot-id at once"),
            ("--reboot=x", "closed-id", "query-error"),
            ("--reboot=x --check=y", "old lost old new new", "ready!!"),
        ];
        for (flags, logins, expected) in table {
            assert_eq!(play(flags, logins), expected, "{flags}: {logins}");
        }
    }

    #[test]
    fn only_a_lock_out_and_the_deadline_hide_how_far_a_host_got() {
        let table = [
            (Stage::Handshake, Stage::Login, [true, true]),
            (Stage::Tcp, Stage::Login, [false, true]),
            (Stage::Handshake, Stage::Check, [false, true]),
            (Stage::Check, Stage::Check, [false, false]),
            (Stage::Check, Stage::Tcp, [false, false]),
        ];
        for (latest, furthest, expected) in table {
            assert_eq!([false, true].map(|is_over| hides(latest, furthest, is_over)), expected);
        }
    }
}
