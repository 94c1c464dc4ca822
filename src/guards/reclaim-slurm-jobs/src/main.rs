fn main() -> std::process::ExitCode {
    ci_guards_step::main(reclaim_slurm_jobs::spec(), reclaim_slurm_jobs::run)
}
