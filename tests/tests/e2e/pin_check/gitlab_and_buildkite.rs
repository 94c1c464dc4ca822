//! The pins and the shell of GitLab's and Buildkite's pipelines.

use ci_guards_tests::git::in_repository;
use ci_guards_tests::{Start, read};

use super::remotes::Remotes;
use super::{check, expect_marked, remarks, repository};

const GITLAB: &str = ".gitlab-ci.yml";
const BUILDKITE: &str = ".buildkite/pipeline.yml";

#[test]
fn gitlab_includes_and_images() {
    let main = r#"
include:
  - ci/local.yml
  - template: Jobs/SAST.gitlab-ci.yml
  - https://example.com/a.yml #! unpinned-template
  - remote: https://example.com/raw/SHA/a.yml
  - {remote: "https://example.com/b.yml", integrity: sha256-abc}
  - {project: a/b, file: x.yml} #! unpinned-template
  - {project: a/b, file: x.yml, ref: SHA}
  - project: a/b
    ref: v1 #! unpinned-template
  - {project: a/b, ref: $REF} #! unchecked
  - component: $CI_SERVER_FQDN/a/b/c@~latest #! unpinned-template
  - component: $CI_SERVER_FQDN/a/b/c@SHA
variables:
  BOX: replaced:1
  DB: {value: "db:1", description: a} #! unpinned-image
  image: no-image:1
default:
  image: ubuntu #! unpinned-image
.base: &base
  image: {name: $BOX}
  services:
    - ${DB}
    - name: redis@DIGEST
.more: {services: ["cache:1"]} #! unpinned-image
a:
  extends: [.more, .base]
  variables: {BOX: "cuda:12"} #! unpinned-image
b:
  <<: *base
  image: $CI_REGISTRY_IMAGE/b:latest #! unpinned-image
  services: [!reference [.more, services], $ELSEWHERE] #! unchecked
c:
  extends: [.base, c]
  parallel:
    matrix:
      - BOX: [a@DIGEST, "rocm:6"] #! unpinned-image
child:
  trigger:
    include: {project: a/b, ref: main, file: y.yml} #! unpinned-template
"#;
    let included = "test:\n  image: a:1 #! unpinned-image\n  script: make";
    let component = "spec: {inputs: {i: }}\n---\n$[[ inputs.i ]]:\n  script: a\n  image: $[[ inputs.i ]] #! unchecked";
    let copy = "a: {image: b, script: c}";
    let files = [
        (GITLAB, main),
        ("ci/local.yml", included),
        ("ci/gpu.yml", "gpu:\n  extends: .elsewhere\n  image: a:2 #! unpinned-image"),
        ("templates/c.yml", component),
        (".github/keep", ""),
        ("third_party/x/.gitlab-ci.yml", "a: [broken"),
        ("third_party/x/ci/a.yml", copy),
    ];
    expect_marked(&files, &[]);

    let own = repository(&[]);
    own.write(GITLAB, "include:\n- component: $CI_SERVER_FQDN/$CI_PROJECT_PATH/c@$CI_COMMIT_SHA");
    assert_eq!(remarks(check(&own, &[]).expect_exit(0)), [""; 0]);
}

#[test]
fn the_including_file_gives_an_included_image_its_value() {
    let main = "include: [ci/a.yml, {local: /ci/missing.yml}]
variables:
  REPLACED: cuda:12 #! unpinned-image
  GIVEN: rocm:6 #! unpinned-image
  SHADOWED: cuda:11
  UNUSED: cuda:10";
    let first = "include: {local: /ci/b.yml}
variables: {REPLACED: cuda@DIGEST}
a: {image: $REPLACED, script: make}
b: {image: $SHADOWED, variables: {SHADOWED: cuda@DIGEST}, script: make}";
    let second = "include: ci/a.yml\nc: {image: $GIVEN, script: make} #! unchecked";
    expect_marked(&[(GITLAB, main), ("ci/a.yml", first), ("ci/b.yml", second)], &[]);
}

#[test]
fn buildkite_plugins_and_images() {
    let pipeline = r#"
env:
  BOX: cuda:12 #! unpinned-image
steps:
  - wait
  - group: gpu
    steps:
      - plugins:
          - docker#v5.0.0: #! unpinned-action
              image: ${BOX}
          - a/cache #! unpinned-action
          - ./local
          - ssh://git@example.com/a/b.git#SHA: {image: a-machine}
          - a/b#$VERSION #! unchecked
  - matrix:
      setup: {os: ["a:1", b@DIGEST]} #! unpinned-image
    plugins:
      docker#SHA: {image: "{{matrix.os}}"}
  - command: make
    image: ubuntu #! unpinned-image
    plugins:
      - kubernetes:
          podSpec: {containers: [{image: "c:1"}]} #! unpinned-image
"#;
    let elsewhere = "steps:\n- label: a\n  plugins: [b#v1] #! unpinned-action";
    let bare = "- command: a\n  image: b #! unpinned-image";
    expect_marked(
        &[(BUILDKITE, pipeline), ("ci/a.yml", elsewhere), (".buildkite/b.yml", bare)],
        &[],
    );
}

