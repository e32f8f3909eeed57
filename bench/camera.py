"""Work on camera frames, which have their channels last. time_opencv.py and camera.cpp define it.

Each side makes the frames itself, from one formula, since they would fill a gigabyte.
"""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

WARP_MODES = ("nearest", "linear", "cubic")


def camera_workloads(near: Callable[..., list[int]]) -> Iterator[tuple[str, dict[str, object], np.ndarray]]:
    """Names, options, and the matrix from the result's pixels to the frame's."""
    frame = near(900, 1600)
    affine = np.array([[0.98, -0.05, 40.3], [0.05, 0.98, -25.6], [0, 0, 1]], np.float32)
    homography = affine + np.array([[0, 0, 0], [0, 0, 0], [2e-5, -1e-5, 0]], np.float32)
    turned = np.array([[0.9, -0.52, 700.2], [0.52, 0.9, 250.7], [0, 0, 1]], np.float32)
    tasks = [
        ("affine", WARP_MODES, frame, frame, affine[:2]),
        ("homography", WARP_MODES, frame, frame, homography),
        ("remap", WARP_MODES, frame, frame, affine),
        ("crop", WARP_MODES, frame, near(256, 256), turned[:2]),
        ("resize", (*WARP_MODES, "area"), frame, [360, 640], affine),
        ("halve", ("area",), [n // 2 * 2 for n in frame], [n // 2 for n in frame], affine),
    ]
    for task, modes, source, size, matrix in tasks:
        for mode, dtype, channels in product(modes, ("u8", "f32"), (1, 3)):
            options: dict[str, object] = {
                "task": task,
                "mode": mode,
                "dtype": dtype,
                "frames": [1, *source, channels],
                "size": size,
            }
            yield f"{task}_{mode}_{dtype}x{channels}", options, matrix
    frames = [8, *near(720, 1280), 3]
    yield "blob", {"task": "blob", "mode": "linear", "dtype": "u8", "frames": frames, "size": [224, 224]}, affine


def frames_of(shape: list[int], dtype: str) -> np.ndarray:
    n, y, x, c = np.ix_(*map(np.arange, shape))
    frames = np.round(128 + 100 * np.sin(0.05 * x + c + n) * np.cos(0.07 * y))
    return frames.astype(np.uint8 if dtype == "u8" else np.float32)


def wavy_map(size: list[int]) -> np.ndarray:
    y, x = np.mgrid[: size[0], : size[1]]
    return np.stack([x + 8 * np.sin(y / 50), y + 8 * np.cos(x / 70)], -1).astype(np.float32)
