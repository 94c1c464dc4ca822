# shellcheck shell=bash disable=SC2154 # `scratch` is scripts/release's.
# The release commit is HEAD plus SHA256SUMS. It is on no branch, so no later commit inherits the sums.

# Prints the tag.
tag() {
  local name guard architecture blob commit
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
  blob=$(git hash-object -w dist/SHA256SUMS)
  git update-index --add --cacheinfo "100644,$blob,SHA256SUMS"
  commit=$(git commit-tree -p HEAD -m "Release $name" "$(git write-tree)")
  git tag "$name" "$commit"
  echo "$name"
}
