//! Runs the create command, recovers from a core-quota error, and runs it again.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use ci_guards_ci::azure;
use ci_guards_core::{Halt, State};
use ci_guards_process::Program;
use ci_guards_process::supervise::{Exit, Limits, Stopped, Tree, Watcher};
use ci_guards_step::{Report, Step, Wait};

use crate::args::Create;
use crate::arm::{self, Arm};
use crate::errors::{self, Leaf};
use crate::ledger::Ledger;
use crate::policy::Policy;
use crate::recover::{Recovered, Recovery, not_curable};
use crate::{time, trigger};

const MOST_OUTPUT: usize = 16 << 20;
/// The most retries that do not follow a deletion.
const MOST_FREE_TRIES: usize = 3;

/// What a command printed, on each of its pipes.
#[derive(Default)]
struct Output(Mutex<[Vec<u8>; 2]>);

impl Watcher for Output {
    fn output(&self, pipe: usize, bytes: &[u8]) {
        let mut pipes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(kept) = pipes.get_mut(pipe).filter(|kept| kept.len() <= MOST_OUTPUT) {
            kept.extend(bytes);
        }
    }

    fn tick(&self, _: Duration, _: &Tree) {}

    fn ending(&self) {}
}

pub(crate) fn run(args: &Create, step: &Step) -> Result<Report, String> {
    step.reserve_stdout();
    if args.delete && args.scope.only_group.is_empty() && !args.scope.any_group {
        return Err(
            "--delete needs --only-group, or --any-group for the whole subscription".to_owned()
        );
    }
    let mut recovery = Recovery {
        args,
        step,
        arm: Arm::new(&args.scope)?,
        policy: Policy::new(&args.scope, time::start_of_run())?,
        ledger: Ledger::new(args.state_dir.as_deref()),
        turn: None,
        deleted: Vec::new(),
        under_way: None,
    };
    let (mut errors, mut exit_code) = (Vec::new(), None);
    let report =
        match (until_created(&mut recovery, &mut errors, &mut exit_code), &recovery.under_way) {
            (Ok(report), _) => report,
            (Err(halt), None) => {
                Report::halted(&halt, "nothing was created, and no deletion is under way")
            }
            (Err(Halt::Query(error)), Some(id)) => Report::new(
                State::QueryFailed,
                "deletion-unconfirmed",
                format!("the deletion of {id} is unconfirmed: {error}"),
            )
            .quote("error output", &error.said)
            .advise_command(
                "it may still be under way. Check it with",
                format!("az resource show --ids {}", ci_guards_core::text::shell_word(id)),
            ),
            (Err(halt), Some(id)) => {
                Report::halted(&halt, &format!("the deletion of {id} is under way"))
            }
        };
    errors.dedup_by(|a, b| a.code == b.code);
    let shown: Vec<_> =
        errors.iter().take(5).map(|Leaf { code, message }| format!("{code}: {message}")).collect();
    Ok(report
        .quote("the command's error", &shown.join("\n"))
        .output("deleted", recovery.deleted.join("\n"))
        .field("deleted", recovery.deleted)
        .field("exit_code", exit_code)
        .field("under_way", recovery.under_way))
}

/// A command's exit code, unless it was killed, and its output.
fn run_once(program: Program, step: &Step) -> Result<(Option<i32>, [Vec<u8>; 2]), Halt> {
    let (output, mut limits) = (Output::default(), Limits::default());
    limits.allow_daemons = true;
    let [_, proxy_password] = azure::proxy_login_variables();
    let is_ours_alone = |name: &str| [arm::CONNECTION, proxy_password].contains(&name);
    let ended = program.without_env(is_ours_alone).supervise(step, limits, &output)?;
    match (ended.stopped, ended.exit) {
        (Some(Stopped::Cancelled(signal)), _) => Err(signal.into()),
        (_, Some(Exit::Code(code))) => {
            Ok((Some(code), output.0.into_inner().unwrap_or_else(PoisonError::into_inner)))
        }
        // One that was killed may not have printed all its errors.
        _ => Ok((None, Default::default())),
    }
}

/// `errors` and `exit_code` are kept as those of the latest try.
fn until_created(
    recovery: &mut Recovery,
    errors: &mut Vec<Leaf>,
    exit_code: &mut Option<i32>,
) -> Result<Report, Halt> {
    let (args, step, mut free_tries) = (recovery.args, recovery.step, 0);
    loop {
        let (code, output) = run_once(Program::new(&args.words[0]).args(&args.words[1..]), step)?;
        *exit_code = code;
        if code == Some(0) {
            let deletions = ci_guards_core::text::count(recovery.deleted.len(), "deletion");
            return Ok(Report::new(
                State::Ok,
                "created",
                format!("the command succeeded, after {deletions}"),
            ));
        }
        if output.iter().any(|pipe| pipe.len() > MOST_OUTPUT) {
            return Ok(Report::new(
                State::Failed,
                "command-failed",
                "the command failed, and its output is too large to search for quota errors",
            ));
        }
        *errors = output.iter().flat_map(|pipe| errors::leaves(pipe)).collect();
        let claims = match trigger::claims(errors, &args.scope) {
            Ok(claims) => claims,
            Err(why) if why.reason == "provisioning-timeout" => {
                return with_provisioning_state(not_curable(why), recovery, errors);
            }
            Err(why) => return Ok(not_curable(why)),
        };
        match recovery.recover(&claims)? {
            Recovered::Stop(report) => return Ok(*report),
            Recovered::Deleted => step.say("the deletion is confirmed"),
            Recovered::TryAgain(why) if free_tries == MOST_FREE_TRIES => {
                return Ok(Report::new(
                    State::QueryFailed,
                    "quota-unconfirmed",
                    format!("the command keeps hitting a quota, but {why}"),
                ));
            }
            Recovered::TryAgain(why) => {
                free_tries += 1;
                step.say(&format!("{why}, so the command runs again before anything is deleted"));
            }
        }
        step.waiting_for("Azure to settle");
        step.sleep(args.pause)?;
        if let Some(script) = &args.cleanup
            && run_once(Program::script(script), step)?.0 != Some(0)
        {
            return Ok(Report::new(
                State::Failed,
                "cleanup-failed",
                "--cleanup failed, so the command was not run again",
            ));
        }
    }
}

fn with_provisioning_state(
    report: Report,
    recovery: &Recovery,
    errors: &[Leaf],
) -> Result<Report, Halt> {
    let report = report
        .advise("the VM may still come up: wait for it with wait-ssh, and do not create it again");
    let name = errors
        .iter()
        .find_map(|leaf| leaf.message.split_once("for VM '")?.1.split('\'').next())
        .unwrap_or("");
    let wait = Wait::new(
        recovery.step,
        recovery.args.scope.timeout.min(Duration::from_secs(60)),
        Duration::from_secs(5),
    );
    let machines = match recovery.arm.machines(&wait) {
        Err(Halt::Query(error)) => {
            recovery.step.degrade("the VM's provisioning state", &error, "leaving it out");
            Vec::new()
        }
        machines => machines?,
    };
    let named: Vec<_> =
        machines.iter().filter(|machine| machine.name.eq_ignore_ascii_case(name)).collect();
    let lines = named.iter().map(|machine| {
        format!(
            "{}: {}",
            machine.id,
            machine.properties.provisioning_state.as_deref().unwrap_or("not known")
        )
    });
    let state =
        if let [only] = named[..] { only.properties.provisioning_state.clone() } else { None };
    Ok(report
        .quote("provisioning state", &lines.collect::<Vec<_>>().join("\n"))
        .field("provisioning_state", state))
}
