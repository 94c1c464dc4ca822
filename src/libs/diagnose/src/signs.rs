//! The strongest sign in a log that is read piece by piece. [`diagnose`] sees the order of a whole
//! log, and is more exact.

use crate::{Lines, Reason, diagnose};

/// A log line that suggests a reason. It can explain a failure, but never fails a run by itself.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sign {
    /// The reason that the line suggests.
    pub reason: Reason,
    /// What happened, as part of a message.
    pub what: String,
    /// The line of the log.
    pub line: String,
}

/// Keeps the first sign of the strongest kind.
#[derive(Debug, Clone, Default)]
pub struct Signs(Option<Sign>);

impl Signs {
    /// Searches `text` from the offset `from`.
    pub fn search(&mut self, text: &[u8], from: usize) {
        let Some(found) = diagnose(&String::from_utf8_lossy(&text[from.min(text.len())..])) else {
            return;
        };
        let what = found.cause.map_or("the tests did not load", |cause| cause.what());
        if let Some(reason) = found.reason {
            self.add(reason, what, found.line.as_bytes(), 0);
        }
    }

    /// Records a sign at the offset `at`, and returns the end of its line.
    pub fn add(&mut self, reason: Reason, what: &str, text: &[u8], at: usize) -> usize {
        let line = Lines::around(text, at);
        if self.is_beaten_by(reason) {
            let line = String::from_utf8_lossy(&text[line.clone()]).trim().to_owned();
            self.0 = Some(Sign { reason, what: what.to_owned(), line });
        }
        line.end
    }

    /// Keeps the stronger sign of the two.
    pub fn merge(&mut self, other: Self) {
        if other.0.as_ref().is_some_and(|sign| self.is_beaten_by(sign.reason)) {
            *self = other;
        }
    }

    /// The strongest sign so far.
    pub fn strongest(&self) -> Option<&Sign> {
        self.0.as_ref()
    }

    fn is_beaten_by(&self, reason: Reason) -> bool {
        let strength =
            |reason| [Reason::Infrastructure, Reason::GpuOom].iter().position(|r| *r == reason);
        self.0.as_ref().is_none_or(|known| strength(reason) > strength(known.reason))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn strongest(log: &str) -> Option<Sign> {
        let mut signs = Signs::default();
        signs.search(log.as_bytes(), 0);
        signs.0
    }

    #[test]
    fn knows_the_messages_of_real_programs() {
        let (host, gpu) = (Some(Reason::Infrastructure), Some(Reason::GpuOom));
        let table = [
            ("Cannot connect to the Docker daemon at unix:///var/run/docker.sock.", host),
            ("ssl.SSLCertVerificationError: [SSL: CERTIFICATE_VERIFY_FAILED] verify failed", host),
            ("OSError: [Errno 28] No space left on device", host),
            ("Failed to initialize NVML: Driver/library version mismatch", host),
            ("The runner has received a shutdown signal.", host),
            ("ssh: connect to host gpu1 port 22: Connection refused", host),
            ("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB", gpu),
            ("RuntimeError: HIP error: out of memory", gpu),
            ("java.lang.OutOfMemoryError: Java heap space", None),
            ("HSA_STATUS_ERROR_OUT_OF_RESOURCES", None),
            ("ConnectionRefusedError: Connection refused", None),
        ];
        for (line, reason) in table {
            assert_eq!(strongest(line).map(|sign| sign.reason), reason, "{line}");
        }
    }

    #[test]
    fn keeps_the_first_line_of_the_strongest_kind() {
        let log = "Disk quota exceeded\n  1: CUDA out of memory: a\r\n2: CUDA out of memory: b\n";
        assert_eq!(strongest(log).unwrap().line, "CUDA out of memory: a");
    }
}
