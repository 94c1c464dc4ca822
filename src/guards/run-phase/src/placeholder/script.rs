//! Puts a variable in place of `{}` in a shell's script, quoted so that it is one word there.

use super::shell::Dialect;

/// Holds the item in each process's environment.
pub(crate) const VARIABLE: &str = "CI_GUARDS_EACH";
/// A container or sudo may drop the variable, and the command must then not run without it.
pub(super) const EXPANSION: &str = "${CI_GUARDS_EACH:?}";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Context {
    /// Commands, up to this closing byte. Each `)` is a pattern's while a `case` is open.
    Code {
        closer: Option<u8>,
        open_cases: usize,
    },
    Single,
    /// `$'…'`
    Escaped,
    Double,
    Arithmetic,
}

struct HereDocument<'a> {
    delimiter: &'a [u8],
    expands: bool,
    drops_tabs: bool,
}

/// What a stretch of a script is.
pub(super) enum Span {
    Text,
    Item(Context),
    /// A comment in round brackets.
    InnerComment,
    /// The `)` after a pattern of a `case` that is itself in brackets.
    PatternEnd,
    /// `<<` and the delimiter.
    DocumentStart,
    /// Its lines, with the last. `is_closed` says that a shell ends it there too.
    Document {
        expands: bool,
        is_closed: bool,
    },
}

const TOP: Context = Context::Code { closer: None, open_cases: 0 };

pub(super) fn with_variable(script: &[u8], dialect: Dialect) -> Vec<u8> {
    let variable = match dialect {
        Dialect::Posix => EXPANSION.to_owned(),
        Dialect::Other => format!("${VARIABLE}"),
    };
    let mut filled = Vec::new();
    for (span, text) in spans(script) {
        match span {
            Span::Item(context) => {
                let (open, close) = match context {
                    Context::Code { .. } => ("\"", "\""),
                    Context::Single => ("'\"", "\"'"),
                    Context::Escaped => ("'\"", "\"$'"),
                    Context::Double if dialect == Dialect::Other => ("\"\"", "\"\""),
                    Context::Double | Context::Arithmetic => ("", ""),
                };
                filled.extend([open, &variable, close].concat().bytes());
            }
            // Under a quoted delimiter nothing expands, so `{}` stays.
            Span::Document { expands: true, .. } => {
                let mut copied = 0;
                for at in memchr::memmem::find_iter(text, b"{}") {
                    filled.extend([&text[copied..at], variable.as_bytes()].concat());
                    copied = at + 2;
                }
                filled.extend(&text[copied..]);
            }
            _ => filled.extend(text),
        }
    }
    filled
}

pub(super) fn spans(script: &[u8]) -> Vec<(Span, &[u8])> {
    let mut spans: Vec<(Span, &[u8])> = Vec::new();
    let (mut at, mut contexts, mut documents) = (0, Vec::new(), Vec::new());
    while at < script.len() {
        let (rest, context) = (&script[at..], contexts.last().copied().unwrap_or(TOP));
        let is_code = matches!(context, Context::Code { .. });
        let is_in_case = matches!(context, Context::Code { closer: Some(b')'), open_cases: 1.. });
        let at_word_start = at == 0 || b" \t\n;&|(".contains(&script[at - 1]);
        let (span, length) = match rest {
            [b'{', b'}', ..] => (Span::Item(context), 2),
            [b'#', ..] if is_code && at_word_start => {
                let is_inner = matches!(context, Context::Code { closer: Some(b')'), .. });
                let follows_escape = matches!(spans.last(), Some((_, [b'\\', ..])));
                let span =
                    if is_inner && !follows_escape { Span::InnerComment } else { Span::Text };
                (span, memchr::memchr(b'\n', rest).unwrap_or(rest.len()))
            }
            [b')', ..] if is_in_case => (Span::PatternEnd, 1),
            [b'<', b'<', b'<', ..] => (Span::Text, 3),
            [b'<', b'<', after @ ..] if is_code => {
                let (document, length) = here_document(after);
                documents.push(document);
                (Span::DocumentStart, 2 + length)
            }
            _ => (Span::Text, advance(rest, at_word_start, &mut contexts)),
        };
        spans.push((span, &rest[..length]));
        at += length;
        if is_code && rest[0] == b'\n' {
            for document in documents.drain(..) {
                let (span, length) = lines_of(&document, &script[at..]);
                spans.push((span, &script[at..at + length]));
                at += length;
            }
        }
    }
    spans
}

