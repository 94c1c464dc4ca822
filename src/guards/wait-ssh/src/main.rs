fn main() -> std::process::ExitCode {
    ci_guards_step::main(wait_ssh::spec(), wait_ssh::run)
}
