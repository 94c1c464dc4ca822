//! The job summary. A runner hides each literal copy of a secret in it, so outside text is never
//! escaped: it goes into a code span or a fence, whole.

use ci_guards_core::{Quote, text};

use super::terminal;
use crate::report::Block;
use crate::{Report, Table};

/// GitHub drops a step's whole summary above 1 MiB.
const MOST_BYTES: usize = 512 * 1024;

pub(crate) fn report(guard: &str, report: &Report, warnings: &[String]) -> String {
    let mut parts = vec![
        format!("### {guard}: {}", report.state.name()),
        format!("`{}`: {}", report.reason, literal(&text::excerpt(&report.message, 4000))),
    ];
    parts.extend(warnings.iter().map(|warning| format!("**Warning:** {}", literal(warning))));
    parts.extend(report.blocks.iter().map(|block| match block {
        Block::Quote(Quote { title, words })
        | Block::Snippet { title, text: words }
        | Block::SummarySnippet { title, text: words } => quote(title, words),
        Block::Table(rows) | Block::SummaryTable(rows) => table(rows),
    }));
    for advice in &report.advice {
        parts.push(format!("**Next:** {}", literal(&advice.text)));
        parts.extend(advice.command.as_deref().map(fenced));
    }
    let mut summary = String::new();
    for part in &parts {
        let fits = summary.len() + part.len() <= MOST_BYTES;
        summary.push_str(if fits { part } else { "(Too long for a summary: see the log.)" });
        summary.push_str("\n\n");
    }
    summary
}

pub(crate) fn quote(title: &str, words: &str) -> String {
    format!("**{}**\n\n{}", literal(title), fenced(words))
}

/// One line that shows `raw` as it is.
fn literal(raw: &str) -> String {
    let line = text::line(raw);
    // Inside a word, `_` starts no emphasis.
    let is_word = |word: &str| word.starts_with('_') || word.ends_with('_');
    let has_emphasis = line.split(|c: char| c != '_' && !c.is_alphanumeric()).any(is_word);
    if !has_emphasis && !line.contains(|c| "\\`*[]<>&~$#@".contains(c)) {
        return line;
    }
    let ticks = "`".repeat(longest_ticks(&line) + 1);
    format!("{ticks} {line} {ticks}")
}

fn fenced(words: &str) -> String {
    let fence = "`".repeat(longest_ticks(words).max(2) + 1);
    format!("{fence}text\n{}\n{fence}", text::lines(words).collect::<Vec<_>>().join("\n"))
}

fn longest_ticks(words: &str) -> usize {
    words.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

fn table(table: &Table) -> String {
    // A Markdown table has no literal `|`, even in a code span.
    if table.rows.iter().flatten().any(|cell| cell.contains('|')) {
        return fenced(&terminal::table(table));
    }
    let row = |cells: &Vec<String>| {
        let cells: Vec<_> = cells.iter().map(|cell| literal(&text::excerpt(cell, 300))).collect();
        format!("| {} |", cells.join(" | "))
    };
    let mut lines = vec![row(&table.header), format!("|{}", " --- |".repeat(table.header.len()))];
    lines.extend(table.rows.iter().map(row));
    if table.left_out > 0 {
        lines.push(format!("\nand {} more", table.left_out));
    }
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use ci_guards_core::State;

    #[test]
    fn outside_text_stays_inside_its_table_and_fence() {
        let cell = |text: &str| Table::new(["NAME"], [[text.to_owned()]]);
        let result = Report::new(State::Failed, "bad", "<b> `x` p#ss")
            .table(cell("hf_x\n_y_"))
            .table(cell("test_a"))
            .table(cell("a|b\n| c"))
            .quote("said", "```\n# heading");
        let expected = "### g: failed\n\n`bad`: `` <b> `x` p#ss ``\n\n\
                        | NAME |\n| --- |\n| ` hf_x\\n_y_ ` |\n\n\
                        | NAME |\n| --- |\n| test_a |\n\n\
                        ```text\n  NAME\n  a|b\\n| c\n```\n\n\
                        **said**\n\n````text\n```\n# heading\n````\n\n";
        assert_eq!(report("g", &result, &[]), expected);
    }

    #[test]
    fn a_huge_part_is_left_out_and_the_rest_stays() {
        let result = Report::new(State::Failed, "bad", "m").quote("said", &"x".repeat(2 << 20));
        let summary = report("g", &result.advise("try again"), &[]);
        assert!(
            summary.len() < 200 && summary.contains("Too long") && summary.contains("try again")
        );
    }
}
