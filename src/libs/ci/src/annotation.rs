//! What a step hands to its CI system, beside the log.

use std::fmt;
use std::path::{Path, PathBuf};

use ci_guards_core::{files, text};

/// A message that the system shows apart from the log. Its text is already safe for a log.
#[derive(Debug, Clone, Copy)]
pub struct Annotation<'a> {
    /// How serious it is.
    pub level: Level,
    /// Its heading.
    pub title: Option<&'a str>,
    /// Where in the source it points.
    pub place: Option<&'a Place>,
    /// Its text, which may have several lines.
    pub message: &'a str,
}

/// A guard's result, as the system shows it apart from the log.
pub struct Outcome<'a> {
    /// The guard's name.
    pub guard: &'a str,
    /// Why the step is red, if it is.
    pub error: Option<Annotation<'a>>,
    /// Each thing that it found wrong.
    pub findings: &'a [Annotation<'a>],
    /// The guard has warned of something.
    pub has_warnings: bool,
    /// The whole report.
    pub markdown: &'a dyn Fn() -> String,
}

/// How serious an annotation is.
#[derive(Debug, Clone, Copy)]
pub enum Level {
    /// It explains a red step.
    Error,
    /// It leaves the step as it is.
    Warning,
}

/// A step output.
#[derive(Debug, Clone)]
pub struct Output {
    /// Its name, in kebab case unless the user chose it.
    pub name: String,
    /// The user chose the name, so no system spells it in its own way.
    pub is_users: bool,
    /// Its value.
    pub value: String,
}

/// A place in a source file. A relative path starts at the working folder.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Place {
    /// The file's path.
    pub file: String,
    /// The line, from 1.
    pub line: Option<u32>,
    /// The column, from 1.
    pub column: Option<u32>,
}

impl Level {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
        }
    }
}

impl Place {
    /// A place without a column.
    pub fn new(file: &str, line: Option<u32>) -> Self {
        Self { file: file.to_owned(), line, column: None }
    }

    /// Adds the column.
    pub fn at_column(self, column: u32) -> Self {
        Self { column: Some(column), ..self }
    }

    /// The file as seen from the checkout, as annotations need it.
    #[expect(clippy::disallowed_methods, reason = "the path as it was given serves too")]
    pub(crate) fn file_within(&self, checkout: Option<PathBuf>) -> String {
        let real = |path: &Path| files::real_path(path).ok()?.found();
        let relative = checkout.and_then(|checkout| {
            let file = real(self.file.as_ref())?;
            Some(file.strip_prefix(real(&checkout)?).ok()?.to_string_lossy().into_owned())
        });
        text::line(relative.as_ref().unwrap_or(&self.file))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        self.line.iter().chain(&self.column).try_for_each(|number| write!(f, ":{number}"))
    }
}
