//! What one command does with an item among its words or in its input.

use std::ffi::OsString;

use super::script::EXPANSION;
use super::shell::{self, program_name};

// In a word, these stand for text that is known only when the command runs.
pub(super) const WHOLE: char = '\u{e000}';
/// Made from the item, as by `basename`.
pub(super) const DERIVED: char = '\u{e001}';
/// The name of a file or pipe into which the item was written.
pub(super) const COPY: char = '\u{e002}';
/// Any other text.
pub(super) const UNKNOWN: char = '\u{e003}';

const PYTEST: &str = "pytest py.test";
/// No argument of these is code.
const PLAIN: &str = ": [ test true false echo printf cd pushd ls cat head tail wc sort uniq cut tr \
    grep diff cmp stat du basename dirname realpath readlink touch mkdir rm rmdir chmod seq sleep \
    cc gcc g++ clang clang++ nvcc hipcc";
const COPIERS: &str = "cp mv ln tee install";
/// A shell's own commands that parse their arguments.
const BUILTINS: &str = "eval trap let alias coproc unset getopts wait compgen complete bind fc enable \
    hash read mapfile readarray export declare typeset local readonly";
const BEFORE_BUILTIN: &str = "command builtin time -p -- ! noglob";
/// These paste their arguments or input into a script, or split them.
const RUNNERS: &str = "ssh autossh rsh pdsh clush pssh parallel-ssh ansible ansible-playbook adb \
    watch xargs parallel su sg newgrp at batch crontab tmux screen hyperfine bsub qsub make gmake \
    just task rake expect gdb cuda-gdb lldb vi vim ex ed emacs m sqlite psql mysql bc dc timeit pdb";
const INTERPRETERS: &str = "python pypy ipython node nodejs deno bun perl ruby php lua luajit R \
    Rscript julia octave tclsh pwsh powershell";
const FILTERS: &str = "awk gawk mawk nawk sed";
/// These run the command that follows their own arguments.
const STARTERS: &str = "env sudo doas timeout nice nohup setsid stdbuf exec command builtin time";
/// Inline Python or JavaScript with one of these words may run what it is given.
const RUNNING_WORDS: &str = "exec execSync eval Function system popen shell spawn getoutput getstatusoutput subprocess \
    child_process timeit";

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Use {
    /// Each word with the item is one argument, and nothing parses it.
    Data,
    /// As `Data`, and the files that it names may receive the item.
    Copied,
    /// A shell runs the word at this place. The later words are its parameters.
    Script(usize),
    /// The command parses text, so it must get the item in no way.
    Parsed,
    /// The item is in a place that may be code.
    Code,
}

fn is_in(list: &str, name: &str) -> bool {
    list.split(' ').any(|entry| entry == name)
}

pub(super) fn holds_item(word: &str) -> bool {
    word.contains([WHOLE, DERIVED, COPY]) || word.contains(EXPANSION)
}

pub(super) fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The variable that a word such as `NAME=value` sets, as after `env`.
pub(super) fn assigned_name(word: &str) -> Option<&str> {
    let (name, _) = word.split_once('=')?;
    (identifiers(name).next() == Some(name)).then_some(name)
}

