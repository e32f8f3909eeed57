"""Usage: python resnet_logits.py. Writes timm's logits for examples/images/chelsea.png to resnet_logits.npy."""

from pathlib import Path

import numpy as np
import timm
import torch
import torch.nn.functional as F
from PIL import Image

here = Path(__file__).parent
model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
config = model.pretrained_cfg
side = config["input_size"][-1]
x = torch.tensor(np.array(Image.open(here / "../../examples/images/chelsea.png").convert("RGB"))).permute(2, 0, 1) / 255
size = [n * int(side / config["crop_pct"]) // min(x.shape[1:]) for n in x.shape[1:]]
x = F.interpolate(x[None], size, mode=config["interpolation"], antialias=True).clamp(0, 1)
top, left = ((n - side) // 2 for n in size)
x = x[..., top : top + side, left : left + side]
mean, deviation = (torch.tensor(config[key])[:, None, None] for key in ("mean", "std"))
with torch.no_grad():
    np.save(here / "resnet_logits.npy", model((x - mean) / deviation).numpy())
