# shellcheck shell=bash
# shellcheck source=scripts/lib/bench.sh
source "$(dirname "$0")/../lib/bench.sh"
python=$PWD/.tools/junitparser/bin/python

summary='echo == 1 passed in 0.01s =='
compare 10 30 "run-phase -- $summary" "$summary" --warmup 3
judge "a trivial command (ms)" 'ours - peer' ms '<=' 10

# 10 MB of each kind of log. The command prints it 100 times.
"$python" - "$work" <<'PYTHON'
import sys
from pathlib import Path

kinds = {
    "training log": lambda n: f"2026-01-01 12:00:00,{n % 1000:03} INFO trainer: step {n} done in {n % 9}.2s, loss=0.{n}\n",
    "pytest -v": lambda n: f"tests/unit/test_model_{n // 50}.py::test_forward[{n}] PASSED{' ' * 20}[ 42%]\n",
    "short lines": lambda n: "y\n" * 40,
    "one line": lambda n: "x" * 80,
}
for kind, line in kinds.items():
    banner = "===== test session starts =====\n" if kind.startswith("pytest") else ""
    Path(sys.argv[1], kind).write_text((banner + "".join(map(line, range(200_000))))[:10_000_000])

cases = "".join(
    f'<testcase classname="tests.unit.test_model_{n // 50}" name="test_forward[{n}]" time="0.012"'
    + ('><skipped type="pytest.skip" message="no GPU">test_model.py:4: no GPU</skipped></testcase>' if n % 20 == 0 else "/>")
    for n in range(200_000)
)
report = f'<testsuites><testsuite name="pytest" tests="200000">{cases}</testsuite></testsuites>'
Path(sys.argv[1], "report.xml").write_text(report)
PYTHON
cat >"$work/print" <<'PRINT'
for _ in {1..100}; do files+=("$1"); done
cat "${files[@]}"
[[ -z $2 ]] || printf '\n===== %s passed in 0.01s =====\n' {1..100} # One for each banner.
PRINT

# Neither writes to a disk, whose speed would hide the difference.
for kind in 'training log' 'pytest -v' 'short lines' 'one line'; do
  print="bash $work/print '$work/$kind'"
  compare 5 1 "bash -c \"run-phase --no-tests --log /dev/null -- $print\"" "bash -c \"$print | tee /dev/null\""
  judge "1 GB, $kind, speed against tee (ms)" 'peer / ours' x '>=' 0.7
  # A test run's output is also searched for the runners' lines.
  compare 5 1 "bash -c \"run-phase --log /dev/null -- $print passing\"" "bash -c \"$print | tee /dev/null\""
  judge "  the same as a test run (ms)" 'peer / ours' x '>=' 0.7
  ours=$(peak_mib run-phase --no-tests -- bash "$work/print" "$work/$kind") peer=-
  judge "1 GB, $kind, memory (MiB)" ours MiB '<=' 20
done

mkdir "$work/trivial"
printf 'import pytest\n@pytest.mark.parametrize("n", range(5000))\ndef test_it(n): pass\n' >"$work/trivial/test_it.py"
pytest=$PWD/.tools/python/bin/pytest
compare 9 1 "run-phase -- $pytest -q $work/trivial" "$pytest -q $work/trivial" --output pipe
judge "5,000 trivial tests, against plain pytest (ms)" 'ours / peer' x '<=' 1.05

# Each item adds a report to the folder that one glob matches.
echo '<testsuite><testcase name="a"/></testsuite>' >"$work/green.xml"
each() { echo "run-phase --each-from 'seq $1' --junit '$work/reports/*.xml' -- cp $work/green.xml $work/reports/{}.xml"; }
compare 3 1 "$(each 2000)" "$(each 200)" --prepare "bash -c 'rm -rf $work/reports; mkdir $work/reports'"
judge "--each with a JUnit glob, ten times the items (ms)" 'ours / peer' x '<=' 13

