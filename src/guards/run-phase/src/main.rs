fn main() -> std::process::ExitCode {
    run_phase::serve_as_helper()
        .unwrap_or_else(|| ci_guards_step::main(run_phase::spec(), run_phase::run))
}
