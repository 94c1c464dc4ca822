version: 1

# The tests read the manual too, so only the licences start nothing.
ignore: ["LICENSE-*"]

tiers:
  test: {}
  portable:
    paths: [src, Cargo.*, scripts/install, scripts/portable, actions]
    jobs: [portable, cross-check]
  compat:
    paths: [src, Cargo.*, scripts]
  release:
    paths: [src, Cargo.*, deny.toml, package*.json, scripts, tasks]
    drafts: false
  slow:
    events: [schedule, manual]
    jobs: [sweep, newer-slurm, mutants, fuzz]
