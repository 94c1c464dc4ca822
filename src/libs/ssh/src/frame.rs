//! Runs a script between two marks. Without the first it never ran, and without the second its
//! answer is not whole. Banners and chatty profiles fall outside them.

use ci_guards_core::{Fault, Halt, QueryError, text};
use ci_guards_process::Program;
use ci_guards_step::Call;

use crate::settings::without_keys;
use crate::{Reading, Stage, Trouble};

/// How far a script got. Its `output` holds stdout and stderr together.
#[derive(Debug)]
pub enum Outcome {
    /// It ran to its end.
    Whole { status: i32, output: Vec<u8> },
    /// It began, or may have, and this much arrived.
    Lost { output: Vec<u8>, error: QueryError },
    /// It never began.
    NotRun { trouble: Trouble, error: QueryError },
}

/// Runs a POSIX shell script on this machine.
pub fn run_here(script: &str, call: Call) -> Result<Outcome, Halt> {
    Ok(run(without_keys(Program::new("sh")).args(["-s"]), "sh", script, call)?.0)
}

/// Also returns all of the shell's own stderr.
pub(crate) fn run(
    shell: Program,
    name: &str,
    script: &str,
    call: Call,
) -> Result<(Outcome, String), Halt> {
    let mark = format!("{:032x}", fastrand::u128(..));
    // As one function, half a script runs nothing. The marks are split, so that an echo of it has none.
    let framed = format!(
        "f() {{\nprintf '%s-%s\\n' {mark} start\n(\n{script}\n) </dev/null 2>&1\nprintf '%s-%s %s\\n' {mark} end \"$?\"\n}}\nf\n"
    );
    let attempt = shell.called(name).attempt(framed.as_bytes(), call)?;
    let after = |bytes: &[u8], word: &str| {
        memchr::memmem::find(bytes, format!("{mark}-{word}").as_bytes())
            .map(|at| (at, at + mark.len() + 1 + word.len()))
    };
    let fault = attempt
        .fault
        .unwrap_or_else(|| Fault::Unreadable("it ended before its output was complete".to_owned()));

    let Some((_, start)) = after(&attempt.stdout, "start\n") else {
        let said = format!(
            "{}{}",
            last_lines(&attempt.stderr),
            last_lines(&String::from_utf8_lossy(&attempt.stdout))
        );
        // A forced command, or a login that hangs.
        let stage =
            if matches!(fault, Fault::TimedOut(_)) { Stage::Handshake } else { Stage::Login };
        let trouble = Trouble::of(&format!("{}{said}", attempt.stderr))
            .unwrap_or(Trouble { stage, reading: Reading::Booting });
        let error = QueryError::new(name, fault, said);
        return Ok((Outcome::NotRun { trouble, error }, attempt.stderr));
    };
    let rest = &attempt.stdout[start..];
    let end = after(rest, "end ").and_then(|(at, after)| {
        Some((at, text::number(String::from_utf8_lossy(&rest[after..]).split_once('\n')?.0)?))
    });
    let outcome = match end {
        Some((at, status)) => Outcome::Whole { status, output: rest[..at].to_vec() },
        None => Outcome::Lost {
            output: rest.to_vec(),
            error: QueryError::new(name, fault, last_lines(&attempt.stderr)),
        },
    };
    Ok((outcome, attempt.stderr))
}

fn last_lines(said: &str) -> String {
    let lines = said
        .lines()
        .rev()
        .map(str::trim)
        // The lines with stars are ssh 10.1's warning about a key exchange that is not post-quantum.
        .filter(|line| {
            !line.is_empty() && !line.contains("Permanently added") && !line.starts_with("** ")
        });
    let lines: Vec<_> = lines.take(6).collect();
    lines.iter().rev().map(|line| text::excerpt(line, 300) + "\n").collect()
}
