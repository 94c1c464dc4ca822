# shellcheck shell=bash disable=SC2154 # `scratch` is scripts/release's.
# Builds static binaries into dist/, as GUARD-ARCH-linux.

PACK_RELOCATIONS=-Clink-arg=-Wl,-z,pack-relative-relocs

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

# Packed, a relocation takes about one bit in place of 24 bytes. An older C library crashes on them.
can_pack_relocations() {
  [[ $1 == "$HOSTTYPE"-* ]] &&
    rustc - --target "$1" -Ctarget-feature=+crt-static "$PACK_RELOCATIONS" -o "$scratch/probe" <<<'fn main() { println!() }' &&
    "$scratch/probe"
} &>/dev/null

build_for() (
  local target=$1 guard flags
  use_toolchain_for "$target"
  # The remapping keeps this machine's paths out of the binary. 0x1f separates the flags.
  printf -v flags '%s\x1f' -Ctarget-feature=+crt-static "--remap-path-prefix=$PWD=." \
    "--remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=cargo" "--remap-path-prefix=$CARGO_TARGET_DIR=target" \
    "--remap-path-prefix=$(rustc --print sysroot)=rust"
  ! can_pack_relocations "$target" || flags+=$PACK_RELOCATIONS$'\x1f'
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
