fn main() -> std::process::ExitCode {
    ci_guards_step::main(pin_check::spec(), pin_check::run)
}
