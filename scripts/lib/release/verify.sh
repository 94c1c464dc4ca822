# shellcheck shell=bash disable=SC2154 # `scratch` is scripts/release's.
# Checks that what ships works, by each way of getting it.

# Under qemu a guard cannot start itself again, and is too slow for the tests of deadlines.
UNDER_QEMU=(contract:: approve_gate::{deciding,finished,listing} gate_tier::{changes,plan,verdict}
  pin_check::{audit,pins,shell} reclaim::finding reclaim_gpu_quota::{protection,trigger}
  run_phase::{pytest,reports} dispatch_slurm::placement wait_ssh::a_reboot inspect_jobs::each_recent)

# The binaries under test are those in the archive, unpacked outside the checkout.
test_binaries() {
  local architecture top guard
  scripts/setup tests
  [[ -n $(architectures) ]] || die "dist/ holds no binary"
  chmod 755 "$scratch"
  for architecture in $(architectures); do
    heading "the $architecture binaries"
    top=$scratch/$architecture
    mkdir "$top"
    tar --extract --strip-components 1 --directory "$top" --file dist/*-"$architecture"-linux.tar.gz
    local -a filters=(--skip generator::)
    for guard in $(guards); do cmp "$top/bin/$guard" "dist/$guard-$architecture-linux"; done
    if [[ $architecture != "$HOSTTYPE" ]]; then
      scripts/setup cross
      mv "$top/bin" "$top/foreign"
      mkdir "$top/bin"
      for guard in $(guards); do
        printf '#!/bin/sh\nexec %s %s "$@"\n' "$(type -P "qemu-$architecture")" "$top/foreign/$guard" >"$top/bin/$guard"
        chmod 755 "$top/bin/$guard"
      done
      filters=("${UNDER_QEMU[@]}")
    fi
    CI_GUARDS_TEST_BIN_DIR=$top/bin cargo nextest run --locked --package ci-guards-tests --features release \
      --test e2e -- "${filters[@]}"
  done
}

# Every guard must start, and one must do its work.
try_installed() (
  local guard
  for guard in $(guards); do
    [[ $("$1/bin/$guard" --version) == "$guard $(setting version)" ]] || die "$1/bin/$guard does not work"
  done
  "$1/bin/pin-check" --audit --ci none examples
)

# pip picks this machine's wheel, and the suite runs far from the checkout.
try_wheel() (
  local home=$scratch/wheel guard status=0
  heading "the wheel"
  scripts/setup pytest
  local pytest=$PWD/.tools/python/bin/pytest version names
  version=$(setting version) names=$(guards)
  python3 -m venv --without-pip "$home/venv"
  .tools/python/bin/pip --python "$home/venv/bin/python" install --quiet --disable-pip-version-check \
    --no-index --find-links dist ci-guards
  for guard in $names; do cmp "$home/venv/bin/$guard" "dist/$guard-$HOSTTYPE-linux"; done
  cd "$home" || exit
  # shellcheck disable=SC2030 # It is meant for this subshell alone.
  PATH=$home/venv/bin:$PATH
  [[ $(ci-guards run-phase --version) == "run-phase $version" ]] || die "the wheel's ci-guards does not work"
  echo 'def test_passes(): pass' >test_green.py
  echo 'def test_fails(): assert False' >test_red.py
  run-phase --ci none -- "$pytest" -q test_green.py
  run-phase --ci none -- "$pytest" -q test_red.py &>red.log || status=$?
  ((status == 1)) || die "a failing suite ended with $status: $(cat red.log)"
  echo "The wheel installs, and its run-phase judges a suite."
)

# The debug profile, because this asks only whether the sources are complete and the oldest Rust takes them.
check() {
  local guard crate source=$PWD
  scripts/setup rust deny msrv
  heading "cargo deny"
  cargo deny --locked check licenses sources bans

  heading "cargo install --git"
  # shellcheck disable=SC2046,SC2031 # One word for each guard, and try_wheel's PATH is its own.
  (cd "$scratch" && PATH=$source/.tools/msrv/bin:$PATH cargo install --locked --quiet --debug --target-dir build \
    --root from-git --git "file://$source" --rev "$(git -C "$source" rev-parse HEAD)" $(cd "$source" && guards))
  try_installed "$scratch/from-git"

  heading "cargo package"
  cargo package --locked --quiet --workspace --exclude xtask --exclude ci-guards-tests --no-verify --target-dir "$scratch/packed"
  mkdir "$scratch/crates"
  for crate in "$scratch"/packed/package/*.crate; do tar --extract --directory "$scratch/crates" --file "$crate"; done
  # The libs are on no registry, so their packages stand in for it.
  for crate in "$scratch"/crates/ci-guards-*; do
    crate=${crate##*/}
    echo "patch.crates-io.${crate%-*}.path = '$scratch/crates/$crate'"
  done >"$scratch/crates/libs.toml"
  for guard in $(guards); do
    cargo install --locked --quiet --debug --target-dir "$scratch/build" --root "$scratch/from-crates" \
      --config "$scratch/crates/libs.toml" --path "$scratch/crates/$guard-$(setting version)"
  done
  try_installed "$scratch/from-crates"
}
