//! The guards and their packaging, used as users use them.

mod approve_gate;
mod check_metrics;
mod contract;
mod dispatch_slurm;
mod docs;
mod examples;
mod gate_tier;
mod generator;
mod gpu_health;
mod inspect_jobs;
mod installer;
mod packing;
mod pin_check;
mod platforms;
mod reclaim;
mod reclaim_gpu_quota;
mod reclaim_runner;
mod release;
mod run_phase;
mod secrets;
mod structure;
mod sweep_harness;
mod task_definition;
mod task_handler;
mod task_script_step;
mod wait_ssh;
