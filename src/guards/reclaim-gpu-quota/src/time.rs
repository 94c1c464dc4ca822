//! Time stamps with an offset, and when this CI run began.

use std::time::{Duration, SystemTime};

use ci_guards_step::text;

pub(crate) fn parse(stamp: &str) -> Option<SystemTime> {
    let (local, offset) =
        stamp.split_at_checked(stamp.rfind(['+', '-', 'Z']).filter(|at| *at >= 19)?)?;
    let Ok(local) = humantime::parse_rfc3339_weak(local) else { return None };
    if offset == "Z" {
        return Some(local);
    }
    let (hours, minutes) = offset[1..].split_once(':')?;
    let shift = Duration::from_secs(
        u64::from(text::number::<u8>(hours)?) * 3600 + u64::from(text::number::<u8>(minutes)?) * 60,
    );
    if offset.starts_with('+') { local.checked_sub(shift) } else { local.checked_add(shift) }
}

/// Azure says when its run began. GitHub's runner writes the event's file when the job begins.
pub(crate) fn start_of_run() -> SystemTime {
    let on_azure = text::variable("SYSTEM_PIPELINESTARTTIME").and_then(|stamp| parse(&stamp));
    let on_github = text::variable("GITHUB_EVENT_PATH")
        .into_iter()
        .flat_map(|path| std::fs::metadata(path)?.modified());
    on_azure.into_iter().chain(on_github).fold(SystemTime::now(), SystemTime::min)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_is_applied_and_a_stamp_without_one_is_unknown() {
        for stamp in [
            "1970-01-02T00:00:00Z",
            "1970-01-02T02:30:00.0000000+02:30",
            "1970-01-01 16:00:00-08:00",
        ] {
            assert_eq!(
                parse(stamp),
                Some(SystemTime::UNIX_EPOCH + Duration::from_secs(86_400)),
                "{stamp}"
            );
        }
        assert_eq!([parse("1970-01-02T00:00:00"), parse("")], [None, None]);
    }
}
