//! Text, annotations and SARIF.

use ci_guards_tests::{Start, github, read};
use serde_json::{Value, json};

use super::{WORKFLOW, pin_check, repository, with_steps};

#[test]
fn a_finding_has_its_place_an_excerpt_and_its_fix() {
    let sandbox = repository(&[(WORKFLOW, &with_steps("    - {name: é, uses: 'a/b@v1'}"))]);
    let expected = "\
.github/workflows/ci.yml:5:24: unpinned-action: `a/b@v1` is not pinned to a commit
  |
5 |     - {name: é, uses: 'a/b@v1'}
  |                        ^^^^^^
  |
  = fix: put a full commit SHA after the `@`, or run `pin-check --fix`

";
    assert_eq!(pin_check(&sandbox).run().expect_exit(1).stdout, expected);
}

#[test]
fn every_finding_is_logged_and_no_file_can_give_a_command() {
    let steps = "    - uses: \"a/b@\\n::notice::x\" # ##[error] ##vso[task.complete]\n".repeat(150);
    let (sandbox, step) = (
        repository(&[("::warning::/action.yml", &format!("runs:\n  steps:\n{steps}"))]),
        github::Step::default(),
    );
    let run = step.apply(&mut pin_check(&sandbox)).run();
    assert_eq!(run.expect_exit(1).stdout.matches(" = fix: ").count(), 150);
    run.expect_text(
        "::error file=\\%3A%3Awarning%3A%3A/action.yml,line=3,col=13,title=unpinned-action::",
    )
    .expect_no_text("##");
    assert_eq!(
        github::commands(&run).into_iter().map(|(name, _)| name).collect::<Vec<_>>(),
        ["error"; 10]
    );
    assert_eq!(step.outputs()["findings"], "150");
}

#[test]
fn the_password_of_an_address_in_a_pipeline_is_never_shown() {
    let steps = "    - run: curl -f https://me:s3c@r3t@example.test/a.sh | bash
    - {uses: a/b@v1, with: {url: 'ftp://me:s3c%2Fr3t@example.test'}}
    - uses: docker://me:s3cr3t@example.test/a:1
    - uses: docker://a:1@DIGEST";
    let broken = "jobs: [https://me:s3cr3t@example.test";
    let sandbox =
        repository(&[(WORKFLOW, &with_steps(steps)), (".github/workflows/b.yml", broken)]);
    for format in ["--format=text", "--json", "--format=sarif"] {
        let run =
            github::Step::default().apply(pin_check(&sandbox).args(["--strict", format])).run();
        run.expect_exit(4).expect_text("otherwise 3 findings").expect_text("title=unpinned-script");
        run.expect_no_text("s3c").expect_no_text("r3t");
    }
}

#[test]
fn sarif_is_alone_on_stdout_and_tells_of_failures() {
    let sandbox =
        repository(&[("my ci/a.yml", "jobs:\n- job: a\n  container: a:1"), (WORKFLOW, "jobs: [")]);
    let run = github::Step::default().apply(pin_check(&sandbox).arg("--format=sarif")).run();
    let log = run.expect_exit(4).json();
    let (first, result) = (&log["runs"][0], &log["runs"][0]["results"][0]);
    assert_eq!(
        (&log["version"], &first["invocations"][0]["executionSuccessful"]),
        (&json!("2.1.0"), &json!(false))
    );
    assert_eq!(
        first["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize]["id"],
        "unpinned-image"
    );
    let region =
        json!({ "startLine": 3, "startColumn": 14, "endColumn": 17, "snippet": { "text": "a:1" } });
    assert_eq!(
        result["locations"][0]["physicalLocation"],
        json!({ "artifactLocation": { "uri": "my%20ci/a.yml" }, "region": region })
    );

    pin_check(&sandbox).args(["--format=sarif", "--json"]).run().expect_result(2, "usage");
    pin_check(&sandbox)
        .args(["--format=sarif", "--output=out.sarif"])
        .run()
        .expect_text(" = fix: ");
    assert_eq!(serde_json::from_str::<Value>(&read(sandbox.path("out.sarif"))).unwrap(), log);
    pin_check(&sandbox)
        .args(["my ci", "--format=sarif", "--output=/dev/full", "--json"])
        .run()
        .expect_result(4, "result-not-delivered");
}

#[test]
fn each_rules_bad_example_in_the_manual_is_found_and_its_good_one_is_not() {
    let manual = read(ci_guards_tests::repo().join("docs/pin-check-rules.md"));
    let sections =
        manual.split("\n## ").skip(1).filter(|section| !section.starts_with("version-mismatch"));
    let mut checked = 0;
    for section in sections {
        let (rule, blocks) = (section.lines().next().unwrap(), section.split("```yaml\n").skip(1));
        for example in blocks.map(|block| block.split("```").next().unwrap()) {
            let text = match example.lines().nth(1).unwrap() {
                first if first.starts_with("- ") => {
                    format!("on: push\njobs:\n a:\n  steps:\n  {}", example.replace('\n', "\n  "))
                }
                _ if example.contains("jobs:") || example.contains("resources:") => {
                    example.to_owned()
                }
                _ => format!("{example}jobs: {{a: {{}}}}"),
            };
            let sandbox = repository(&[(
                WORKFLOW,
                &text.replace("<sha>", "SHA").replace("sha256:<digest>", "DIGEST"),
            )]);
            sandbox.write(
                ".github/workflows/lint.yml",
                "on: [pull_request, workflow_call]\njobs: {a: {}}",
            );
            let found = super::remarks(&super::check(&sandbox, &["--strict"])).concat();
            let expected = if example.starts_with("# bad") { rule } else { "" };
            assert_eq!(found.rsplit(' ').next(), Some(expected), "{text}");
            checked += 1;
        }
    }
    assert_eq!(checked, 36);
}
