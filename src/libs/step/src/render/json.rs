//! The object that `--json` prints.

use ci_guards_core::text;
use serde_json::json;

use super::terminal;
use crate::{Notes, Report};

pub(crate) fn report(guard: &str, report: &Report, notes: &Notes) -> String {
    let common = json!({
        "schema": 1,
        "guard": guard,
        "state": report.state.name(),
        "reason": report.reason,
        "message": report.message,
        "details": terminal::plain_details(report),
        "degraded": notes.degraded,
        "warnings": notes.warnings,
    });
    // By reference, since a guard's own fields can be large.
    let own = report.fields.iter().filter(|(name, _)| common.get(name).is_none());
    let pairs = common.as_object().into_iter().flatten().chain(own);
    let pairs: Vec<_> = pairs.map(|(name, value)| format!("{}:{value}", json!(name))).collect();
    defused(&format!("{{{}}}", pairs.join(",")))
}

/// The runners read JSON too. A `#` occurs only inside strings, where this is the same text.
/// Any other `##` stays, so that the runner can still find a secret that has one.
pub(crate) fn defused(json: &str) -> String {
    let mut safe = json.to_owned();
    for (at, _) in json.rmatch_indices('#').filter(|(at, _)| text::is_command(&json[*at..])) {
        safe.replace_range(at + 1..at + 2, "\\u0023");
    }
    safe
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use ci_guards_core::State;

    #[test]
    fn text_arrives_whole_but_cannot_be_a_command() {
        let hostile = "a\\###vso[task.complete]\n##[error]";
        let result = Report::new(State::Failed, "bad", hostile).field("state", "ok").field("n", 1);
        let line = report("guard", &result, &Notes::default());
        assert!(!line.contains("##vso") && !line.contains("##[") && !line.contains('\n'), "{line}");
        let object: Value = serde_json::from_str(&line).unwrap();
        assert_eq!(object["message"], hostile);
        assert_eq!((&object["state"], &object["n"]), (&json!("failed"), &json!(1)));
    }
}
