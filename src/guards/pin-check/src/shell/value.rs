//! What a trial knows about a text or an exit status.

/// How something follows from the command that is made to fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cause {
    Status,
    /// It printed nothing.
    Output,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Value {
    /// `None` if it is not known.
    pub(super) text: Option<String>,
    pub(super) cause: Option<Cause>,
}

impl Value {
    pub(super) fn known(text: &str, cause: Option<Cause>) -> Self {
        Self { text: Some(text.to_owned()), cause }
    }

    pub(super) fn followed_by(self, next: Self) -> Self {
        let text = self.text.zip(next.text).map(|(a, b)| a + &b).filter(|text| text.len() < 4096);
        Self { text, cause: self.cause.max(next.cause) }
    }

    pub(super) fn number(&self) -> Option<i64> {
        ci_guards_core::text::number(self.text.as_deref()?)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Status {
    /// `None` if it is not known.
    pub(super) code: Option<i64>,
    pub(super) cause: Option<Cause>,
}

impl Status {
    pub(super) const SUCCESS: Self = Self { code: Some(0), cause: None };

    pub(super) fn of(holds: Option<bool>, cause: Option<Cause>) -> Self {
        Self { code: holds.map(|holds| i64::from(!holds)), cause }
    }

    pub(super) fn succeeded(self) -> Option<bool> {
        self.code.map(|code| code == 0)
    }

    pub(super) fn negated(self) -> Self {
        Self::of(self.succeeded().map(|holds| !holds), self.cause)
    }

    pub(super) fn as_value(self) -> Value {
        Value { text: self.code.map(|code| code.to_string()), cause: self.cause }
    }
}
