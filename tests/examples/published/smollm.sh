#!/usr/bin/env bash
# Usage: smollm.sh CONTINUE_TOKENS COMPARE_LOGITS SOURCE. The tokens are those that smollm_logits.py prints.
set -euo pipefail
model=SmolLM2-135M-Instruct
bash "$3/tests/examples/published/download.sh" HuggingFaceTB/$model config.json model.safetensors
"$1" $model 504 39621 6650 260 32199 14708 656 8337 28 979 260 392 10247 10466 260 392 926 690 284 656 601 288 919 \
  --new 4 --logits smollm.npy
"$2" smollm.npy "$3/tests/oracle/smollm_logits.npy"
[[ $("$1" $model 504 39621 6650 --answer 260 392 10247 30 2 --new 5) == "260 392 10247 30 2" ]]
