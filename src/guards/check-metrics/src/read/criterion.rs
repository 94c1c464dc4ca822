//! criterion's `target/criterion/ID/new/estimates.json`.

use std::path::Path;

use super::json::Json;
use crate::metric::{Metric, Results};

pub(super) const LATEST: &str = "new/estimates.json";

pub(super) fn fits(file: Json) -> bool {
    file.get("median").has("confidence_interval") && file.has("median_abs_dev")
}

/// Only the path names the benchmark: its folders below `top`, or else below `criterion`.
pub(super) fn read(file: Json, path: &Path, top: Option<&Path>, results: &mut Results) {
    let top = path.ancestors().find(|folder| folder.ends_with("criterion")).or(top);
    let id = top.zip(path.ancestors().nth(2)).map(|(top, folder)| folder.strip_prefix(top));
    let name = match id {
        Some(Ok(id)) if id != Path::new("") => id.to_string_lossy(),
        _ => "time".into(),
    };
    results.add(&name, Metric::time(file.get("median").get("point_estimate").number(), "ns"));
}
