//! A remark on a place in a source file, shown as a compiler shows it.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use ci_guards_ci::Place;
use ci_guards_core::text;

/// How serious a diagnostic is, which decides its colour.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    /// An error.
    Bad,
    /// A warning.
    Doubtful,
    /// A success, such as a fix that was applied.
    Good,
}

/// A source line, and the bytes of it that are meant.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Excerpt {
    line: String,
    marked: Range<usize>,
}

impl Excerpt {
    /// Bytes that are kept on each side of a mark's start. A minified file is one line.
    const REACH: usize = 160;

    /// An excerpt of `line`, with the byte range `marked` to be underlined.
    pub fn new(line: &str, marked: Range<usize>) -> Self {
        let boundary = |at: usize| {
            (0..=at.min(line.len())).rfind(|at| line.is_char_boundary(*at)).unwrap_or(0)
        };
        let from = text::cut_after(line, boundary(marked.start.saturating_sub(Self::REACH)));
        let to = text::cut_before(line, boundary(marked.start + Self::REACH)).max(from);
        let [start, end] = [marked.start, marked.end].map(|at| boundary(at).clamp(from, to) - from);
        Self { line: line[from..to].to_owned(), marked: start..end.max(start) }
    }

    /// The part of the line that was kept.
    pub fn line(&self) -> &str {
        &self.line
    }

    /// The marked text.
    pub fn marked(&self) -> &str {
        &self.line[self.marked.clone()]
    }
}

/// A message about a place in a source file.
#[derive(Debug, Clone)]
#[must_use]
pub struct Diagnostic<'a> {
    tone: Tone,
    label: &'a str,
    place: Place,
    message: &'a str,
    excerpt: Option<&'a Excerpt>,
    fix: Option<&'a str>,
}

impl<'a> Diagnostic<'a> {
    /// A diagnostic without an excerpt or a fix.
    pub fn new(tone: Tone, label: &'a str, place: Place, message: &'a str) -> Self {
        Self { tone, label, place, message, excerpt: None, fix: None }
    }

    /// Adds the source line.
    pub fn excerpt(self, excerpt: &'a Excerpt) -> Self {
        Self { excerpt: Some(excerpt), ..self }
    }

    /// Adds a suggested fix.
    pub fn fix(self, fix: &'a str) -> Self {
        Self { fix: Some(fix), ..self }
    }

    pub(crate) fn render(&self, shown: &mut String) {
        let level = match self.tone {
            Tone::Bad => Level::ERROR,
            Tone::Doubtful => Level::WARNING,
            Tone::Good => Level::NOTE,
        };
        // The place comes first, where editors and problem matchers look for it.
        let level = level.with_name(text::line(&format!("{}: {}", self.place, self.label)));
        let snippet = self.excerpt.map(|Excerpt { line, marked }| {
            let safe = |end: usize| text::line(&line[..end].replace('\t', "    "));
            Snippet::source(safe(line.len()))
                .line_start(self.place.line.unwrap_or(0) as usize)
                .annotation(
                    AnnotationKind::Primary.span(safe(marked.start).len()..safe(marked.end).len()),
                )
        });
        let fix = self.fix.map(|fix| Level::HELP.with_name("fix").message(text::line(fix)));
        let title = level.primary_title(text::line(self.message));
        let group = Group::with_title(title).elements(snippet).elements(fix);
        shown.push_str(&Renderer::styled().render(&[group]));
        shown.push_str(if self.fix.is_some() { "\n\n" } else { "\n" });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn carets_stand_below_the_marked_text_and_no_command_survives() {
        let excerpt = Excerpt::new("東\tx: a@v1 ##[error]", 7..11);
        let place = Place::new("::a.yml", Some(3)).at_column(6);
        let mut shown = String::new();
        Diagnostic::new(Tone::Bad, "rule", place, "a\nb").excerpt(&excerpt).render(&mut shown);
        let expected =
            "\\::a.yml:3:6: rule: a\\nb\n  |\n3 | 東    x: a@v1 **[error]\n  |          ^^^^\n";
        assert_eq!(anstream::adapter::strip_str(&shown).to_string(), expected);
    }

    #[test]
    fn any_mark_on_any_line_is_shown_as_text() {
        let long = "東".repeat(60);
        for line in ["", "::é", "#\u{200d}#[a]\u{1b}[2J", "\t\u{301}😀\r##vso[", &long] {
            let ends = Vec::from_iter((0..=line.len()).filter(|at| line.is_char_boundary(*at)));
            for (start, end) in ends.iter().flat_map(|at| [(*at, *at), (*at, line.len()), (0, *at)])
            {
                let (excerpt, mut shown) = (Excerpt::new(line, start..end), String::new());
                let diagnostic = Diagnostic::new(Tone::Bad, "rule", Place::new(":", None), line);
                diagnostic.excerpt(&excerpt).fix(line).render(&mut shown);
                assert!(!shown.contains("\u{1b}[2J"), "{shown:?}");
                let plain = anstream::adapter::strip_str(&shown).to_string();
                assert!(plain.lines().all(|one| text::line(one) == one), "{plain}");
            }
        }
    }

    #[test]
    fn a_long_line_is_cut_around_the_mark() {
        let line = format!("{0}mark{0}", "é".repeat(5000));
        let excerpt = Excerpt::new(&line, 10_000..10_004);
        assert_eq!((excerpt.marked(), excerpt.line().len()), ("mark", 320));
    }
}
