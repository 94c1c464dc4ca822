//! Text for people. The stream strips the colours where they are not wanted.

use anstyle::{AnsiColor, Style};
use ci_guards_core::{Quote, State, text};
use unicode_width::UnicodeWidthStr;

use crate::report::Block;
use crate::{Report, Table};

pub(crate) const CLEAR_LINE: &str = "\r\x1b[K";

/// The details, then the verdict: the end of a log is what people read first.
pub(crate) fn report(guard: &str, report: &Report) -> String {
    let style = bold(match report.state {
        State::Ok => AnsiColor::Green,
        State::ConfirmedEmpty => AnsiColor::Cyan,
        _ => AnsiColor::Red,
    });
    let last: String = report.last_line.iter().map(|line| text::line(line) + "\n").collect();
    let (state, message) = (report.state.name(), text::line(&report.message));
    format!(
        "{}{guard}: {style}{state}{style:#}: {message}\n{}{last}",
        evidence(report),
        advice(report)
    )
}

/// The report without colour, message first, for an annotation.
pub(crate) fn plain(report: &Report) -> String {
    format!("{}\n{}{}", text::line(&report.message), advice(report), evidence(report))
}

/// All but the message, for the JSON object.
pub(super) fn plain_details(report: &Report) -> String {
    evidence(report) + &advice(report)
}

pub(crate) fn warning(message: &str) -> String {
    let style = bold(AnsiColor::Yellow);
    format!("{style}warning{style:#}: {}\n", text::line(message))
}

pub(crate) fn quote(words: &str) -> String {
    text::lines(words).map(|line| format!("  > {line}").trim_end().to_owned() + "\n").collect()
}

pub(crate) fn bold(colour: AnsiColor) -> Style {
    colour.on_default().bold()
}

fn evidence(report: &Report) -> String {
    let block = |block: &Block| match block {
        Block::Quote(Quote { title, words }) => format!("{}:\n{}", text::line(title), quote(words)),
        Block::Table(rows) => table(rows),
        Block::SummaryTable(_) | Block::SummarySnippet { .. } => String::new(),
        Block::Snippet { title, text } => {
            format!(
                "{}:\n\n{}\n",
                text::line(title),
                text::lines(text).map(|line| line + "\n").collect::<String>()
            )
        }
    };
    report.blocks.iter().map(block).collect()
}

fn advice(report: &Report) -> String {
    let mut shown = String::new();
    for advice in &report.advice {
        shown.push_str(&format!("next: {}\n", text::line(&advice.text)));
        shown.extend(advice.command.iter().map(|command| format!("  {}\n", text::line(command))));
    }
    shown
}

pub(super) fn table(table: &Table) -> String {
    let rows: Vec<Vec<String>> = std::iter::once(&table.header)
        .chain(&table.rows)
        .map(|row| row.iter().map(|cell| text::line(cell)).collect())
        .collect();
    let widths: Vec<usize> = (0..table.header.len())
        .map(|column| rows.iter().map(|row| row[column].width().min(60)).max().unwrap_or(0))
        .collect();
    let mut shown = String::new();
    for row in &rows {
        let padded = row.iter().zip(&widths).map(|(cell, width)| {
            format!("  {cell}{}", " ".repeat(width.saturating_sub(cell.width())))
        });
        shown.push_str(padded.collect::<String>().trim_end());
        shown.push('\n');
    }
    if table.left_out > 0 {
        shown.push_str(&format!("  and {} more\n", table.left_out));
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_align_by_display_width_and_count_what_they_leave_out() {
        let rows = [["東京", "a"], ["::é", "b"]].map(|row| row.map(str::to_owned));
        assert_eq!(table(&Table::new(["N", "V"], rows)), "  N     V\n  東京  a\n  \\::é  b\n");
        let long = table(&Table::new(["N"], (0..250).map(|n| [n.to_string()])));
        assert!(long.ends_with("  99\n  and 150 more\n"));
    }
}
