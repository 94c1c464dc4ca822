# `gate-tier` shows what these settings decide for your work tree.
version: 1

# Changes here start no tier.
ignore: IGNORE

tiers:
  # With no rule, a tier runs for every change that is not ignored.
  tests: {}

  # gpu:
  #   paths: ["src/**", "tests/gpu/**"]
  #   events: [pull_request, push, manual]  # also schedule, merge_queue, tag
  #   branches: [main]                      # for pushes
  #   targets: [main, "release/*"]          # for pull requests
  #   drafts: false
  #   forks: false                          # keeps strangers' code off the GPU runners
  #   labels: [run-gpu]                     # forces the tier
  #   needs-label: run-ci                   # a pull request waits for this label
  #   fresh-label: true                     # and needs it again after each push, as a fork does
  #   trusted: [owner, member]              # these authors need no label
  #   skip-label: skip-gpu                  # a maintainer's skip, which passes
  #   skip-text: "[skip gpu]"               # an author's skip, which leaves the verdict red
  #   jobs: [gpu_single, gpu_multi]         # the default is the tier's name
  #   shards: 4                             # a matrix for each job, and `run-phase --merge` after it
  #   requires: {commands: [nvcc], python: [pytest], gpus: 1}
