//! Which replies are worth a retry, and how long a server wants to be left alone.
//!
//! GitHub sends its rate limits as 403 or 429, and not always with `Retry-After`:
//! <https://docs.github.com/en/rest/using-the-rest-api/rate-limits-for-the-rest-api#exceeding-the-rate-limit>.

use std::time::{Duration, SystemTime};

use ci_guards_core::text;
use jiff::fmt::rfc2822::DateTimeParser;

use crate::message::Response;

/// What GitHub asks for after a secondary rate limit that names no time.
const SECONDARY_LIMIT_PAUSE: Duration = Duration::from_secs(60);

/// Whether the same request may succeed later.
pub(crate) fn is_transient(response: &Response, now: SystemTime) -> bool {
    match response.status {
        403 => pause(response, now).is_some(),
        status => matches!(status, 408 | 425 | 429 | 500..=599),
    }
}

/// The time until the next request may go to this host. `Retry-After` counts on any status.
pub(crate) fn pause(response: &Response, now: SystemTime) -> Option<Duration> {
    #[expect(clippy::disallowed_methods, reason = "a time that has passed asks for no pause")]
    let until = |time: SystemTime| time.duration_since(now).unwrap_or(Duration::ZERO);
    let seconds = |text| text::number::<u32>(text).map(|count| Duration::from_secs(count.into()));
    if let Some(value) = response.header("Retry-After") {
        match (seconds(value), DateTimeParser::new().parse_timestamp(value)) {
            (Some(pause), _) => return Some(pause),
            (None, Ok(date)) => return Some(until(date.into())),
            // The caller's own backoff stands in for a value that cannot be read.
            (None, Err(_)) => {}
        }
    }
    if !matches!(response.status, 403 | 429) {
        return None;
    }
    if response.header("X-RateLimit-Remaining") == Some("0")
        && let Some(reset) = response.header("X-RateLimit-Reset").and_then(seconds)
    {
        // The header is rounded down to a whole second.
        return Some(until(SystemTime::UNIX_EPOCH + reset) + Duration::from_secs(1));
    }
    let message = response.start().to_lowercase();
    let is_secondary = ["secondary rate limit", "abuse detection"].map(|s| message.contains(s));
    is_secondary.contains(&true).then_some(SECONDARY_LIMIT_PAUSE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_limit_is_waited_out_and_a_refusal_is_not() {
        let secondary = r#"{"message": "You have exceeded a secondary rate limit."}"#;
        let spent = "x-ratelimit-remaining=0;x-ratelimit-reset=130";
        let table = [
            (429, "retry-after=7", "", true, Some(7)),
            (503, "retry-after=Thu, 01 Jan 1970 00:02:00 GMT", "", true, Some(20)),
            (429, "retry-after=soon", "", true, None),
            (200, "retry-after=7", "", false, Some(7)),
            (403, "retry-after=7", secondary, true, Some(7)),
            (403, "", secondary, true, Some(60)),
            (429, "", secondary, true, Some(60)),
            (403, spent, "", true, Some(31)),
            (200, spent, secondary, false, None),
            (403, "x-ratelimit-remaining=9;x-ratelimit-reset=130", "Forbidden", false, None),
        ];
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(100);
        for (status, headers, body, is_retried, seconds) in table {
            let pairs = headers.split(';').filter_map(|pair| pair.split_once('='));
            let pairs = pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
            let reply =
                Response { asked: String::new(), status, headers: pairs, body: body.into() };
            assert_eq!(
                (is_transient(&reply, now), pause(&reply, now)),
                (is_retried, seconds.map(Duration::from_secs)),
                "{status} {headers}"
            );
        }
    }
}
