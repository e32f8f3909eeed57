#!/usr/bin/env bash
# Usage: train_stn.sh PROGRAM. Rank 1 works in a folder of its own, as on a machine that shares no disk with rank 0.
set -euo pipefail
program=$1
[ -d /usr/share/datasets/fashion-mnist ] || { echo "skipped: dataset-fashion-mnist is not installed"; exit 77; }
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
mkdir other
fail() { echo "FAILED: $*" >&2; exit 1; }

# train EPOCHS CHECKPOINT [OPTION OF RANK 1...]. The last batch has one picture, which leaves rank 1 none.
train() {
  local options=(--images 2497 --epochs "$1" --checkpoint "$2")
  "$MPIRUN" -n 1 "$program" "${options[@]}" : -n 1 -wdir "$folder/other" "$program" "${options[@]}" "${@:3}"
}

train 3 straight.safetensors | tee straight
[[ $(grep -c '^epoch' straight) == 3 && $(grep -c '^accuracy' straight) == 1 ]] || fail "not one rank's lines"
[[ -s stn.png && -z $(ls other) ]] || fail "not one rank's files"
percent=$(sed -n 's/^accuracy.*: \([0-9]*\)\..*/\1/p' straight)
[ "$percent" -ge 30 ] || fail "an accuracy of $percent%, where guessing gives 10%"

train 1 resumed.safetensors
cp resumed.safetensors before.safetensors
if train 3 resumed.safetensors --data nowhere 2>errors; then fail "it ran without rank 1's data"; fi
grep -q "no nowhere/" errors || fail "no cause in: $(cat errors)"
cmp before.safetensors resumed.safetensors || fail "a failed run changed the checkpoint"
train 3 resumed.safetensors | grep "^resuming" || fail "it did not resume"
cmp resumed.safetensors straight.safetensors || fail "the two runs ended with different weights"
