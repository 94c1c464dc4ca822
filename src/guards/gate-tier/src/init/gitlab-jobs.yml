# `gate-tier plan` makes a job from each hidden one that is planned.
default:
  artifacts:
    when: always
    paths: [.ci-guards/$CI_JOB_ID/, records/]
    reports:
      junit: .ci-guards/$CI_JOB_ID/junit-*.xml
#PART

.JOB_NAME:
  script:
    - run-phase -- pytest
#PART

.JOB_NAME:
  script:
    - run-phase --each 'tests/**/test_*.py' --shard auto --record "records/JOB_NAME/$CI_JOB_ID.json" -- pytest {}

# This job proves that the shards together ran every test.
.MERGE_NAME:
  needs: [JOB_NAME]
  script:
    - run-phase --merge 'records/JOB_NAME/*.json'
#PART

# It runs when no tier does, and fails while a tier waits for its label.
.verdict:
  needs: []
