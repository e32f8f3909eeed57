"""Times OpenCV: forward only, in its own layout. Conversions to and from that layout are not timed."""

from collections.abc import Callable

import cv2
import numpy as np
from timing import Pass, Workload, run_side, side_parser

SUPPORTED = ("photo", "photo_cubic", "views", "frame", "upsample")


def operation(workload: Workload, inputs: list[np.ndarray]) -> Callable[[], list[np.ndarray]]:
    options = workload.options
    images = [np.ascontiguousarray(x.transpose(1, 2, 0)) for x in inputs[0]]
    half = np.array(images[0].shape[1::-1], np.float32) / 2
    mode = cv2.INTER_CUBIC if "mode" in options else cv2.INTER_LINEAR
    border = cv2.BORDER_REPLICATE if "padding" in options else cv2.BORDER_CONSTANT
    if workload.op == "grid_sample":
        pairs = [(x, np.ascontiguousarray((grid + 1) * half - 0.5)) for x, grid in zip(images, inputs[1], strict=True)]
        return lambda: [cv2.remap(x, pixels, None, mode, borderMode=border) for x, pixels in pairs]
    size = options["size"][::-1]
    if workload.op == "affine_sample":
        to_pixels = np.array([[half[0], 0, half[0] - 0.5], [0, half[1], half[1] - 0.5], [0, 0, 1]])
        matrix = (to_pixels @ np.vstack([inputs[1][0], [0, 0, 1]]) @ np.linalg.inv(to_pixels))[:2]
        return lambda: [cv2.warpAffine(images[0], matrix, size, flags=mode | cv2.WARP_INVERSE_MAP, borderMode=border)]
    return lambda: [cv2.resize(x, size, interpolation=mode) for x in images]


def passes_of(workload: Workload, inputs: list[np.ndarray]) -> list[Pass]:
    if workload.name not in SUPPORTED:
        return []
    forward = operation(workload, inputs)
    return [Pass("forward", forward, lambda: [np.stack([np.atleast_3d(x).transpose(2, 0, 1) for x in forward()])])]


if __name__ == "__main__":
    args = side_parser(__doc__).parse_intermixed_args()
    cv2.setNumThreads(args.threads)
    run_side(args, passes_of)
