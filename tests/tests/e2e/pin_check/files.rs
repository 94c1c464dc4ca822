//! Which files are read, files as people save them, and files that are too much.

use std::os::unix::fs::symlink;

use ci_guards_tests::git::in_repository;
use ci_guards_tests::{Sandbox, Start, bin_dir, command, isolated, read};

use super::{GUARD, WORKFLOW, check, expect_marked, remarks, repository, with_steps};

const ACTION: &str = "runs: {using: composite, steps: [{uses: a/b@v1}]}";

/// The ways in which editors and PowerShell save `text`.
pub(super) fn savings(text: &str) -> Vec<Vec<u8>> {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let latin_1 = text.chars().map(|c| c as u8).collect();
    let utf16 = [u16::to_le_bytes, u16::to_be_bytes]
        .map(|bytes| windows.encode_utf16().flat_map(bytes).collect());
    let unmarked = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    [text.into(), unmarked, text.replace('\n', "\r").into(), windows.into(), latin_1]
        .into_iter()
        .chain(utf16)
        .collect()
}

#[test]
fn files_as_people_save_them() {
    let sandbox = Sandbox::default();
    for bytes in savings("# café\njobs:\n- job: é\n  container: a:1") {
        sandbox.write("my cí/Build.YML", bytes);
        assert_eq!(remarks(&check(&sandbox, &[])), ["my cí/Build.YML:4 unpinned-image"]);
    }
    let json = r#"{"jobs": [{"job": "a", "container": "a:1"}]} #! unpinned-image"#;
    let documents =
        "%YAML 1.2\n---\na: 1\n---\n  jobs:\n  - job: a\n    container: a:1 #! unpinned-image\n...";
    expect_marked(
        &[("a.yml", json), ("b.yml", &documents.replace("a: 1", "steps: [bash: x]"))],
        &[],
    );
}

#[test]
fn a_broken_pipeline_fails_the_run_and_the_others_are_still_reported() {
    let broken = [
        (".github/workflows/b.yml", "on: push\njobs: [a"),
        (".github/workflows/b.yml", "on: push\njob: {}"),
        ("x/action.yml", "runs:\n\tusing: composite\n  steps: ["),
        ("build.yml", "steps:\n- script: a\n  b: 'c"),
        ("build.yml", "jobs:\n<<<<<<< HEAD\n- job: a\n=======\n"),
    ];
    for (path, text) in broken {
        let run = check(&repository(&[("action.yml", ACTION), (path, text)]), &["--empty-ok"]);
        assert_eq!(
            remarks(run.expect_result(4, "unreadable-file")),
            ["action.yml:1 unpinned-action"]
        );
        assert_eq!(run.json()["failures"][0]["path"], path);
    }
    check(&Sandbox::default(), &["missing"]).expect_result(4, "unreadable-file");
}

#[test]
fn a_folder_that_cannot_be_listed_is_not_an_empty_one() {
    isolated(|| {
        let sandbox = repository(&[("closed/action.yml", ACTION)]);
        let script = r#"cp "$0" .; chmod 700 closed; setpriv --reuid 65534 ./pin-check --json"#;
        let run = command("bash")
            .args(["-c", script])
            .arg(bin_dir().join(GUARD))
            .current_dir(sandbox.root())
            .run();
        run.expect_result(4, "unreadable-file")
            .expect_text("closed: could not be read: Permission denied");
    });
}

pub(super) fn checkout_with_ignores() -> Sandbox {
    let sandbox =
        repository(&[(".gitignore", "build/\n/*/off*\n"), ("a/.gitignore", "!off-but-on\n")]);
    for folder in
        ["build/x", "build/committed", "a/build", "a/off", "a/off-but-on", "local", ".hidden"]
    {
        sandbox.write(&format!("{folder}/action.yml"), ACTION);
    }
    in_repository(
        sandbox.root(),
        "git init -q; echo local >.git/info/exclude; git add -f build/committed",
    );
    sandbox
}

