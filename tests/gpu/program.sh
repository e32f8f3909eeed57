#!/usr/bin/env bash
# Usage: program.sh PROGRAM. Runs one of the example programs, unchanged, on the opencl backend.
set -euo pipefail
program=$1
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
# See support/main.cpp.
[[ $(uname -m) != x86_64 ]] || export POCL_KERNELLIB_NAME=${POCL_KERNELLIB_NAME:-sse2}
fail() { echo "FAILED: $*" >&2; exit 1; }
skip() { echo "skipped: $*"; exit 77; }

if ! "${program%/*}/weft-compare" --backend opencl --shape 1x2x8x8 --repeats 1 >table 2>&1; then
  grep -q "opencl: expected .*\(OpenCL\|device with\)" table && skip "$(cat table)"
  fail "$(cat table)"
fi

case ${program##*/} in
  weft-compare) grep opencl table ;;
  weft-demo)
    # It fails by itself if a corner is off.
    [[ ${WEFT_TEST_GPU:-} == full ]] || skip "the demo is in the full set"
    WEFT_BACKEND=opencl "$program" .
    ;;
  train_stn)
    [[ -d /usr/share/datasets/fashion-mnist ]] || skip "dataset-fashion-mnist is not installed"
    for backend in cpu opencl; do
      WEFT_BACKEND=$backend "$program" --images 128 --epochs 3 --checkpoint $backend.safetensors | tee $backend
      sed -n 's/^epoch .*: loss \([0-9.]*\),.*/\1/p' $backend >$backend.losses
    done
    paste cpu.losses opencl.losses | awk '($1 - $2) ^ 2 < 0.003 ^ 2 { ++agree } END { exit agree != 3 }' ||
      fail "the losses are not those of the cpu backend"
    ;;
esac