# 120 items whose times fall off as a power law, from 2.5 s to 25 ms, in a shuffled list.
mkdir "$work/pool"
cd "$work/pool" || exit
best=$("$python" - <<'PYTHON'
import random
from pathlib import Path

times = [f"{2.5 / rank**0.55 - 0.155:.4f}" for rank in range(1, 121)]
random.Random(1).shuffle(times)
Path("items").write_text("\n".join(times))
Path("CTestTestfile.cmake").write_text("".join(f"add_test(t{n} sleep {time})\n" for n, time in enumerate(times)))
seconds = [float(time) for time in times]
print(round(max(max(seconds), sum(seconds) / 8) * 1000))
PYTHON
)
# The warm-up run gives each its timings.
compare 3 1 "run-phase --no-tests --each-from 'cat items' --jobs 8 --timings timings.json -- sleep {}" 'ctest -j 8' --warmup 1
judge "120 items on 8 slots, against ctest -j (ms)" 'ours / peer' x '<=' 1.00
peer=$best
judge "the same, against the best possible (ms)" 'ours / peer' x '<=' 1.05
compare 3 1 "run-phase --no-tests --each-from 'seq 1000' --jobs 1 -- true {}" "bash -c 'seq 1000 | xargs -n 1 true'"
judge "1,000 items, own time for each (ms)" '(ours - peer) / 1000' ms '<=' 3
ours=$(peak_mib run-phase --json --each-from 'seq -f tests/test_%g.py 10000' --jobs 8 --record record.json -- bash -c ": {}; $summary") peer=-
judge "10,000 items, memory (MiB)" ours MiB '<=' 50

# 60 items of 1, 2, 4 and 8 GPUs, which take 0.1 to 3 s, on 8 pretend GPUs. No schedule beats their GPU-seconds over 8.
mkdir "$work/sizes"
{ echo '#!/bin/bash' && cat "$OLDPWD/tests/src/nvidia-smi.sh"; } >"$work/sizes/nvidia-smi"
chmod +x "$work/sizes/nvidia-smi"
: >"$work/sizes/libnvidia-ml.so.1" # Hides the real one.
{ echo works && printf '0 -1\n%.0s' {1..8}; } >"$work/sizes/host"
best=$("$python" - "$work/sizes/items" <<'PYTHON'
import random
import sys
from pathlib import Path

draw = random.Random(1)
items = [(draw.choice([1, 1, 1, 1, 2, 2, 4, 8]), round(0.1 + 3 * draw.random() ** 3, 3)) for _ in range(60)]
Path(sys.argv[1]).write_text("\n".join(f"{gpus}/{seconds}" for gpus, seconds in items))
print(round(sum(gpus * seconds for gpus, seconds in items) / 8 * 1000))
PYTHON
)
sized() {
  echo "env -u CUDA_VISIBLE_DEVICES 'PATH=$work/sizes:$PATH' LD_LIBRARY_PATH=$work/sizes GPU_HOST=$work/sizes/host" \
    "run-phase --no-tests --each-from 'cat $work/sizes/items' --jobs auto $(printf -- "--gpus-for %s/*=%s " 2 2 4 4 8 8) $*" \
    "-- sh -c 'item={}; exec sleep \"\${item#*/}\"'"
}
compare 1 1 "$(sized --timings "$work/sizes/timings.json")" "$(sized)" --warmup 1
without_timings=$peer peer=$best
judge "60 items of 1 to 8 GPUs, against the best possible (ms)" 'ours / peer' x '<=' 1.15
ours=$without_timings
judge "  without timings (ms)" 'ours / peer' x '<=' 1.15

