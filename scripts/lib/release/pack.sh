# shellcheck shell=bash disable=SC2154 # `scratch` is scripts/release's.
# Packs the binaries in dist/. Times, owners and order are fixed, so the same binaries give the same bytes.

# tfx has failed to publish anything larger.
MOST_EXTENSION_BYTES=19000000
FIXED_TIME=2000-01-01T00:00:00Z

architectures() {
  local file
  for file in dist/*-linux; do
    file=${file%-linux}
    echo "${file##*-}"
  done | sort -u
}

# copy_binaries ARCH FOLDER: under their plain names.
copy_binaries() {
  local file name
  for file in dist/*-"$1"-linux; do
    name=${file#dist/}
    install -D "$file" "$2/${name%-"$1"-linux}"
  done
}

# Laid out as a prefix, so that it can be unpacked over ~/.local or /usr/local.
pack_archive() {
  local top=$scratch/archive-$1/ci-guards
  copy_binaries "$1" "$top/bin"
  cp -R "$scratch/share" "$top"
  install -Dm644 -t "$top/share/doc/ci-guards" README.md LICENSE-* "$scratch/NOTICES"
  tar --create --directory "${top%/*}" --sort name --mtime $FIXED_TIME --owner 0 --group 0 --numeric-owner \
    --mode a+rX,go-w ci-guards | gzip -9 --no-name >"dist/ci-guards-$(setting version)-$1-linux.tar.gz"
}

# From the folder that pack_archive has laid out.
pack_wheel() {
  python3 scripts/lib/release/wheel.py "$scratch/archive-$1/ci-guards" dist "$1" \
    "$(setting version)" "$(setting repository)" "$(setting license)"
}

# pack_extension ID ARCH: any two of them together would be too large.
pack_extension() {
  local stage=$scratch/$1-$2 packed size
  packed=$PWD/dist/$1-$(setting version)-$2.vsix
  packed=${packed/%-x86_64.vsix/.vsix}
  node scripts/lib/release/extension.js "$1" "$2" "$stage" "$(setting repository)" "$(setting version)" "$(setting task-ids)"
  cp LICENSE-MIT "$scratch/NOTICES" "$stage"
  # tfx looks for updates when it starts, and packing needs no network.
  local -a offline=(unshare --net --map-root-user)
  "${offline[@]}" true 2>/dev/null || offline=(scripts/isolate)
  "${offline[@]}" tfx extension create --no-prompt --json --root "$stage" --manifests vss-extension.json \
    --output-path "$stage.vsix" >"$stage.log" 2>&1 || die "tfx could not pack the extension: $(cat "$stage.log")"
  (
    # tfx stamps each file with the time of day.
    unzip -q "$stage.vsix" -d "$stage.files"
    cd "$stage.files" || exit
    chmod -R u=rwX,go=rX .
    find . -exec touch --date $FIXED_TIME {} +
    unzip -Z1 "$stage.vsix" | LC_ALL=C sort | TZ=UTC zip -q -9 -X --no-wild "$packed" -@
  )
  size=$(stat --format %s "$packed")
  ((size < MOST_EXTENSION_BYTES)) || die "${packed##*/} has $size bytes, and the limit is $MOST_EXTENSION_BYTES"
}

write_sums() {
  (cd dist && sha256sum -- * | LC_ALL=C sort --key 2) >"$scratch/SHA256SUMS"
  cp "$scratch/SHA256SUMS" dist
  stat --format '%9s  %n' dist/*
}

pack() {
  local architecture guard
  scripts/setup rust node
  [[ -n $(architectures) ]] || die "dist/ holds no binary"
  # An extension that lacked a guard would pass the size limit too easily.
  for architecture in $(architectures); do
    for guard in $(guards); do
      [[ -f dist/$guard-$architecture-linux ]] || die "dist/ has no $guard-$architecture-linux"
    done
  done
  rm -f dist/*.vsix dist/*.tar.gz dist/*.whl dist/SHA256SUMS
  node scripts/lib/release/notices.js >"$scratch/NOTICES"
  cargo xtask completions "$scratch/share"
  for architecture in $(architectures); do
    pack_archive "$architecture"
    pack_wheel "$architecture"
    pack_extension ci-guards "$architecture"
    pack_extension ci-guards-extras "$architecture"
  done
  write_sums
}
