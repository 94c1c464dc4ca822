//! Adding a guard takes one package and one run of the generator, and drift is caught.

use ci_guards_tests::{Sandbox, Start, bin_dir, guard, read, repo};

const MANIFEST: &str = r#"
[package]
name = "count-things"
version.workspace = true
edition.workspace = true
repository.workspace = true

[dependencies]
ci-guards-step.workspace = true
clap.workspace = true
"#;

/// The example in CONTRIBUTING.md, so that it is known to work.
fn source() -> String {
    let guide = read(repo().join("CONTRIBUTING.md"));
    guide.split("```rust\n").nth(1).unwrap().split("```").next().unwrap().to_owned()
}

#[test]
fn a_new_package_gets_its_action_task_and_reference() {
    let sandbox = Sandbox::default();
    let root = sandbox.copy_from_repo("", &["Cargo.lock", "src/libs/step"]);
    let workspace = read(repo().join("Cargo.toml")).replace(r#", "src/xtask", "tests""#, "");
    sandbox.write("Cargo.toml", workspace);
    sandbox.write("src/guards/count-things/Cargo.toml", MANIFEST);
    sandbox.write("src/guards/count-things/src/main.rs", source());
    let generate = |flags: &[&str]| {
        let mut xtask = std::process::Command::new(bin_dir().join("xtask"));
        // The crates from the registry are already built there.
        xtask.env("CARGO_TARGET_DIR", bin_dir().parent().unwrap()).env("CARGO_NET_OFFLINE", "true");
        xtask.current_dir(&root).arg("generate").args(flags).run()
    };

    generate(&["--check"]).expect_exit(1).expect_text("actions/count-things/action.yml");
    generate(&[]).expect_exit(0);
    generate(&["--check"]).expect_exit(0);
    let action = read(sandbox.path("actions/count-things/action.yml"));
    assert!(action.contains("CI_GUARDS_INPUT_FOLDER: ${{ inputs.folder }}"), "{action}");
    assert!(read(sandbox.path("action.yml")).contains(r#"default: "count-things""#));
    assert!(read(sandbox.path("tasks/CountThings/task.json")).contains(r#""name": "folder""#));
    assert!(read(sandbox.path("tasks/vss-extension.json")).contains(r#""path": "CountThings""#));
    assert!(read(sandbox.path("docs/reference/count-things.md")).contains("`--folder DIR`"));

    for (folder, code) in
        [(root.clone(), 0), (sandbox.folder("empty"), 3), (sandbox.path("missing"), 4)]
    {
        guard("count-things").arg("--folder").arg(folder).run().expect_exit(code);
    }

    sandbox.write("tasks/CountThings/task.json", "{}");
    sandbox.write("actions/removed/action.yml", action);
    let drift = "not current: actions/removed/action.yml, tasks/CountThings/task.json.";
    generate(&["--check"]).expect_exit(1).expect_text(drift);
    generate(&[]).expect_exit(0);
    assert!(!sandbox.path("actions/removed/action.yml").exists());
}
