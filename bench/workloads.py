"""Writes the benchmark's inputs, so that weft and every peer time the same arrays.

Shapes and grids are those of real programs. `wrt` lists the inputs whose gradient that program needs.
"""

import argparse
import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from camera import camera_workloads
from sweep import plain_ops
from torch import Tensor, rand

sys.path.insert(0, str(Path(__file__).parent.parent / "tests" / "oracle"))
from casefile import CaseFile
from sampling_formula import base_grid


def smooth_flow(batch: int, size: list[int], pixels: float) -> Tensor:
    coarse = torch.randn(batch, len(size), *[6] * len(size))
    return pixels * F.interpolate(coarse, size, mode="bilinear" if len(size) == 2 else "trilinear", align_corners=True)


def smooth_grid(batch: int, size: list[int], pixels: float) -> Tensor:
    return base_grid(size).float() + smooth_flow(batch, size, pixels).movedim(1, -1) * 2 / torch.tensor(size[::-1])


def theta(batch: int, rank: int) -> Tensor:
    return torch.eye(rank, rank + 1) + 0.07 * torch.randn(batch, rank, rank + 1)


def make_workloads(seed: int, repeat: int) -> CaseFile:
    torch.manual_seed(seed)
    cases = CaseFile()

    def near(*size: int) -> list[int]:
        return [n + (int(torch.randint(-3, 4, ())) if seed else 0) for n in size]

    def add(name: str, op: str, origin: str, wrt: list[int], *inputs: Tensor, **options: object) -> None:
        arrays = {f"in{i}": torch.cat([x] * repeat).numpy() for i, x in enumerate(inputs)}
        cases.add(op, origin, options | {"wrt": wrt}, arrays, name)

    s = near(512, 512)
    add("photo", "grid_sample", "image warp", [0, 1], rand(1, 3, *s), smooth_grid(1, s, 8))
    add("photo_cubic", "grid_sample", "image warp", [0, 1], rand(1, 3, *s), smooth_grid(1, s, 8), mode="cubic")
    s = near(192, 640)
    add("views", "grid_sample", "monodepth2", [1], rand(12, 3, *s), smooth_grid(12, s, 8), padding="border")
    s = near(46, 62)
    lattice = base_grid([9, 9], coords="pixel").float() - 4
    add(
        "lookup",
        "grid_sample",
        "RAFT",
        [0],
        rand(s[0] * s[1], 1, *s),
        smooth_grid(1, s, 3).reshape(-1, 1, 1, 2) + lattice * 2 / torch.tensor(s[::-1]),
        align_corners=True,
    )
    add(
        "attention",
        "grid_sample",
        "Deformable DETR",
        [0, 1],
        rand(16, 32, *near(100, 134)),
        rand(16, 300, 1, 2) * 2 - 1 + 0.04 * torch.randn(16, 300, 4, 2),
    )
    start, stop = rand(2, 1024, 1, 2) * 2 - 1
    add(
        "planes",
        "grid_sample",
        "K-Planes",
        [0],
        rand(1, 32, *near(256, 256)),
        (start + (stop - start) * rand(1024, 48, 1).sort(1)[0]).reshape(1, 1, -1, 2),
        padding="border",
        align_corners=True,
    )
    add("digits", "affine_sample", "spatial transformer", [1], rand(64, 1, 28, 28), theta(64, 2), size=[28, 28])
    s = near(1080, 1920)
    add("frame", "affine_sample", "video stabilisation", [1], rand(1, 3, *s), theta(1, 2), size=s, padding="border")
    s = near(64, 64, 64)
    add("volume_affine", "affine_sample", "airlab", [1], rand(1, 1, *s), theta(1, 3), size=s)
    s = near(80, 96, 112)
    add("volume_flow", "flow_sample", "VoxelMorph", [1], rand(1, 1, *s), smooth_flow(1, s, 3))
    s = near(40, 48, 56)
    add("squaring", "flow_sample", "VoxelMorph", [0, 1], rand(1, 3, *s), smooth_flow(1, s, 0.5), padding="border")

    add("upsample", "resize", "monodepth2", [0], rand(12, 1, *near(96, 320)), size=[192, 640])
    add("upsample_3d", "resize", "VoxelMorph", [0], rand(1, 3, *s), size=[80, 96, 112], align="corners")
    add(
        "upsample_last",
        "resize",
        "TFLite decoder",
        [0],
        rand(1, *near(64, 64), 64),
        size=[128, 128],
        layout="channels_last",
    )
    add("thumbnail", "resize", "preprocessing", [0], rand(1, 3, *near(1080, 1920)), size=[224, 224], antialias=True)
    add("patches", "extract_patches", "ViT", [0], rand(16, 3, *near(224, 224)), window=[16, 16], stride=[16, 16])
    add("neighbours", "extract_patches", "RAFT", [0], rand(10, 8, *near(46, 62)), window=[3, 3], padding=[1, 1])

    # PyTorch has none of these, so each is set against the workload that `versus` names.
    def add_own(name: str, op: str, wrt: list[int], *inputs: Tensor, **options: object) -> None:
        add(name, op, "weft alone", wrt, *inputs, **options)

    s = near(512, 512)
    photo, grid, flow = rand(1, 3, *s), smooth_grid(1, s, 8), smooth_flow(1, s, 8)
    add_own("photo_bspline", "grid_sample", [0, 1], photo, grid, mode="bspline", versus="photo_cubic")
    add_own("photo_spline", "grid_sample", [0, 1], photo, grid, mode="bspline", coefficients=True, versus="photo_cubic")
    add_own("photo_splat", "flow_splat", [0, 1], photo, flow, versus="photo")
    frame, small = rand(1, 3, *near(1080, 1920)), [224, 224]
    for mode in ("lanczos", "area"):
        add_own(f"thumbnail_{mode}", "resize", [0], frame, size=small, mode=mode, versus="thumbnail")
    large, turn = rand(1, 3, *near(1024, 1024)), torch.tensor([[[0.66, -0.36, 0], [0.36, 0.66, 0]]])
    add_own("shrunk", "affine_sample", [1], large, turn, size=[256, 256], versus="shrunk")
    add_own("shrunk_antialiased", "affine_sample", [1], large, turn, size=[256, 256], antialias=True, versus="shrunk")

    # Whole optimiser steps; time_pytorch.py and steps.cpp define them.
    add("step_stn", "step", "spatial transformer", [], rand(64, 1, 28, 28), torch.randint(10, (64,)))
    add(
        "step_register",
        "step",
        "VoxelMorph",
        [],
        rand(1, 1, 256, 256),
        rand(1, 1, 256, 256),
        smooth_flow(1, [128, 128], 1),
    )
    add(
        "step_register_3d",
        "step",
        "VoxelMorph",
        [],
        rand(1, 1, 64, 64, 64),
        rand(1, 1, 64, 64, 64),
        smooth_flow(1, [32] * 3, 1),
    )
    add("step_tiny", "step", "per-op overhead", [], rand(32, 16), rand(32, 1))

    # formulas.py and formulas.cpp define these.
    s = near(384, 384)
    points = (smooth_grid(1, s, 8).reshape(-1, 2).T + 1) * 48
    add("bspline", "formula", "free-form deformation", [0, 1], rand(2, *near(96, 96)), points.contiguous())
    s = near(512, 512)
    add("stencil", "formula", "Poisson's equation", [0], rand(4, *s), rand(4, *s))
    s = near(48, 64)
    add("cost_volume", "formula", "PWC-Net", [0, 1], rand(4, 32, *s), rand(4, 32, *s))
    s = near(256, 448)
    add("splat", "formula", "softmax splatting", [0, 1, 2], rand(2, 3, *s), smooth_flow(2, s, 4), rand(2, 1, *s))
    add("distances", "formula", "point clouds", [0, 1], rand(*near(1024), 3), rand(*near(1024), 3))

    def model(name: str, origin: str, *inputs: Tensor, **options: object) -> None:
        add(name, "model", origin, [], *inputs, **{"network": name} | options)

    # models.py, models_jax.py and models.cpp define these. Sizes that a network halves stay as they are.
    model("unet", "U-Net", rand(4, 3, 128, 128), torch.randint(4, (4, 128, 128)))
    model("unet_3d", "VoxelMorph", rand(1, 2, 48, 48, 48), rand(1, 3, 48, 48, 48))
    model("resnet18", "ResNet-18", rand(4, 3, *near(224, 224)), inference=True)
    model("small_resnet", "CIFAR-10", rand(32, 3, *near(32, 32)), torch.randint(10, (32,)))
    model("mobilenet", "MobileNetV2", rand(4, 3, *near(224, 224)), inference=True)
    model("gpt", "nanoGPT", *torch.randint(512, (2, 8, *near(128))))
    s = near(50, 32)
    model("lstm", "sequence regression", rand(*s, 64), rand(*s, 8))
    s = near(48, 48)
    taps = base_grid(s).float() + (base_grid([3, 3], coords="pixel").float().view(9, 1, 1, 2) - 1) * 2 / s[0]
    model("deformable", "deformable convolution", rand(4, 32, *s), taps)
    s = near(512, 48)
    model("nerf", "NeRF", rand(*s, 3), rand(s[0], 3))
    model("pinn", "Burgers' equation", rand(*near(4096), 2))
    model("image_loss", "monodepth2's loss", rand(4, 3, *near(192, 320)))
    for network, origin in (("resnet18", "ResNet-18"), ("mobilenet", "MobileNetV2")):
        model(f"{network}_one", origin, rand(1, 3, *near(224, 224)), inference=True, network=network)
    model("encoder", "MiniLM", torch.randint(512, (16, *near(48))), inference=True)
    model("encoder_one", "MiniLM", torch.randint(512, (1, *near(16))), inference=True, network="encoder")
    for heads, tokens in ((16, 512), (4, 2048)):
        model(f"causal_{tokens}", "attention", *rand(3, 1, heads, *near(tokens), 64), network="attention")

    for name, settings, matrix in camera_workloads(near):
        cases.add("camera", str(settings["task"]), settings, {"in0": matrix}, name)

    # Each side makes a plain op's inputs itself, from the sizes that stand in for them here.
    for plain in plain_ops(tuple(near(1000, 1000))):
        options = {"function": plain.function, "kinds": plain.kinds, "limit": plain.index_limit}
        sizes = {f"in{i}": torch.tensor(shape).numpy() for i, shape in enumerate(plain.shapes)}
        cases.add("plain", plain.family, options, sizes, plain.name)
    return cases


