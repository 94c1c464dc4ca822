//! Finds Azure's errors in a command's output, each code with its own message.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};
use serde_json::Value;

/// These only say that something inside them failed.
const WRAPPERS: [&str; 3] =
    ["InvalidTemplateDeployment", "DeploymentFailed", "ResourceDeploymentFailure"];
const MOST_DEPTH: usize = 12;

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
/// The code of each text form, up to the start of its message.
static MARKER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"Status: "(\w*)" Code: "" Message: "|Code: "(\w+)" Message: "|Code="(\w+)" Message=""#,
        r"|'code': '(\w+)',(?: '\w+': (?:None|'[^']*'),)* 'message': .",
        r"|Code: (\w+) Message: |with error: (\w+): |(?:^|: |Details: )\(([A-Z][a-z]*[A-Z]\w+)\) ",
    ))
});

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
            all.push(Leaf {
                code: String::new(),
                message: ci_guards_step::text::excerpt(block.trim(), 300),
            });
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
        let (kept, next) = match values.next() {
            Some(Ok(value)) => {
                in_json(&value, depth, found);
                (start, start + values.byte_offset())
            }
            _ => (start + 1, start + 1),
        };
        prose.push_str(&rest[..kept]);
        rest = &rest[next..];
    }
    prose.push_str(rest);
    // A logger has put the whole error into one quoted string.
    if prose.contains("\\\"") {
        let unescaped = prose
            .replace("\\\\", "\0")
            .replace("\\\"", "\"")
            .replace("\\n", " ")
            .replace("\\r", "")
            .replace("\\t", " ");
        return in_text(
            &unescaped.replace('\0', "\\").split_whitespace().collect::<Vec<_>>().join(" "),
            depth + 1,
            found,
        );
    }
    in_prose(&prose, found);
}

fn in_prose(text: &str, found: &mut Vec<Leaf>) {
    let mut markers = MARKER.captures_iter(text.as_bytes()).peekable();
    while let Some(marker) = markers.next() {
        let (Some(whole), Some(code)) = (marker.get(0), marker.iter().skip(1).flatten().next())
        else {
            continue;
        };
        let end =
            markers.peek().and_then(|next| next.get(0)).map_or(text.len(), |next| next.start());
        let message = String::from_utf8_lossy(&text.as_bytes()[whole.end()..end]);
        let message = if whole.as_bytes().ends_with(b"\"") {
            message.split('"').next().unwrap_or("")
        } else {
            &message
        };
        found.push(Leaf {
            code: String::from_utf8_lossy(code.as_bytes()).into_owned(),
            message: ci_guards_step::text::excerpt(message.trim(), 3000),
        });
    }
}

fn in_json(value: &Value, depth: usize, found: &mut Vec<Leaf>) {
    let before = found.len();
    match value {
        Value::String(text) if text.contains(['{', ':', '=']) => {
            in_text(&text.split_whitespace().collect::<Vec<_>>().join(" "), depth + 1, found);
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
