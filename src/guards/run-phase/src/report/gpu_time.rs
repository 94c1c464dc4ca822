//! Where the GPUs' time went, for the job summary and the JSON.

use ci_guards_step::{Report, Table};
use serde_json::{Value, json};

use crate::gpu_time::GpuTime;
use crate::outcome::Ran;

pub(super) fn add(report: Report, phase: &str, ran: &Ran) -> Report {
    let Some(total) = &ran.gpu_time else { return report };
    let percent = |share: f64| format!("{:.0}%", share * 100.0);
    let row = |name: String, own: &GpuTime| {
        let [used, idle] = [own.used, own.idle].map(|seconds| format!("{seconds:.1}"));
        [name, used, idle, percent(share(own.held(), total.held()))]
    };
    let shards =
        ran.gpu_time_of_shards.iter().map(|(shard, own)| row(format!("shard {shard}"), own));
    let rows = [row(phase.to_owned(), total)].into_iter().chain(shards);
    let costs = total.costliest.iter().map(|cost| {
        let (seconds, share) = (cost.gpu_seconds, share(cost.gpu_seconds, total.used));
        [cost.name.clone(), cost.gpus.to_string(), format!("{seconds:.1}"), percent(share)]
    });
    report
        .summary_table(Table::new(["GPU-SECONDS OF", "USED", "IDLE", "SHARE OF BOTH"], rows))
        .summary_table(Table::new(["COSTLIEST", "GPUS", "GPU-SECONDS", "SHARE OF USED"], costs))
}

pub(super) fn field(ran: &Ran) -> Option<Value> {
    let total = ran.gpu_time.as_ref()?;
    let shards = ran.gpu_time_of_shards.iter().map(|(shard, own)| {
        json!({ "shard": shard, "used": own.used, "idle": own.idle, "share": share(own.held(), total.held()) })
    });
    let shards: Value = shards.collect();
    Some(
        json!({ "used": total.used, "idle": total.idle, "costliest": total.costliest, "shards": shards }),
    )
}

fn share(part: f64, all: f64) -> f64 {
    if all > 0.0 { part / all } else { 0.0 }
}
