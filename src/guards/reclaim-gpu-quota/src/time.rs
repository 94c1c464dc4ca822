//! Time stamps, and when this CI run began.

use std::time::SystemTime;

use ci_guards_ci::{azure, github};
use ci_guards_core::{Fault, QueryError};
use jiff::Timestamp;

/// A stamp without an offset is an error.
pub(crate) fn parse(stamp: &str) -> Result<SystemTime, jiff::Error> {
    stamp.parse::<Timestamp>().map(SystemTime::from)
}

/// Azure says when its run began, and on GitHub only the job's start is known. Outside CI it is now.
pub(crate) fn start_of_run() -> Result<SystemTime, QueryError> {
    let unknown = |fault, said: String| QueryError::new("the start of this CI run", fault, said);
    let mut start = SystemTime::now();
    if let Some(stamp) = azure::PIPELINE_START.text() {
        let fault = Fault::Unreadable(format!("{} is not a time stamp", azure::PIPELINE_START));
        start = start.min(parse(&stamp).map_err(|error| unknown(fault, error.to_string()))?);
    }
    if github::EVENT_PATH.path().is_some() {
        let of_job = ci_guards_ci::job_start();
        let of_job = of_job.map_err(|error| unknown(Fault::Inaccessible, error.to_string()))?;
        start = of_job.map_or(start, |of_job| start.min(of_job));
    }
    Ok(start)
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
