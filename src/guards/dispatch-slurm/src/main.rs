fn main() -> std::process::ExitCode {
    ci_guards_step::main(dispatch_slurm::spec(), dispatch_slurm::run)
}
