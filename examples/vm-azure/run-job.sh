#!/usr/bin/env bash
# run-job.sh NAME: runs on the VM, and keeps its log where inspect-jobs looks.
set -euo pipefail
cd "$(dirname "$0")"
mkdir -p "jobs/$1"
python3 -m pytest -ra --tb=native tests 2>&1 | tee "jobs/$1/pytest.log"
