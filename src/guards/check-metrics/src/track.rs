//! One metric's past, and the range in which its next value is expected.

use serde::{Deserialize, Serialize};

use crate::metric::{Better, median, quantile};

/// With fewer values than this, the noise is not known.
pub(crate) const ENOUGH: usize = 10;
const KEPT: usize = 50;
const DEVIATIONS: f64 = 4.0;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Track {
    pub(crate) unit: String,
    pub(crate) better: Better,
    /// Oldest first. It includes the outliers that a second run refuted, since they are the noise.
    pub(crate) values: Vec<f64>,
    pub(crate) anchor: Option<Anchor>,
    /// How many values the latest run had, if it had a series.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) length: Option<usize>,
}

/// The level when the history first had enough values, or at its best since. A window of the last
/// values would follow a slow decline, and this does not.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Anchor {
    pub(crate) level: f64,
    pub(crate) noise: f64,
}

/// How much worse than `reference` a value is. It is negative for a better one.
pub(crate) fn loss(value: f64, reference: f64, better: Better) -> f64 {
    match better {
        Better::Higher => reference - value,
        Better::Lower => value - reference,
        _ => (value - reference).abs(),
    }
}

impl Track {
    /// The median, and how far chance takes a value from it.
    pub(crate) fn now(&self) -> Anchor {
        let level = median(&self.values);
        if self.values.len() < ENOUGH {
            return Anchor { level, noise: 0.0 };
        }
        // Two estimates of the standard deviation that single outliers do not move. The second
        // also sees a metric that jumps between two levels.
        let distances = Vec::from_iter(self.values.iter().map(|value| (value - level).abs()));
        let spread = quantile(&self.values, 0.9) - quantile(&self.values, 0.1);
        Anchor { level, noise: DEVIATIONS * (1.4826 * median(&distances)).max(spread / 2.563) }
    }

    pub(crate) fn convert(&mut self, factor: f64, unit: &str) {
        let anchor = self.anchor.iter_mut().flat_map(|it| [&mut it.level, &mut it.noise]);
        self.values.iter_mut().chain(anchor).for_each(|value| *value *= factor);
        unit.clone_into(&mut self.unit);
    }

    pub(crate) fn add(&mut self, measured: &[f64]) {
        self.values.extend(measured);
        self.values.drain(..self.values.len().saturating_sub(KEPT));
        let now = self.now();
        let has_improved = |old: Anchor| -loss(now.level, old.level, self.better) > old.noise;
        if self.values.len() >= ENOUGH && self.anchor.is_none_or(has_improved) {
            self.anchor = Some(now);
        }
    }
}
