//! What the audit knows about programs: which ask a question, run tests, or remove things.

use crate::shell::{Command, Simple, Site, Word, is_launcher};

pub(super) const SLURM: [&str; 8] =
    ["squeue", "sacct", "sinfo", "scontrol", "sstat", "sacctmgr", "sprio", "spur"];
const OTHERS: [&str; 28] = [
    "kubectl",
    "oc",
    "helm",
    "docker",
    "podman",
    "crictl",
    "nerdctl",
    "skopeo",
    "crane",
    "gh",
    "glab",
    "az",
    "aws",
    "gcloud",
    "gsutil",
    "openstack",
    "terraform",
    "curl",
    "wget",
    "ssh",
    "git",
    "nvidia-smi",
    "rocm-smi",
    "amd-smi",
    "qstat",
    "bjobs",
    "pbsnodes",
    "flux",
];
/// git's other commands, such as `config` and `describe`, say "none" by failing.
const GIT_QUERIES: &str = "show grep diff diff-tree diff-index log rev-list ls-remote ls-files \
    ls-tree status branch tag for-each-ref";

pub(super) const GPU_TOOLS: [&str; 6] =
    ["nvidia-smi", "rocm-smi", "amd-smi", "rocminfo", "xpu-smi", "hl-smi"];
pub(super) const GATE_TIER_CHANGES: &str = "`gate-tier changes`";
const TEST_RUNNERS: [&str; 9] =
    ["pytest", "py.test", "ctest", "tox", "nox", "run-phase", "jest", "vitest", "bats"];
/// These run tests when `test` follows.
const BUILD_TOOLS: [&str; 14] = [
    "cargo", "go", "npm", "yarn", "pnpm", "bazel", "mvn", "gradle", "gradlew", "dotnet", "meson",
    "make", "ninja", "hatch",
];
/// These check code, and say by their status what they found.
const LINTERS: &str = "clang-tidy run-clang-tidy run-clang-tidy.py cppcheck cpplint flake8 pylint \
    mypy pyright shellcheck codespell yamllint pre-commit compute-sanitizer valgrind";
/// These do so when they are asked to check.
const FORMATTERS: &str = "clang-format black isort ruff yapf cmake-format";
/// These cannot fail for want of an answer, or say "none" by failing.
const PLAIN_TOOLS: &str = "awk sed grep egrep rg cut tr head tail sort uniq wc xargs jq yq seq \
    expr bc basename dirname realpath readlink pwd cd id whoami uname hostname nproc getconf \
    mktemp stat du df free file ps pgrep pidof lsof fuser ss netstat jobs command which type read \
    set env printenv yes git diff cmp comm";
/// Like the launchers, these run the command that is among their arguments. `$` is a program in a variable.
const WRAPPERS: &str = "uv uvx poetry pipenv conda mamba micromamba pixi npx coverage xvfb-run \
    bash sh ssh $";
/// With one of these, a test runner runs no test.
const NO_RUN: &str = "--version --help --collect-only --co -N --list --no-run install add stop \
    cleanup";

pub(super) fn has_any(text: &str, parts: &[&str]) -> bool {
    parts.iter().any(|part| text.contains(part))
}

/// Whether `script` has one of these as a whole word.
pub(super) fn mentions(script: &str, words: &[&str]) -> bool {
    let is_inner = |c: char| c.is_alphanumeric() || "-_".contains(c);
    words.iter().filter(|word| script.contains(**word)).any(|word| {
        let is_whole = |at: usize| {
            !script[..at].ends_with(is_inner) && !script[at + word.len()..].starts_with(is_inner)
        };
        script.match_indices(word).any(|(at, _)| is_whole(at))
    })
}

pub(super) fn mentions_query(script: &str) -> bool {
    mentions(script, &SLURM) || mentions(script, &OTHERS)
}

pub(super) fn mentions_tests(script: &str) -> bool {
    let names = ["test_", "test-", "_test", "-test", "test.", "tests.", "$test", "TEST", "bench"];
    let others =
        ["mpirun", "mpiexec", "torchrun", "unittest", "nextest", "make check", "ninja check"];
    mentions(script, &TEST_RUNNERS)
        || has_any(script, &names)
        || has_any(script, &others)
        || mentions(script, &["test", "tests"]) && mentions(script, &BUILD_TOOLS)
        || LINTERS.split(' ').chain(FORMATTERS.split(' ')).any(|name| script.contains(name))
}

