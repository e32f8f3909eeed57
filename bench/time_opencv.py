"""Times OpenCV: forward only, in its own layout. Conversions to and from that layout are not timed."""

from collections.abc import Callable

import cv2
import numpy as np
from camera import frames_of, wavy_map
from timing import Pass, Workload, median_ms, run_side, side_parser

SUPPORTED = ("photo", "photo_cubic", "views", "frame", "upsample")
MODES = {"nearest": cv2.INTER_NEAREST, "linear": cv2.INTER_LINEAR, "cubic": cv2.INTER_CUBIC, "area": cv2.INTER_AREA}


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


def blob_operation(frames: np.ndarray, size: list[int]) -> Callable[[], np.ndarray]:
    """The faster of blobFromImages and its steps."""
    side, left = frames.shape[1], (frames.shape[2] - frames.shape[1]) // 2
    crops, mean, scale = [x[:, left : left + side] for x in frames], (123.7, 116.3, 103.5), 0.0175

    def in_steps() -> np.ndarray:
        blob = np.empty((len(crops), 3, *size[::-1]), np.float32)
        for planes, crop in zip(blob, crops, strict=True):
            for plane, channel, middle in zip(planes, cv2.split(cv2.resize(crop, size)), mean, strict=True):
                cv2.addWeighted(channel, scale, channel, 0, -middle * scale, plane, cv2.CV_32F)
        return blob

    ways = (in_steps, lambda: cv2.dnn.blobFromImages(crops, scale, size, mean))
    return min(ways, key=lambda way: median_ms(way, 3, 9, 0))


def camera_operation(workload: Workload, matrix: np.ndarray) -> Callable[[], np.ndarray]:
    options = workload.options
    frames, task = frames_of(options["frames"], options["dtype"]), options["task"]
    frame, size, mode = frames[0], options["size"][::-1], MODES[options["mode"]]
    if task == "blob":
        return blob_operation(frames, size)
    if task == "remap":
        pixels = wavy_map(options["size"])
        return lambda: cv2.remap(frame, pixels, None, mode)
    if task in ("resize", "halve"):
        return lambda: cv2.resize(frame, size, interpolation=mode)
    warp = cv2.warpPerspective if task == "homography" else cv2.warpAffine
    return lambda: warp(frame, matrix, size, flags=mode | cv2.WARP_INVERSE_MAP)


def passes_of(workload: Workload, inputs: list[np.ndarray]) -> list[Pass]:
    if workload.op == "camera":
        call = camera_operation(workload, inputs[0])
        return [Pass("forward", call, lambda: [call()])]
    if workload.name not in SUPPORTED:
        return []
    forward = operation(workload, inputs)
    return [Pass("forward", forward, lambda: [np.stack([np.atleast_3d(x).transpose(2, 0, 1) for x in forward()])])]


if __name__ == "__main__":
    args = side_parser(__doc__).parse_intermixed_args()
    cv2.setNumThreads(args.threads)
    run_side(args, passes_of)
