workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCHPUSHES
#tag     - if: $CI_COMMIT_TAG
#schedule     - if: $CI_PIPELINE_SOURCE == "schedule"
    - if: $CI_PIPELINE_SOURCE == "web"

plan:
  stage: build
  script:
    - gate-tier plan --empty-ok --jobs-file .gitlab/jobs.yml --pipeline-file planned.yml
  artifacts:
    paths: [planned.yml]

# It passes only if every planned job does.
tiers:
  stage: test
  needs: [plan]
  trigger:
    include:
      - artifact: planned.yml
        job: plan
    strategy: depend
