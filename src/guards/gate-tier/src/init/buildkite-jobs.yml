# `gate-tier plan` leaves out each step whose key is a job that is not planned.
steps:
#PART
  - key: JOB_NAME
    command: run-phase -- pytest
#PART
  - key: JOB_NAME
    command: run-phase --each 'tests/**/test_*.py' --shard auto --record "records/JOB_NAME/$$BUILDKITE_PARALLEL_JOB.json" -- pytest {}
    artifact_paths: records/JOB_NAME/*.json
  # This step proves that the shards together ran every test.
  - key: MERGE_NAME
    depends_on: JOB_NAME
    allow_dependency_failure: true
    command:
      - buildkite-agent artifact download 'records/JOB_NAME/*.json' .
      - run-phase --merge 'records/JOB_NAME/*.json'
#PART
