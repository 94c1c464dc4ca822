steps:
  # The build passes only if every planned step does.
  - label: plan
    command:
      - gate-tier plan --empty-ok --jobs-file .buildkite/jobs.yml --pipeline-file planned.yml
      - buildkite-agent pipeline upload planned.yml
