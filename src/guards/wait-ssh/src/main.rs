fn main() -> std::process::ExitCode {
    ci_guards_process::supervise::serve_worker()
        .unwrap_or_else(|| ci_guards_step::main(wait_ssh::spec(), wait_ssh::run))
}
