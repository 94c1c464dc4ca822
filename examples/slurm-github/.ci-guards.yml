version: 1

ignore: ["**/*.md", "docs/**"]

tiers:
  unit:
    requires: {python: [pytest]}
  cluster:
    drafts: false
    forks: false # Keeps strangers' code off the cluster.
    jobs: [gpu, two-node]
    requires: {commands: [sbatch, srun], python: [pytest]}

phases:
  unit:
    run: python3 -m pytest -ra tests/unit
    gpus: none
    timeout: 10m
  gpu:
    # One process for each file, so that one file's leak cannot fail the next.
    each: tests/gpu/**/test_*.py
    run: python3 -m pytest -ra {}
    idle-timeout: 10m
  two-node:
    run: python3 -m pytest -ra tests/two_node
    idle-timeout: 10m
