"""Usage: python pytorch_cases.py STEM [SEED]. Needs PyTorch 2.14 or later, for second derivatives."""

import itertools
import random
import sys
from collections.abc import Callable

import sampling_formula as formula
import torch
import torch.nn.functional as F
from casefile import CaseFile, nearest_indices
from torch import Tensor

MODES = ("nearest", "linear", "cubic")
PADDINGS = ("zeros", "border", "reflection", "circular")
cases = CaseFile()


def uniform(*shape: int, spread: float = 1.0) -> Tensor:
    """f32 values, so that a case runs unchanged in f32 and in f64."""
    return (torch.rand(shape) * 2 - 1) * spread


def sizes(count: int, low: int, high: int) -> list[int]:
    return [random.randint(low, high) for _ in range(count)]


def pull_back(outputs: list[Tensor], weights: list[Tensor], inputs: list[Tensor]) -> list[Tensor]:
    total = sum((y * w).sum() for y, w in zip(outputs, weights, strict=True)) + sum(0 * x.sum() for x in inputs)
    return list(torch.autograd.grad(total, inputs, create_graph=True))


def run(f: Callable, inputs: list[Tensor], order: int) -> dict[str, Tensor]:
    draws = torch.Generator().manual_seed(len(cases.rows))
    xs = [x.double().requires_grad_() for x in inputs]
    out = f(*xs)
    cot = torch.rand(out.shape, generator=draws) - 0.3
    grads = pull_back([out], [cot], xs)
    groups = {"in": inputs, "grad": grads}
    if order == 2:
        groups["dir"] = [torch.rand(x.shape, generator=draws) - 0.3 for x in xs]
        groups["hvp"] = pull_back(grads, groups["dir"], xs)
    return {"out": out, "cot": cot} | {f"{k}{i}": t for k, group in groups.items() for i, t in enumerate(group)}


def on_cell_edge(f: Callable, inputs: list[Tensor], arrays: dict[str, Tensor]) -> bool:
    """Whether f32 rounding could move a sample into another cell."""
    image, where = inputs
    nudges = 1e-5 * torch.randn(3, *where.shape, generator=torch.Generator().manual_seed(0)).double()
    moved = [run(f, [image, where + nudge], 1) for nudge in [*nudges, *-nudges]]
    return any(
        (m[k] - arrays[k]).abs().max() > 0.01 * max(1, arrays[k].abs().max()) for m in moved for k in ("out", "grad1")
    )


def record(
    op: str,
    options: dict,
    inputs: list[Tensor],
    native: Callable | None = None,
    by_formula: Callable | None = None,
    order: int = 1,
    exact: bool = False,
) -> None:
    arrays = run(native or by_formula, inputs, order)
    if op.endswith("_sample") and not exact and on_cell_edge(by_formula, inputs, arrays):
        return
    if native and by_formula:
        for role, array in run(by_formula, inputs, order).items():
            torch.testing.assert_close(array, arrays[role], atol=1e-9, rtol=1e-9, msg=f"{op} {options} {role}")
    cases.add(op, "pytorch" if native else "formula", options, {k: t.detach().numpy() for k, t in arrays.items()})


def record_sample(image: Tensor, grid: Tensor, order: int, exact: bool = False, **options) -> None:
    mode, padding, rank = options["mode"], options["padding"], grid.shape[-1]

    def native(x: Tensor, g: Tensor) -> Tensor:
        return F.grid_sample(x, g, mode if mode == "nearest" else "bi" + mode, padding, options["align_corners"])

    in_pytorch = (
        len(options) == 3
        and padding != "circular"
        and len(image) == len(grid)
        and grid.dim() == image.dim()
        and (rank == 2 or (rank == 3 and mode != "cubic"))
    )
    record(
        "grid_sample",
        options,
        [image, grid],
        native if in_pytorch else None,
        lambda x, g: formula.sample(x, g, **options),
        order,
        exact,
    )