/// Any word may name a program that a wrapper starts, such as srun, docker or uv. So the words are
/// read in turn, up to a program that is known to take the rest as data. `is_fed` says that the
/// command's input may hold the item.
pub(super) fn use_of(words: &[String], is_fed: bool) -> Use {
    let name = |at: usize| match words[at].rsplit_once('/') {
        // `tests/make` is a path.
        Some((folder, _)) if at > 0 && !folder.ends_with("bin") => "",
        _ => program_name(words[at].as_bytes()),
    };
    let arguments: Vec<OsString> = words.iter().map(Into::into).collect();
    let mut may_be_any_program = false;
    for (at, word) in words.iter().enumerate() {
        let (program, after) = (name(at), &words[at + 1..]);
        let before = at.checked_sub(1).map_or("", |at| &words[at]);
        let is_first = words[..at].iter().all(|word| is_in(BEFORE_BUILTIN, word));
        if is_first && word.contains(COPY)
            || !is_first && holds_item(word) && !is_name(word, before)
        {
            return Use::Code;
        }
        if let Some(script) = shell::script_of(program, &arguments[at + 1..]) {
            let is_clean =
                script < after.len() && !after[..script].iter().any(|word| holds_item(word));
            let is_clean = is_clean && !may_be_any_program;
            return if is_clean { Use::Script(at + 1 + script) } else { Use::Parsed };
        }
        if is_in(RUNNERS, program)
            || is_first && is_in(BUILTINS, word)
            || starts_shell(program, after)
        {
            return Use::Parsed;
        }
        if shell::is_shell(program) || is_first && is_in(". source", word) {
            if !names_script_file(after) {
                return Use::Parsed;
            }
        } else if is_in(INTERPRETERS, program) || program.starts_with("python") {
            if let Some(found) = use_by_interpreter(program, after) {
                return if may_be_any_program { Use::Parsed } else { found };
            }
        } else if is_in(FILTERS, program) {
            return use_by_filter(after);
        } else if is_first && is_in(COPIERS, program) {
            return Use::Copied;
        } else if is_first && is_in(PLAIN, program) {
            // `printf -v` and `test -v` take a variable's name, whose subscript is evaluated.
            let takes_name =
                is_in("printf test [", program) && after.iter().any(|word| word == "-v");
            return if takes_name { Use::Parsed } else { Use::Data };
        } else if is_in(PYTEST, program) && !may_be_any_program {
            // Otherwise it may be a job's or an image's name.
            let is_started = before == "-m" || !before.starts_with('-');
            if at == 0 || is_started && !(at..words.len()).any(|at| is_runner(name(at))) {
                return Use::Data;
            }
        }
        // A variable may name any program, unless its arguments are Python's.
        let is_variable = word.rsplit('/').next().is_some_and(|base| base.contains(UNKNOWN));
        let is_python = after.first().is_some_and(|next| next == "-m" || next.ends_with(".py"));
        let may_start = is_first
            || is_in(STARTERS, name(0))
                && assigned_name(word).is_none()
                && !words[..at].iter().any(|word| word.starts_with("./"))
                && !(name(at - 1) == "timeout" || before.starts_with('-'));
        may_be_any_program |= is_variable && may_start && !is_python;
    }
    let runs_input = is_fed && words.iter().any(|word| is_in("/dev/stdin /dev/fd/0", word));
    if may_be_any_program || runs_input { Use::Parsed } else { Use::Data }
}

fn is_runner(name: &str) -> bool {
    shell::is_shell(name) || [RUNNERS, INTERPRETERS, FILTERS].iter().any(|list| is_in(list, name))
}

/// Whether a word with the item is a name, a path or an option's value, and not a piece of code.
fn is_name(word: &str, before: &str) -> bool {
    let is_plain = |c: char| {
        c.is_alphanumeric() || "_-./:,+@%=^$*[]".contains(c) || (WHOLE..=UNKNOWN).contains(&c)
    };
    let flag = match word.split_once('=') {
        _ if word.starts_with('-') => {
            word.split(['=', WHOLE, DERIVED, COPY]).next().unwrap_or(word)
        }
        // As in `docker run -e NAME=value`.
        Some((name, _)) if name.chars().all(|c| c.is_ascii_uppercase() || c == '_') => "",
        _ if before.contains('=') => "",
        _ => before,
    };
    let takes_code = match flag.strip_prefix('-') {
        Some(letters) if letters.len() <= 3 && letters.ends_with(['c', 'e']) => true,
        Some(long) => ["command", "cmd", "eval", "exec", "shell", "wrap", "entrypoint"]
            .iter()
            .any(|sign| long.to_lowercase().contains(sign)),
        None => false,
    };
    word.chars().all(is_plain) && !takes_code
}

