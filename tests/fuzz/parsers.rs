//! One program for all targets, because each link takes long. `FUZZ_TARGET` chooses.

#![no_main]

use std::sync::LazyLock;

use ci_guards_core::{duration, text};
use ci_guards_http::Url;

static TARGET: LazyLock<String> = LazyLock::new(|| std::env::var("FUZZ_TARGET").unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = &*String::from_utf8_lossy(bytes);
    match TARGET.as_str() {
        "pipeline" => pin_check::fuzz::pipeline(bytes),
        "console" => run_phase::fuzz::console(bytes),
        "junit" => run_phase::fuzz::junit(text),
        "record" => run_phase::fuzz::record(text),
        "script" => run_phase::fuzz::script(text),
        "slurm" => ci_guards_slurm::fuzz::replies(text),
        "jobs" => inspect_jobs::fuzz::records(bytes),
        "quota" => reclaim_gpu_quota::fuzz::output(bytes),
        "tiers" => gate_tier::fuzz::inputs(text),
        "metrics" => check_metrics::fuzz::inputs(text),
        "sbatch" => dispatch_slurm::fuzz::inputs(bytes),
        "runner" => runner(bytes, text),
        "ssh" => ssh(bytes, text),
        "values" => values(bytes, text),
        unknown => panic!("there is no target {unknown}"),
    }
});

fn runner(bytes: &[u8], text: &str) {
    reclaim_runner::fuzz::replies(bytes);
    ci_guards_gpu::fuzz::driver(text);
    ci_guards_machine::fuzz::inputs(text);
}

fn ssh(bytes: &[u8], text: &str) {
    ci_guards_ssh::fuzz::inputs(text);
    ci_guards_host::fuzz::reply(bytes);
    wait_ssh::fuzz::probe(text);
}

fn values(bytes: &[u8], given: &str) {
    if let Ok(length) = duration::parse(given) {
        duration::display(length);
        let _ = std::time::Instant::now() + length;
    }
    if let Ok(url) = given.parse::<Url>() {
        let _ = (url.segments(), url.parameter("a"), url.resolve(given));
        let again: Url = url.to_string().parse().unwrap();
        assert!(again.has_origin_of(&url) && again.is_loopback() == url.is_loopback());
    }
    let line = text::line(&text::decode(bytes));
    assert!(!line.contains(['\n', '\r']) && !line.trim_start().starts_with("::"), "{line:?}");
    assert!(!line.contains("##[") && !line.to_ascii_lowercase().contains("##vso"), "{line:?}");
    text::excerpt(given, 9);
    let _ = ci_guards_step::InnerResult::parse(bytes);
    ci_guards_git::fuzz::ancestry(given);
    run_phase::fuzz::glob(given);
}