def sampling_cases() -> None:
    for rank, mode, padding, corners in itertools.product((1, 2, 3), MODES, PADDINGS, (False, True)):
        options = {"mode": mode, "padding": padding, "align_corners": corners}
        image = uniform(2, random.randint(1, 3), *sizes(rank, 2, (9, 6, 4)[rank - 1]))
        record_sample(image, uniform(2, *sizes(rank, 2, (19, 5, 3)[rank - 1]), rank, spread=1.7), 2, **options)
        # Centres, half-way points and edges over three periods, in exact arithmetic.
        n, steps = (5 if corners else 4), torch.arange(-14, 15) / 4
        points = torch.stack([steps[torch.randperm(29)] if axis else steps for axis in range(rank)], -1)
        record_sample(uniform(1, 1, *[n] * rank), points.view(1, *[1] * (rank - 1), 29, rank), 1, exact=True, **options)
        if rank == 2:
            record_sample(
                uniform(1, 2, *random.choice([(1, 3), (3, 1), (1, 1)])), uniform(1, 3, 3, 2, spread=3), 1, **options
            )
    for rank, mode, padding in itertools.product((1, 2, 3), MODES, PADDINGS):
        options = {"mode": mode, "padding": padding, "align_corners": random.random() < 0.5}
        if padding == "zeros":
            options["fill"] = 0.75
        size, batches = sizes(rank, 2, 4), random.choice([(1, 2), (2, 1), (1, 1)])
        image, pixel = uniform(batches[0], 2, *sizes(rank, 3, 4)), options | {"coords": "pixel"}
        record_sample(image, uniform(batches[1], 11, rank, spread=6), 1, **pixel)
        record(
            "flow_sample",
            options,
            [image, uniform(batches[1], rank, *size, spread=2)],
            order=2,
            by_formula=lambda x, u: formula.sample(
                x, formula.base_grid(size, coords="pixel") + u.movedim(1, -1), **pixel
            ),
        )
        rows, frame = rank + random.randint(0, 1), random.choice(["normalized", "pixel"])
        theta = torch.eye(rows, rank + 1) + uniform(batches[1], rows, rank + 1, spread=0.3 if rows == rank else 0.06)
        record(
            "affine_sample",
            options | {"coords": frame, "size": size},
            [image, theta],
            order=2,
            by_formula=lambda x, t: formula.sample(
                x, formula.affine_grid(t, size, options["align_corners"], frame), **options, coords=frame
            ),
        )
    for rank, corners, low in itertools.product((2, 3), (False, True), (1, 2, 2)):
        size = [low, *sizes(rank - 1, low, 5)]
        record(
            "affine_grid",
            {"size": size, "align_corners": corners},
            [uniform(2, rank, rank + 1)],
            lambda t: F.affine_grid(t, [2, 1, *size], corners),
            lambda t: formula.affine_grid(t, size, corners),
        )
        record(
            "affine_grid",
            {"size": size, "coords": "pixel"},
            [torch.eye(rank + 1) + uniform(2, rank + 1, rank + 1, spread=0.05)],
            by_formula=lambda t: formula.affine_grid(t, size, coords="pixel"),
            order=2,
        )


def large_cases() -> None:
    """Past the vector, tile and task sizes, with every position well inside a cell."""
    for (channels, size), mode in itertools.product([(17, [67, 131]), (1, [190, 203]), (3, [19, 23, 37])], MODES):
        noise = torch.randint(-3, 4, (2, *size, len(size))) + torch.randint(2, (2, *size, len(size))) / 2
        pixels = formula.base_grid(size, coords="pixel") + noise + 0.25 + uniform(*noise.shape, spread=0.2)
        grid = ((2 * pixels + 1) / torch.tensor(size[::-1]) - 1).float()
        record_sample(
            uniform(2, channels, *size),
            grid,
            1,
            exact=True,
            mode=mode,
            padding=random.choice(PADDINGS),
            align_corners=False,
        )


