//! Azure Pipelines' logging commands.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::level::Level;
use crate::Place;
use ci_guards_core::files;

pub(super) fn annotation(
    level: Level,
    title: Option<&str>,
    place: Option<Place>,
    message: &str,
) -> String {
    let message = title.map_or_else(|| message.to_owned(), |title| format!("{title}: {message}"));
    let mut properties = vec![format!("type={}", level.name())];
    if let Some(place) = place {
        properties.push(format!("sourcepath={}", property(&place.file)));
        properties.extend(place.line.map(|line| format!("linenumber={line}")));
        properties.extend(place.column.map(|column| format!("columnnumber={column}")));
    }
    format!("##vso[task.logissue {}]{}\n", properties.join(";"), data(&message))
}

pub(crate) fn output((name, value): (&str, &str)) -> String {
    let name = property(name);
    format!("##vso[task.setvariable variable={name};isOutput=true]{}\n", data(value))
}

/// Saves `markdown` and returns the command that uploads it.
pub(crate) fn upload_summary(guard: &str, markdown: &str) -> io::Result<String> {
    let fill = |file: &mut File| file.write_all(markdown.as_bytes());
    let Some(path) = new_upload(&format!("{guard}-"), ".md", fill)? else {
        return Ok(String::new());
    };
    Ok(format!("##vso[task.uploadsummary]{}\n", data(&path.to_string_lossy())))
}

/// Publishes a copy: the next process may overwrite the file, and the agent splits paths at commas.
pub(crate) fn publish_tests(title: &str, report: &Path) -> io::Result<String> {
    let fill = |copy: &mut File| {
        io::copy(&mut files::without_blocking().read(true).open(report)?, copy).map(drop)
    };
    let Some(copy) = new_upload("tests-", ".xml", fill)? else { return Ok(String::new()) };
    let (title, file) =
        (property(&ci_guards_core::text::line(title)), property(&copy.to_string_lossy()));
    Ok(format!(
        "##vso[results.publish type=JUnit;mergeResults=true;runTitle={title};resultFiles={file}]\n"
    ))
}

/// Uploads are queued, so the file stays. The agent empties its temporary folder after the job.
fn new_upload(
    prefix: &str,
    suffix: &str,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<Option<PathBuf>> {
    let Some(temp) = ci_guards_ci::azure::AGENT_TEMP.path() else { return Ok(None) };
    let mut upload = tempfile::Builder::new().prefix(prefix).suffix(suffix).tempfile_in(temp)?;
    fill(upload.as_file_mut())?;
    Ok(Some(upload.keep()?.1))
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
            annotation(Level::Warning, None, Some(Place::new("a;b.py", Some(3))), "100%0A\r\nnext"),
            "##vso[task.logissue type=warning;sourcepath=a%3Bb.py;linenumber=3]100%AZP250A%0D%0Anext\n"
        );
        assert_eq!(
            output(("a-b;c]", "x\ny")),
            "##vso[task.setvariable variable=a-b%3Bc%5D;isOutput=true]x%0Ay\n"
        );
    }
}
