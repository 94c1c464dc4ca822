//! Adding a guard takes one package and one run of the generator, and drift is caught.

use ci_guards_tests::git::in_repository;
use ci_guards_tests::gitlab::run_pipeline;
use ci_guards_tests::{Sandbox, Start, bin_dir, command, guard, guards, isolated, read, repo};
use serde_json::Value;

const MANIFEST: &str = r#"
[package]
name = "count-things"
version.workspace = true
edition.workspace = true
repository.workspace = true

[dependencies]
ci-guards-core.workspace = true
ci-guards-process.workspace = true
ci-guards-step.workspace = true
clap.workspace = true
"#;

/// The example in CONTRIBUTING.md, so that it is known to work.
fn source() -> String {
    let guide = read(repo().join("CONTRIBUTING.md"));
    guide.split("```rust\n").nth(1).unwrap().split("```").next().unwrap().to_owned()
}

#[test]
fn a_new_package_gets_its_action_task_component_and_reference() {
    let sandbox = Sandbox::default();
    // With the same packages at the same paths, Cargo has only the new one to build.
    let root = sandbox.copy_from_repo("", &["Cargo.toml", "Cargo.lock"]);
    sandbox.folder("src/guards");
    let packages = guards().into_iter().map(|guard| format!("src/guards/{guard}"));
    for folder in packages.chain(["src/libs", "src/xtask", "tests"].map(str::to_owned)) {
        std::os::unix::fs::symlink(repo().join(&folder), root.join(folder)).unwrap();
    }
    sandbox.write("src/guards/count-things/Cargo.toml", MANIFEST);
    sandbox.write("src/guards/count-things/src/main.rs", source());
    let generate = |flags: &[&str]| {
        let mut xtask = std::process::Command::new(bin_dir().join("xtask"));
        xtask.env("CARGO_TARGET_DIR", bin_dir().parent().unwrap()).env("CARGO_NET_OFFLINE", "true");
        xtask.current_dir(&root).arg("generate").args(flags).run()
    };

    generate(&["--check"]).expect_exit(1).expect_text("actions/count-things/action.yml");
    generate(&[]).expect_exit(0);
    generate(&["--check"]).expect_exit(0);
    let action = read(sandbox.path("actions/count-things/action.yml"));
    assert!(action.contains("CI_GUARDS_INPUT_FOLDER: ${{ inputs.folder }}"), "{action}");
    assert!(read(sandbox.path("action.yml")).contains(" count-things "));
    assert!(read(sandbox.path("tasks/CountThings/task.json")).contains(r#""name": "folder""#));
    assert!(read(sandbox.path("tasks/vss-extension.json")).contains(r#""path": "CountThings""#));
    assert!(read(sandbox.path("tasks/overview.md")).contains("`CountThings@"));
    let component = read(sandbox.path("templates/count-things.yml"));
    assert!(component.contains(r#"CI_GUARDS_INPUT_FOLDER: "$[[ inputs.folder ]]""#), "{component}");
    assert!(read(sandbox.path("templates/install.yml")).contains(" count-things "));
    assert!(read(sandbox.path("docs/reference/count-things.md")).contains("`--folder DIR`"));

    for (folder, code) in
        [(root.clone(), 0), (sandbox.folder("empty"), 3), (sandbox.path("missing"), 4)]
    {
        guard("count-things").arg("--folder").arg(folder).run().expect_exit(code);
    }

    sandbox.write("tasks/CountThings/task.json", "{}");
    sandbox.write("actions/removed/action.yml", action);
    sandbox.write("templates/removed.yml", component);
    let drift = "not current: actions/removed/action.yml, tasks/CountThings/task.json, templates/removed.yml.";
    generate(&["--check"]).expect_exit(1).expect_text(drift);
    generate(&[]).expect_exit(0);
    assert!(!sandbox.path("actions/removed/action.yml").exists());
}

/// The installer's key for a cached build leaves the other guards' files out.
#[test]
fn a_guard_is_built_only_from_its_own_folder_and_the_libs() {
    for guard in guards() {
        let rule = read(bin_dir().join(format!("{guard}.d"))).replace("\\ ", "\0");
        let inputs = Vec::from_iter(rule.split_whitespace().skip(1));
        assert!(inputs.len() > 1, "{rule}");
        for input in inputs {
            let path = std::fs::canonicalize(input.replace('\0', " ")).unwrap();
            let is_in =
                |folder: &str| path.starts_with(repo().join(folder).canonicalize().unwrap());
            assert!(is_in("src/libs") || is_in(&format!("src/guards/{guard}")), "{guard}: {input}");
        }
    }
}

/// With `always()` on any other action, a cancel would wait for the whole command.
#[test]
fn only_a_clean_up_action_outlasts_a_cancel() {
    let folders = guards().into_iter().map(|guard| format!("actions/{guard}"));
    for folder in folders.chain([".", "reclaim"].map(str::to_owned)) {
        let action: Value =
            serde_saphyr::from_str(&read(repo().join(&folder).join("action.yml"))).unwrap();
        let cleans_up =
            ["reclaim", "actions/reclaim-slurm-jobs", "actions/reclaim-runner"].contains(&&*folder);
        assert_eq!(
            action["runs"]["steps"][0]["if"].as_str(),
            cleans_up.then_some("always()"),
            "{folder}"
        );
    }
}

#[test]
fn a_component_hands_its_inputs_over_as_text() {
    isolated(|| {
        let sandbox = Sandbox::default();
        let project = sandbox.copy_from_repo("project", &["templates"]);
        let pipeline = r#"
include:
  - component: $CI_SERVER_FQDN/lab/solver/run-phase@$CI_COMMIT_SHA
    inputs:
      as: first
      no-tests: true
      log: "a'; exit 9; `exit 9` \"-$CI_DEFAULT_BRANCH"
      run: for word in 'x "y"'; do echo "got $word" a\'*; done
later:
  stage: deploy
  script: echo "it was $RUN_PHASE_STATE"
"#;
        sandbox.write("project/.gitlab-ci.yml", pipeline);
        in_repository(&project, "git init -qb main; git add -A; git commit -qm first");
        let mut bash = command("bash");
        run_pipeline(bash.env("CI_GUARDS_BIN_DIR", bin_dir()), &project, ".gitlab-ci.yml")
            .expect_exit(0)
            .expect_text(r#"got x "y" a'; exit 9; `exit 9` "-main"#)
            .expect_text("it was ok");
    });
}
