//! What kind of line this is: quoted code, a warning, an error or ordinary progress.

use std::sync::LazyLock;

use crate::outage::{self, Setting};
use crate::phrases::Patterns;
use crate::table::{self, Family, Weight};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum LineKind {
    /// Neither an error nor a sign of life: code, advice, a rule, the rest of a message.
    Inert,
    /// A warning or a usage text. Lines that are indented below it belong to it.
    Aside,
    /// The program says that it tries again, or in another way.
    Retry,
    /// The program says that something worked.
    Success,
    /// Ordinary output, which shows that the program went on.
    Progress,
    Failure(Option<&'static Family>, Weight),
}

/// Lines that do not explain this run's failure, in order of precedence.
const NO_FAILURE: [(&str, Option<LineKind>); 22] = [
    ("^+ echo|^+ exit|^+ return|^+ sleep|^+ rm |^+ cat |^+ [", Some(LineKind::Inert)),
    ("^+ |^++ |^+++ |^$ |^##[command]|^[command]|^##[group]", Some(LineKind::Progress)),
    (
        "^# |^//|^\"|^'|^--|^if |^elif |^except |^raise |^return |^case |^with pytest|^print(|^echo |^grep |^logger.|^warnings.warn|;$|{$|: raise |  raise |throw new ",
        Some(LineKind::Inert),
    ),
    ("^expected:$|^got:$", Some(LineKind::Aside)),
    // A test's title, or one side of a comparison.
    (
        "^✓|^✔|^✕|^●|^ok |^not ok |^expected:|^received:|^actual:|^which is:|^left:|^right:|^got:|^want:",
        Some(LineKind::Inert),
    ),
    // bats quotes the command that failed.
    ("^` & ' failed", Some(LineKind::Inert)),
    ("^usage:|^options:|^optional arguments:|^err:|^ign:", Some(LineKind::Aside)),
    (
        "^skipped |^xfail |^[xpass(strict)]|^rerun | skipped (| xfail (|... skipped |: skipped$",
        Some(LineKind::Aside),
    ),
    // NCCL words its fatal errors as warnings, and pip its last retry.
    ("nccl warn|^warning: retrying (retry(total=0 & !retrying in", None),
    (
        "retrying|will retry|trying again|, trying |falling back|fall back to|fallback to|attempting to recover|reducing batch|halving & !giving up|not retrying|cuda_launch",
        Some(LineKind::Retry),
    ),
    (
        "cache miss|no cache|from source|using cached|using the cache|using the local|using the vendored|using the bundled|going on|carrying on|proceeding & !error|fail|fatal|exception|could not|unable",
        Some(LineKind::Retry),
    ),
    // TensorFlow and JAX log this on every host without a GPU, and go on.
    (
        "failed call to cuinit|failed call to hipinit & !^f |^f0|^f1|not_ready|mismatch|compat_not",
        Some(LineKind::Inert),
    ),
    // RMM logs each allocation that fails, also those that its caller then satisfies another way.
    ("[rmm]|[error ]|[error] & [upstream |maximum pool size exceeded", Some(LineKind::Aside)),
    (
        "^error|^[error]|^npm err|^fatal|^e: |^critical|^docker: |^curl: |^srun: error|^sbatch: error|^slurmstepd",
        None,
    ),
    (
        "warn|userwarning|runtimewarning|futurewarning|deprecationwarning|numbawarning|^w: |^w |^w0|^w1|[w0|[w1|[w2|[w3|[w4|[w5|[w6|[w7|[w8|[w9|[w |[w]|:[w",
        Some(LineKind::Aside),
    ),
    (
        "^info|^debug|^i |^i0|^i1|[info|[debug|[i]| info | debug |info:|level=info",
        Some(LineKind::Inert),
    ),
    (
        "^hint|^note|^tip|^help|: note:|if you |in case of|to avoid|if it fails|if this fails|when you see",
        Some(LineKind::Inert),
    ),
    (
        "^checking that|^testing that|^verifying that|checking for|looking for|scanning for|searching for|known issue",
        Some(LineKind::Inert),
    ),
    (
        ": 0$|: none$|: no$|: ok$|: n/a$|: false$|: not found in|... ok$|... no$|... none$",
        Some(LineKind::Inert),
    ),
    ("no uncorrectable|0 uncorrectable|no xid", Some(LineKind::Inert)),
    (
        "(ignored)|(non-fatal)|ignoring|continuing|not a failure & !unable to continue",
        Some(LineKind::Retry),
    ),
    (
        "waiting for|not ready yet|not up yet & !error|timed out|srun:|salloc:|fail",
        Some(LineKind::Inert),
    ),
];

/// For lines that belong to no family.
const PLAIN: [(&str, LineKind); 3] = [
    (
        "error:|^error |^fatal|fatal:|^e: |^##[error]|^failed|^fail:|^fail |failed$|: failure$|panicked at|^panic:|^abort|^exception in thread \"main\"",
        LineKind::Failure(None, Weight::FollowUp),
    ),
    (
        "^caused by:$|error|exception|fail|unable|cannot|can't|could not|couldn't|not |abort|kill|terminat|exit|signal|giving up|gave up|traceback|backtrace|stack|frame #|please|see |try |check |make sure|consider|compile with|http|version|srun:|salloc:|nccl|elapsed|reason|unexpected|closed|lost |refused|reset by|timed out",
        LineKind::Inert,
    ),
    (
        "successfully|succeeded|recovered|is up|is ready|^connected|is reachable|downloaded newer image|pull complete|^fetched |saved [",
        LineKind::Success,
    ),
];

/// `exception` is where one starts in the line.
pub(crate) fn kind(text: &str, exception: Option<usize>, setting: Setting) -> LineKind {
    static MUTED: LazyLock<Patterns<Option<LineKind>>> =
        LazyLock::new(|| Patterns::new(NO_FAILURE));
    static OTHER: LazyLock<Patterns<LineKind>> = LazyLock::new(|| Patterns::new(PLAIN));

    if is_numbered_source(text) || !text.contains(char::is_alphanumeric) {
        return LineKind::Inert;
    }
    // An exception's message may hold any words, so only what stands before it can mute it.
    if let Some(Some(kind)) = MUTED.find(exception.map_or(text, |at| &text[..at])) {
        return kind;
    }
    if let Some((family, weight)) = outage::look_up(text, setting) {
        if exception.is_none() && is_only_quoted(text, setting) {
            return LineKind::Inert;
        }
        if family.blames_host() && is_comparison(text, family) {
            return LineKind::Failure(None, Weight::Error);
        }
        return LineKind::Failure(Some(family), weight);
    }
    if let Some(at) = exception {
        let message = text[at..].to_ascii_lowercase();
        let is_vague = ["failed", "unable to", "could not", "couldn't", "aborted", "download"]
            .iter()
            .any(|word| message.contains(word));
        return LineKind::Failure(None, if is_vague { Weight::FollowUp } else { Weight::Error });
    }
    match OTHER.find(text) {
        Some(kind) => kind,
        None if text.starts_with([' ', '\t']) => LineKind::Inert,
        None => LineKind::Progress,
    }
}

/// Whether a language's runtime ends the program with this error.
pub(crate) fn is_fatal(text: &str) -> bool {
    const ENDS: [&str; 2] = [
        "^fortran runtime error:|^forrtl: severe|^error stop|^error: loaderror:|^exception in thread \"main\"|^panic: ",
        "^thread 'main' & panicked at",
    ];
    static PATTERNS: LazyLock<Patterns<()>> =
        LazyLock::new(|| Patterns::new(ENDS.map(|pattern| (pattern, ()))));
    PATTERNS.find(text).is_some()
}

/// Whether the line only quotes a fault that a check got or hoped for, or says that it is made up.
fn is_comparison(text: &str, family: &Family) -> bool {
    static CHECKS: LazyLock<Patterns<bool>> = LazyLock::new(|| {
        Patterns::new([
            (
                "expected|want & got|but was|actual|instead|to equal|to be |to contain|to match|to include|to throw & !bytes",
                true,
            ),
            (
                "wanterr|, want |: simulated|] simulated|(simulated)|injected fault|: injected|: mocked",
                true,
            ),
            ("assertionerror|assertionfailederror|comparisonfailure", false),
        ])
    });
    CHECKS.find(text).is_some_and(|is_certain| is_certain || !table::is_asserted(family))
}

/// Whether the line only mentions an error in quotation marks, as advice does.
fn is_only_quoted(text: &str, setting: Setting) -> bool {
    let (mut outside, mut rest) = (String::new(), text);
    while let Some(at) = [" \"", " '", " `"].iter().filter_map(|opening| rest.find(opening)).min() {
        let Some((_, after)) = rest[at + 2..].split_once(&rest[at + 1..at + 2]) else { break };
        outside.push_str(&rest[..at]);
        rest = after;
    }
    let outside = (outside + rest).to_ascii_lowercase();
    let reports =
        ["error:", "error ", "fail", "fatal", "exception", "abort", "could not", "status"];
    outside.len() < text.len()
        && !reports.iter().any(|word| outside.contains(word))
        && outage::look_up(&outside, setting).is_none()
}

/// Where an exception such as `pkg.SomeError: message`, or C++'s `what(): message`, starts.
pub(crate) fn exception(text: &str) -> Option<usize> {
    let mut start = 0;
    text.split(' ').find_map(|word| {
        let at = start;
        start += word.len() + 1;
        let name = word.strip_suffix(':').or((word == text).then_some(word))?;
        if name == "what()" {
            return Some(at);
        }
        let stem = name.strip_suffix("Error").or(name.strip_suffix("Exception"))?;
        (is_dotted_name(name) && (!stem.is_empty() || at == 0 && name == "Exception")).then_some(at)
    })
}

/// Whether the line after a traceback's frames starts with a class's name, such as `StopIteration`.
pub(crate) fn starts_with_class(text: &str) -> bool {
    let name = text.split_once(": ").map_or(text.trim_end_matches(':'), |(name, _)| name);
    is_dotted_name(name)
        && name.chars().skip(1).any(|c| c == '.' || c.is_ascii_uppercase())
        && name.contains(|c: char| c.is_ascii_lowercase())
}

fn is_dotted_name(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || "._".contains(c))
}

/// A compiler's `  12 | code`, BuildKit's `  12 | >>> RUN` or Rich's `│ 12 │ code`.
fn is_numbered_source(text: &str) -> bool {
    let rest = text.trim_start_matches([' ', '>']);
    let after_number = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    rest.starts_with('│') || after_number.len() < rest.len() && after_number.starts_with(" |")
}
