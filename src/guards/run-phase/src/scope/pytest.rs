//! Asks pytest for its test ids. A plugin writes them to a file, so no other output is mistaken for
//! an id.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::time::Duration;

use ci_guards_core::{Fault, Halt, QueryError, Verdict, files, text};
use ci_guards_diagnose::Reason;
use ci_guards_process::{Attempt, Program};
use ci_guards_step::Call;
use serde::Deserialize;

use super::listing::unlisted;
use crate::item::Item;
use crate::launch::Launch;
use crate::need::Need;
use crate::placeholder::shell;
use crate::{plugin, verdict};

const NAME: &str = "pytest's collection";
const PLUGIN: &str = "ci_guards_list_tests";
/// These choose the Python environment, so the listing needs them too.
const MANAGERS: [&str; 9] =
    ["uv", "poetry", "pixi", "pdm", "hatch", "pipenv", "conda", "mamba", "micromamba"];

#[derive(Deserialize)]
struct Collected {
    tests: Vec<String>,
    /// Each with its reason.
    skipped_files: Vec<(String, String)>,
    /// The marks, by test.
    gpus: HashMap<String, Need>,
}

pub(crate) fn tests(
    arguments: &str,
    limit: Duration,
    launch: &Launch,
) -> Result<Vec<Item>, Verdict> {
    let (invocation, step) = (&launch.run.invocation, launch.step);
    let python_path = invocation.variable("PYTHONPATH");
    let failed = |error: QueryError| unlisted(&error.into());
    let folder = tempfile::tempdir()
        .map_err(|error| failed(files::unreadable(&std::env::temp_dir(), error)))?;
    let list = folder.path().join("tests.json");
    files::write(&folder.path().join(format!("{PLUGIN}.py")), include_str!("list_tests.py"))
        .map_err(failed)?;
    files::write(&folder.path().join(plugin::MARK.0), plugin::MARK.1).map_err(failed)?;
    let mut path = folder.path().as_os_str().to_owned();
    path.extend(
        python_path.into_iter().filter(|own| !own.is_empty()).flat_map(|own| [":".into(), own]),
    );

    let own: Vec<OsString> =
        shlex::split(arguments).into_iter().flatten().map(Into::into).collect();
    let (launcher, own) = match launcher_length(&own) {
        Some(length) => (own[..length].to_vec(), &own[length..]),
        None => (launcher_in(&invocation.words), &own[..]),
    };
    let pytest = Program::new(&launcher[0])
        .args(&launcher[1..])
        .args(["-p", PLUGIN, "--collect-only", "-q"])
        .args(own);
    step.waiting_for(NAME);
    let attempt = launch
        .prepare(pytest)
        .env("PYTHONPATH", path)
        .env("CI_GUARDS_TEST_LIST", &list)
        .attempt(b"", Call::within(step, limit))
        .map_err(|halt| unlisted(&halt))?;
    check_end(&attempt)?;

    let bytes =
        files::read(&list, 256).and_then(|found| found.or_missing(&list)).map_err(failed)?;
    let collected: Collected =
        serde_json::from_slice(&bytes).map_err(|error| failed(files::unreadable(&list, error)))?;
    let Collected { tests, skipped_files, mut gpus } = collected;
    if tests.is_empty() && skipped_files.is_empty() {
        let message = format!("pytest collects no test for `{arguments}`");
        return Err(verdict::no_tests(message));
    }
    let (files, reasons): (Vec<_>, Vec<_>) = skipped_files.into_iter().unzip();
    let mut items = Item::list(tests.into_iter().chain(files).map(Into::into).collect());
    for (item, reason) in items.iter_mut().rev().zip(reasons.into_iter().rev()) {
        item.skips_for = Some(reason);
    }
    items.iter_mut().for_each(|item| item.need = gpus.remove(&*item.text.to_string_lossy()));
    Ok(items)
}

