//! approve-gate, against a stand-in for Azure DevOps.

mod deciding;
mod finished;
mod listing;
mod service;
mod sweep;
mod waiting;
mod watching;
mod wrappers;

use ci_guards_tests::devops::{COLLECTION, DevOps, PROJECT};
use ci_guards_tests::http::Reply;
use ci_guards_tests::{Run, Start, guard};
use serde_json::json;

const GUARD: &str = "approve-gate";

fn run(devops: &DevOps, arguments: &[&str]) -> Run {
    devops.client(guard(GUARD), arguments).run()
}

fn triage(devops: &DevOps) -> Run {
    run(devops, &["triage", "--build=7"])
}

/// Has build 7, which waits for an approval.
fn gated() -> DevOps {
    let devops = DevOps::start();
    devops.gated(7);
    devops
}

/// Has build 7, which no check holds.
fn ungated() -> DevOps {
    let devops = DevOps::start();
    devops.world().add_build(7);
    devops
}

fn empty_list() -> Reply {
    Reply::json(200, &json!({ "count": 0, "value": [] }))
}

fn page_of(devops: &DevOps, build: u64) -> String {
    format!("{}{COLLECTION}/{PROJECT}/_build/results?buildId={build}&view=logs", devops.server.url)
}
