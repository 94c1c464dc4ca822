//! Waits for one host.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ci_guards_ssh::{Client, Outcome, Reading, Route, Stage, Trouble};
use ci_guards_step::text::{self, shell_word};
use ci_guards_step::{Call, Halt, State, Wait};

use crate::Args;
use crate::gate::{Gates, Login};

/// A connection that tries no login costs a second of sshd's patience, and a refused one nothing.
const PAUSES: [Duration; 2] = [Duration::from_millis(400), Duration::from_millis(1100)];
/// The reboot script began, and then the connection ended.
const CUT_OFF: &str = "cut-off";
const ONE_LOGIN: Duration = Duration::from_secs(30);
const COUNT_GPUS: &str = r#"if command -v nvidia-smi >/dev/null; then
  gpus=$(nvidia-smi -L) || { echo "$gpus"; exit 1; }
  gpus=$(echo "$gpus" | grep -c '^GPU ')
else
  gpus=$(cat /sys/class/kfd/kfd/topology/nodes/*/properties 2>/dev/null | grep -c '^simd_count [1-9]')
fi"#;

/// Why a host is not ready.
#[derive(Debug, Clone)]
pub(crate) struct Miss {
    pub(crate) state: State,
    pub(crate) reason: &'static str,
    pub(crate) stage: Stage,
    pub(crate) said: String,
    /// Its wait was cut short, because another host can never be ready.
    pub(crate) was_given_up: bool,
}

impl Miss {
    fn new(state: State, reason: &'static str, stage: Stage, said: impl Into<String>) -> Self {
        Self { state, reason, stage, said: said.into(), was_given_up: false }
    }

    fn silent(stage: Stage, said: impl Into<String>) -> Self {
        Self::new(State::QueryFailed, "unreachable", stage, said)
    }
}

pub(crate) struct Watch<'a> {
    pub(crate) args: &'a Args,
    pub(crate) client: &'a Client,
    pub(crate) host: &'a str,
    pub(crate) route: &'a Route,
    pub(crate) gates: &'a Gates,
    pub(crate) wait: &'a Wait<'a>,
    pub(crate) is_hopeless: &'a AtomicBool,
}

/// The first line of a probe's output, and the rest.
fn boot_and_words(output: &[u8]) -> (String, String) {
    let output = String::from_utf8_lossy(output);
    let (boot, words) = output.split_once('\n').unwrap_or((&output, ""));
    let lines: Vec<_> = words.lines().collect();
    (
        boot.trim().to_owned(),
        text::excerpt(&lines[lines.len().saturating_sub(10)..].join("\n"), 2000),
    )
}

/// A lock-out hides a refused key, and the deadline cuts the last try short. Otherwise the latest is true.
fn hides(latest: Stage, furthest: Stage, is_over: bool) -> bool {
    latest == Stage::Handshake && furthest == Stage::Login || is_over && furthest > latest
}

impl Watch<'_> {
    pub(crate) fn until_ready(&self) -> Result<(), Miss> {
        // Reading it costs the host two processes, so it is read only to be compared.
        let boot_id = match self.args.reboot.is_none() && self.args.stable.is_zero() {
            true => "echo\n".to_owned(),
            false => {
                format!("echo \"$(cat {} 2>/dev/null)\"\n", shell_word(&self.args.boot_id_file))
            }
        };
        let old_boot =
            self.args.reboot.as_ref().map(|script| self.reboot(&boot_id, script)).transpose()?;

        let gpus = self.args.gpus.iter().map(|n| {
            format!(
                "{COUNT_GPUS}\n[ \"$gpus\" -ge {n} ] || {{ echo \"$gpus of {n} GPUs\"; exit 1; }}\n"
            )
        });
        let check = self
            .args
            .check
            .iter()
            .map(|script| format!("sh -c {}\n", shell_word(&script.replace("\r\n", "\n"))));
        let script: String = [boot_id].into_iter().chain(gpus).chain(check).collect();
        let mut up_since = None::<(Instant, String)>;
        self.poll(&script, false, |answer| {
            let Some((status, output)) = answer else { return Err(up_since.take().and(None)) };
            let (boot, words) = boot_and_words(output);
            let earlier = up_since.take().filter(|(_, same)| *same == boot);
            if old_boot.as_ref().is_some_and(|old| *old == boot || boot.is_empty()) {
                return Err(Some(Miss::new(
                    State::Failed,
                    "not-rebooted",
                    Stage::Check,
                    "it answers with its old boot id",
                )));
            }
            if status != 0 {
                return Err(Some(Miss::new(
                    State::Failed,
                    "check-failed",
                    Stage::Check,
                    format!("{words}\nexit {status}").trim(),
                )));
            }
            match up_since.insert(earlier.unwrap_or((Instant::now(), boot))).0.elapsed()
                >= self.args.stable
            {
                true => Ok(()),
                false => Err(Some(Miss::new(
                    State::Failed,
                    "not-stable",
                    Stage::Check,
                    "it has not stayed up for --stable",
                ))),
            }
        })
    }

    /// Returns the boot id from before. The script is sent again only if it never began.
    fn reboot(&self, boot_id: &str, script: &str) -> Result<String, Miss> {
        let old = self.poll(boot_id, false, |answer| {
            answer.map(|(_, output)| boot_and_words(output).0).ok_or(None)
        })?;
        if old.is_empty() {
            return Err(self.fatal(Miss::new(
                State::Failed,
                "no-boot-id",
                Stage::Check,
                format!("it has no {}", self.args.boot_id_file),
            )));
        }
        let script = format!("echo; sh -c {}", shell_word(&script.replace("\r\n", "\n")));
        // Going down, the host ends the connection or signals the script.
        let failure = self.poll(&script, true, |answer| match answer {
            Some((status, output)) if ![0, 129, 137, 143].contains(&status) => {
                Ok(Some(format!("{}\nexit {status}", boot_and_words(output).1)))
            }
            Some(_) => Ok(None),
            None => Err(None),
        });
        match failure {
            Ok(Some(words)) => Err(self.fatal(Miss::new(
                State::Failed,
                "reboot-failed",
                Stage::Check,
                words.trim(),
            ))),
            Ok(None) => Ok(old),
            Err(miss) if miss.reason == CUT_OFF => Ok(old),
            Err(miss) => Err(miss),
        }
    }

    fn fatal(&self, miss: Miss) -> Miss {
        self.is_hopeless.store(true, Relaxed);
        miss
    }

    /// Runs `script` until `judge` accepts its status and output. `judge` gets `None` for no answer.
    fn poll<T>(
        &self,
        script: &str,
        is_reboot: bool,
        mut judge: impl FnMut(Option<(i32, &[u8])>) -> Result<T, Option<Miss>>,
    ) -> Result<T, Miss> {
        let step = self.wait.step();
        let (mut furthest, mut has_tried) = (Miss::silent(Stage::Local, "it got no turn"), false);
        loop {
            if self.is_hopeless.load(Relaxed) || step.checkpoint().is_err() {
                return Err(Miss { was_given_up: true, ..furthest });
            }
            if self.wait.is_over() && has_tried || self.wait.is_spent() {
                return Err(furthest);
            }
            if !self.gates.enter(self.route) {
                continue;
            }
            has_tried = true;
            let may_take_long = is_reboot || self.args.check.is_some();
            let limit = (self.wait.left() + Duration::from_secs(1)).min(if may_take_long {
                self.args.timeout + ONE_LOGIN
            } else {
                ONE_LOGIN
            });
            let outcome = self.client.run(
                self.host,
                script,
                Call::within(step, limit).unless(self.is_hopeless),
            );
            self.gates.leave(
                self.route,
                &match &outcome {
                    Ok(Outcome::Whole { .. }) => Login::Worked,
                    Ok(Outcome::NotRun { trouble, .. }) if trouble.stage == Stage::Login => {
                        Login::Refused
                    }
                    _ => Login::NotReached,
                },
            );

            let miss = match outcome {
                Ok(Outcome::Whole { status, output }) => match judge(Some((status, &output))) {
                    Ok(done) => return Ok(done),
                    Err(miss) => miss.unwrap_or_else(|| furthest.clone()),
                },
                Ok(Outcome::Lost { error, .. }) if is_reboot => {
                    return Err(Miss { reason: CUT_OFF, ..Miss::silent(Stage::Check, error.said) });
                }
                Ok(Outcome::Lost { error, .. }) => Miss::silent(Stage::Login, error.in_full()),
                Ok(Outcome::NotRun { trouble: Trouble { stage, reading }, error }) => match reading
                {
                    Reading::Fatal(reason) => {
                        return Err(self.fatal(Miss::new(
                            State::Failed,
                            reason,
                            stage,
                            error.said,
                        )));
                    }
                    Reading::KeyRefused => {
                        Miss::new(State::Failed, "key-refused", stage, error.said)
                    }
                    Reading::Wait | Reading::Booting => Miss::silent(stage, error.in_full()),
                },
                Err(Halt::Query(error)) => {
                    let (reason, said) = (error.fault.reason(), error.in_full());
                    return Err(self.fatal(Miss::new(
                        State::QueryFailed,
                        reason,
                        Stage::Local,
                        said,
                    )));
                }
                Err(Halt::Signal(_)) => continue,
            };
            if miss.stage != Stage::Check {
                drop(judge(None));
            }
            let pause = PAUSES[usize::from(miss.stage >= Stage::Handshake)];
            if !hides(miss.stage, furthest.stage, self.wait.is_over()) {
                if (miss.stage, miss.reason) != (furthest.stage, furthest.reason) {
                    step.say(&format!(
                        "{}: {}: {}",
                        self.host,
                        miss.stage.name(),
                        miss.said.lines().last().unwrap_or("")
                    ));
                }
                furthest = miss;
            }
            // The next round sees a signal.
            let _ = step.sleep(pause.min(self.wait.left()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
