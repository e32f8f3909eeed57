#!/usr/bin/env bash
# Usage: resnet18.sh CLASSIFY_PHOTO COMPARE_LOGITS SOURCE. Downloads the model into the current folder, once.
set -euo pipefail
model=resnet18.a1_in1k
if [[ ! -f $model/model.safetensors ]]; then
  curl --silent --show-error --fail --location --max-time 300 --create-dirs --output $model/part \
    https://huggingface.co/timm/$model/resolve/main/model.safetensors || exit 77
  mv $model/part $model/model.safetensors
fi
"$1" $model "$3/examples/images/chelsea.png" --logits logits.npy
"$2" logits.npy "$3/tests/oracle/resnet_logits.npy"
