//! hyperfine's `--export-json`.

use super::json::Json;
use crate::metric::{Metric, Results};

pub(super) fn fits(file: Json) -> bool {
    file.get("results").members().next().is_some_and(|row| row.has("command") && row.has("median"))
}

pub(super) fn read(file: Json, results: &mut Results) {
    for row in file.get("results").members() {
        // Under `--ignore-failure` a crash is timed like any run. A signal's code is null.
        let has_failed = row.get("exit_codes").members().any(|code| code.number() != Some(0.0));
        let time = Metric::time(row.get("median").number(), "s");
        let name = row.get("command").text().unwrap_or("?");
        results.add(name, time.failing(has_failed.then_some("the command failed")));
    }
}
