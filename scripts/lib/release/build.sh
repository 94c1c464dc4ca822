# shellcheck shell=bash disable=SC2154 # `scratch` is scripts/release's.
# Builds static binaries into dist/, as GUARD-ARCH-linux.

# Each is used where it works. A packed relocation takes about one bit in place of 24 bytes, and crashes an
# older C library. Only some linkers can fold identical functions.
LINKER_SAVINGS=("-Clink-arg=-Wl,-z,pack-relative-relocs" "-Clink-arg=-Wl,--icf=all")

has_target() { [[ -d $(rustc --print target-libdir --target "$1") ]]; }

default_target() {
  local musl=$HOSTTYPE-unknown-linux-musl
  if has_target "$musl"; then echo "$musl"; else echo "${musl%musl}gnu"; fi
}

use_toolchain_for() {
  case $1 in
    "$HOSTTYPE"-*-musl)
      scripts/setup musl
      export "CC_${1//-/_}=musl-gcc"
      ;;
    "$HOSTTYPE"-*) ;;
    aarch64-unknown-linux-gnu)
      scripts/setup cross
      has_target "$1" || PATH=$PWD/.tools/cross/bin:$PATH
      export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
      ;;
  esac
  has_target "$1" || rustup target add "$1"
}

# works_with TARGET FLAG
works_with() {
  [[ $1 == "$HOSTTYPE"-* ]] &&
    rustc - --target "$1" -Ctarget-feature=+crt-static "$2" -o "$scratch/probe" <<<'fn main() { println!() }' &&
    "$scratch/probe"
} &>/dev/null

build_for() (
  local target=$1 guard flags saving
  use_toolchain_for "$target"
  # The remapping keeps this machine's paths out of the binary. 0x1f separates the flags.
  # A function that a panic can pass through keeps its unwind table anyway.
  printf -v flags '%s\x1f' -Ctarget-feature=+crt-static -Cforce-unwind-tables=no "--remap-path-prefix=$PWD=." \
    "--remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=cargo" "--remap-path-prefix=$CARGO_TARGET_DIR=target" \
    "--remap-path-prefix=$(rustc --print sysroot)=rust"
  for saving in "${LINKER_SAVINGS[@]}"; do
    ! works_with "$target" "$saving" || flags+=$saving$'\x1f'
  done
  export CARGO_ENCODED_RUSTFLAGS=${flags%?} CC_SHELL_ESCAPED_FLAGS=1
  export TARGET_CFLAGS="'-ffile-prefix-map=${CARGO_HOME:-$HOME/.cargo}=cargo'"
  export HOST_CFLAGS=$TARGET_CFLAGS
  # One at a time, so that no guard carries the features that another asked of a shared crate.
  for guard in ${CI_GUARDS_ONLY:-$(guards)}; do
    cargo build --locked --quiet --release --target "$target" --package "$guard"
    cp "$CARGO_TARGET_DIR/$target/release/$guard" "dist/$guard-${target%%-*}-linux"
  done
)

build() {
  local target
  scripts/setup rust
  (($#)) || set -- "$(default_target)"
  rm -rf dist
  mkdir dist
  for target; do build_for "$target"; done
}
