//! What a job's result files say.

use ci_guards_core::{Answer, Fault, QueryError, text};
use serde_json::Value;

use crate::claim::{self, Claim};
use crate::job::{File, FileKind};

/// Python's `json` writes these bare, which JSON does not allow.
const NOT_NUMBERS: [&str; 3] = ["NaN", "-Infinity", "Infinity"];

/// Empty for a file that claims nothing, such as a log or the status of a running job.
pub(crate) fn claim(file: &File) -> Result<Answer<Claim>, QueryError> {
    let claims = match file.kind {
        FileKind::Json => documents(file)?.iter().filter_map(claim::of).collect(),
        FileKind::Pickle if is_error_pickle(file) => vec![Claim::Failure(String::new())],
        _ => Vec::new(),
    };
    Ok(claims.into_iter().min().map_or(Answer::Empty, Answer::Found))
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
        match claim(&File {
            path: format!("error/{path}"),
            kind,
            bytes,
            content,
            ..File::default()
        }) {
            Ok(Answer::Found(Claim::Success)) => "success",
            Ok(Answer::Found(Claim::Failure(_))) => "failure",
            Ok(Answer::Empty) => "nothing",
            Err(_) => "unreadable",
        }
    }

    #[test]
    fn json_is_read_as_python_writes_it() {
        let table = [
            ("\u{feff}{\"ok\": 1}\r\n", "success"),
            (r#"{"loss": [NaN, Infinity, -Infinity, -1], "a\\": "\"NaN"}"#, "nothing"),
            (r#"{"success": false, "loss": NaN}"#, "failure"),
            ("{\"status\": \"ok\"}\n{\"status\": \"failed\"}\n{}", "failure"),
            ("{\"status\": \"running\"}\n{\"status\": \"ok\"}", "success"),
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
