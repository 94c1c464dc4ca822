//! What a job's result files say.

use ci_guards_core::{Answer, Fault, QueryError, text};
use serde_json::{Map, Value};

use crate::job::{File, FileKind};

const FAILED: [&str; 14] = [
    "failed",
    "fail",
    "failure",
    "error",
    "errored",
    "crashed",
    "killed",
    "aborted",
    "cancelled",
    "canceled",
    "timeout",
    "timed_out",
    "oom",
    "diverged",
];
const SUCCEEDED: [&str; 6] = ["success", "successful", "succeeded", "ok", "pass", "passed"];
/// These say that the job has ended, and not how.
const FINISHED: [&str; 3] = ["completed", "complete", "done"];
/// Python's `json` writes these bare, which JSON does not allow.
const NOT_NUMBERS: [&str; 3] = ["NaN", "-Infinity", "Infinity"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Claim {
    Success,
    /// With the error's text, if the file has one.
    Failure(String),
}

/// Empty for a file that claims nothing, such as a log or the status of a running job.
pub(crate) fn claim(file: &File) -> Result<Answer<Claim>, QueryError> {
    let claims = match file.kind {
        FileKind::Json => documents(file)?.iter().flat_map(entries).filter_map(claim_of).collect(),
        FileKind::Pickle if is_error_pickle(file) => vec![Claim::Failure(String::new())],
        _ => Vec::new(),
    };
    let failure_first = claims.into_iter().min_by_key(|claim| *claim == Claim::Success);
    Ok(failure_first.map_or(Answer::Empty, Answer::Found))
}

/// A result file's JSON: one document, or one a line.
pub(crate) fn documents(file: &File) -> Result<Vec<Value>, QueryError> {
    let unreadable = |why| QueryError::new(&file.path, Fault::Unreadable(why), "");
    if let Some(error) = &file.error {
        return Err(error.clone());
    }
    if file.is_cut() {
        return Err(unreadable(format!(
            "it is larger than {}",
            text::size(file.kind.most_bytes())
        )));
    }
    let json = with_quoted_not_numbers(&file.text());
    match serde_json::Deserializer::from_str(&json).into_iter().collect::<Result<Vec<_>, _>>() {
        Ok(documents) if documents.is_empty() => Err(unreadable("it is empty".to_owned())),
        Ok(documents) => Ok(documents),
        Err(error) => Err(unreadable(format!("invalid JSON: {error}"))),
    }
}

fn with_quoted_not_numbers(json: &str) -> String {
    let (mut quoted, mut rest) = (String::with_capacity(json.len()), json);
    let (mut in_string, mut is_escaped) = (false, false);
    while let Some(next) = rest.chars().next() {
        let may_start_word = !in_string && matches!(next, 'N' | 'I' | '-');
        if may_start_word
            && let Some(word) = NOT_NUMBERS.iter().find(|word| rest.starts_with(**word))
        {
            quoted.extend(["\"", word, "\""]);
            rest = &rest[word.len()..];
            continue;
        }
        in_string ^= next == '"' && !is_escaped;
        is_escaped = next == '\\' && !is_escaped;
        quoted.push(next);
        rest = &rest[next.len_utf8()..];
    }
    quoted
}

/// A list holds one result in each entry.
fn entries(document: &Value) -> &[Value] {
    document.as_array().map_or(std::slice::from_ref(document), Vec::as_slice)
}

fn claim_of(result: &Value) -> Option<Claim> {
    // A job often writes such a placeholder before it starts its work.
    if result.is_null() || result.as_object().is_some_and(Map::is_empty) {
        return None;
    }
    let success = match &result["success"] {
        Value::Bool(success) => Some(*success),
        Value::Number(number) => number.as_u64().map(|number| number > 0),
        Value::String(word) => text::number(&word.to_lowercase()),
        _ => None,
    };
    let status = result["status"].as_str().map(str::to_lowercase);
    let is_among = |words: &[&str]| status.as_deref().is_some_and(|status| words.contains(&status));
    let denies_success = success == Some(false)
        || is_among(&FAILED)
        || result["state"].as_str().is_some_and(|state| FAILED.contains(&&*state.to_lowercase()))
        || ["passed", "ok"].iter().any(|key| result[key] == false)
        || result["failed"] == true;
    let has_bad_code = ["exit_code", "exitcode", "returncode", "return_code"]
        .iter()
        .any(|key| result[key].as_i64().is_some_and(|code| code != 0));
    // A fraction is a measured error, such as that of a solver.
    let has_error = match &result["error"] {
        Value::Null => false,
        Value::Bool(has_error) => *has_error,
        Value::Number(number) => number.as_i64().is_some_and(|code| code != 0),
        Value::String(message) => !message.is_empty(),
        Value::Array(errors) => !errors.is_empty(),
        Value::Object(error) => !error.is_empty(),
    };
    let failure = || {
        let texts = ["message", "error", "traceback"].iter().filter_map(|key| result[key].as_str());
        Some(Claim::Failure(texts.collect::<Vec<_>>().join("\n")))
    };
    if denies_success || has_bad_code {
        failure()
    } else if success == Some(true) || is_among(&SUCCEEDED) {
        Some(Claim::Success)
    } else if has_error {
        failure()
    } else {
        (status.is_none() || is_among(&FINISHED)).then_some(Claim::Success)
    }
}

/// Loading a pickle would run its owner's code, so only its name and first bytes are looked at, and
/// they never prove a success. submitit writes `("error", traceback)` as the result of a failed job.
fn is_error_pickle(file: &File) -> bool {
    const PROTO: u8 = 0x80;
    const FRAME: u8 = 0x95;
    let first_item = match &file.content[..] {
        [PROTO, _, FRAME, rest @ ..] => rest.get(8..).unwrap_or_default(),
        [PROTO, _, rest @ ..] => rest,
        _ => &[],
    };
    // The string as SHORT_BINUNICODE, and as BINUNICODE.
    let is_error = [&b"\x8c\x05error"[..], b"X\x05\0\0\0error"]
        .iter()
        .any(|item| first_item.starts_with(item));
    is_error || file.name().contains("error") && !file.content.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claimed(path: &str, content: &[u8]) -> &'static str {
        let kind = if path.ends_with("json") { FileKind::Json } else { FileKind::Pickle };
        let (bytes, content) = (Some(content.len() as u64), content.to_vec());
        match claim(&File { path: format!("error/{path}"), kind, bytes, content, error: None }) {
            Ok(Answer::Found(Claim::Success)) => "success",
            Ok(Answer::Found(Claim::Failure(_))) => "failure",
            Ok(Answer::Empty) => "nothing",
            Err(_) => "unreadable",
        }
    }

    #[test]
    fn json_is_read_as_python_writes_it() {
        let table = [
            ("{}", "nothing"),
            ("[]", "nothing"),
            ("null", "nothing"),
            (r#"[{"success": true}, {"success": false}]"#, "failure"),
            (r#"[{"status": "running"}]"#, "nothing"),
            ("\u{feff}[1]\r\n", "success"),
            (r#"{"status": "OK", "error": "a retry"}"#, "success"),
            (r#"{"error": null, "exit_code": 0}"#, "success"),
            (r#"{"error": 0.03}"#, "success"),
            (r#"{"error": []}"#, "success"),
            (r#"{"loss": [NaN, Infinity, -Infinity, -1], "a\\": "\"NaN"}"#, "success"),
            (r#"{"success": false, "loss": NaN}"#, "failure"),
            (r#"{"success": "False"}"#, "failure"),
            (r#"{"success": 0}"#, "failure"),
            (r#"{"status": "done", "passed": 0, "failed": false, "state": "CA"}"#, "success"),
            (r#"{"status": "ok", "exit_code": 1}"#, "failure"),
            (r#"{"status": "completed", "error": "no GPU"}"#, "failure"),
            (r#"{"state": "FAILED"}"#, "failure"),
            (r#"{"passed": false}"#, "failure"),
            (r#"{"failed": true}"#, "failure"),
            (r#"{"error": "no GPU"}"#, "failure"),
            (r#"{"returncode": -9}"#, "failure"),
            (r#"{"success": false, "status": "done"}"#, "failure"),
            (r#"{"success": true, "status": "FAIL"}"#, "failure"),
            ("{\"status\": \"ok\"}\n{\"status\": \"failed\"}\n{}", "failure"),
            (r#"{"status": "running"}"#, "nothing"),
            (r#"{"success": true, "#, "unreadable"),
            ("", "unreadable"),
        ];
        for (content, expected) in table {
            assert_eq!(claimed("result.json", content.as_bytes()), expected, "{content}");
        }
    }

    #[test]
    fn a_pickle_can_show_only_a_failure() {
        let table: [(&str, &[u8], &str); 6] = [
            ("result.pkl", b"\x80\x04\x95\x10\0\0\0\0\0\0\0\x8c\x05error\x94", "failure"),
            ("result.pkl", b"\x80\x03X\x05\0\0\0errorq\0", "failure"),
            ("result.pkl", b"\x80\x04\x95\x10\0\0\0\0\0\0\0\x8c\x07success\x94", "nothing"),
            ("result.pkl", b"\x80\x04\x95", "nothing"),
            ("error.pkl", b"x", "failure"),
            ("error.pkl", b"", "nothing"),
        ];
        for (name, content, expected) in table {
            assert_eq!(claimed(name, content), expected, "{name} {content:?}");
        }
    }
}
