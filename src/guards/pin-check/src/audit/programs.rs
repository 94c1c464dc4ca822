//! What the audit knows about programs: which ask a question, and which remove things.

use std::ops::Range;

use crate::shell::{ENGINES, Simple, Site, Word};

pub(super) const SLURM: [&str; 8] =
    ["squeue", "sacct", "sinfo", "scontrol", "sstat", "sacctmgr", "sprio", "spur"];
const OTHERS: &str = "kubectl oc helm crictl skopeo crane gh glab az aws gcloud gsutil openstack \
    terraform curl wget ssh git qstat bjobs pbsnodes flux";
/// git's other commands, such as `config` and `describe`, say "none" by failing.
const GIT_QUERIES: &str = "show grep diff diff-tree diff-index log rev-list ls-remote ls-files \
    ls-tree status branch tag for-each-ref";

pub(super) const GPU_TOOLS: [&str; 8] =
    ["nvidia-smi", "rocm-smi", "amd-smi", "rocminfo", "xpu-smi", "hl-smi", "npu-smi", "sycl-ls"];
pub(super) const GATE_TIER_CHANGES: &str = "`gate-tier changes`";
/// These cannot fail for want of an answer, or say "none" by failing.
const PLAIN_TOOLS: &str = "awk sed grep egrep rg cut tr head tail sort uniq wc xargs jq yq seq \
    expr bc basename dirname realpath readlink pwd cd id whoami uname hostname nproc getconf \
    mktemp stat du df free file ps pgrep pidof lsof fuser ss netstat jobs command which type read \
    set env printenv yes git diff cmp comm source . export";
/// With one of these words in its name or as its verb, a command only looks around or tidies up.
const ASIDES: &str = "ls find cp mv chmod kill pkill pushd dmesg logs describe dump print show collect \
    upload summary cleanup stop down rm ps get status diff comment notify";

pub(super) const EXCUSES: [&str; 13] = [
    "always pass",
    "optional",
    "warn-only",
    "never fail",
    "best-effort",
    "best effort",
    "non-blocking",
    "non-fatal",
    "advisory",
    "informational",
    "to fail",
    "not fail",
    "n't fail",
];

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

/// The program that the site asks, itself or through a function that only sets variables and then asks.
pub(super) fn query_at(site: &Site) -> Option<&'static str> {
    query_of(site.command).or_else(|| query_of(site.function_body()?.only_work()?.first_simple()?))
}

/// Whether the shell itself or one of its plain tools does the work.
pub(super) fn is_plain(command: &Simple) -> bool {
    command.program().is_some_and(|it| is_listed(it, PLAIN_TOOLS) || is_listed(it, ASIDES))
}

/// Whether it can neither make up for a failure nor judge it.
pub(super) fn is_aside(command: &Simple) -> bool {
    let program = command.program().unwrap_or("");
    let mut verbs = words_of(program).chain(command.arguments().take(2));
    command.is_chatter()
        || is_plain(command) && program != "git"
        || GPU_TOOLS.contains(&program)
        || verbs.any(|it| is_listed(it, ASIDES)) && !command.has_word("install")
}

/// Whether `list` has the name, with or without a version such as that of `clang-tidy-17`.
pub(super) fn is_listed(name: &str, list: &str) -> bool {
    let is_version = |end: &str| end.starts_with(|c: char| c.is_ascii_digit());
    let unversioned =
        name.rsplit_once('-').filter(|(_, end)| is_version(end)).map_or(name, |it| it.0);
    list.contains(unversioned) && list.split(' ').any(|it| it == name || it == unversioned)
}

pub(super) fn query_of(command: &Simple) -> Option<&'static str> {
    let (program, known) = (command.program()?, SLURM.into_iter().chain(OTHERS.split(' ')));
    let name = known.chain(ENGINES).chain(GPU_TOOLS).find(|name| *name == program)?;
    let is_query =
        name != "git" || command.arguments().take(5).any(|it| is_listed(it, GIT_QUERIES));
    is_query.then_some(name)
}

/// Whether it is a git query that needs no other revision and no remote.
pub(super) fn reads_only_the_checkout(query: &Simple) -> bool {
    let words = query.unwrapped().iter().map(Word::sketch).take_while(|it| it != "--");
    let operands: Vec<_> = words.filter(|it| !it.starts_with('-')).collect();
    let walks = |it: &String| is_listed(it, "show diff diff-tree log rev-list ls-remote");
    let names_one = operands.iter().rev().skip(1).any(walks) || query.has_word("ls-remote");
    query.program() == Some("git") && !names_one
}

