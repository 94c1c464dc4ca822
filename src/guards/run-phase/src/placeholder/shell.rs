//! Finds the words of a command that a shell reads.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

const POSIX_SHELLS: [&str; 12] =
    ["sh", "bash", "rbash", "dash", "ash", "hush", "zsh", "ksh", "mksh", "oksh", "yash", "posh"];
const OTHER_SHELLS: [&str; 3] = ["fish", "csh", "tcsh"];
/// These hand the value of one of [`SCRIPT_FLAGS`] to a shell.
const WRAPPERS: [&str; 7] = ["su", "runuser", "sg", "flock", "script", "nix-shell", "sbatch"];
const SCRIPT_FLAGS: [&str; 4] = ["-c", "--command", "--run", "--wrap"];
/// These join their arguments, and a shell reads the result. Each is listed with its options that
/// take a value, and the number of operands before the command.
const JOINERS: [(&str, &str, usize); 2] =
    [("ssh", "BbcDEeFIiJLlmOoPpQRSWw", 1), ("watch", "nq", 0)];
const STARTERS: [&str; 7] = ["env", "timeout", "sudo", "nice", "flock", "sshpass", "wait-ssh"];

/// What reads a word of a command.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reader {
    Program,
    Shell(Dialect),
    /// A shell that lacks the variable, such as one behind ssh.
    RemoteShell,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    Posix,
    /// fish and csh, which have quotes and `$NAME` but no `${NAME:?}`.
    Other,
}

/// `bash` for `/bin/bash-5.2`.
pub(super) fn program_name(word: &[u8]) -> &str {
    let base = word.rsplit(|byte| *byte == b'/').next().unwrap_or(word);
    let name = base.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    name.trim_end_matches("-static")
        .trim_end_matches(|c: char| c.is_ascii_digit() || ".-".contains(c))
}

pub(crate) fn readers(command: &[OsString]) -> Vec<Reader> {
    let mut readers = vec![Reader::Program; command.len()];
    for (at, word) in command.iter().enumerate() {
        let (name, after) = (program_name(word.as_bytes()), &command[at + 1..]);
        let script = script_of(name, after);
        if let Some(reader) = script.and_then(|offset| readers.get_mut(at + 1 + offset)) {
            *reader = Reader::Shell(if OTHER_SHELLS.contains(&name) {
                Dialect::Other
            } else {
                Dialect::Posix
            });
            break;
        }
        // Only these may come before it: `pytest -k ssh` and `pytest tests/eval` start no shell.
        let is_started = at == 0
            || STARTERS.contains(&program_name(command[0].as_bytes()))
                && !command[..at].iter().any(|word| word.as_bytes().ends_with(b"pytest"));
        if let Some((_, with_value, operands)) = JOINERS.iter().find(|(joiner, ..)| *joiner == name)
            && is_started
        {
            readers[at + 1 + start_of_command(after, with_value, *operands)..]
                .fill(Reader::RemoteShell);
            break;
        }
    }
    readers
}

pub(super) fn is_shell(name: &str) -> bool {
    POSIX_SHELLS.contains(&name) || OTHER_SHELLS.contains(&name)
}

/// Which of a program's arguments is a shell's script.
pub(super) fn script_of(name: &str, arguments: &[OsString]) -> Option<usize> {
    match name {
        _ if is_shell(name) => script_of_shell(arguments),
        _ if WRAPPERS.contains(&name) => script_of_wrapper(arguments),
        _ => None,
    }
}

fn start_of_command(arguments: &[OsString], with_value: &str, mut operands: usize) -> usize {
    let mut at = 0;
    while let Some(word) = arguments.get(at) {
        match word.as_bytes() {
            [b'-', b'-', ..] => {}
            [b'-', letters @ ..] => {
                let first =
                    letters.iter().position(|letter| with_value.as_bytes().contains(letter));
                at += usize::from(first.is_some_and(|first| first + 1 == letters.len()));
            }
            _ if operands == 0 => break,
            _ => operands -= 1,
        }
        at += 1;
    }
    at.min(arguments.len())
}

/// With `-c` among a shell's options, its first operand is the script.
fn script_of_shell(arguments: &[OsString]) -> Option<usize> {
    let (mut at, mut has_script) = (0, false);
    loop {
        match arguments.get(at)?.as_bytes() {
            b"--" | b"-" => return has_script.then_some(at + 1),
            b"--command" => has_script = true,
            b"--rcfile" | b"--init-file" => at += 1,
            long if long.starts_with(b"--command=") => return Some(at),
            [b'-', b'-', ..] => {}
            [b'-' | b'+', letters @ ..] => {
                has_script |= letters.contains(&b'c');
                at += letters.iter().filter(|letter| letter.eq_ignore_ascii_case(&b'o')).count();
            }
            _ => return has_script.then_some(at),
        }
        at += 1;
    }
}

/// The wrapper's own operand, such as a user or a lock file, may come before its flag.
fn script_of_wrapper(arguments: &[OsString]) -> Option<usize> {
    let mut operands = 0;
    for (at, word) in arguments.iter().enumerate() {
        let word = word.to_string_lossy();
        let flag = word.split('=').next().unwrap_or_default();
        let is_short = flag.starts_with('-') && !flag.starts_with("--");
        if SCRIPT_FLAGS.contains(&flag) || is_short && flag.ends_with('c') {
            return Some(at + usize::from(flag == word));
        }
        // A second operand begins the command that the wrapper runs.
        let follows_option = at > 0
            && matches!(
                arguments[at - 1].as_bytes(),
                [b'-', b'w' | b's' | b'g' | b'u' | b'p' | b'E']
            );
        operands += usize::from(!word.starts_with('-') && !follows_option);
        if operands > 1 || word == "--" {
            break;
        }
    }
    None
}

/// The command's own words, or those of its script if that is one command with nothing to expand.
pub(crate) fn simple_words(command: &[OsString]) -> Option<Vec<OsString>> {
    let is_shell = |word: &OsString| POSIX_SHELLS.contains(&program_name(word.as_bytes()));
    if !is_shell(command.first()?) {
        return Some(command.to_vec());
    }
    // A login shell reads files that may change the environment.
    let is_last = script_of_shell(&command[1..])? + 2 == command.len();
    let is_login =
        |word: &OsString| matches!(word.as_bytes(), [b'-', rest @ ..] if rest.contains(&b'l'));
    let is_login = command[..command.len() - 1].iter().any(is_login);
    let script = command.last().filter(|_| is_last && !is_login)?.to_str()?.replace("\\\n", " ");
    let mut quote = None;
    for c in script.trim().chars() {
        match (c, quote) {
            ('\'' | '"', None) => quote = Some(c),
            _ if quote == Some(c) => quote = None,
            ('$' | '`' | '\\', None | Some('"')) => return None,
            (_, None) if ";&|<>()*?[~,#\n".contains(c) => return None,
            _ => {}
        }
    }
    Some(shlex::split(&script)?.into_iter().map(OsString::from).collect())
}
