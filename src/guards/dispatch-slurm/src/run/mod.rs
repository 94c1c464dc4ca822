//! `run` and `hold`: describe the job, set its folder up, follow it, leave, and report.

mod actions;
mod all_nodes;
mod description;
mod end;
pub(crate) mod folder;
mod hold;
mod input;
mod placement;
mod submission;
mod transfer;
mod work;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ci_guards_core::{Answer, Halt, State, Verdict, files};
use ci_guards_host::{Here, Host};
use ci_guards_slurm::{Access, Owner, Tag};
use ci_guards_step::{Call, Report, Step};

use self::description::{Description, Sources};
use self::folder::Folder;
use self::input::Input;
use self::transfer::Transfer;
use self::work::Work;
use crate::args::{JobArgs, RunArgs};
use crate::cluster::{Connection, as_usage};
use crate::log::Relay;
use crate::machine;
use crate::policy::JobKind;
use crate::sbatch::script::{self, Script};
use crate::sbatch::{environment, flags};
use crate::{drive, report};

/// Slurm's own limit is 4 MiB by default.
const MOST_SCRIPT_MIB: u64 = 64;

pub(crate) fn run(
    kind: JobKind,
    job: &JobArgs,
    run: &RunArgs,
    access: &Access,
    timeout: Duration,
    step: &Step,
) -> Result<Report, Halt> {
    step.reserve_stdout();
    if kind == JobKind::Hold && access.login().is_some() {
        return Err(Halt::Usage(
            "hold runs its command here, which needs Slurm on this machine: use run with --login"
                .to_owned(),
        ));
    }
    environment::check_names(&job.export).map_err(Halt::Usage)?;
    let call = || Call::within(step, timeout.max(Duration::from_secs(1)));
    let mut transfer = Transfer::plan(&run.send, &run.fetch, call())?;
    let inputs = Vec::from_iter(run.script.iter().chain(&run.send).cloned());
    let log = job.watch.log.clone();
    call().in_thread("--log", move || refuse_input_as_log(log.as_deref(), &inputs))??;
    let script = run.script.as_deref().map(|path| read_script(path, call())).transpose()?;

    let connection = Connection::open(access, timeout, step)?;
    let cluster = &connection.cluster(timeout, step);
    cluster.slurm.check_one_cluster("SBATCH_CLUSTERS")?;
    let mut description = Description::new(Sources {
        kind,
        job,
        run,
        script,
        variables: cluster.slurm.variables(),
        timeout,
    })
    .map_err(Halt::Usage)?;
    let sbatch_export = flags::value(&description.flags, "export")
        .or(cluster.slurm.variables().get("SBATCH_EXPORT").map(String::as_str))
        .or(flags::value(&description.directives, "export"));
    let widened = sbatch_export.and_then(|list| environment::widened(list, &job.export));
    description.flags.extend(widened.map(|list| flags::Flag::new("export", Some(&list))));
    let (words, folder) = (all_nodes::words_of(&description), all_nodes::folder_of(&description));
    let ask = move || all_nodes::is_asked_for(&words, folder.as_ref());
    match call().in_thread("run-phase's settings", ask)? {
        // First, so that the user's own flag overrides it.
        Ok(true) => description.directives.insert(0, flags::Flag::new("no-kill", None)),
        Ok(false) => {}
        Err(problem) => step
            .warn(&format!("{problem}; if the phase has all-nodes, give --sbatch-arg=--no-kill")),
    }
    description.warnings.extend(environment::unset(&job.export));
    if access.login().is_none() {
        let named = [&job.export[..], &description.named_to_sbatch].concat();
        description.warnings.extend(environment::copies_withheld(&named));
    }
    description.warnings.iter().for_each(|warning| step.warn(warning));
    description.cluster.iter().for_each(|name| cluster.slurm.use_cluster(name));
    if kind == JobKind::Run && description.script.is_none() {
        warn_of_directives(&description.words, call());
    }
    let input = match kind {
        _ if run.stdin => Input::consume(Call::within(step, job.watch.queue_timeout))?,
        JobKind::Run if !description.has_own_input => Input::peek(step, timeout)?,
        _ => Input::default(),
    };
    let relay =
        Relay::new(cluster, job.watch.log.as_deref()).map_err(|halt| as_usage("--log", halt))?;

    let id = format!("{:012x}", fastrand::u64(..1 << 48));
    let mut folder = Folder::create(cluster, job.shared_dir.as_deref(), &id)?;
    let filled =
        folder.fill(cluster, &description, &Tag::new(id.clone(), Owner::if_in_ci(), None), &input);
    if let Err(halt) = filled.and_then(|()| transfer.send(cluster, &folder)) {
        step.clean_up(|| {
            folder.remove(&cluster.until(std::time::Instant::now() + Duration::from_secs(2)))
        });
        return Err(halt);
    }

    let mut state = machine::State::new(description.policy.clone(), &id);
    let mut work = Work {
        job: &description,
        folder: &folder,
        attempts: Vec::new(),
        relay,
        held_output: String::new(),
        transfer,
        outcome: None,
        stopping_since: None,
    };
    let verdict = drive::until_over(cluster, &mut work, &mut state);
    if let Ok(verdict) = &verdict {
        work.outcome = Some(verdict.state);
    }
    let remains = end::dispatch(cluster, &mut work, &state);
    let verdict = verdict.and_then(|verdict| with_input(verdict, &input, &state, timeout, step));
    Ok(report::of_dispatch(verdict, &remains, &state, cluster))
}

