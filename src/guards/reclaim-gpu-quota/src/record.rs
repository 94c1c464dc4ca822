//! What the log and the job summary say about a resource before it is deleted.

use std::time::SystemTime;

use ci_guards_core::{duration, text};

use crate::arm::Resource;
use crate::policy;

pub(crate) fn of(resource: &Resource, cause: &str) -> String {
    let tags = resource
        .tags
        .iter()
        .flatten()
        .map(|(key, value)| format!("{key}={}", value.as_deref().unwrap_or("")));
    let or_none =
        |items: Vec<&str>| if items.is_empty() { "none".to_owned() } else { items.join(", ") };
    let tags: Vec<_> = tags.collect();
    let lines = [
        ("id", resource.id.clone()),
        ("size", format!("{} x {}", resource.count(), resource.size())),
        ("tags", or_none(tags.iter().map(String::as_str).collect())),
        ("age", duration::display(policy::age(resource, SystemTime::now()))),
        ("power state", resource.power_state().unwrap_or("not known").to_owned()),
        (
            "goes with it",
            if resource.is_set() {
                "its instances and their disks".to_owned()
            } else {
                or_none(resource.attached(true))
            },
        ),
        ("stays, and is billed", or_none(resource.attached(false))),
        ("cause", cause.to_owned()),
    ];
    lines.map(|(name, value)| format!("{name}: {}", text::line(&value))).join("\n")
}
