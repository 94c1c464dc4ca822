fn main() -> std::process::ExitCode {
    ci_guards_step::main(check_metrics::spec(), check_metrics::run)
}
