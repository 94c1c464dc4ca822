//! What is a reference, and what pins it.

use super::{WORKFLOW, check, expect_marked, repository, with_steps};

#[test]
fn actions_need_a_whole_commit() {
    let workflow = r#"
on: workflow_dispatch
env: {uses: a/env@v1}
jobs:
  called:
    uses: a/b/.github/workflows/w.yml@rel/1 #! unpinned-action
  local: {uses: ./.github/workflows/w.yml}
  steps:
    steps:
      # - uses: a/comment@v1
      - uses: a/b@SHA
      - uses: a/b@0123456 #! unpinned-action
      - uses: a/b@SHA0 #! unpinned-action
      - uses: a/b #! unpinned-action
      - {"uses": 'a/b/c@main', with: {uses: a/input@v1}} #! unpinned-action
      - uses: >-
          a/folded@SHA
      - uses: a/b@${{ inputs.ref }} #! unchecked
      - uses: $/tools
      - run: 'echo uses: a/script@v1'
      - parallel:
          - uses: &same a/b@v2 #! unpinned-action
      - uses: *same
      - uses: &same a/b@SHA
      - uses: *same
        with:
          key: "a-${{
          b }}"
"#;
    let action = "runs:\n  using: composite\n  steps:\n  - uses: a/b@v1 #! unpinned-action";
    let result = expect_marked(&[(WORKFLOW, workflow), ("x/y/z/action.yaml", action)], &[]).json();
    assert_eq!([&result["files"], &result["references"]], [2, 10]);
}

#[test]
fn github_images_are_followed_into_the_matrix() {
    let workflow = r#"
on: workflow_dispatch
jobs:
  plain:
    container: ubuntu #! unpinned-image
    services:
      a: {image: "redis:7@DIGEST"}
      b: {image: "redis@sha256:abc"} #! unpinned-image
      c: {image: ""}
      d: ${{ vars.IMAGE }} #! unchecked
      e: ${{ vars.REGISTRY }}/tool:latest #! unpinned-image
      f: tool:${{ inputs.tag }} #! unchecked
      g: ${{ vars.REGISTRY }}/tool@DIGEST
    steps:
      - uses: docker://alpine:3 #! unpinned-image
      - uses: docker://alpine@DIGEST
  matrix:
    strategy:
      matrix:
        unused: [ubuntu]
        tag: ["1@DIGEST"]
        box:
          - image: a:1 #! unpinned-image
          - image: a@DIGEST
        include:
          - box: {image: b} #! unpinned-image
            loose: 3
    container:
      image: ${{ matrix.box.image }}
    services:
      same: ${{ matrix['box'] }}
      pinned: a:${{ matrix.tag }}
      loose: a:${{ matrix.loose }} #! unpinned-image
  partly-known:
    strategy:
      matrix:
        image: [a@DIGEST]
        include: ${{ fromJSON(vars.MORE) }}
    container: ${{ matrix.image }} #! unchecked
"#;
    let published = "runs:\n  using: docker\n  image: docker://a/b:1 #! unpinned-image";
    let built = "runs: {using: docker, image: Dockerfile}";
    expect_marked(
        &[(WORKFLOW, workflow), ("a/action.yml", published), ("b/action.yml", built)],
        &[],
    );
}

#[test]
fn azure_pipelines_are_found_under_any_name() {
    let main = r#"
variables:
  - group: shared
  - name: builder
    value: a/builder:1 #! unpinned-image
  - {name: templates, value: SHA}
resources:
  repositories:
    - repository: self
    - repository: no_ref #! unpinned-template
      name: Project/One
    - {repository: tag, name: Project/Two, ref: refs/tags/v1} #! unpinned-template
    - {repository: commit, name: Project/Three, ref: SHA}
    - {repository: variable, name: Project/Four, ref: $(templates)}
    - {repository: parameter, name: Project/Five, ref: "${{ parameters.ref }}"} #! unchecked
  containers:
    - {container: rocky, image: rocky} #! unpinned-image
stages:
  - stage: one
    jobs:
      - ${{ if eq(1, 1) }}:
          - job: a
            container: $[ variables['builder'] ]
      - deployment: b
        ${{ if eq(1, 1) }}:
          container: a:1 #! unpinned-image
        ${{ else }}:
          container: {image: "a:2"} #! unpinned-image
      - job: c
        pool: {vmImage: ubuntu-latest, image: custom}
        uses: {repositories: [tag]}
        strategy:
          matrix:
            one: {image: "a@DIGEST"}
            two: {image: "a:3"} #! unpinned-image
            three: {image: rocky}
        container: $(image)
        services: {db: $(from_the_group)} #! unchecked
        steps:
          - checkout: git://Project/Repo@main #! unchecked
          - task: Docker@2
            inputs: {container: "a:4"}
"#;
    let template = "jobs:\n- job: a\n  container: Rocky\n- job: b\n  container: other #! unchecked";
    let handed = "extends:\n  template: t.yml@tag\n  parameters:\n    jobs:\n    - job: a\n      container: a/b #! unpinned-image";
    expect_marked(&[("ci/main.yaml", main), ("ci/t.yml", template), ("handed.yml", handed)], &[]);
}

