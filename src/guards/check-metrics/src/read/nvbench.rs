//! nvbench's `--json`.

use super::json::Json;
use crate::metric::{Metric, Results};

/// The first of these that a state has is its time.
const TIMES: [&str; 3] =
    ["nv/cold/time/gpu/mean", "nv/batch/time/gpu/mean", "nv/cpu_only/time/cpu/mean"];

pub(super) fn fits(file: Json) -> bool {
    file.get("devices").is_list() && file.get("benchmarks").is_list()
}

pub(super) fn read(file: Json, results: &mut Results) {
    results.ran_on(file.get("devices").members().filter_map(|device| device.get("name").text()));
    for benchmark in file.get("benchmarks").members() {
        for state in benchmark.get("states").members() {
            let name =
                [benchmark, state].map(|part| part.get("name").text().unwrap_or("?")).join("/");
            // nvbench also marks a state as skipped if it threw an exception.
            let error =
                state.get("skip_reason").text().filter(|why| why.starts_with("Unexpected error"));
            if state.get("is_skipped").flag() == Some(true) && error.is_none() {
                results.push_absent(&name);
                continue;
            }
            let time = TIMES.into_iter().find_map(|tag| {
                let summary = with(state.get("summaries"), "tag", tag)?;
                with(summary.get("data"), "name", "value")?.get("value").number()
            });
            results.add(&name, Metric::time(time, "s").failing(error));
        }
    }
}

fn with<'a>(list: Json<'a>, key: &str, text: &str) -> Option<Json<'a>> {
    list.members().find(|item| item.get(key).text() == Some(text))
}