def follows_nearest_rule(name: str, align: str, n: int, m: int) -> bool:
    """On a few sizes PyTorch's float rounding picks other pixels, forward or backward."""
    x, picks = torch.arange(n).double().requires_grad_(), torch.tensor(nearest_indices(n, m, align))
    y = F.interpolate(x[None, None], m, mode=name).flatten()
    return bool((y == picks).all() and (torch.autograd.grad(y.sum(), x)[0] == picks.bincount(minlength=n)).all())


def resize_cases() -> None:
    linear = ("linear", "bilinear", "trilinear")
    for rank, align, _ in itertools.product((1, 2, 3), ("half_pixel", "corners", "asymmetric"), range(3)):
        high = (23, 9, 5)[rank - 1]
        image, size = uniform(1, 2, *sizes(rank, 1, high)), sizes(rank, 1, high)
        options = {"size": size, "align": align}
        if align != "corners":
            name = "nearest" if align == "asymmetric" else "nearest-exact"
            if all(follows_nearest_rule(name, align, n, m) for n, m in zip(image.shape[2:], size, strict=True)):
                record("resize", options | {"mode": "nearest"}, [image], lambda x: F.interpolate(x, size, mode=name))
        if align != "asymmetric":
            for mode, name in [("linear", linear[rank - 1])] + [("cubic", "bicubic")] * (rank == 2):
                record(
                    "resize",
                    options | {"mode": mode},
                    [image],
                    lambda x: F.interpolate(x, size, mode=name, align_corners=align == "corners"),
                )
    for rank in (1, 3):
        image, size = uniform(1, 2, *sizes(rank, 2, 5)), sizes(rank, 2, 6)
        record(
            "resize",
            {"size": size, "mode": "cubic"},
            [image],
            by_formula=lambda x: formula.sample(x, formula.base_grid(size)[None], "cubic", "border"),
        )
    for mode, _ in itertools.product(("linear", "cubic"), range(4)):
        size = sizes(2, 2, 9)  # PyTorch's antialiased result is wrong at width 1.
        record(
            "resize",
            {"size": size, "mode": mode, "antialias": True},
            [uniform(1, 1, *sizes(2, 5, 17))],
            lambda x: F.interpolate(x, size, mode="bi" + mode, antialias=True),
        )


def window_cases() -> None:
    for _ in range(8):
        window, size = sizes(2, 1, 3), sizes(2, 5, 7)
        steps = {"stride": sizes(2, 1, 3), "dilation": sizes(2, 1, 2), "padding": sizes(2, 0, 2)}
        out = F.conv2d(torch.zeros(1, 1, *size), torch.zeros(1, 1, *window), **steps).shape[2:]
        record(
            "extract_patches",
            {"window": window} | steps,
            [uniform(1, 2, *size)],
            lambda x: F.unfold(x, window, **steps).unflatten(2, out),
        )
        record(
            "fold",
            {"window": window, "size": size} | steps,
            [uniform(1, 2 * window[0] * window[1], *out)],
            lambda x: F.fold(x.flatten(2), size, window, **steps),
        )
    for rank, groups in itertools.product((1, 2, 3), (1, 2)):
        steps = {"stride": sizes(rank, 1, 2), "dilation": sizes(rank, 1, 2), "padding": sizes(rank, 0, 1)}
        image, window = uniform(1, 2, *sizes(rank, 5, 6)), sizes(rank, 2, 3)
        record(
            "conv",
            steps | {"groups": groups},
            [image, uniform(4, 2 // groups, *window)],
            lambda x, w: getattr(F, f"conv{rank}d")(x, w, groups=groups, **steps),
            order=2,
        )
        for pool in ("max_pool", "avg_pool"):
            record(
                pool,
                {"window": window, "stride": steps["stride"], "padding": steps["padding"]},
                [image],
                lambda x: getattr(F, f"{pool}{rank}d")(x, window, steps["stride"], steps["padding"]),
            )


if __name__ == "__main__":
    seed = int(sys.argv[2]) if len(sys.argv) > 2 else 0
    random.seed(seed)
    torch.manual_seed(seed)
    sampling_cases()
    resize_cases()
    window_cases()
    if seed:
        large_cases()
    cases.write(sys.argv[1])
