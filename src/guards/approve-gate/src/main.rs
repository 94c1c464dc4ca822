fn main() -> std::process::ExitCode {
    ci_guards_step::main(approve_gate::spec(), approve_gate::run)
}