#[test]
fn each_system_has_its_own_shell_options_and_ways_to_forgive() {
    let gitlab = r#"
.lax:
  before_script: [set +o pipefail]
.run:
  script:
    - echo $[[ inputs.x ]]
    - pytest b | tee log #! ignored-test-failure
.lines: &lines
  - command -v nvcc || exit 0 #! silent-skip
strict:
  script: [*lines, pytest a | tee log, $CI_PROJECT_DIR/ci/run.sh]
lax:
  extends: .lax
  script: [!reference [.run, script]]
  after_script:
    - pytest c #! ignored-test-failure
counted:
  variables: {AFTER_SCRIPT_IGNORE_ERRORS: "false"}
  extends: .lax
  script: make
  after_script: [pytest d | tee log]
soft: {script: pytest, allow_failure: true}
windows: {tags: [windows], script: pytest || true}
"#;
    let buildkite = r#"
steps:
  - commands:
      - pytest a | tee log #! ignored-test-failure
      - set -o pipefail
      - pytest b | tee log
  - command: |
      jobs=$$(squeue -h | sort) #! failed-query-as-empty
      if [ -z "$$jobs" ]; then exit 0; fi
  - command: pytest c | tee log
    agents: {os: windows}
  - {command: pytest, soft_fail: true}
"#;
    let script = "#!/bin/sh\npytest | tee log #! ignored-test-failure\n";
    expect_marked(&[(GITLAB, gitlab), ("ci/run.sh", script)], &["--strict"]);
    expect_marked(&[(BUILDKITE, buildkite)], &["--strict"]);
}

#[test]
fn a_copy_that_a_pipeline_includes_is_checked() {
    let job = "a:\n  image: b #! unpinned-image\n  script: pytest || true #! ignored-test-failure";
    let files = [
        (".github/keep", ""),
        (GITLAB, "include: {local: external/ci/.gitlab-ci.yml}"),
        ("external/ci/.gitlab-ci.yml", job),
        ("external/ci/jobs/more.yml", job),
        ("external/cinder/.gitlab-ci.yml", "a: {image: b, script: pytest || true}"),
        ("azure-pipelines.yml", "steps: [template: vendor/ci/steps.yml]"),
        ("vendor/ci/steps.yml", "steps: [bash: pytest || true] #! ignored-test-failure"),
    ];
    expect_marked(&files, &["--strict"]);
}

#[test]
fn a_broken_or_endless_pipeline_is_a_failed_query() {
    let endless = format!("a:\n  script: [{}]", "!reference [a, script], ".repeat(9));
    let endless = endless.replace("[!", &format!("[{}, !", "x".repeat(4000)));
    for (path, text, cause) in [
        (GITLAB, "a: [b", "could not be parsed"),
        (".gitlab/ci/a.yml", "a:\n  script: [b", "could not be parsed"),
        (BUILDKITE, "steps: [b", "could not be parsed"),
        (GITLAB, &endless, "more than 16 MiB of scripts"),
    ] {
        let run = check(&repository(&[(path, text)]), &["--audit"]);
        run.expect_result(4, "unreadable-file").expect_text(cause);
    }
}

#[test]
fn fix_pins_includes_components_and_plugins() {
    let remotes = Remotes::new();
    let copies = "mkdir -p g/sub buildkite-plugins; cp -a a/b g/sub/p.git
        cp -a a/b buildkite-plugins/docker-buildkite-plugin; cp -a a/b a/x-buildkite-plugin";
    in_repository(remotes.0.root(), copies);
    let gitlab =
        "include:\n- project: /g/sub/p\n  ref: v4\n- component: $CI_SERVER_FQDN/g/sub/p/c@v4\n";
    let buildkite = "steps:\n- plugins:\n  - docker#v4:\n      a: b\n  - a/x#v4\n";
    let sandbox = repository(&[(GITLAB, gitlab), (BUILDKITE, buildkite)]);
    let unknown = remotes.command(&sandbox, &["--fix", "--dry-run"]).run();
    unknown.expect_result(4, "lookup-failed").expect_text("--gitlab-url");

    let url = format!("--gitlab-url=file://{}", remotes.0.root().display());
    remotes.command(&sandbox, &["--fix", &url]).run().expect_result(0, "fixed");
    let commit = remotes.commit("v4.2.2");
    for (path, before) in [(GITLAB, gitlab), (BUILDKITE, buildkite)] {
        let after = before.replace("v4\n", &format!("{commit} # v4.2.2\n"));
        let after = after.replace("v4:\n", &format!("{commit}: # v4.2.2\n"));
        assert_eq!(read(sandbox.path(path)), after);
        sandbox.write(path, after.replace("v4.2.2", "v3.9.0"));
    }
    let verified = remotes.command(&sandbox, &["--verify", &url]).run();
    assert_eq!(verified.expect_exit(1).json()["findings"].as_array().unwrap().len(), 4);
}