#[test]
fn gitignore_hides_only_what_is_not_committed() {
    let sandbox = checkout_with_ignores();
    let found = |paths: &[&str]| {
        remarks(&check(&sandbox, paths)).join(" ").replace("/action.yml:1 unpinned-action", "")
    };
    assert_eq!(found(&[]), ".hidden a/off-but-on build/committed");
    assert_eq!(found(&["./a", "a/off-but-on"]), "a/off-but-on");
    assert_eq!(found(&["build/x/action.yml"]), "build/x");
}

#[test]
fn each_checkout_has_its_own_ignores_and_its_own_committed_files() {
    let sandbox = repository(&[
        (".gitignore", "*.yml\n[z-a]"),
        ("inner/.gitignore", "*\n!free*"),
        (".ci-guards.yml", "version: 1\npin-check: {exclude: ['{{name}}/']}"),
    ]);
    for folder in ["inner/kept", "inner/built", "other/free", "other/{{name}}", "other/name"] {
        sandbox.write(&format!("{folder}/action.yml"), ACTION);
    }
    in_repository(
        sandbox.root(),
        "git init -q; git init -q other; cd inner; git init -q; git add -f kept",
    );
    let found = ["inner/kept", "other/free", "other/name"];
    let found = found.map(|folder| format!("{folder}/action.yml:1 unpinned-action"));
    assert_eq!(remarks(&check(&sandbox, &[])), found);
    assert_eq!(remarks(&check(&sandbox, &["other"])), found[1..]);

    symlink("/dev/null", sandbox.path("other/free/.gitignore")).unwrap();
    check(&sandbox, &[]).expect_result(4, "unreadable-file").expect_text("not a regular file");
}

#[test]
fn a_committed_file_with_a_latin_1_name_is_not_hidden() {
    let sandbox = repository(&[(".gitignore", "*.yml"), ("a/action.yml", ACTION)]);
    in_repository(sandbox.root(), r"git init -q; mv a $'\xfc'; git add -f .");
    assert_eq!(remarks(&check(&sandbox, &[])), ["\u{fffd}/action.yml:1 unpinned-action"]);
}

#[test]
fn links_and_pipes_neither_hang_nor_count_twice() {
    let sandbox = repository(&[("a/action.yml", ACTION)]);
    symlink("..", sandbox.path("a/loop")).unwrap();
    symlink("a/action.yml", sandbox.path("action.yml")).unwrap();
    symlink("nowhere", sandbox.path("dead.yml")).unwrap();
    command("mkfifo").arg(sandbox.path("pipe.yml")).run().expect_exit(0);
    assert_eq!(remarks(check(&sandbox, &[]).expect_exit(1)), ["a/action.yml:1 unpinned-action"]);
    symlink("nowhere", sandbox.folder(".github/workflows").join("dead.yml")).unwrap();
    check(&sandbox, &[]).expect_result(4, "unreadable-file");
}

#[test]
fn too_much_is_refused_in_little_memory() {
    let levels = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    let table = [
        (format!("a0: &a0 [x]\n{}", levels.collect::<String>()), "more than a million nodes"),
        (format!("jobs: {}", "[".repeat(10_000)), "could not be parsed"),
        (format!("jobs:\n{}x", "- ".repeat(10_000)), "levels deep"),
        (with_steps(&"    - run: a\n".repeat(8_000_000)), "larger than 4 MiB"),
    ];
    for (text, cause) in table {
        let sandbox = Sandbox::default();
        sandbox.write(WORKFLOW, text);
        let mut capped = command("bash");
        capped
            .args(["-c", r#"ulimit -d 204800; command time -qo peak -f %M "$0""#])
            .arg(bin_dir().join(GUARD));
        capped.current_dir(sandbox.root()).run().expect_exit(4).expect_text(cause);
        assert!(read(sandbox.path("peak")).trim().parse::<u32>().unwrap() < 50 << 10);
    }
}