/// Follows the quotes and brackets at the start of `rest`, and returns how many bytes that took.
fn advance(rest: &[u8], at_word_start: bool, contexts: &mut Vec<Context>) -> usize {
    use Context::{Arithmetic, Code, Double, Escaped, Single};
    let code_until = |closer| Code { closer: Some(closer), open_cases: 0 };
    let is_keyword = |word: &[u8]| {
        at_word_start
            && rest
                .strip_prefix(word)
                .is_some_and(|after| after.first().is_none_or(|next| b" \t\n;)".contains(next)))
    };
    let context = contexts.last().copied().unwrap_or(TOP);
    let (opened, length) = match (context, rest) {
        (Single | Escaped, [b'\'', ..]) | (Double, [b'"', ..]) => return close(contexts, 1),
        (Single, _) => (None, 1),
        (_, [b'\\', _, ..]) => (None, 2),
        (Escaped, _) => (None, 1),
        (Arithmetic, [b')', b')', ..]) => return close(contexts, 2),
        (Code { closer: Some(closer), open_cases: 0 }, [byte, ..]) if *byte == closer => {
            return close(contexts, 1);
        }
        (_, [b'$', b'(', b'(', ..]) => (Some(Arithmetic), 3),
        (Code { .. }, [b'(', b'(', ..]) => (Some(Arithmetic), 2),
        (_, [b'$', b'(', ..]) => (Some(code_until(b')')), 2),
        (_, [b'`', ..]) => (Some(code_until(b'`')), 1),
        (Code { .. } | Arithmetic, [b'(', ..]) => (Some(code_until(b')')), 1),
        (Code { .. }, [b'$', b'\'', ..]) => (Some(Escaped), 2),
        (Code { .. }, [b'\'', ..]) => (Some(Single), 1),
        (Code { .. }, [b'"', ..]) => (Some(Double), 1),
        _ => (None, 1),
    };
    if let Some(Code { open_cases, .. }) = contexts.last_mut() {
        *open_cases = (*open_cases + usize::from(is_keyword(b"case")))
            .saturating_sub(is_keyword(b"esac").into());
    }
    contexts.extend(opened);
    length
}

fn close(contexts: &mut Vec<Context>, length: usize) -> usize {
    contexts.pop();
    length
}

/// Reads what follows `<<`, and returns its length too.
fn here_document(after: &[u8]) -> (HereDocument<'_>, usize) {
    let start = after.iter().take_while(|byte| b"- \t".contains(byte)).count();
    let length = after[start..].iter().take_while(|byte| !b" \t\n;&|<>()".contains(byte)).count();
    let word = &after[start..start + length];
    let mut parts = word.split(|byte| b"'\"\\".contains(byte));
    let delimiter = parts.find(|part| !part.is_empty()).unwrap_or_default();
    let drops_tabs = after.starts_with(b"-");
    (HereDocument { delimiter, expands: delimiter == word, drops_tabs }, start + length)
}

/// Reads the document at the start of `rest`, and returns its length too.
fn lines_of(document: &HereDocument, rest: &[u8]) -> (Span, usize) {
    let (mut length, mut is_closed) = (0, false);
    for line in rest.split_inclusive(|byte| *byte == b'\n') {
        length += line.len();
        if line.trim_ascii() == document.delimiter {
            let tabs =
                line.iter().take_while(|byte| document.drops_tabs && **byte == b'\t').count();
            is_closed =
                line[tabs..].strip_suffix(b"\n").unwrap_or(&line[tabs..]) == document.delimiter;
            break;
        }
    }
    (Span::Document { expands: document.expands, is_closed }, length)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use ci_guards_process::Program;
    use ci_guards_step::{Call, Step};

    use super::*;

    #[test]
    fn real_shells_get_the_item_as_one_word() {
        const ITEM: &str = "a  *'\"$(echo ran)";
        let scripts = [
            "show {}",
            "show \"{}\"",
            "show '{}'",
            "# it's {}\nshow {}",
            "echo \\' >/dev/null; show {}",
            "echo \"$(show {})\"",
            "echo \"$(show \"$(printf %s '{}')\")\"",
            "echo \"`show {}`\"",
            "echo \"$( (:); case a in a) show {};; esac)\"",
            "echo \"$(echo $(( (1 << 2) )) >/dev/null; show {})\"",
            "cat >/dev/null <<'E'\nit's {}\nE\nshow {}",
            "cat <<-E\n\t<{}>\n\tE",
        ];
        let step = Step::for_test();
        for (shell, script) in
            ["bash", "sh"].iter().flat_map(|shell| scripts.map(|script| (shell, script)))
        {
            let filled = with_variable(
                format!("show() {{ printf '<%s>' \"$@\"; }}\n{script}").as_bytes(),
                Dialect::Posix,
            );
            let program = Program::new(shell)
                .args(["-c", &String::from_utf8(filled).unwrap()])
                .env(VARIABLE, ITEM);
            let reply = program.ask(Call::within(&step, Duration::from_secs(60))).unwrap();
            assert_eq!(
                String::from_utf8_lossy(&reply.stdout).trim(),
                format!("<{ITEM}>"),
                "{shell}: {script}"
            );
        }
    }
}
