//! Google Benchmark's `--benchmark_out`.

use indexmap::IndexMap;

use super::json::Json;
use crate::metric::{Better, Metric, Results, median};

/// The numbers of a row that are no counters.
const BOOKKEEPING: [&str; 8] = [
    "family_index",
    "per_family_instance_index",
    "repetitions",
    "repetition_index",
    "threads",
    "iterations",
    "real_time",
    "cpu_time",
];

pub(super) fn fits(file: Json) -> bool {
    file.get("context").is_object() && file.get("benchmarks").is_list()
}

pub(super) fn read(file: Json, results: &mut Results) {
    // The file names no model, and its clock rate changes from run to run. The caches do not.
    let context = file.get("context");
    let caches = context.get("caches").members().filter_map(|cache| cache.get("size").number());
    let caches = Vec::from_iter(caches.map(|size| (size / 1024.0).to_string())).join("/");
    let count = context.get("num_cpus").number();
    results.hardware = count.map(|count| format!("{count} CPUs with caches of {caches} KiB"));

    let mut runs = IndexMap::<_, Vec<_>>::new();
    for row in file.get("benchmarks").members() {
        let is_measured = row.get("aggregate_name").text().is_none_or(|name| name == "median");
        let name = row.get("run_name").text().or(row.get("name").text()).unwrap_or("?");
        if row.get("skipped").flag() == Some(true) {
            results.push_absent(name);
        } else if is_measured {
            runs.entry(name).or_insert_with(|| Vec::with_capacity(1)).push(row);
        }
    }
    results.metrics.reserve(runs.len());
    for (name, rows) in runs {
        // The tool's own median may be among them, and leaves theirs as it is.
        let middle = |key: &str| {
            let values: Vec<_> =
                rows.iter().map(|row| row.get(key).number()).collect::<Option<_>>()?;
            Some(values.iter().copied().find(|value| !value.is_finite()).unwrap_or(median(&values)))
        };
        let failed = rows.iter().find(|row| row.get("error_occurred").flag() == Some(true));
        let error = failed.map(|row| row.get("error_message").text().unwrap_or("it failed"));
        let unit = rows[0].get("time_unit").text().unwrap_or("ns");
        results.add(name, Metric::time(middle("real_time"), unit).failing(error));
        let counters = rows[0].members().filter(|counter| {
            counter.number().is_some_and(|number| counter.text().is_none() || !number.is_finite())
                && !BOOKKEEPING.contains(&counter.key())
        });
        for key in counters.map(Json::key) {
            let (unit, better) = match key {
                "bytes_per_second" => ("B/s", Better::Higher),
                "items_per_second" => ("items/s", Better::Higher),
                _ => ("", Better::Unknown),
            };
            results.add(&format!("{name}.{key}"), Metric::new(middle(key), unit, better));
        }
    }
}
