//! pytest-benchmark's `--benchmark-json`.

use super::json::Json;
use crate::metric::{Better, Metric, Results};

pub(super) fn fits(file: Json) -> bool {
    file.has("machine_info") && file.get("benchmarks").is_list()
}

pub(super) fn read(file: Json, results: &mut Results) {
    let cpu = file.get("machine_info").get("cpu");
    if let (Some(model), Some(count)) = (cpu.get("brand_raw").text(), cpu.get("count").number()) {
        results.hardware = Some(format!("{count} x {model}"));
    }
    for benchmark in file.get("benchmarks").members() {
        let name = benchmark.get("fullname").text().or(benchmark.get("name").text()).unwrap_or("?");
        results.add(name, Metric::time(benchmark.get("stats").get("median").number(), "s"));
        for extra in benchmark.get("extra_info").members().filter(|extra| extra.number().is_some())
        {
            let metric = Metric::new(extra.number(), "", Better::Neither);
            results.add(&format!("{name}.{}", extra.key()), metric);
        }
    }
}