# 200 tests with a long tail in 10 files, 92 of them in one. All time is slept, so that four slots need no four cores.
mkdir "$work/suite"
work_ms=$("$python" - "$work/suite" <<'PYTHON'
import random
import sys
from pathlib import Path

times = [round(2.5 / rank**0.65, 3) for rank in range(1, 201)]
random.Random(1).shuffle(times)
Path(sys.argv[1], "conftest.py").write_text("import time\ntime.sleep(2)\n")
for number, own in enumerate([times[:92], *(times[at : at + 12] for at in range(92, 200, 12))]):
    Path(sys.argv[1], f"test_{number}.py").write_text(f"""
import os, time, pytest
@pytest.fixture(scope="module")
def model(): time.sleep(0.6)
@pytest.mark.parametrize("n", range({len(own)}))
def test_it(model, n):
    time.sleep({own}[n])
    if os.environ.get("CRASH") == f"{number}-{{n}}": os.kill(os.getpid(), 9)
""")
print(round((sum(times) + 10 * 0.6) / 4 * 1000))
PYTHON
)
plain="env PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 $pytest -q -p no:cacheprovider $work/suite"
timed="run-phase --jobs 4 --timings $work/suite/timings.json -- $plain"
# The warm-up run gives it its timings. A collection is one start.
compare 3 1 "$timed" "$plain --collect-only" --warmup 1
peer=$(calculate "$peer + $work_ms")
judge "200 tests on 4 slots, against the best possible (ms)" 'ours / peer' x '<=' 1.07
with_timings=$ours xdist=() untimed=()
for mode in load loadfile worksteal; do
  compare 1 1 "run-phase --jobs 4 -- $plain" "$plain -p xdist -n 4 --dist $mode"
  xdist+=("$peer") untimed+=("$ours")
done
peer=$(printf '%s\n' "${xdist[@]}" | sort -g | head -n 1) ours=$(printf '%s\n' "${untimed[@]}" | median)
judge "  without timings, against xdist's best mode (ms)" 'ours / peer' x '<=' 1.00
ours=$with_timings
judge "  with timings, against xdist's best mode (ms)" 'ours / peer' x '<=' 0.99
compare 3 1 "env CRASH=0-30 $timed" "$timed" --ignore-failure
judge "  with one crash, against none (ms)" 'ours / peer' x '<=' 1.10

for n in {1..100}; do printf 'import pytest\n@pytest.mark.parametrize("n", range(1000))\ndef test_it(n): pass\n' >"$work/trivial/test_$n.py"; done
rm "$work/trivial/test_it.py"
own_use=$("$python" "$OLDPWD/scripts/benches/run-phase/own_use.py" run-phase --jobs 2 --min-passed 100000 --record "$work/tests.json" --timings "$work/tests-timings.json" -- "$pytest" -qq "$work/trivial")
ours=${own_use% *} peer=-
judge "100,000 tests, the guard's CPU time for each (ms)" 'ours / 100000' ms '<=' 0.3
ours=${own_use#* }
judge "100,000 tests, the guard's memory (MiB)" ours MiB '<=' 150

for n in {1..32}; do printf 'import torch\ndef test_sum(): assert torch.ones(3).sum() == 3\n' >"test_$n.py"; done
suite() { echo "run-phase --each 'test_*.py' --jobs 2 --min-passed 32 $* -- $OLDPWD/.tools/torch/bin/python -m pytest {}"; }
compare 1 1 "$(suite --preload torch)" "$(suite)" --setup "$OLDPWD/.tools/torch/bin/python -m pytest test_1.py"
judge "32 PyTorch files, --preload against cold (ms)" 'peer / ours' x '>=' 4

cat >"$work/count.py" <<'PYTHON'
import sys
from junitparser import JUnitXml

assert sum(case.is_passed for suite in JUnitXml.fromfile(sys.argv[1]) for case in suite) == 190_000
PYTHON
compare 5 1 "run-phase --report-only --min-passed 190000 --junit $work/report.xml" "$python $work/count.py $work/report.xml"
judge "200,000 tests, against junitparser (ms)" 'peer / ours' x '>=' 5

# shellcheck source=scripts/benches/run-phase/nodes.sh
source "$OLDPWD/scripts/benches/run-phase/nodes.sh"
