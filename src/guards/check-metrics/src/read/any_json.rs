//! Any other JSON, and JSON Lines: each number goes by its dotted path.

use ci_guards_core::text;

use super::json::Json;
use crate::metric::{Better, Results};
use crate::unit;

/// Paths grow with depth, so a small file could otherwise fill the memory.
const LONGEST_NAME: usize = 1000;

pub(super) fn read(
    document: Json,
    is_one_of_many: bool,
    results: &mut Results,
) -> Result<(), String> {
    walk(document, name_of(document).filter(|_| is_one_of_many).unwrap_or(""), results)
}

fn name_of(record: Json<'_>) -> Option<&str> {
    ["name", "benchmark", "metric"].into_iter().find_map(|key| record.get(key).text())
}

fn below(path: &str, key: &str) -> String {
    if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") }
}

fn walk(value: Json, path: &str, results: &mut Results) -> Result<(), String> {
    if path.len() > LONGEST_NAME {
        return Err(format!("a metric's name is longer than {LONGEST_NAME} bytes"));
    }
    let name = if path.is_empty() { "value" } else { path };
    if let (Some(number), Some(unit)) = (value.get("value").number(), value.get("unit").text()) {
        results.push(name, number, unit);
    } else if value.is_object() {
        value.members().try_for_each(|member| walk(member, &below(path, member.key()), results))?;
        add_steps(value, name, results);
    } else if value.is_list() {
        for (index, item) in value.members().enumerate() {
            // Numbers, and records of nothing else, are the steps of a series.
            let is_step = !item.is_list()
                && item.members().all(|it| it.text().is_none() || quantity(it).is_some());
            match name_of(item) {
                Some(name) => walk(item, &below(path, name), results)?,
                None if is_step => walk(item, path, results)?,
                None => walk(item, &below(path, &index.to_string()), results)?,
            }
        }
    } else {
        match quantity(value) {
            Some((number, "")) => results.push(name, number, unit::of_name(name)),
            Some((number, unit)) => results.push(name, number, unit),
            None if value.is_null() => results.push_blank(name),
            None => results.push_gap(name),
        }
    }
    Ok(())
}

fn quantity(value: Json<'_>) -> Option<(f64, &str)> {
    value.number().map(|number| (number, "")).or_else(|| unit::quantity(value.text()?))
}

/// An object whose keys are all step numbers is a series too.
fn add_steps(object: Json, name: &str, results: &mut Results) {
    let steps = object.members().map(|step| {
        let is_scalar = !step.is_object() && !step.is_list();
        Some((text::number::<u64>(step.key()).filter(|_| is_scalar)?, quantity(step)))
    });
    let Some(mut steps) = steps.collect::<Option<Vec<_>>>() else { return };
    steps.sort_by_key(|(step, _)| *step);
    for (_, value) in steps {
        let Some((number, unit)) = value else {
            results.push_gap(name);
            continue;
        };
        results.push(name, number, unit);
        results.series(name).better = Better::Neither;
    }
}
