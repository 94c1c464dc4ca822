version: 1

ignore: ["**/*.md", "docs/**"]

tiers:
  gpu:
    drafts: false
    forks: false # Keeps strangers' code off the GPU runners.
    shards: 2 # The pipeline gets two `gpu` jobs, and `gpu_merge`.

phases:
  gpu:
    # One process for each file, and one process on each of the runner's GPUs at a time.
    each: tests/**/test_*.py
    run: python3 -m pytest -ra {}
    jobs: auto
    gpus-each: 1
    timeout: 30m
