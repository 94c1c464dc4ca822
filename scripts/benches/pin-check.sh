# shellcheck shell=bash
# shellcheck source=scripts/lib/bench.sh
source "$(dirname "$0")/../lib/bench.sh"

# Without a folder of real repositories: 40 made-up ones, each with 10 workflows and 2,000 other files.
# Like real workflows, they have about one reference in each kilobyte.
invent() {
  local repository n job step
  for repository in "$1"/project{1..40}; do
    mkdir -p "$repository"/{.github/workflows,src/part{1..100}}
    touch "$repository"/src/part{1..100}/file{1..20}.py
    for n in {1..10}; do
      printf 'on: [push, pull_request]\njobs:\n' >"$repository/.github/workflows/$n.yml"
      for job in {1..3}; do
        sed -n "/^  test:/,/\.ci\/run/{s/test:/job$job:/;p}" .github/workflows/ci.yml
        printf '      - uses: example/tool@v%s\n' "$job"
        for step in {1..6}; do
          # shellcheck disable=SC2016 # This is a workflow's text.
          printf '      - name: Part %s\n        if: ${{ !cancelled() }}\n        env:\n          PART: ${{ github.job }}\n        run: |\n' "$step"
          printf '          %s\n' 'cmake -B build -DCMAKE_BUILD_TYPE=Release -DWITH_CUDA=ON' 'cmake --build build --parallel 4' \
            'ctest --test-dir build --output-on-failure --output-junit report.xml'
        done
      done >>"$repository/.github/workflows/$n.yml"
    done
  done
}

checkouts=${CI_GUARDS_BENCH_FOLDER:-$work/checkouts}
[[ -d $checkouts ]] || invent "$checkouts"

# All three tools get the same files: the workflows, which are what each of them reads.
mkdir "$work/once" "$work/tenfold"
(cd "$checkouts" && find . -regex '.*/\.github/workflows/[^/]*\.ya?ml' -type f -exec cp --parents -t "$work/once" {} +)
for copy in {1..10}; do cp -a "$work/once" "$work/tenfold/$copy"; done
cd "$work/once" || exit
mapfile -t files < <(find . -type f)
printf -v list '%q ' "${files[@]}"
actionlint="actionlint -shellcheck= -pyflakes= $list"
echo "${#files[@]} workflows, $(cat "${files[@]}" | wc -c) bytes"

# Each tool exits with an error when it has findings, so make sure that they did read the files.
grep -qE "^pin-check: (ok|failed)" < <(pin-check 2>&1) || die "pin-check did not read every file"
grep -qE '[0-9]+ findings|No findings' < <(zizmor --offline "${files[@]}" 2>&1) || die "zizmor did not finish"

compare 3 1 pin-check "zizmor --offline $list" --ignore-failure --warmup 1
judge "against zizmor (ms)" 'peer / ours' x '>=' 10
compare 5 3 pin-check "$actionlint" --ignore-failure --warmup 1
judge "against actionlint (ms)" 'peer / ours' x '>=' 2
compare 5 3 'pin-check --audit --strict' "$actionlint" --ignore-failure --warmup 1
judge "--audit --strict, against actionlint (ms)" 'peer / ours' x '>=' 2
compare 5 5 'pin-check ../tenfold' 'pin-check ../once' --ignore-failure --warmup 1
judge "ten times the files (ms)" 'ours / peer' x '<=' 11
ours=$(peak_mib sh -c 'pin-check; [ $? -lt 2 ]') peer=-
judge "peak memory" ours MiB '<=' 16

# A generated workflow may be one line of JSON.
for steps in 2000 20000; do
  mkdir -p "$work/line$steps/.github/workflows"
  printf '{"on": "push", "jobs": {"a": {"steps": [%s{}]}}}\n' "$(seq -f '{"uses": "example/tool@v%g"}, ' -s '' "$steps")" \
    >"$work/line$steps/.github/workflows/ci.yml"
done
grep -q '20000 findings' < <(pin-check ../line20000 2>&1) || die "pin-check did not read the workflow on one line"
compare 5 3 'pin-check ../line20000' 'pin-check ../line2000' --ignore-failure --warmup 1
judge "one line, ten times as long (ms)" 'ours / peer' x '<=' 13

# The two kinds of input on which it does worst.
compare 5 5 pin-check 'find .' --ignore-failure --warmup 1
report "the workflows alone, against find (ms)" 'ours / peer' x
mkdir -p "$work/dense/.github/workflows"
cd "$work/dense" || exit
for n in {1..400}; do
  printf 'on: push\njobs:\n  test:\n    runs-on: ubuntu-24.04\n    steps:\n' >".github/workflows/$n.yml"
  printf '      - name: Tool\n        uses: example/tool@v%s\n        with:\n          cache: true\n          level: 2\n' {1..30} >>".github/workflows/$n.yml"
done
compare 5 3 pin-check "actionlint -shellcheck= -pyflakes= $(echo .github/workflows/*)" --ignore-failure --warmup 1
report "a reference in 5 lines, against actionlint" 'peer / ours' x

cd "$checkouts" || exit
compare 5 5 pin-check 'find .' --ignore-failure --warmup 1
judge "$(find . -type f | wc -l) checked-out files, against find (ms)" 'ours / peer' x '<=' 1.5
