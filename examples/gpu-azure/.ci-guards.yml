version: 1

ignore: ["**/*.md", "docs/**"]

tiers:
  gpu:
    requires: {python: [pytest], gpus: 1}

# Four processes in turn, so that none holds more memory than it must.
phases:
  cpu:
    run: python3 -m pytest -ra -m "not cuda and not standalone and not profiling" --junitxml=reports/cpu.xml
    junit: reports/cpu.xml
    gpus: none
    timeout: 30m
  cuda: &gpu
    run: python3 -m pytest -v -m cuda
    gpus: 1
    # Agents that share the card take turns. The lease is kept until the job ends.
    lease: /var/lock/gpu.lock
    keep-lease: true
    idle-timeout: 10m
    retries: 1
    retry-on: infrastructure
  standalone:
    <<: *gpu
    each-from: python3 -m pytest --collect-only -q -m standalone | grep '::'
    run: python3 -m pytest -v {}
  profiling:
    <<: *gpu
    run: python3 -m pytest -v -m profiling --junitxml=reports/profiling.xml
    junit: reports/profiling.xml
