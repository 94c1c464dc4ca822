//! The rank tags and time stamps that launchers and log collectors put before a line.

/// A line, split from its prefixes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Prefixed<'a> {
    /// The line's rank tags, joined. It is empty if there are none.
    pub rank: String,
    /// The line as its program wrote it.
    pub text: &'a str,
}

impl<'a> Prefixed<'a> {
    /// Reads the tags of torchrun, `srun --label`, MPICH, Open MPI and Ray, and time stamps, in any order.
    pub fn new(mut text: &'a str) -> Self {
        let mut rank = String::new();
        loop {
            if let Some(rest) = after_time_stamp(text).or_else(|| after_build_step(text)) {
                text = rest;
            } else if let Some((tag, rest)) = bracket_tag(text).or_else(|| label(text)) {
                rank.extend([tag, " "]);
                text = rest;
            } else {
                return Self { rank, text };
            }
        }
    }
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// What follows the space that ends a prefix. A blank line may have lost that space.
fn after_space(text: &str) -> Option<&str> {
    text.strip_prefix(' ').or(text.is_empty().then_some(""))
}

/// `[0] `, `[default0]:`, `[rank0]: `, `[1,0]<stdout>:` or `[job@1,0][host:7]<stderr>: `.
fn bracket_tag(text: &str) -> Option<(&str, &str)> {
    let (tag, rest) = text.strip_prefix('[')?.split_once(']')?;
    if tag.contains(' ') || !tag.ends_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let host = rest.strip_prefix('[').and_then(|rest| rest.split_once(']'));
    let stream = after_stream(host.map_or(rest, |(_, rest)| rest));
    let Some(rest) = stream.or(rest.strip_prefix(':')) else {
        return after_space(rest).filter(|_| is_number(tag)).map(|rest| (tag, rest));
    };
    // Some launchers add a space and some do not, so a deeper indentation is the program's.
    let is_theirs = tag.starts_with("rank") || !rest.starts_with("  ");
    Some((tag, rest.strip_prefix(' ').filter(|_| is_theirs).unwrap_or(rest)))
}

fn after_stream(text: &str) -> Option<&str> {
    text.strip_prefix("<stdout>:").or(text.strip_prefix("<stderr>:"))
}

/// srun's `3: `, which it pads to one width, or Ray's `(Worker pid=7) `.
fn label(text: &str) -> Option<(&str, &str)> {
    let (tag, rest) = match text.strip_prefix('(') {
        Some(rest) => rest.split_once(')').filter(|(tag, _)| tag.contains(" pid="))?,
        None => {
            let text = text.trim_start_matches(' ');
            let digits = text.bytes().take_while(u8::is_ascii_digit).count();
            (Some(&text[..digits]).filter(|tag| is_number(tag))?, text[digits..].strip_prefix(':')?)
        }
    };
    Some((tag, after_space(rest)?))
}

/// BuildKit's `#12 3.456 `.
fn after_build_step(text: &str) -> Option<&str> {
    let (step, rest) = text.strip_prefix('#')?.split_once(' ')?;
    let (seconds, rest) = rest.split_once(' ')?;
    (is_number(step) && is_seconds(seconds)).then_some(rest)
}

fn is_seconds(text: &str) -> bool {
    text.split_once('.').is_some_and(|(whole, part)| is_number(whole) && is_number(part))
}

/// Where `9` is a digit, `a` a letter, and `_` a digit or a space.
const DATES: [&str; 7] =
    ["9999-99-99T", "9999-99-99 ", "9999/99/99 ", "99/99/9999 ", "aaa aaa _9 ", "aaa _9 ", ""];

fn after_shape<'a>(text: &'a str, shape: &str) -> Option<&'a str> {
    let (head, rest) = text.split_at_checked(shape.len())?;
    let fits = |(byte, wanted): (u8, u8)| match wanted {
        b'9' => byte.is_ascii_digit(),
        b'a' => byte.is_ascii_alphabetic(),
        b'_' => byte.is_ascii_digit() || byte == b' ',
        _ => byte == wanted,
    };
    head.bytes().zip(shape.bytes()).all(fits).then_some(rest)
}

fn after_time_stamp(text: &str) -> Option<&str> {
    if let Some((stamp, rest)) = text.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        let is_stamp = is_seconds(stamp.trim_start()) || after_time(stamp) == Some("");
        return is_stamp.then(|| after_stream(rest).or(after_space(rest)).unwrap_or(rest));
    }
    let rest = after_time(text)?;
    let rest = rest.strip_prefix(':').unwrap_or(rest);
    after_stream(rest).or(after_space(rest)).or(rest.starts_with('[').then_some(rest))
}

fn after_time(text: &str) -> Option<&str> {
    DATES.iter().find_map(|date| {
        let rest = after_shape(after_shape(text, date)?, "99:99:99")?;
        let rest = rest.trim_start_matches(|c: char| c.is_ascii_digit() || ".,Z+".contains(c));
        let year = after_shape(rest, " 9999").filter(|_| date.starts_with("aaa aaa"));
        let zone = ["-99:99", "-9999", ":99"].iter().find_map(|zone| after_shape(rest, zone));
        Some(year.or(zone).unwrap_or(rest))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_and_time_stamps_come_off_and_indentation_stays() {
        let table = [
            ("[default1]:", "default1 "),
            ("[rank3]: ", "rank3 "),
            (" 7: ", "7 "),
            ("[2] ", "2 "),
            ("[1,4]<stdout>:", "1,4 "),
            ("[prterun-n1-9@1,4][n1:77]<stderr>:", "prterun-n1-9@1,4 "),
            ("0: [default1]:", "0 default1 "),
            ("(Worker pid=31) ", "Worker pid=31 "),
            ("2026-05-01T08:00:01.1234567Z ", ""),
            ("2026-05-01T08:00:01+02:00 1: ", "1 "),
            ("[2026-05-01 08:00:01,250] ", ""),
            ("2026-05-01 08:00:01.250000: ", ""),
            ("May  1 08:00:01 ", ""),
            ("Fri May  1 08:00:01 2026[1,0]<stdout>:", "1,0 "),
            ("[08:00:01] ", ""),
            ("[   12.250] ", ""),
            ("#7 12.25 ", ""),
        ];
        for (prefix, rank) in table {
            for text in ["3 passed in 0.1s", "  File", ""] {
                let line = format!("{prefix}{text}");
                assert_eq!(Prefixed::new(&line), Prefixed { rank: rank.into(), text }, "{line}");
            }
        }
    }

    #[test]
    fn a_programs_own_brackets_and_numbers_stay() {
        for text in ["[gw0] PASSED", "[  PASSED  ] 1", "[ 50%] x", "1/2 Test #1: a", "12:30 é", "["]
        {
            assert_eq!(Prefixed::new(text), Prefixed { rank: String::new(), text });
        }
    }
}
