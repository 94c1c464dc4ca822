//! The family of a failure that neither the scheduler nor an inner guard has named.

use ci_guards_core::{State, Verdict};
use ci_guards_diagnose::diagnose;

/// How much of a log's end is searched.
pub(crate) const TAIL_BYTES: usize = 1 << 20;

pub(crate) fn from_log(verdict: Verdict, tail: &str) -> Verdict {
    let is_open = verdict.state == State::Failed && verdict.cause.is_none();
    let found = is_open.then(|| diagnose(tail)).flatten();
    let Some((cause, line)) = found.and_then(|found| Some((found.cause?, found.line))) else {
        return verdict;
    };
    let verdict = verdict.quote(cause.what(), &line).advise(cause.advice());
    Verdict { cause: Some(cause.name().to_owned()), ..verdict }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_known_cause_comes_before_the_log_and_a_pass_has_none() {
        let table = [
            (State::Failed, None, Some("disk-full")),
            (State::Failed, Some("slurm-node"), Some("slurm-node")),
            (State::Ok, None, None),
        ];
        for (state, known, expected) in table {
            let verdict =
                Verdict { cause: known.map(str::to_owned), ..Verdict::new(state, "", "") };
            let found = from_log(verdict, "OSError: [Errno 28] No space left on device\n");
            assert_eq!(found.cause.as_deref(), expected);
        }
    }
}