fn check_end(attempt: &Attempt) -> Result<(), Verdict> {
    // Exit code 5 means that no test was collected.
    let Some(fault) = attempt.fault.as_ref().filter(|fault| **fault != Fault::Exit(5)) else {
        return Ok(());
    };
    let output = format!("{}\n{}", String::from_utf8_lossy(&attempt.stdout), attempt.stderr);
    let errors = ["= ERRORS =", "ERROR collecting", "while loading conftest", "during collection"];
    let Some(at) = errors
        .iter()
        .find_map(|sign| output.find(sign))
        .filter(|_| matches!(fault, Fault::Exit(1..=4)))
    else {
        let last_lines = &output[output.rmatch_indices('\n').nth(15).map_or(0, |(at, _)| at)..];
        return Err(unlisted(&Halt::Query(QueryError::new(NAME, fault.clone(), last_lines))));
    };
    let traceback = &output[output[..at].rfind('\n').map_or(0, |line| line + 1)..];
    let verdict =
        verdict::failed(Reason::CollectionError, "tests did not load, so none was started");
    Err(verdict.quote("pytest's output", &text::excerpt(traceback.trim_end(), 8000)))
}

fn base_name(word: &OsStr) -> &str {
    Path::new(word).file_name().and_then(OsStr::to_str).unwrap_or_default()
}

fn is_pytest(word: &OsStr) -> bool {
    ["pytest", "py.test", "pytest-3"].contains(&base_name(word))
}

pub(crate) fn is_python(word: &OsStr) -> bool {
    let version = base_name(word).strip_prefix("python");
    version.is_some_and(|version| version.chars().all(|c| c.is_ascii_digit() || ".t".contains(c)))
}

/// How many words start pytest, if `words` begin with `pytest` or `python [FLAG…] -m pytest`.
pub(crate) fn launcher_length(words: &[OsString]) -> Option<usize> {
    match words.iter().position(|word| is_pytest(word))? {
        0 => Some(1),
        at => {
            let is_flag = |index: usize| {
                words[index].as_encoded_bytes().starts_with(b"-")
                    || ["-W", "-X"].iter().any(|flag| words[index - 1] == *flag)
            };
            (is_python(&words[0]) && words[at - 1] == "-m" && (1..at).all(is_flag))
                .then_some(at + 1)
        }
    }
}

/// The pytest that the phase's command runs, without what starts ranks or measures coverage.
fn launcher_in(command: &[OsString]) -> Vec<OsString> {
    let simple = shell::simple_words(command);
    let loose = || {
        command
            .iter()
            .flat_map(|word| {
                word.to_string_lossy().split_whitespace().map(OsString::from).collect::<Vec<_>>()
            })
            .collect()
    };
    let words: Vec<OsString> = simple.clone().unwrap_or_else(loose);
    let is_literal =
        |word: &&OsString| simple.is_some() || !word.to_string_lossy().contains(['$', '"', '\'']);
    match words.iter().position(|word| is_pytest(word)) {
        Some(at) if simple.is_some() && MANAGERS.contains(&base_name(&words[0])) => {
            words[..=at].to_vec()
        }
        Some(at) if at > 0 && words[at - 1] == "-m" => {
            let python = words[..at].iter().rfind(|word| is_python(word)).filter(is_literal);
            vec![python.cloned().unwrap_or("python3".into()), "-m".into(), "pytest".into()]
        }
        at => vec![at.map(|at| &words[at]).filter(is_literal).cloned().unwrap_or("pytest".into())],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_with_the_pytest_that_the_command_runs() {
        let table = [
            ("venv/bin/pytest -v {}", "venv/bin/pytest"),
            ("mpirun -n 2 python3.11 -m coverage run -m pytest {}", "python3.11 -m pytest"),
            ("torchrun -m pytest {}", "python3 -m pytest"),
            ("uv run --frozen pytest {}", "uv run --frozen pytest"),
            ("bash -c 'python -m pytest {} | tee log'", "python -m pytest"),
            ("bash -c '$VENV/pytest {}'", "pytest"),
            ("./run-one {}", "pytest"),
        ];
        for (command, expected) in table {
            let words: Vec<_> =
                shlex::split(command).unwrap().into_iter().map(Into::into).collect();
            assert_eq!(launcher_in(&words).join(" ".as_ref()), *expected);
        }
    }
}
