//! The JSON Schema of `.ci-guards.yml`, from each guard's part of it.

use anyhow::Result;
use ci_guards_step::interface::Interface;
use serde_json::json;

use crate::wording::NOTICE;

pub fn settings(guards: &[Interface]) -> Result<String> {
    let mut schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$comment": NOTICE,
        "title": ".ci-guards.yml",
        "type": "object",
        "required": ["version"],
        "additionalProperties": false,
        "properties": { "version": { "const": 1 } },
        "$defs": {},
    });
    for part in guards.iter().filter_map(|guard| guard.settings_schema.as_ref()) {
        for section in ["properties", "$defs"] {
            for (name, definition) in part[section].as_object().into_iter().flatten() {
                schema[section][name] = definition.clone();
            }
        }
    }
    crate::task::pretty(&schema)
}
