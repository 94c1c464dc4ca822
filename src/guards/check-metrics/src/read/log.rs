//! Series from a log, by `--from-log`.

use regex::Regex;

use crate::metric::Results;
use crate::rule::LogPattern;
use crate::unit;

pub(super) fn read(
    log: &str,
    patterns: &[LogPattern],
    results: &mut Results,
) -> Result<(), String> {
    let colours = Regex::new(r"\x1b\[[0-9;?]*[A-Za-z]").map_err(|error| error.to_string())?;
    for (line, number) in colours.replace_all(log, "").split_inclusive('\n').zip(1..) {
        // A progress bar starts each of its states with a carriage return.
        for part in line.split_inclusive('\r') {
            let words = part.trim_end_matches(['\r', '\n']);
            for LogPattern { name, regex } in patterns {
                for found in regex.captures_iter(words).filter_map(|groups| groups.get(1)) {
                    if found.end() == part.len() {
                        return Err(format!(
                            "it may be cut off: line {number} ends in a value, without a line break"
                        ));
                    }
                    let word = found.as_str().trim_end_matches([',', ';', ')', ']', '}', '|', '.']);
                    match unit::quantity(word) {
                        Some((value, "")) => results.push(name, value, unit::of_name(name)),
                        Some((value, unit)) => results.push(name, value, unit),
                        None => results.push_word(name, found.as_str(), number),
                    }
                }
            }
        }
    }
    Ok(())
}
