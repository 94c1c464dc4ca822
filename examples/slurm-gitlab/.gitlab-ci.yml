# The runner is on a login node, with its builds folder on a disk that the nodes share.
default:
  tags: [slurm]

gpu:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  timeout: 4h
  variables:
    # After the job's own time-out there is no `after_script`, so the script's comes first.
    RUNNER_SCRIPT_TIMEOUT: 3h50m
    AFTER_SCRIPT_IGNORE_ERRORS: "false"
  script:
    - dispatch-slurm run --name gpu --time 1h50m --gpus 8 -- run-phase -- python3 -m pytest -ra tests
    # Here a failed clean-up fails the job, whatever the runner makes of `after_script`.
    - reclaim-slurm-jobs --this-job --empty-ok
  after_script:
    - test "$CI_JOB_STATUS" = success || reclaim-slurm-jobs --this-job --empty-ok
  artifacts:
    when: always
    paths: [.ci-guards/$CI_JOB_ID/]
    reports:
      junit: .ci-guards/$CI_JOB_ID/junit-*.xml
      dotenv: .ci-guards/$CI_JOB_ID/dispatch-slurm.env

# A runner that dies runs no clean-up. This cancels the jobs of pipelines that have finished.
# It needs a schedule, and a token with `read_api` in the variable GITLAB_TOKEN.
sweep:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    - dispatch-slurm sweep --empty-ok
