# shellcheck shell=bash disable=SC2154 # `scratch` is scripts/release's.
# What the release workflow does, on this machine and for the last commit. It changes nothing here.

# build_in_clone FOLDER: with this checkout's tools, and nothing else of it.
build_in_clone() (
  local -a targets=("$(default_target)")
  [[ $HOSTTYPE == aarch64 ]] || targets+=(aarch64-unknown-linux-gnu)
  git init --quiet "$1"
  git -C "$1" fetch --quiet --no-tags "$PWD" HEAD
  git -C "$1" checkout --quiet -B main FETCH_HEAD
  git -C "$1" update-ref -d "refs/tags/v$(setting version)"
  ln -sf "$PWD/.tools" "$PWD/node_modules" "$1"
  CARGO_TARGET_DIR=$1/target "$1/scripts/release" "${targets[@]}"
)

# rehearse [FOLDER]: the clones stay in FOLDER, so that another try builds only what changed.
rehearse() {
  local clones=${1:-$scratch} tag status=0
  local first=$clones/first second="$clones/the second/clone"
  [[ $clones == /* ]] || die "give the folder's whole path"
  scripts/setup tests cross deny
  chmod 755 "$scratch"
  unset CI_GUARDS_ONLY GITHUB_REPOSITORY

  heading "two builds"
  # Side by side, because the final link of each guard uses one core.
  (umask 077 && TZ=Asia/Tokyo build_in_clone "$second") >/dev/null &
  build_in_clone "$first" || status=$?
  wait $! || status=$?
  ((status == 0)) || die "a build failed"
  diff {"$first","$second"}/dist/SHA256SUMS || die "two builds gave different bytes"
  echo "The two builds have the same bytes."

  export CARGO_TARGET_DIR=$first/target
  "$first/scripts/release" test
  "$first/scripts/release" wheel
  "$first/scripts/release" check

  heading "the release commit, as an action gets it"
  tag=$("$first/scripts/release" tag)
  mkdir "$scratch/action" "$scratch/mirror"
  git -C "$first" archive "$tag" | tar --extract --directory "$scratch/action"
  ln -s "$first/dist" "$scratch/mirror/$tag"
  CI_GUARDS_MIRROR=file://$scratch/mirror CI_GUARDS_NO_BUILD=1 XDG_CACHE_HOME=$scratch/cache \
    "$scratch/action/scripts/install" --run pin-check --audit examples
  heading "The rehearsal passed"
}
