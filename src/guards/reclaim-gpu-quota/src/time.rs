//! Time stamps, and when this CI run began.

use std::time::SystemTime;

use ci_guards_ci::Platform;
use ci_guards_core::QueryError;
use jiff::Timestamp;

/// A stamp without an offset is an error.
pub(crate) fn parse(stamp: &str) -> Result<SystemTime, jiff::Error> {
    stamp.parse::<Timestamp>().map(SystemTime::from)
}

/// Outside CI it is now.
pub(crate) fn start_of_run() -> Result<SystemTime, QueryError> {
    Platform::KNOWN.iter().try_fold(SystemTime::now(), |start, known| {
        Ok(known.run_start()?.map_or(start, |own| start.min(own)))
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn an_offset_is_applied_and_a_stamp_without_one_is_unknown() {
        for stamp in [
            "1970-01-02T00:00:00Z",
            "1970-01-02T02:30:00.0000000+02:30",
            "1970-01-01 16:00:00-08:00",
        ] {
            assert_eq!(
                parse(stamp).unwrap(),
                SystemTime::UNIX_EPOCH + Duration::from_secs(86_400),
                "{stamp}"
            );
        }
        for stamp in
            ["1970-01-02T00:00:00", "1970-02-30T00:00:00Z", "1970-01-02T00:00:00+99:00", ""]
        {
            assert!(parse(stamp).is_err(), "{stamp}");
        }
    }
}
