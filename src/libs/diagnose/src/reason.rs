//! Why a run is red, and what to do about it.

use std::str::FromStr;

/// Why a run did not pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    /// At least one test failed.
    TestsFailed,
    /// No test was collected, or all were skipped.
    NoTests,
    /// The counts break `--min-passed` or `--max-skipped`.
    TooFewTests,
    /// Nothing proves that the tests ran.
    NoEvidence,
    /// The command failed without a failed test.
    CommandFailed,
    /// The test runner could not load some tests.
    CollectionError,
    /// The host or the cgroup ran out of memory.
    HostOom,
    /// A GPU ran out of memory.
    GpuOom,
    /// The run exceeded its time limit.
    Timeout,
    /// The run printed nothing for longer than its idle limit.
    Hang,
    /// A signal killed the command.
    Signal,
    /// The run was cancelled.
    Cancelled,
    /// The host, a GPU, the network or a service failed.
    Infrastructure,
}

const NAMES: [(Reason, &str); 13] = [
    (Reason::TestsFailed, "tests-failed"),
    (Reason::NoTests, "no-tests"),
    (Reason::TooFewTests, "too-few-tests"),
    (Reason::NoEvidence, "no-evidence"),
    (Reason::CommandFailed, "command-failed"),
    (Reason::CollectionError, "collection-error"),
    (Reason::HostOom, "host-oom"),
    (Reason::GpuOom, "gpu-oom"),
    (Reason::Timeout, "timeout"),
    (Reason::Hang, "hang"),
    (Reason::Signal, "signal"),
    (Reason::Cancelled, "cancelled"),
    (Reason::Infrastructure, "infrastructure"),
];

impl Reason {
    /// The stable kebab-case word for the `reason` field and output.
    pub fn name(self) -> &'static str {
        NAMES[self as usize].1
    }

    /// The next steps, in the order to try them.
    pub fn advice(self) -> &'static [&'static str] {
        match self {
            Self::TestsFailed => &["fix the failed tests; their output is above"],
            Self::NoTests => &["check the paths, markers and filters, and why tests were skipped"],
            Self::TooFewTests => {
                &["find out why tests were skipped or not collected before you change the limit"]
            }
            Self::NoEvidence => &[
                "have the runner write JUnit XML and pass --junit; for a command that runs no tests, pass --no-tests",
            ],
            Self::CommandFailed => {
                &["read the command's last lines: it failed without a failed test"]
            }
            Self::CollectionError => {
                &["fix the file that does not load, or install what it imports"]
            }
            Self::HostOom => &[
                "split the phase, so that fewer tests share a process (--each runs one for each file)",
                "then narrow the scope of the fixtures that hold the memory",
                "only then add swap",
            ],
            Self::GpuOom => &[
                "check that no other job was on the GPU (--lease makes jobs take turns), then split the phase or free tensors between tests",
            ],
            Self::Timeout => {
                &["split the phase, or raise --timeout if it was still making progress"]
            }
            Self::Hang => &[
                "look at the last test seen and at the stacks above; with py-spy or gdb installed, they cover every process",
            ],
            Self::Signal => &[
                "run the last test seen by itself; PYTHONFAULTHANDLER=1 shows where Python crashed",
            ],
            Self::Cancelled => {
                &["if nobody cancelled the run, check whether the runner's service was stopped"]
            }
            Self::Infrastructure => &[
                "fix the host, not the tests; --retries 1 --retry-on infrastructure retries a transient fault",
            ],
        }
    }
}

impl FromStr for Reason {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = NAMES.into_iter().find(|(_, name)| *name == text.trim());
        found.map(|(reason, _)| reason).ok_or_else(|| {
            format!(
                "`{text}` is not a reason; the valid ones are {}",
                NAMES.map(|(_, name)| name).join(", ")
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_reason_has_its_own_name() {
        for (reason, name) in NAMES {
            assert_eq!((reason.name(), name.parse()), (name, Ok(reason)));
        }
    }
}
