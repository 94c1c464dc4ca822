//! Turns the hosts' results into a report.

use ci_guards_core::{State, text};
use ci_guards_ssh::Stage;
use ci_guards_step::{Report, Table};
use serde_json::{Value, json};

use crate::watch::Miss;

pub(crate) fn verdict(hosts: &[String], misses: &[Option<Miss>]) -> Report {
    let missing: Vec<_> =
        hosts.iter().zip(misses).filter_map(|(host, miss)| Some((host, miss.as_ref()?))).collect();
    // A host whose wait was cut short by another host's failure does not decide the reason.
    let Some((_, worst)) = missing
        .iter()
        .max_by_key(|(_, miss)| (!miss.was_given_up, miss.state == State::QueryFailed))
    else {
        return Report::new(
            State::Ok,
            "ready",
            format!("a login ran a command on {}", text::count(hosts.len(), "host")),
        );
    };
    let named: Vec<_> =
        missing.iter().map(|(host, miss)| format!("{host} ({})", miss.stage.name())).collect();
    let report = Report::new(
        worst.state,
        worst.reason,
        format!("not ready: {}", text::excerpt(&named.join(", "), 2000)),
    );
    let report =
        missing.iter().take(20).fold(report, |report, (host, miss)| report.quote(host, &miss.said));
    let rows = missing.iter().map(|(host, miss)| {
        [(*host).clone(), miss.stage.name().to_owned(), miss.reason.to_owned()]
    });
    report.table(Table::new(["HOST", "GOT AS FAR AS", "REASON"], rows)).advise(match worst.reason {
        "host-key-changed" => {
            "find out why the host key changed. If keys are pinned, correct CI_GUARDS_SSH_KNOWN_HOSTS. Otherwise give each run its own UserKnownHostsFile, since cloud addresses are reused"
        }
        "host-key-unknown" => {
            "only known keys are accepted: give the key of each host and jump host in CI_GUARDS_SSH_KNOWN_HOSTS, under the name or address that ssh connects to, and as [HOST]:PORT unless the port is 22"
        }
        "key-refused" | "key-unusable" | "wrong-user" => {
            "check the user's name, and that the key is the one that the host was given"
        }
        _ if worst.stage == Stage::Check => {
            "the login works, so run the failing step on the host by hand"
        }
        _ => "check the host's console or boot log, and any firewall in front of it",
    })
}

/// Adds the outputs and the JSON field with each host.
pub(crate) fn describe(report: Report, hosts: &[String], misses: &[Option<Miss>]) -> Report {
    let all = || hosts.iter().zip(misses);
    let named = |is_ready: bool| {
        all()
            .filter(|(_, miss)| miss.is_none() == is_ready)
            .map(|(host, _)| host.as_str())
            .collect::<Vec<_>>()
            .join(" ")
    };
    let objects = all().map(|(host, miss)| match miss {
        None => json!({ "host": host, "ready": true }),
        Some(miss) => json!({ "host": host, "ready": false, "stage": miss.stage.name(), "reason": miss.reason, "said": miss.said }),
    });
    report
        .output("ready", named(true))
        .output("missing", named(false))
        .field("hosts", objects.collect::<Value>())
}
