//! Finds Azure's errors in a command's output, each code with its own message.

use std::sync::LazyLock;

use ci_guards_core::text;
use regex::bytes::{Captures, Regex, RegexBuilder};
use serde_json::Value;

/// These only say that something inside them failed.
const WRAPPERS: [&str; 3] =
    ["InvalidTemplateDeployment", "DeploymentFailed", "ResourceDeploymentFailure"];
const MOST_DEPTH: usize = 12;
/// Stands in the text for JSON whose errors have been read.
const READ_JSON: char = '\u{1}';

/// An error with no other inside it. The code is empty for one that is not Azure's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Leaf {
    pub(crate) code: String,
    pub(crate) message: String,
}

#[expect(clippy::expect_used, reason = "the patterns are constants, which the tests compile")]
pub(crate) fn pattern(text: &str) -> Regex {
    RegexBuilder::new(text).unicode(false).build().expect("a valid pattern")
}

static COLOUR: LazyLock<Regex> = LazyLock::new(|| pattern(r"\x1b\[[0-9;]*m"));
/// The start of each text form, up to its message. All but the last include the code.
static MARKER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        // Terraform
        r#"Status: "(\w*)" Code: "" Message: "|Code: "(\w+)" Message: "|Code="(\w+)" Message=""#,
        r"|with error: (\w+): ",
        // An object, as Python or Node prints it
        r"|\bcode'?: '(\w+)',(?: '?\w+'?: (?:None|null|undefined|'[^']*'),)* '?message'?: .",
        // az, the Python SDK and PowerShell
        r"|Code: (\w+) (?:Error)?Message: |Code=(\w+);? Message=|(?:^|: )\(([A-Z][a-z]*[A-Z]\w+)\) ",
        // The JavaScript and .NET SDKs
        r"|long-running operation has failed\. (\w+)\. |\b(?:RestError|RequestFailedException)\]?: ",
    ))
});
/// The code that the JavaScript and .NET SDKs print after the message, or else JSON with errors.
static LATE_CODE: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"\b(?:code: '|ErrorCode: )(\w+)|{READ_JSON}")));
/// What follows a message in those SDKs.
static TRAILER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r" at [\w.<>]+ \(| Status: \d{3}|(?: \{)? code: '"));
/// The end of an error that goes on with the errors inside it.
static OPENS_DETAILS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:Exception Details:?|\bdetails'?:(?:[ \[{]|error:)+) *$"));

pub(crate) fn leaves(output: &[u8]) -> Vec<Leaf> {
    let plain = String::from_utf8_lossy(&COLOUR.replace_all(output, &b""[..])).into_owned();
    let is_terraform = plain.contains("│ Error: ") || plain.contains(".tf line ");
    // Terraform puts a bar before each line, and wraps long ones.
    let mut blocks = vec![String::new()];
    for line in
        plain.lines().map(|line| line.trim_start().trim_start_matches(['│', '╷', '╵']).trim())
    {
        if is_terraform && line.starts_with("Error: ") {
            blocks.push(String::new());
        }
        let last = blocks.len() - 1;
        blocks[last].extend(line.split_whitespace().flat_map(|word| [word, " "]));
    }

    let mut all = Vec::new();
    for (index, block) in blocks.iter().enumerate() {
        let before = all.len();
        in_text(block, 0, &mut all);
        if index > 0 && all.len() == before {
            all.push(Leaf { code: String::new(), message: text::excerpt(block.trim(), 300) });
        }
    }
    if all.iter().any(|leaf| !WRAPPERS.contains(&&*leaf.code)) {
        all.retain(|leaf| !WRAPPERS.contains(&&*leaf.code));
    }
    all
}

