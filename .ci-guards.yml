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
    paths: [src, Cargo.*, deny.toml, package*.json, scripts, tasks, templates]
    drafts: false
  slow:
    events: [schedule, manual]
    jobs: [sweep, newer-slurm, mutants, fuzz]

pin-check:
  # These have placeholders. The tests check what `gate-tier init` makes of them.
  exclude: src/guards/gate-tier/src/init/
