//! The result of holding one metric to one rule.

use ci_guards_core::State;

use crate::unit::Unit;

/// From the worst to the best.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Status {
    Missing,
    Incomparable,
    Invalid,
    Broken,
    Regressed,
    Drifted,
    New,
    Holds,
    Improved,
}

impl Status {
    /// The state that it gives the run, the run's reason, and the word in the table.
    pub(crate) fn meaning(self) -> (State, &'static str, &'static str) {
        match self {
            Self::Missing => (State::QueryFailed, "missing-metric", "missing"),
            Self::Incomparable => (State::QueryFailed, "not-comparable", "not comparable"),
            Self::Invalid => (State::Failed, "invalid-value", "invalid"),
            Self::Broken => (State::Failed, "limit-broken", "broken"),
            Self::Regressed => (State::Failed, "regression", "regressed"),
            Self::Drifted => (State::Failed, "drift", "drifted"),
            Self::New => (State::Ok, "all-hold", "new"),
            Self::Holds => (State::Ok, "all-hold", "ok"),
            Self::Improved => (State::Ok, "all-hold", "improved"),
        }
    }

    pub(crate) fn fails(self) -> bool {
        self < Self::New
    }

    /// Whether a second measurement may overrule it.
    pub(crate) fn may_be_noise(self) -> bool {
        matches!(self, Self::Broken | Self::Regressed | Self::Drifted)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    /// Every value must be a measurement.
    Soundness,
    /// The `--expect` of this number.
    Expectation(usize),
    /// The baseline or history, under the `--only` of this number.
    Comparison(usize),
}

#[derive(Debug, Clone)]
pub(crate) struct Check {
    pub(crate) label: String,
    pub(crate) source: Source,
    pub(crate) status: Status,
    pub(crate) note: String,
    pub(crate) unit: Unit,
    pub(crate) value: Option<f64>,
    pub(crate) reference: Option<f64>,
    /// Each with its operator.
    pub(crate) limits: Box<[(&'static str, f64)]>,
    /// How near the value is to its limit, or how far past it. Greater is worse.
    pub(crate) badness: f64,
    /// The history before the value, or the series that the value is taken from.
    pub(crate) trail: Vec<f64>,
    /// The values of the runs before this one, under `--confirm`.
    pub(crate) earlier: Box<[f64]>,
}

impl Check {
    pub(crate) fn new(
        label: String,
        source: Source,
        status: Status,
        note: impl Into<String>,
    ) -> Self {
        Self {
            label,
            source,
            status,
            note: note.into(),
            unit: Unit::default(),
            value: None,
            reference: None,
            limits: Box::default(),
            badness: 0.0,
            trail: Vec::new(),
            earlier: Box::default(),
        }
    }

    /// The change from the reference, in percent.
    pub(crate) fn change(&self) -> Option<f64> {
        let reference = self.reference.filter(|reference| *reference != 0.0)?;
        Some((self.value? - reference) / reference.abs() * 100.0)
    }
}