fn in_text(text: &str, depth: usize, found: &mut Vec<Leaf>) {
    if depth > MOST_DEPTH {
        return found.push(Leaf {
            code: String::new(),
            message: "errors are nested too deeply to be read".to_owned(),
        });
    }
    let (mut rest, mut prose) = (text, String::new());
    while let Some(start) = rest.find('{') {
        let mut values = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<Value>();
        // A brace that starts no JSON is prose.
        let Some(Ok(value)) = values.next() else {
            prose.push_str(&rest[..=start]);
            rest = &rest[start + 1..];
            continue;
        };
        prose.push_str(&rest[..start]);
        rest = &rest[start + values.byte_offset()..];
        let before = found.len();
        in_json(&value, depth, found);
        match value["code"].as_str() {
            _ if found.len() > before => prose.push(READ_JSON),
            // `console.error` prints a RestError's fields as JSON, after its message.
            Some(code) if value["name"] == "RestError" => prose += &format!("code: '{code}'"),
            _ => {}
        }
    }
    prose.push_str(rest);
    // A logger, Python or Node has printed an error as a string literal.
    if prose.contains("\\\"") || prose.contains("\\n") {
        let escapes = [("\\\\", "\0"), ("\\\"", "\""), ("\\n", " "), ("\\r", ""), ("\\t", " ")];
        let unescaped = escapes.iter().fold(prose, |text, (from, to)| text.replace(from, to));
        let joined = unescaped.replace('\0', "\\").replace("' + '", "");
        return in_text(&on_one_line(&joined), depth + 1, found);
    }
    in_prose(prose.as_bytes(), found);
}

fn on_one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn code_in<'t>(marker: &Captures<'t>) -> Option<&'t [u8]> {
    marker.iter().skip(1).flatten().next().map(|code| code.as_bytes())
}

fn in_prose(text: &[u8], found: &mut Vec<Leaf>) {
    let mut markers = MARKER.captures_iter(text).peekable();
    while let Some(marker) = markers.next() {
        let (own, next) = (marker.get_match(), markers.peek());
        let end = next.map_or(text.len(), |next| start_of_error(text, own.start(), next));
        // This was the heading of the next marker's error.
        let Some(mut message) = text.get(own.end()..end) else { continue };
        if message.starts_with(&[READ_JSON as u8])
            || next.is_some() && OPENS_DETAILS.is_match(message)
        {
            continue;
        }
        let code = match (code_in(&marker), LATE_CODE.captures(message)) {
            (Some(code), _) => code,
            (None, None) => &[],
            (None, Some(late)) => match code_in(&late) {
                Some(code) => code,
                None => continue,
            },
        };
        if own.as_bytes().ends_with(b"\"") {
            message = message.split(|byte| *byte == b'"').next().unwrap_or(message);
        }
        let message = &message[..TRAILER.find(message).map_or(message.len(), |at| at.start())];
        let message = String::from_utf8_lossy(message).replace(READ_JSON, "");
        found.push(Leaf {
            code: String::from_utf8_lossy(code).into_owned(),
            message: text::excerpt(message.trim(), 3000),
        });
    }
}

/// Python prints `(CODE) message` before `Code: CODE`, and that belongs to no earlier error.
fn start_of_error(text: &[u8], earliest: usize, marker: &Captures) -> usize {
    let (start, code) = (marker.get_match().start(), code_in(marker).unwrap_or_default());
    let heading = [b"(", code, b") "].concat();
    let found = text[earliest..start].windows(heading.len()).rposition(|part| part == heading);
    found.filter(|_| text[start..].starts_with(b"Code: ")).map_or(start, |at| earliest + at)
}

fn in_json(value: &Value, depth: usize, found: &mut Vec<Leaf>) {
    let before = found.len();
    match value {
        Value::String(text) if text.contains(['{', ':', '=']) => {
            in_text(&on_one_line(text), depth + 1, found);
        }
        Value::Array(items) => items.iter().for_each(|item| in_json(item, depth, found)),
        Value::Object(fields) => {
            fields.values().for_each(|field| in_json(field, depth, found));
            let field = |name: &str| {
                fields.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?.1.as_str()
            };
            // A status, such as `ProvisioningState/succeeded`, has a code and a message too.
            if let (true, Some(code), Some(message)) =
                (found.len() == before, field("code"), field("message"))
                && !code.contains('/')
            {
                found.push(Leaf { code: code.to_owned(), message: message.to_owned() });
            }
        }
        _ => {}
    }
}
