#!/usr/bin/env bash
# Usage: failing_rank.sh PROGRAM.
set -euo pipefail
program=$1
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
ulimit -c 0
fail() { echo "FAILED, $way: $*" >&2; exit 1; }

for way in caught uncaught returns; do
  rm -f steps.safetensors
  if "$MPIRUN" -n 2 "$program" $way 2>errors; then fail "the job succeeded"; fi
  [[ $way == returns ]] || grep -q "gather: .*77" errors || fail "no cause in: $(cat errors)"
  saved=$("$program" reads)
  if [[ $way == uncaught ]]; then
    # mpirun kills rank 0, perhaps in the middle of its fourth save.
    [[ $saved == "3 3" || $saved == "4 4" ]] || fail "the checkpoint holds the steps $saved"
  else
    grep -q "take part, got rank 1" errors || fail "rank 0 did not hear of it: $(cat errors)"
    [[ $saved == "4 4" ]] || fail "the checkpoint holds the steps $saved"
  fi
done