/// The program that the site asks, itself or through a function that only sets variables and then asks.
pub(super) fn query_at(site: &Site) -> Option<&'static str> {
    query_of(site.command).or_else(|| query_of(site.function_body()?.only_work()?.first_simple()?))
}

/// Any other program whose output the script goes on to read.
pub(super) fn tool_at<'s>(site: &'s Site) -> Option<&'s str> {
    let command = site.command;
    let name =
        site.text_of(&command.unwrapped().first()?.span).trim_matches('"').rsplit('/').next()?;
    let is_read = site.starts_substitution.is_some()
        || command.output.is_some()
        || !site.piped_into().is_empty();
    // What lists the working folder does not fail, and `ls` of a pattern fails to say "none".
    let is_plain = command.is_chatter()
        || command.is_test()
        || is_listed(name, PLAIN_TOOLS)
        || name == "ls"
        || name == "find" && command.has_word(".");
    (is_read && !is_plain && site.function_body().is_none()).then_some(name)
}

/// Whether `list` has the name, with or without a version such as that of `clang-tidy-17`.
fn is_listed(name: &str, list: &str) -> bool {
    let is_version = |end: &str| end.starts_with(|c: char| c.is_ascii_digit());
    let unversioned =
        name.rsplit_once('-').filter(|(_, end)| is_version(end)).map_or(name, |it| it.0);
    list.split(' ').any(|listed| listed == name || listed == unversioned)
}

fn query_of(command: &Simple) -> Option<&'static str> {
    let words = command.unwrapped();
    let program = words.first()?.literal()?;
    let name =
        SLURM.into_iter().chain(OTHERS).find(|name| program.rsplit('/').next() == Some(name))?;
    let is_query = name != "git"
        || words.iter().take(6).any(|w| w.literal().is_some_and(|w| is_listed(w, GIT_QUERIES)));
    is_query.then_some(name)
}

/// A branch that says this does not take the failure for an answer.
pub(super) fn warns_of_failure(said: &str) -> bool {
    said.contains("warn") && has_any(said, &["could not", "unable to", "failed to"])
}

/// Whether it only asks if a program or a Python module is there.
pub(super) fn is_probe(command: &Simple) -> bool {
    let words: Vec<_> = command.words.iter().map(Word::literal).collect();
    match words[..] {
        [Some("command"), Some("-v" | "-V"), _, ..] | [Some("which" | "type" | "hash"), _, ..] => {
            !command.has_word("-r")
        }
        [program, Some("-c"), Some(code)] => {
            let imports =
                |line: &str| ["import ", "from "].iter().any(|word| line.trim().starts_with(word));
            program.is_none_or(|name| name.contains("python"))
                && code.trim().split([';', '\n']).all(imports)
        }
        _ => false,
    }
}

/// Whether it runs tests, or a checker such as a linter.
pub(super) fn runs_tests(command: &Simple) -> bool {
    // As in `python3 $test_file` or `$TEST_COMMAND`.
    let names_test = |name: &str| {
        let name = name.to_lowercase();
        name.strip_prefix("test").is_some_and(|rest| {
            is_listed(rest.trim_start_matches('_'), " case file script cmd command bin")
        })
    };
    is_test_line(command.unwrapped().iter().map(|word| {
        word.file_name().unwrap_or(if word.variables().any(names_test) { "test.py" } else { "$" })
    }))
}

