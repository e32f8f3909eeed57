#!/usr/bin/env bash
# Usage: train_stn.sh PROGRAM. A short run of the example, once straight through and once killed on the way.
set -euo pipefail
program=$1
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
fail() { echo "FAILED: $*" >&2; exit 1; }

if "$program" --data nowhere 2>error; then fail "it ran without data"; fi
grep -q "dataset-fashion-mnist" error || fail "no advice in: $(cat error)"
[ -d /usr/share/datasets/fashion-mnist ] || { echo "skipped: dataset-fashion-mnist is not installed"; exit 77; }

short=(--images 2500)
mkfifo lines
"$program" "${short[@]}" --epochs 1000 --checkpoint killed.safetensors >lines &
exec 3<lines
read -r first <&3 || fail "the first run ended before its first epoch"
kill -KILL $!
wait $! 2>/dev/null || true
# It may have saved one epoch more than it printed.
epochs=$(($(wc -l <&3) + 3))
echo "killed after $first"

"$program" "${short[@]}" --epochs $epochs --checkpoint killed.safetensors | tee resumed
grep -q "^resuming .* after epoch [1-9]" resumed || fail "it did not resume"
"$program" "${short[@]}" --epochs $epochs --checkpoint straight.safetensors | tee straight
cmp killed.safetensors straight.safetensors || fail "the two runs ended with different weights"

percent=$(sed -n 's/^accuracy.*: \([0-9]*\)\..*/\1/p' straight)
[ "$percent" -ge 30 ] || fail "an accuracy of $percent%, where guessing gives 10%"
[ -s stn.png ] || fail "no picture"

if "$program" --images 100 --checkpoint straight.safetensors 2>error; then fail "it resumed with other settings"; fi
cmp killed.safetensors straight.safetensors || fail "a refused run changed the checkpoint"
