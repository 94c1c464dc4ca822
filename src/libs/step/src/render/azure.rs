//! Azure Pipelines' logging commands.

use std::io;

use super::Level;
use crate::interface::camel_case;

pub(super) fn annotation(level: Level, title: Option<&str>, message: &str) -> String {
    let message = title.map_or_else(|| message.to_owned(), |title| format!("{title}: {message}"));
    format!("##vso[task.logissue type={}]{}\n", level.name(), data(&message))
}

pub(super) fn output((name, value): (&str, &str)) -> String {
    let name = property(&camel_case(name));
    format!("##vso[task.setvariable variable={name};isOutput=true]{}\n", data(value))
}

/// Saves `markdown` and returns the command that uploads it. The upload is queued, so the file
/// stays; the agent empties its temporary folder after the job.
pub(super) fn upload_summary(guard: &str, markdown: &str) -> io::Result<String> {
    let Some(temp) = std::env::var_os("AGENT_TEMPDIRECTORY").filter(|path| !path.is_empty()) else {
        return Ok(String::new());
    };
    let file =
        tempfile::Builder::new().prefix(&format!("{guard}-")).suffix(".md").tempfile_in(temp)?;
    let (_, path) = file.keep()?;
    std::fs::write(&path, markdown)?;
    Ok(format!("##vso[task.uploadsummary]{}\n", data(&path.to_string_lossy())))
}

fn data(text: &str) -> String {
    text.replace('%', "%AZP25").replace('\r', "%0D").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(text).replace(';', "%3B").replace(']', "%5D")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_commands() {
        assert_eq!(
            annotation(Level::Warning, None, "100%0A\r\nnext"),
            "##vso[task.logissue type=warning]100%AZP250A%0D%0Anext\n"
        );
        assert_eq!(
            output(("a-b;c]", "x\ny")),
            "##vso[task.setvariable variable=aB%3Bc%5D;isOutput=true]x%0Ay\n"
        );
    }
}
