"""Writes the cases whose results come from SciPy, Pillow and OpenCV, as STEM.tsv and STEM.safetensors.

None of them differentiates. Each op is linear in the image, so that gradient comes from its response to each pixel, and
the one for positions from central differences. Arrays that are not good to 1e-9 are stored in f32.
"""

import sys
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
from casefile import CaseFile
from PIL import Image
from scipy.ndimage import map_coordinates

Linear = Callable[[np.ndarray], np.ndarray]
random = np.random.default_rng(0)


def noise(*shape: int) -> np.ndarray:
    return random.random(shape, np.float32).astype(np.float64)


def linear_arrays(f: Linear, image: np.ndarray, exact: type) -> dict[str, np.ndarray]:
    out = f(image)
    cotangent = noise(*out.shape)
    impulses = np.eye(image.size).reshape(-1, *image.shape)
    gradient = np.array([np.sum(f(impulse) * cotangent) for impulse in impulses]).reshape(image.shape)
    arrays = {"in0": np.float32(image), "out": exact(out), "cot": np.float32(cotangent), "grad0": exact(gradient)}
    return {role: array[None, None] for role, array in arrays.items()}


def add_spline(cases: CaseFile, size: list[int], scipy_mode: str, prefilter: bool, **options: object) -> None:
    rank = len(size)
    reach = 0 if scipy_mode == "constant" else 3
    points = np.float32(noise(12, rank) * (np.array(size[::-1]) - 1 + 2 * reach) - reach).astype(np.float64)

    def sample(image: np.ndarray, at: np.ndarray) -> np.ndarray:
        return map_coordinates(image, at.T[::-1], order=3, mode=scipy_mode, prefilter=prefilter)

    image = noise(*size)
    arrays = linear_arrays(partial(sample, at=points), image, np.float64)
    slopes = [(sample(image, points + step) - sample(image, points - step)) / 2e-6 for step in 1e-6 * np.eye(rank)]
    arrays["in1"] = np.float32(points[None])
    arrays["grad1"] = np.float32(np.stack(slopes, -1) * arrays["cot"][0, 0, :, None])[None]
    options |= {"mode": "bspline", "coords": "pixel", "coefficients": prefilter}
    cases.add("grid_sample", "scipy", options, arrays)


def lanczos(image: np.ndarray, size: list[int]) -> np.ndarray:
    return np.asarray(Image.fromarray(np.float32(image)).resize(size[::-1], Image.Resampling.LANCZOS))


def area(image: np.ndarray, size: list[int]) -> np.ndarray:
    """One axis at a time, since OpenCV skips pixels along one axis while the other grows."""
    wide = cv2.resize(image, (size[1], image.shape[0]), interpolation=cv2.INTER_AREA)
    return cv2.resize(wide, size[::-1], interpolation=cv2.INTER_AREA)


def make_cases() -> CaseFile:
    cases = CaseFile()
    for size in ([2], [37], [6, 9], [4, 3, 5]):
        add_spline(cases, size, "constant", True, padding="reflection", align_corners=True)
        add_spline(cases, size, "mirror", True, padding="reflection", align_corners=True)
        add_spline(cases, size, "grid-wrap", True, padding="circular")
        add_spline(cases, size, "grid-constant", False)
        add_spline(cases, size, "reflect", False, padding="reflection")
    add_spline(cases, [37], "reflect", True, padding="reflection")
    for mode, source, resize in (("lanczos", "pillow", lanczos), ("area", "opencv", area)):
        for size in ([6, 5], [5, 4], [1, 1], [24, 30], [17, 22], [5, 31], [12, 7], [19, 6]):
            arrays = linear_arrays(partial(resize, size=size), noise(12, 15), np.float32)
            cases.add("resize", source, {"mode": mode, "size": size}, arrays)
    return cases


if __name__ == "__main__":
    make_cases().write(sys.argv[1])
