//! GitHub's workflow commands and step files.

use std::io::{self, Write};

use ci_guards_ci::Variable;

use super::level::Level;
use crate::Place;
use ci_guards_core::files;

pub(super) fn annotation(
    level: Level,
    title: Option<&str>,
    place: Option<Place>,
    message: &str,
) -> String {
    let mut properties = Vec::new();
    if let Some(place) = place {
        properties.push(format!("file={}", property(&place.file)));
        properties.extend(place.line.map(|line| format!("line={line}")));
        properties.extend(place.column.map(|column| format!("col={column}")));
    }
    properties.extend(title.map(|title| format!("title={}", property(title))));
    let head = format!("{} {}", level.name(), properties.join(","));
    format!("::{}::{}\n", head.trim_end(), data(message))
}

pub(crate) fn output((name, value): (&str, &str)) -> String {
    if value.contains(['\r', '\n']) {
        let delimiter = format!("ci-guards-{:032x}", fastrand::u128(..));
        format!("{name}<<{delimiter}\n{value}\n{delimiter}\n")
    } else {
        format!("{name}={value}\n")
    }
}

/// Appends to the file that the runner names in `variable`. With no such file, nobody is reading.
pub(crate) fn append(variable: Variable, content: &str) -> io::Result<()> {
    let Some(path) = variable.path() else { return Ok(()) };
    let whole_or_nothing = || {
        let mut file = files::without_blocking().append(true).create(true).open(&path)?;
        let length = file.metadata()?.len();
        // The runner would take a cut-off value for the whole.
        file.write_all(content.as_bytes()).inspect_err(|_| drop(file.set_len(length)))
    };
    whole_or_nothing()
        .map_err(|error| io::Error::other(format!("{variable}={}: {error}", path.display())))
}

fn data(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_annotations() {
        let line = annotation(
            Level::Error,
            Some("a: b,c"),
            Some(Place::new("x,y.py", Some(3))),
            "100%0A\r\nnext",
        );
        assert_eq!(line, "::error file=x%2Cy.py,line=3,title=a%3A b%2Cc::100%250A%0D%0Anext\n");
    }

    #[test]
    fn a_value_with_a_line_break_cannot_add_an_output() {
        assert_eq!(output(("a", "1 2")), "a=1 2\n");
        let written = output(("a", "x\nstate=ok"));
        let delimiter = written.lines().last().unwrap();
        assert_eq!(written, format!("a<<{delimiter}\nx\nstate=ok\n{delimiter}\n"));
        assert_ne!(output(("a", "x\nstate=ok")), written);
    }
}
