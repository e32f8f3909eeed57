"""Usage: python tensorflow_cases.py STEM [SEED]. Channels-last resize and patches, as TensorFlow computes them."""

import itertools
import sys
from collections.abc import Callable

import numpy as np
import tensorflow as tf
from casefile import CaseFile, nearest_indices

cases = CaseFile()
rng = np.random.default_rng(int(sys.argv[2]) if len(sys.argv) > 2 else 0)


def sizes(count: int, low: int, high: int) -> list[int]:
    return rng.integers(low, high + 1, count).tolist()


def record(op: str, options: dict, size: list[int], f: Callable) -> None:
    x = tf.constant(rng.uniform(-1, 1, (sizes(1, 1, 2)[0], *size, sizes(1, 1, 3)[0])), tf.float32)
    with tf.GradientTape() as tape:
        tape.watch(x)
        out = f(x)
    cot = tf.constant(rng.uniform(-1, 1, out.shape), tf.float32)
    arrays = {"in0": x, "out": out, "cot": cot, "grad0": tape.gradient(out, x, cot)}
    cases.add(op, "tensorflow", options | {"layout": "channels_last"}, {k: t.numpy() for k, t in arrays.items()})


for align, _ in itertools.product(("half_pixel", "corners", "asymmetric"), range(6)):
    flags = {"align_corners": align == "corners", "half_pixel_centers": align == "half_pixel"}
    before, size = sizes(2, 1, 8), sizes(2, 1, 9)

    def nearest(x: tf.Tensor, to: list[int] = size) -> tf.Tensor:
        return tf.raw_ops.ResizeNearestNeighbor(images=x, size=to, **flags)

    record(
        "resize",
        {"size": size, "mode": "linear", "align": align},
        before,
        lambda x: tf.raw_ops.ResizeBilinear(images=x, size=size, **flags),
    )
    if all(
        nearest(tf.reshape(tf.range(float(n)), (1, n, 1, 1)), [m, 1]).numpy().ravel().tolist()
        == nearest_indices(n, m, align)
        for n, m in zip(before, size, strict=True)
    ):
        record("resize", {"size": size, "mode": "nearest", "align": align}, before, nearest)

for same in [True] * 16 + [False] * 6:
    window, stride, rate = sizes(2, 1, 4 if same else 3), sizes(2, 1, 3), sizes(2, 1, 3 if same else 2)
    record(
        "extract_patches",
        {"window": window, "stride": stride, "dilation": rate, "same": same},
        sizes(2, 2 if same else 5, 6),
        lambda x: tf.image.extract_patches(
            x, [1, *window, 1], [1, *stride, 1], [1, *rate, 1], "SAME" if same else "VALID"
        ),
    )

for same in (True, True, False):
    window, stride = sizes(3, 1, 3), sizes(3, 1, 2)
    record(
        "extract_patches",
        {"window": window, "stride": stride, "same": same},
        sizes(3, 3, 4),
        lambda x: tf.extract_volume_patches(x, [1, *window, 1], [1, *stride, 1], "SAME" if same else "VALID"),
    )

cases.write(sys.argv[1])
