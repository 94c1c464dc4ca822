fn main() -> std::process::ExitCode {
    ci_guards_gpu::serve_probe()
        .unwrap_or_else(|| ci_guards_step::main(gate_tier::spec(), gate_tier::run))
}
