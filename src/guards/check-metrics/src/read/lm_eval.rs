//! lm-eval-harness's `results_TIME.json`.

use super::json::Json;
use crate::metric::{Better, Metric, Results};

pub(super) fn fits(file: Json) -> bool {
    let has_tasks = ["higher_is_better", "n-shot", "n-samples"].iter().any(|key| file.has(key));
    file.get("results").is_object() && has_tasks
}

pub(super) fn read(file: Json, results: &mut Results) {
    let system = file.get("pretty_env_info").text().unwrap_or("");
    results.ran_on(system.lines().filter_map(|line| {
        let (number, model) = line.rsplit_once("GPU ")?.1.split_once(": ")?;
        number.bytes().all(|byte| byte.is_ascii_digit()).then_some(model)
    }));
    for task in file.get("results").members() {
        for score in task.members() {
            // A score's key is `metric,filter`. Its error would match the score's globs.
            let Some((metric, _)) = score.key().split_once(',') else { continue };
            if metric.ends_with("_stderr") {
                continue;
            }
            let better = match file.get("higher_is_better").get(task.key()).get(metric).flag() {
                Some(true) => Better::Higher,
                Some(false) => Better::Lower,
                None => Better::Unknown,
            };
            let name = format!("{}.{}", task.key(), score.key());
            results.add(&name, Metric::new(score.number(), "", better));
        }
        // A run that `--limit` shortened is then worse than its baseline.
        if let Some(count) = file.get("n-samples").get(task.key()).get("effective").number() {
            let name = format!("samples.{}", task.key());
            results.add(&name, Metric::new(Some(count), "", Better::Higher));
        }
    }
}
