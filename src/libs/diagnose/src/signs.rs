//! Log lines that point to a cause. They explain a failure, and never make one.

use std::sync::LazyLock;

use crate::{Lines, Needles, Reason};

const INFRASTRUCTURE: [(&str, &str); 17] = [
    ("Docker daemon at", "Docker's socket does not answer"),
    ("Docker daemon socket", "Docker's socket is not accessible"),
    ("docker API at", "Docker's socket does not answer"),
    ("CERTIFICATE_VERIFY_FAILED", "a TLS certificate was refused"),
    ("SSL certificate problem", "a TLS certificate was refused"),
    ("x509: certificate", "a TLS certificate was refused"),
    ("SSL connection could not be established", "a TLS connection failed"),
    ("TLS handshake timeout", "a TLS connection failed"),
    ("space left on device", "a disk is full"),
    ("Disk quota exceeded", "a disk is full"),
    ("Driver/library version mismatch", "the GPU driver and its library do not match"),
    ("CUDA driver version is insufficient", "the GPU driver is too old"),
    ("NVIDIA driver on your system is too old", "the GPU driver is too old"),
    ("unsupported display driver", "the GPU driver and its library do not match"),
    ("NVIDIA-SMI has failed", "the GPU driver does not answer"),
    ("has received a shutdown signal", "the runner was shut down"),
    ("ssh: connect to host", "ssh could not connect"),
];

/// Not a bare `OutOfMemoryError`, which Java has too.
const GPU_OOM: [&str; 8] = [
    "CUDA out of memory",
    "HIP out of memory",
    "CUDA error: out of memory",
    "HIP error: out of memory",
    "cudaErrorMemoryAllocation",
    "CUDA_ERROR_OUT_OF_MEMORY",
    "hipErrorOutOfMemory",
    "CUBLAS_STATUS_ALLOC_FAILED",
];

const COLLECTION: [&str; 2] = ["ImportError while loading conftest", "Test suite failed to run"];

struct Known {
    needles: Needles,
    meanings: Vec<(Reason, &'static str)>,
}

static KNOWN: LazyLock<Known> = LazyLock::new(|| {
    let gpu = GPU_OOM.map(|text| (text, (Reason::GpuOom, "a GPU ran out of memory")));
    let host = INFRASTRUCTURE.map(|(text, what)| (text, (Reason::Infrastructure, what)));
    let load = COLLECTION.map(|text| (text, (Reason::CollectionError, "the tests did not load")));
    let (texts, meanings): (Vec<_>, _) = gpu.into_iter().chain(host).chain(load).unzip();
    Known { needles: Needles::new(&texts), meanings }
});

#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sign {
    pub reason: Reason,
    pub what: String,
    pub line: String,
}

/// Keeps the first sign of the strongest kind.
#[derive(Debug, Clone, Default)]
pub struct Signs(Option<Sign>);

impl Signs {
    /// Searches `text` from the offset `from`.
    pub fn search(&mut self, text: &[u8], mut from: usize) {
        while let Some((index, at)) = KNOWN.needles.find(text, from) {
            let (reason, what) = KNOWN.meanings[index];
            from = self.add(reason, what, text, at).max(at + 1);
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

    pub fn merge(&mut self, other: Self) {
        if other.0.as_ref().is_some_and(|sign| self.is_beaten_by(sign.reason)) {
            *self = other;
        }
    }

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
        let log = "Disk quota exceeded\n  1: CUDA out of memory\r\n2: CUDA out of memory\n";
        assert_eq!(strongest(log).unwrap().line, "1: CUDA out of memory");
    }
}
