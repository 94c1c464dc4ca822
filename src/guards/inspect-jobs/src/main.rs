fn main() -> std::process::ExitCode {
    ci_guards_step::main(inspect_jobs::spec(), inspect_jobs::run)
}
