//! The result of a guard, or of one part of its run.

use serde::{Deserialize, Serialize};

use crate::{Halt, State};

/// A state, with why it is so and what to do about it. Its text is raw.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[must_use]
pub struct Verdict {
    /// The state.
    pub state: State,
    /// A stable kebab-case word for programs.
    pub reason: String,
    /// The family of the failure, such as `driver-mismatch`.
    #[serde(default)]
    pub cause: Option<String>,
    /// One sentence for people.
    pub message: String,
    /// What other programs said.
    #[serde(default)]
    pub quotes: Vec<Quote>,
    /// What to do next.
    #[serde(default)]
    pub advice: Vec<Advice>,
}

/// Another program's output.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quote {
    /// Whose words these are.
    pub title: String,
    /// The output.
    pub words: String,
}

/// One thing to do next.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Advice {
    /// What to do.
    pub text: String,
    /// A command line to copy.
    pub command: Option<String>,
}

impl<T: Into<String>> From<T> for Advice {
    fn from(text: T) -> Self {
        Self { text: text.into(), command: None }
    }
}

impl Verdict {
    /// A verdict without a cause, quotes or advice.
    pub fn new(state: State, reason: &str, message: impl Into<String>) -> Self {
        let (reason, message) = (reason.to_owned(), message.into());
        Self { state, reason, cause: None, message, quotes: Vec::new(), advice: Vec::new() }
    }

    /// The verdict on bad flags or settings.
    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(State::Usage, "usage", message)
    }

    /// The verdict of a guard that stopped before it had a result. `unknown` says what is not known.
    pub fn halted(halt: &Halt, unknown: &str) -> Self {
        let message = format!("{unknown}: {halt}");
        match halt {
            Halt::Usage(problem) => Self::usage(problem),
            Halt::Signal(signal) => Self::new(State::Interrupted(*signal), "cancelled", message),
            Halt::Query(error) => Self::new(State::QueryFailed, error.fault.reason(), message)
                .quote("error output", &error.said),
        }
    }

    /// Quotes another program's output, unless it is empty.
    pub fn quote(mut self, title: &str, words: &str) -> Self {
        if !words.trim().is_empty() {
            self.quotes.push(Quote { title: title.to_owned(), words: words.to_owned() });
        }
        self
    }

    /// Adds a thing to do next.
    pub fn advise(mut self, advice: impl Into<Advice>) -> Self {
        self.advice.push(advice.into());
        self
    }

    /// Whether a signal cancelled the step.
    pub fn is_interrupted(&self) -> bool {
        matches!(self.state, State::Interrupted(_))
    }
}