/// Whether the command or its scope only looks after things that no result depends on.
pub(super) fn is_housekeeping(site: &Site) -> bool {
    let things = "cache caches artifact artifacts comment comments notify notification \
        baseline diagnostics debug logs changelog disk issue issues slack";
    let verb = site.command.arguments().next().filter(|verb| *verb != "logs");
    let line = format!("{} {}", verb.unwrap_or(""), site.title).to_lowercase();
    !line.contains("check") && words_of(&line).any(|word| is_listed(word, things))
}

/// Whether the command is part of making, installing or publishing something, where less done is no less checked.
pub(super) fn is_publishing(site: &Site) -> bool {
    let things = "release publish deploy preview backport upload push bump sync update docs wheel \
        install setup load";
    site.titles().any(|title| words_of(&title.to_lowercase()).any(|it| is_listed(it, things)))
}

pub(super) fn words_of(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}

/// Whether the title, or a comment or message on or above the code at `span`, says that it may fail.
pub(super) fn is_excused(title: &str, text: &str, span: &Range<usize>) -> bool {
    let [before, after] = [text.get(..span.start), text.get(span.end..)].map(|it| it.unwrap_or(""));
    let is_remark = |line: &&str| line.trim().starts_with('#') || line.trim().starts_with("echo ");
    let above = before.rsplit('\n').skip(1).take_while(is_remark);
    let mut all = above.chain(after.lines().next()).chain([title]);
    all.any(|it| has_any(&it.to_lowercase(), &EXCUSES))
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

/// Whether it stops or deletes containers, jobs, processes or cloud resources, also through `xargs`.
pub(super) fn removes(command: &Simple) -> bool {
    let words: Vec<_> = command.unwrapped().iter().filter_map(Word::literal).collect();
    let reach = if command.program() == Some("xargs") { words.len() } else { words.len().min(1) };
    (0..reach).any(|at| {
        let has_verb =
            |verbs: &[&str]| words[at + 1..].iter().take(4).any(|word| verbs.contains(word));
        match words[at] {
            "scancel" | "qdel" | "bkill" | "kill" => !has_verb(&["-0"]),
            // The program is in a variable.
            "uninstall" | "delete" => at == 0,
            name if ENGINES.contains(&name) => has_verb(&["stop", "kill", "rm"]),
            "kubectl" | "oc" | "helm" | "az" | "gcloud" | "aws" | "gh" => {
                has_verb(&["delete", "DELETE", "uninstall", "terminate-instances", "cancel"])
            }
            _ => false,
        }
    })
}

/// The guard that replaces shell around this query, if there is one.
pub(super) fn guard_for(query: &str, site: &Site) -> Option<&'static str> {
    let has = |text: &str| site.text_of(&site.span).to_lowercase().contains(text);
    Some(match query {
        "squeue" if site.has("scancel") => "reclaim-slurm-jobs",
        _ if SLURM.contains(&query) => "dispatch-slurm",
        _ if GPU_TOOLS.contains(&query) && site.has("kill") => "`reclaim-runner clean`",
        _ if GPU_TOOLS.contains(&query) && has("mem") => "`reclaim-runner check`",
        _ if GPU_TOOLS.contains(&query) => "`gate-tier require --gpus`",
        "docker" | "podman" if site.command.has_word("ps") => "`reclaim-runner clean`",
        "git" | "gh" if has("--name-only") || has("/files") => GATE_TIER_CHANGES,
        "gh" if has("jobs") => "`gate-tier verdict`",
        "az" if has(" list") => "reclaim-gpu-quota",
        "curl" if has("/approvals") => "approve-gate",
        "curl" if has("baseline") => "check-metrics",
        "grep" if has("uses:") => "pin-check",
        "pytest" => "`run-phase --each-test`",
        _ => return None,
    })
}

/// The advice for a query whose status is lost.
pub(super) fn check_the_status(query: &str, site: &Site) -> String {
    let by_hand =
        "check the status first, as in `out=$(…) || exit 1`, and filter `$out` afterwards";
    advice(guard_for(query, site), by_hand)
}

pub(super) fn advice(guard: Option<&str>, by_hand: &str) -> String {
    guard.map_or(by_hand.to_owned(), |guard| format!("use the guard {guard}, or {by_hand}"))
}