#[test]
fn other_yaml_is_left_alone() {
    let sandbox = repository(&[
        ("compose.yml", "services: {db: {image: redis}}"),
        (".travis.yml", "script: make\ndeploy: {provider: script, script: a, tags: true}"),
        ("recipe/meta.yaml", "build: {script: make}\ntest: {commands: [a]}"),
        (".drone.yml", "steps:\n- {name: a, image: b, commands: [make]}"),
        (".buildkite/models.yml", "tasks: [a"),
        (".gitlab/agents/config.yaml", "ci_access: {groups: [{id: a}]}"),
        ("cloudbuild.yaml", "steps:\n- name: gcr.io/builder\n  script: make"),
        (".packit.yaml", "jobs:\n- job: copr_build\n  trigger: pull_request"),
        ("kustomization.yaml", "resources:\n- a.yaml"),
        ("chart/values.yaml", "resources: {limits: {cpu: 1}}\ncontainer: a:1"),
        ("chart/templates/a.yaml", "{{- if .Values.x }}\njobs:\n  - job: {{ a }}: b\n{{- end }}"),
        ("roles/action.yml", "- name: [broken"),
        (".github/workflows/tools/labels.yml", "bug: [a"),
        (".github/workflows/off.yml", "# on: push\n"),
    ]);
    check(&sandbox, &[]).expect_result(3, "no-pipeline");
}

#[test]
fn the_allow_list_and_comments_switch_findings_off() {
    let settings = "version: 1\npin-check:\n  allow: [Own/*, other/tool, 'registry.test/*', 'x/y@v1']\n  exclude: fixtures/\n  disable: double-run";
    let workflow = r#"
on: [push, pull_request]
jobs:
  a:
    container: registry.test/a/b:1
    steps:
      - uses: own/a/b@v1
      - uses: other/tool/sub@v1
      - uses: other/toolbox@v1 #! unpinned-action
      - uses: x/y@v1
      - uses: x/y@v2 #! unpinned-action
      - uses: a/b@v1 # pin-check: ignore[unpinned-image, unpinned-action] it signs by tag
      - uses: a/b@v1 #! unpinned-action
      # pin-check: ignore[unpinned-action] as above
      - uses: a/b@v1
      - uses: a/b@v1 # pin-check: ignore[unpinned-image] another rule #! unpinned-action
"#;
    let files = [
        (".ci-guards.yml", settings),
        (WORKFLOW, workflow),
        ("fixtures/action.yml", "runs: {using: ["),
    ];
    assert_eq!(expect_marked(&files, &["--audit"]).json()["ignored"], 7);
    expect_marked(&files, &[WORKFLOW, "fixtures/action.yml"]);
}

#[test]
fn a_faulty_ignore_or_setting_says_what_is_wrong() {
    let steps = "    - uses: a/b@v1 # pin-check: ignore[unpinned-action]\n    - uses: a/b@v1 # pin-check: ignore[unpined-action] why";
    let sandbox = repository(&[(WORKFLOW, &with_steps(steps))]);
    let run = check(&sandbox, &[]);
    run.expect_text("2 findings")
        .expect_text("ci.yml:5: this ignore comment has no effect: give a reason");
    run.expect_text("did you mean `unpinned-action`?");
    sandbox.write(".ci-guards.yml", "version: 1\npin-check:\n  alow: a/b");
    check(&sandbox, &[]).expect_exit(2).expect_text(".ci-guards.yml:3: unknown key `alow`");
}
