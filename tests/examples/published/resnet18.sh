#!/usr/bin/env bash
# Usage: resnet18.sh CLASSIFY_PHOTO COMPARE_LOGITS SOURCE.
set -euo pipefail
model=resnet18.a1_in1k
bash "$3/tests/examples/published/download.sh" timm/$model model.safetensors
"$1" $model "$3/examples/images/chelsea.png" --logits logits.npy
"$2" logits.npy "$3/tests/oracle/resnet_logits.npy"
