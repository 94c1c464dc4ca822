//! The job summary, for both CI systems.

use crate::report::Block;
use crate::{Report, Table};
use ci_guards_core::Quote;
use ci_guards_core::text::{self, markdown};

/// GitHub drops a step's whole summary above 1 MiB.
const MOST_BYTES: usize = 512 * 1024;

pub(crate) fn report(guard: &str, report: &Report, warnings: &[String]) -> String {
    let mut parts = vec![
        format!("### {guard}: {}", report.state.name()),
        format!("`{}`: {}", report.reason, markdown(&text::excerpt(&report.message, 4000))),
    ];
    parts.extend(warnings.iter().map(|warning| format!("**Warning:** {}", markdown(warning))));
    parts.extend(report.blocks.iter().map(|block| match block {
        Block::Quote(Quote { title, words })
        | Block::Snippet { title, text: words }
        | Block::SummarySnippet { title, text: words } => quote(title, words),
        Block::Table(rows) | Block::SummaryTable(rows) => table(rows),
    }));
    for advice in &report.advice {
        parts.push(format!("**Next:** {}", markdown(&advice.text)));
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
    format!("**{}**\n\n{}", markdown(title), fenced(words))
}

fn fenced(words: &str) -> String {
    let longest_run = words.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}text\n{}\n{fence}", text::lines(words).collect::<Vec<_>>().join("\n"))
}

fn table(table: &Table) -> String {
    let row = |cells: &Vec<String>| {
        let cells: Vec<_> = cells.iter().map(|cell| markdown(&text::excerpt(cell, 300))).collect();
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
        let result = Report::new(State::Failed, "bad", "<b>")
            .table(Table::new(["NAME"], [["a|b\n| c".to_owned()]]))
            .quote("said", "```\n# heading");
        let expected = "### g: failed\n\n`bad`: &#60;b&#62;\n\n\
                        | NAME |\n| --- |\n| a&#124;b&#92;n&#124; c |\n\n\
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
