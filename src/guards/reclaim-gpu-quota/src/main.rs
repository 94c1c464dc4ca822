fn main() -> std::process::ExitCode {
    ci_guards_step::main(reclaim_gpu_quota::spec(), reclaim_gpu_quota::run)
}
