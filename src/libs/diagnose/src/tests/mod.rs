mod blame;
mod families;
mod order;

use super::*;

fn cause(log: &str) -> &'static str {
    diagnose(log).map_or("none", |found| found.cause.map_or("own", Cause::name))
}

#[test]
fn the_cause_that_explains_most_wins() {
    let exit = |code| Facts { exit_code: Some(code), ..Facts::default() };
    let failing = Facts { tests_failed: true, ..exit(1) };
    let table = [
        (exit(1), Reason::CommandFailed),
        (exit(137), Reason::Signal),
        (Facts { sign: Some(Reason::HostOom), ..exit(137) }, Reason::HostOom),
        (Facts { sign: Some(Reason::Timeout), ..exit(143) }, Reason::Timeout),
        (Facts { sign: Some(Reason::Cancelled), ..exit(143) }, Reason::Cancelled),
        (Facts { sign: Some(Reason::Signal), ..exit(1) }, Reason::Signal),
        (Facts { sign: Some(Reason::Signal), ..failing.clone() }, Reason::TestsFailed),
        (Facts { oom_killed: true, ..exit(137) }, Reason::HostOom),
        (Facts { oom_killed: true, cancelled: true, ..exit(2) }, Reason::HostOom),
        (Facts { sign: Some(Reason::GpuOom), ..exit(137) }, Reason::Signal),
        (Facts { sign: Some(Reason::GpuOom), ..exit(134) }, Reason::GpuOom),
        (Facts { sign: Some(Reason::GpuOom), ..failing.clone() }, Reason::GpuOom),
        (Facts { sign: Some(Reason::CollectionError), ..failing.clone() }, Reason::TestsFailed),
        (Facts { collection_failed: true, ..failing.clone() }, Reason::CollectionError),
        (Facts { exit_code: Some(137), ..failing.clone() }, Reason::TestsFailed),
        (Facts { timed_out: true, signal: Some(9), ..failing }, Reason::Timeout),
    ];
    for (facts, reason) in table {
        assert_eq!(facts.reason(), reason, "{facts:?}");
    }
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
        assert_eq!(diagnose(line).and_then(|found| found.reason), reason, "{line}");
    }
}
