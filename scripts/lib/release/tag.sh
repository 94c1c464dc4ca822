# shellcheck shell=bash disable=SC2154 # `scratch` is scripts/release's.
# The release commit is HEAD plus the sums. It is on no branch, so no later commit inherits them.

# add_to_index PATH: with the content on stdin.
add_to_index() {
  local blob
  blob=$(git hash-object -w --stdin)
  git update-index --add --cacheinfo "100644,$blob,$1"
}

# GitLab hands a pipeline only a component's YAML, so each gets the binaries' sums written into it.
pin_components() {
  local sums component
  sums=$(awk '$2 ~ /-linux$/ { printf "%s%s:%s", gap, $2, $1; gap = " " }' dist/SHA256SUMS)
  for component in templates/*.yml; do
    grep -q "^ *sums=''$" "$component" || die "$component has no place for the sums"
    sed "s/^\( *sums=\)''$/\1'$sums'/" "$component" | add_to_index "$component"
  done
}

# Prints the tag.
tag() {
  local name guard architecture commit
  name=v$(setting version)
  [[ -z ${GITHUB_REPOSITORY:-} || $(setting repository) == */"$GITHUB_REPOSITORY" ]] ||
    die "the actions would download from $(setting repository). Set \`repository\` in Cargo.toml to this one."
  [[ -z $(git tag --list "$name") ]] || die "$name is already released. Raise \`version\` in Cargo.toml."
  git diff --quiet HEAD || die "the work tree has changes that the release commit would not have"
  (cd dist && sha256sum --check --quiet SHA256SUMS) >&2
  for guard in $(guards); do
    for architecture in x86_64 aarch64; do
      grep -q " $guard-$architecture-linux$" dist/SHA256SUMS || die "dist/ has no $guard-$architecture-linux"
    done
  done

  export GIT_INDEX_FILE=$scratch/index
  export GIT_{AUTHOR,COMMITTER}_NAME=ci-guards GIT_{AUTHOR,COMMITTER}_EMAIL=
  GIT_AUTHOR_DATE=$(git log -1 --format=%cI)
  export GIT_AUTHOR_DATE GIT_COMMITTER_DATE=$GIT_AUTHOR_DATE
  git read-tree HEAD
  add_to_index SHA256SUMS <dist/SHA256SUMS
  pin_components
  commit=$(git commit-tree -p HEAD -m "Release $name" "$(git write-tree)")
  git tag "$name" "$commit"
  echo "$name"
}
