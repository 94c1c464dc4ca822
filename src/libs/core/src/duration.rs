//! Durations as users write and read them.

use std::time::Duration;

/// Far above any CI job, and far below what overflows a clock.
const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);

/// Reads `90`, `0.5`, `90s`, `2m` or `1h30m`. A bare number is seconds.
pub fn parse(text: &str) -> Result<Duration, String> {
    const FORMS: &str = "write it as 90, 90s, 2m or 1h30m";
    let text = text.trim();
    // humantime reads a capital M as months.
    if text.contains('M') {
        return Err(format!("units are lower case; {FORMS}"));
    }
    let parsed = if text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        text.parse().map_err(drop).and_then(|s| Duration::try_from_secs_f64(s).map_err(drop))
    } else {
        humantime::parse_duration(text).map_err(drop)
    };
    match parsed {
        Ok(duration) if duration <= LONGEST => Ok(duration),
        Ok(_) => Err("the longest duration is a year".to_owned()),
        Err(()) => Err(format!("not a duration; {FORMS}")),
    }
}

/// Rounds to what a person cares about: `40ms`, `1.5s`, `2m5s`.
pub fn display(duration: Duration) -> String {
    match duration.as_millis() {
        0 => "0s".to_owned(),
        millis @ 1..995 => format!("{millis}ms"),
        995..10_000 => format!("{:.1}s", duration.as_secs_f64()).replace(".0s", "s"),
        _ => {
            let whole = Duration::from_secs((duration + Duration::from_millis(500)).as_secs());
            humantime::format_duration(whole).to_string().replace(' ', "")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_documented_forms() {
        let table = [("90", 90_000), ("90s", 90_000), ("2m", 120_000), ("1h30m", 5_400_000)];
        let more = [("0", 0), ("0.5", 500), (".5", 500), ("250ms", 250), (" 5\r\n", 5000)];
        for (text, millis) in table.into_iter().chain(more) {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text:?}");
        }
    }

    #[test]
    fn refuses_the_rest() {
        for text in ["", "-1", "soon", "1.2.3", "2M", "1e9", "inf", "9999999999999999999999", "2y"]
        {
            assert!(parse(text).is_err(), "{text:?}");
        }
    }

    #[test]
    fn rounds_for_display() {
        for (millis, text) in [(40, "40ms"), (999, "1s"), (1500, "1.5s"), (124_600, "2m5s")] {
            assert_eq!(display(Duration::from_millis(millis)), text);
        }
    }
}
