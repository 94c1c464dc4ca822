//! What `--update` makes of a baseline or a history. It does no I/O.

use std::collections::HashSet;

use crate::args::MetricRules;
use crate::check::{Check, Source, Status};
use crate::judge::{direction, selectors};
use crate::metric::{Better, Metric, Results};
use crate::stored::Tracks;
use crate::track::Track;
use crate::unit;

/// A metric moves only if it improved by more than its tolerance. So small losses add up against
/// the old value, and a lucky run does not tighten the limit.
pub(crate) fn baseline(
    mut old: Results,
    new: &Results,
    checks: &[Check],
    rules: &MetricRules,
    accepts: bool,
) -> Results {
    let selectors = selectors(rules);
    let improved: HashSet<_> = checks
        .iter()
        .filter(|check| check.status == Status::Improved)
        .map(|check| &check.label)
        .collect();
    let chosen = |name: &str| {
        Vec::from_iter(selectors.iter().filter(|it| it.glob.matches(name)).map(|it| it.label(name)))
    };
    old.metrics
        .retain(|name, _| !accepts || new.metrics.contains_key(name) || chosen(name).is_empty());
    for (name, metric) in new.metrics.iter().filter(|(_, metric)| metric.flaw().is_none()) {
        let labels = chosen(name);
        let moves = accepts
            || !old.metrics.contains_key(name)
            || labels.iter().all(|label| improved.contains(label));
        if moves && !labels.is_empty() {
            old.metrics.insert(name.clone(), metric.clone());
        }
    }
    Results { hardware: new.hardware.clone(), ..old }
}

/// An accepted change starts its metric's history anew.
pub(crate) fn history(tracks: &mut Tracks, new: &Results, checks: &[Check], rules: &MetricRules) {
    let selectors = selectors(rules);
    let failed: HashSet<_> =
        checks.iter().filter(|check| check.status.fails()).map(|check| &check.label).collect();
    for (_, track) in tracks.iter_mut().filter(|(label, _)| failed.contains(label)) {
        *track = Track { better: track.better, ..Track::default() };
    }
    for check in checks {
        let (Source::Comparison(number), Some(value)) = (check.source, check.value) else {
            continue;
        };
        let name = selectors[number].name_in(&check.label).unwrap_or(&check.label);
        let track = tracks.entry(check.label.clone()).or_default();
        let format = new.metrics.get(name).map_or(Better::Unknown, |metric| metric.better);
        track.better = direction(name, [format, track.better], rules);
        track.length = new.metrics.get(name).and_then(Metric::length);
        track.convert(unit::factor(&track.unit, &check.unit).unwrap_or(1.0), &check.unit);
        track.add(&[&check.earlier[..], &[value]].concat());
    }
    tracks.retain(|_, track| !track.values.is_empty());
}
