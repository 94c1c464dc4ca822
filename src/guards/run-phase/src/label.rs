//! What reports, timings and records call a test or an item whose name holds a secret.

use std::collections::HashMap;

use ci_guards_ci::secrets::mask;

/// The labels that differ from their names, by their place. Those that masking would make one are numbered.
pub(crate) fn masked(names: impl IntoIterator<Item = impl AsRef<str>>) -> HashMap<usize, String> {
    let (mut labels, mut uses) = (HashMap::new(), HashMap::new());
    for (at, name) in names.into_iter().enumerate() {
        let label = mask(name.as_ref());
        if label != name.as_ref() {
            let number = *uses.entry(label.to_string()).and_modify(|it| *it += 1).or_insert(1);
            labels
                .insert(at, if number == 1 { label.into() } else { format!("{label} ({number})") });
        }
    }
    labels
}