pub(super) fn is_test_line<'w>(words: impl Iterator<Item = &'w str>) -> bool {
    let names: Vec<_> = words
        .flat_map(str::split_whitespace)
        .map(|word| word.rsplit('/').next().unwrap_or(word))
        .collect();
    let is_runner = |at: usize| match names[at..] {
        [name, ..] if TEST_RUNNERS.contains(&name) => true,
        ["mpirun" | "mpiexec" | "torchrun", _, ..] => at == 0 && !names.contains(&"hostname"),
        [name, ref rest @ ..] if is_listed(name, LINTERS) => {
            !rest.iter().any(|word| word.contains("-fix"))
        }
        [name, ref rest @ ..] if is_listed(name, FORMATTERS) => rest
            .iter()
            .any(|word| ["check", "check-only", "Werror"].contains(&word.trim_start_matches('-'))),
        ["-m", "unittest", ..] | ["make" | "ninja", "check", ..] | ["npm", "run", "test", ..] => {
            true
        }
        [tool, ref rest @ ..] if BUILD_TOOLS.contains(&tool) => {
            let target =
                rest.iter().find(|word| !word.starts_with(['-', '+', '$']) && !word.contains('='));
            matches!(target, Some(&("test" | "tests" | "nextest")))
        }
        [script, ..] => {
            let is_file = script.ends_with(".py") || script.ends_with(".sh");
            (at == 0 || is_file && (at == 1 || !names.contains(&"cp"))) && is_test_script(script)
        }
        [] => false,
    };
    let launches = |first: &&str| {
        is_launcher(first) || is_listed(first, WRAPPERS) || first.starts_with("python")
    };
    let reach = if names.first().is_some_and(launches) { names.len() } else { names.len().min(1) };
    (0..reach).any(is_runner) && !names.iter().any(|name| is_listed(name, NO_RUN))
}

fn is_test_script(name: &str) -> bool {
    let stem = name.strip_suffix(".py").or(name.strip_suffix(".sh"));
    let parts: Vec<_> = stem.unwrap_or(name).split(['_', '-']).collect();
    let is_named_so = parts.iter().any(|part| is_listed(part, "test tests"))
        || [parts[0], parts[parts.len() - 1]].iter().any(|part| is_listed(part, "bench benchmark"));
    let helps = "utils env setup install build prepare generate gen get list parse report summary results upload download compare plot clean cleanup collect";
    is_named_so
        && (stem.is_some() || parts.len() > 1 && !name.contains(['.', '=']))
        && !parts.iter().any(|part| is_listed(part, helps))
}

pub(super) fn has_tests(command: &Command) -> bool {
    command.any_simple(&mut runs_tests)
}

/// Whether it stops or deletes containers, jobs, processes or cloud resources, also through `xargs`.
pub(super) fn removes(command: &Simple) -> bool {
    let words: Vec<_> = command.unwrapped().iter().filter_map(Word::literal).collect();
    let reach = if command.program() == Some("xargs") { words.len() } else { words.len().min(1) };
    (0..reach).any(|at| {
        let has_verb =
            |verbs: &[&str]| words[at + 1..].iter().take(4).any(|word| verbs.contains(word));
        match words[at] {
            "scancel" | "qdel" | "bkill" | "kill" => !has_verb(&["-0"]),
            "docker" | "podman" | "nerdctl" => has_verb(&["stop", "kill", "rm", "rmi"]),
            "kubectl" | "oc" | "helm" | "az" | "gcloud" | "aws" | "gh" => {
                has_verb(&["delete", "uninstall", "terminate-instances", "cancel"])
            }
            _ => false,
        }
    })
}

/// The guard that replaces shell around this query, if there is one.
pub(super) fn guard_for(query: &str, site: &Site) -> Option<&'static str> {
    let has = |text: &str| site.text_of(&site.span).contains(text);
    let script_has = |text: &str| site.remembered(text, || site.script_text().contains(text));
    Some(match query {
        "squeue" if script_has("scancel") => "reclaim-slurm-jobs",
        _ if SLURM.contains(&query) => "dispatch-slurm",
        _ if GPU_TOOLS.contains(&query) && script_has("kill") => "`reclaim-runner clean`",
        _ if GPU_TOOLS.contains(&query) && has("mem") => "`reclaim-runner check`",
        _ if GPU_TOOLS.contains(&query) => "`gate-tier require --gpus`",
        "docker" | "podman" if site.command.has_word("ps") => "`reclaim-runner clean`",
        "git" | "gh" if has("--name-only") || has("/files") => GATE_TIER_CHANGES,
        "gh" if has("jobs") => "`gate-tier verdict`",
        "az" if has(" list") => "reclaim-gpu-quota",
        "pytest" => "`run-phase --each-test`",
        _ => return None,
    })
}

/// The advice for a query whose status is lost.
pub(super) fn check_the_status(query: &str, site: &Site) -> String {
    let by_hand =
        "check the status first, as in `out=$(…) || exit 1`, and filter `$out` afterwards";
    guard_for(query, site)
        .map_or(by_hand.to_owned(), |guard| format!("use the guard {guard}, or {by_hand}"))
}
