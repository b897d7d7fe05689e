#!/usr/bin/env bash
# The CPU minutes of a release build from cold, of the checkout's commit and of an earlier one.
set -euo pipefail
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
printf '\n## A release build from cold\n\n| Commit | CPU minutes |\n|---|--:|\n'
for commit in "$1" HEAD; do
  mkdir "$folder/$commit"
  git archive "$commit" | tar -x -C "$folder/$commit"
  cd "$folder/$commit"
  cargo fetch --locked --quiet
  TIMEFORMAT='%U %S'
  { time CARGO_TARGET_DIR=target cargo build --locked --release --quiet; } 2>&1 |
    awk -v commit="$commit" 'END { printf "| %s | %.1f |\n", commit, ($1 + $2) / 60 }'
  cd - >/dev/null
done
