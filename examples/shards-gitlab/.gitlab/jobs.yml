# `gate-tier plan` makes a job from each hidden one that is planned.
default:
  artifacts:
    when: always
    paths: [.ci-guards/$CI_JOB_ID/, records/]
    reports:
      junit: .ci-guards/$CI_JOB_ID/junit-*.xml

.gpu:
  tags: [gpu]
  script:
    - run-phase --phase gpu --shard auto --record "records/gpu/$CI_JOB_ID.json"
    # run-phase ends its own processes, also when it fails. This ends those of any other command.
    - reclaim-runner clean --this-job --empty-ok

# This job proves that the shards together ran every test.
.gpu_merge:
  needs: [gpu]
  script:
    - run-phase --merge 'records/gpu/*.json'

# It runs when no tier does, and fails while a tier waits for its label.
.verdict:
  needs: []