/// `sudo -s`, `env -S`, `tar -I`, and a path that scp or rsync hands to the other host's shell.
fn starts_shell(program: &str, after: &[String]) -> bool {
    let is_value = |at: usize| at > 0 && after[at - 1].len() == 2 && after[at - 1].starts_with('-');
    let own = (0..after.len()).take_while(|&at| after[at].starts_with('-') || is_value(at));
    let has_option = |letters: &[char], long: &str| {
        own.clone().filter_map(|at| after[at].strip_prefix('-')).any(|option| {
            match option.strip_prefix('-') {
                Some(name) => long.split(' ').any(|long| name.starts_with(long)),
                None => option.contains(letters),
            }
        })
    };
    match program {
        "sudo" | "doas" => has_option(&['s', 'i'], "shell login"),
        "tar" | "split" => after.iter().any(|word| {
            ["-I", "-F", "--filter", "--checkpoint-action", "--use-compress", "--info-script"]
                .iter()
                .any(|option| word.starts_with(option))
        }),
        "env" => has_option(&['S'], "split"),
        "scp" | "rsync" => after.iter().any(|word| word.contains(':') && holds_item(word)),
        "sbatch" | "script" | "nix-shell" | "runuser" => {
            after.iter().all(|word| word.starts_with('-')) || program == "script"
        }
        _ => false,
    }
}

/// Whether a shell or an interpreter takes its code from a file that the item was not written to.
fn names_script_file(arguments: &[String]) -> bool {
    let mut words = arguments.iter();
    while let Some(word) = words.next() {
        match word.as_bytes() {
            b"-" | b"-s" => return false,
            [b'-' | b'+', ..] if holds_item(word) => return false,
            [b'-' | b'+', .., b'o' | b'O' | b'W' | b'X'] => drop(words.next()),
            [b'-' | b'+', ..] => {}
            // A variable may hold `-c`.
            _ if word.chars().all(|c| c == UNKNOWN) => return false,
            _ => return !word.contains(COPY) && !word.starts_with("/dev/"),
        }
    }
    false
}

/// `None` if it runs a file or a module, which may in turn start a later word.
fn use_by_interpreter(program: &str, after: &[String]) -> Option<Use> {
    let is_python = program.contains("py");
    let letters: &[char] = if is_python { &['c'] } else { &['c', 'e', 'E', 'p', 'r'] };
    let is_code_flag = |word: &String| match word.strip_prefix("--") {
        Some(long) => long.starts_with("eval") || long.starts_with("print"),
        None => word.starts_with('-') && !word.starts_with("-W") && word.contains(letters),
    };
    let is_option = |at: usize| after[at].starts_with('-') && after[at] != "-m";
    let is_value = |at: usize| at > 0 && is_in("-W -X -I", &after[at - 1]);
    let mut options = (0..after.len()).take_while(|&at| is_option(at) || is_value(at));
    let Some(flag) = options.find(|&at| is_option(at) && is_code_flag(&after[at])) else {
        let is_inline = after.first().is_some_and(|word| word == "eval");
        return (is_inline || !names_script_file(after)).then_some(Use::Parsed);
    };
    // Perl and Ruby run a file's name that ends in `|`, and have too many other ways to list.
    let is_readable = is_python || program.starts_with("node");
    let is_harmless = |code: &String| {
        !holds_item(code)
            && !code.contains(UNKNOWN)
            && !identifiers(code).any(|word| is_in(RUNNING_WORDS, word))
    };
    let is_data = is_readable && after.iter().skip(flag).take(2).all(is_harmless);
    Some(if is_data { Use::Data } else { Use::Parsed })
}

/// awk and sed take the item as a file's name or as input, after a program that starts no command.
fn use_by_filter(after: &[String]) -> Use {
    let follows = |at: usize, options| at > 0 && is_in(options, &after[at - 1]);
    let is_operand = |at: &usize| !after[*at].starts_with('-') && !follows(*at, "-v -F");
    let code = (0..after.len()).find(is_operand).unwrap_or(after.len());
    let starts_command = |text: &String| {
        text.contains("system")
            || text.contains('|') && (text.contains("print") || text.contains("getline"))
            || identifiers(text).any(|word| is_in("e ge eg", word)) && !text.starts_with('-')
    };
    let is_code = |at: &usize| *at <= code || after[*at].starts_with('-') || follows(*at, "-e -f");
    let mut code = (0..after.len()).filter(is_code).map(|at| &after[at]);
    if code.any(|word| holds_item(word) || starts_command(word)) { Use::Parsed } else { Use::Data }
}