def make_loops(seed: int) -> CaseFile:
    """A file of their own, since the memory of the whole process is measured. loops.py and loops.cpp define them."""
    torch.manual_seed(seed)
    cases, batch, masses = CaseFile(), 16 + seed % 4, 64 + seed % 4

    def add(name: str, first: Tensor, target: Tensor, **options: object) -> None:
        cases.add("loop", "recurrence", options | {"wrt": []}, {"in0": first.numpy(), "in1": target.numpy()}, name)

    x, target = rand(120, batch, 64), rand(120, batch, 128)
    for kind in ("lstm", "gru"):
        add(f"{kind}_layer", x[:100], target[:100], lengths=[1])
        add(f"{kind}_epoch", x, target, lengths=[40])
    add("springs", rand(masses), rand(2000, masses))
    add("springs_unrolled", rand(masses), rand(2000, masses), unrolled=True)
    add("springs_unrolled_long", rand(masses), rand(10_000, masses), unrolled=True)
    add("springs_long", rand(8), rand(100_000, 8), alone=True)
    return cases


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stem", help="writes STEM.tsv and STEM.safetensors, and the same for STEM.loops")
    parser.add_argument("--seed", type=int, default=0, help="any other than 0 also shifts the sizes a little")
    parser.add_argument("--repeat", type=int, default=1, help="repeats every batch, to fill a GPU")
    args = parser.parse_args()
    make_workloads(args.seed, args.repeat).write(args.stem)
    make_loops(args.seed).write(f"{args.stem}.loops")