/// `--log` empties its file.
fn refuse_input_as_log(log: Option<&Path>, inputs: &[PathBuf]) -> Result<(), Halt> {
    let Some(Ok(Answer::Found(log))) = log.map(files::real_path) else { return Ok(()) };
    match inputs.iter().find(|input| files::real_path(input) == Ok(Answer::Found(log.clone()))) {
        Some(input) => Err(Halt::Usage(format!(
            "--log would overwrite {}, which the job needs",
            input.display()
        ))),
        None => Ok(()),
    }
}

fn read_script(path: &Path, call: Call) -> Result<Script, Halt> {
    let bytes =
        Here.read_whole(path, MOST_SCRIPT_MIB, call).and_then(|bytes| Ok(bytes.or_missing(path)?));
    let bytes = bytes.map_err(|halt| as_usage("--script", halt))?;
    Script::parse(&bytes)
        .map_err(|problem| Halt::Usage(format!("--script {}: {problem}", path.display())))
}

/// Looks at the command's first words, and at the files that they name.
fn warn_of_directives(words: &[OsString], call: Call) {
    let texts: Vec<_> = words.iter().map(|word| word.to_string_lossy()).collect();
    let named = texts
        .iter()
        .flat_map(|text| text.split_whitespace())
        .take(16)
        .take_while(|word| *word != "sbatch");
    // Most words are no file, and a file that cannot be read fails in the job.
    let files = named.filter_map(|word| match Here.read(&PathBuf::from(word), 0, 1 << 16, call) {
        Ok(Answer::Found(start)) => {
            Some((word, String::from_utf8_lossy(&start.bytes).into_owned()))
        }
        Ok(Answer::Empty) | Err(_) => None,
    });
    let mut all = texts.iter().map(|text| ("the command", text.to_string())).chain(files);
    if let Some((name, _)) = all.find(|(_, text)| script::directives(text).next().is_some()) {
        call.step.warn(&format!(
            "{name} has #SBATCH lines, which count only in a file that is given with --script"
        ));
    }
}

/// A command that got only the start of its input has not done its work.
fn with_input(
    verdict: Verdict,
    input: &Input,
    state: &machine::State,
    timeout: Duration,
    step: &Step,
) -> Result<Verdict, Halt> {
    let end = state.last_job().and_then(|job| job.records.end());
    if !verdict.state.reassures() || !end.is_some_and(|end| end.used_up_input) {
        return Ok(verdict);
    }
    let incomplete = |message| Verdict::new(State::QueryFailed, "stdin-incomplete", message);
    let shortfall = input.shortfall(step, timeout)?;
    step.done_waiting();
    Ok(shortfall.map_or(verdict, incomplete))
}
