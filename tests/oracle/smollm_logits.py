"""Usage: python smollm_logits.py. Writes some logits of four greedy steps of Transformers to smollm_logits.npy."""

from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

name = "HuggingFaceTB/SmolLM2-135M-Instruct"
model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
text = "The loom holds the warp threads under tension, while the weaver passes the weft over and under them to make"
tokens = AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids
print(*tokens[0].tolist())
rows = []
with torch.no_grad():
    for _ in range(4):
        rows.append(model(tokens).logits[0, -1])
        tokens = torch.cat([tokens, rows[-1].argmax().view(1, 1)], 1)
np.save(Path(__file__).parent / "smollm_logits.npy", torch.stack(rows)[:, :1000].numpy())
