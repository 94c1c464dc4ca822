# shellcheck shell=bash disable=SC2154,SC2034 # The variables are run-phase.sh's.
# `--all-nodes`, on the four-node cluster.
cluster=$("$OLDPWD/scripts/local-slurm" up "$work/slurm")
eval "$cluster"

# 160 tests that sleep for a quarter of a second, with one slot on each node.
mkdir "$work/nodes"
for n in {1..16}; do printf 'import pytest, time\n@pytest.mark.parametrize("n", range(10))\ndef test_it(n): time.sleep(0.25)\n' >"$work/nodes/test_$n.py"; done
spread="run-phase --all-nodes --min-passed 160 -- env PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 $pytest -q -p no:cacheprovider $work/nodes"
compare 1 1 "salloc --quiet --nodes 4 $spread" "salloc --quiet --nodes 1 $spread"
judge "160 tests on four nodes, against one (ms)" 'peer / ours' x '>=' 3.5

# The slots of each node, the tests, and the seconds of each.
for size in '16 1280 1' '32 2560 1' '4 20000 0'; do
  read -r jobs tests seconds <<<"$size"
  began=$SECONDS
  own_use=$(salloc --quiet --nodes 4 "$python" "$OLDPWD/scripts/benches/run-phase/own_use.py" run-phase --all-nodes --jobs "$jobs" \
    --timeout 3m --min-passed "$tests" -- "$python" -S "$OLDPWD/scripts/benches/run-phase/stand_in.py" "$tests" "$seconds")
  ours=${own_use% *} peer=$(((SECONDS - began) * 1000))
  report "$((4 * jobs)) slots, $tests tests, the guard's CPU time and the run's (ms)" 'ours / peer' x
  ours=${own_use#* } peer=-
  report "  the guard's memory (MiB)" ours MiB
done
"$OLDPWD/scripts/local-slurm" down "$work/slurm"
