# shellcheck shell=bash
# shellcheck source=scripts/lib/bench.sh
source "$(dirname "$0")/../lib/bench.sh"

# pull_request FILES TIERS: a full clone at a test merge that changes this many files, and its event.
# Half of the tiers have no changed file, so all the paths are searched.
pull_request() {
  local n
  git init --quiet --initial-branch main "$work/$1"
  cd "$work/$1" || exit
  git config user.name bench
  git config user.email bench@example.com
  git config gc.auto 0
  printf 'version: 1\nignore: ["**/*.md", "docs/**"]\ntiers:\n' >.ci-guards.yml
  for ((n = 0; n < $2; n++)); do
    mkdir -p docs "src/part$n" "tests/part$n"
    touch docs/index.md "src/part$n/main.py" "tests/part$n/test_main.py"
    echo "  tier$n: {paths: [\"src/part$n/**\", \"tests/part$n/**/*.py\"]}" >>.ci-guards.yml
  done
  git add --all && git commit --quiet --message base
  git checkout --quiet -b topic
  for ((n = 0; n < $1; n += 100)); do mkdir -p "src/part$((n / 100 % ($2 / 2)))/folder$n"; done
  for ((n = 0; n < $1; n++)); do echo "$n" >"src/part$((n / 100 % ($2 / 2)))/folder$((n / 100 * 100))/module$n.py"; done
  git add --all && git commit --quiet --message change
  git checkout --quiet --detach main && git merge --quiet --no-ff --message merge topic
  git gc --quiet
  printf '{"pull_request": {"draft": false, "base": {"sha": "%s"}, "head": {"sha": "%s"}}}' \
    "$(git rev-parse main)" "$(git rev-parse topic)" >"$work/event.json"
}

export GITHUB_EVENT_NAME=pull_request GITHUB_EVENT_PATH=$work/event.json
pull_request 5 2
compare 10 20 'gate-tier --ci github' 'git diff --name-only main...topic' --warmup 3
judge "pull request, 5 files, 2 tiers (ms)" 'ours - peer' ms '<=' 15
compare 10 20 'gate-tier' 'git diff --name-only --merge-base main' --warmup 3
judge "work tree, 5 files, 2 tiers (ms)" 'ours - peer' ms '<=' 15

pull_request 20000 50
compare 10 10 'gate-tier --ci github' 'git diff --name-only main...topic' --warmup 2
judge "pull request, 20,000 files, 50 tiers (ms)" 'ours / peer' x '<=' 2
compare 10 10 'gate-tier' 'git diff --name-only --merge-base main' --warmup 2
judge "work tree, 20,000 files, 50 tiers (ms)" 'ours / peer' x '<=' 2
