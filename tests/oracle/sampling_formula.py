"""The sampling rules for finite coordinates, in differentiable PyTorch ops.

It supplies expected values for options that PyTorch's own grid_sample lacks. pytorch_cases.py
checks it against that function, values and derivatives, on every case that both can run.
"""

import itertools

import torch
from torch import Tensor


def clip(p: Tensor, n: int) -> Tensor:
    return torch.where(p <= 0, 0.0, torch.where(p >= n - 1, n - 1.0, p))


def pad_position(p: Tensor, n: int, padding: str, align_corners: bool) -> Tensor:
    if padding == "reflection":
        low, span = (0.0, n - 1) if align_corners else (-0.5, n)
        if span == 0:
            return p * 0
        phase = (p - low) % (2 * span)
        p = low + torch.where(phase < span, phase, 2 * span - phase)
    return clip(p, n) if padding in ("border", "reflection") else p


def keys(distance: Tensor, inner: bool, a: float = -0.75) -> Tensor:
    if inner:
        return (a + 2) * distance**3 - (a + 3) * distance**2 + 1
    return a * (distance**3 - 5 * distance**2 + 8 * distance - 4)


def axis_taps(p: Tensor, n: int, mode: str, padding: str, align_corners: bool) -> list[tuple[Tensor, Tensor]]:
    if mode != "cubic":
        p = pad_position(p, n, padding, align_corners)
    cell = p.detach().floor()
    t = p - cell
    if mode == "nearest":
        taps = [(p.detach().round(), 1 + 0 * t)]
    elif mode == "linear":
        taps = [(cell, 1 - t), (cell + 1, t)]
    else:
        weights = [keys(1 + t, False), keys(t, True), keys(1 - t, True), keys(2 - t, False)]
        taps = [(pad_position(cell + k - 1, n, padding, align_corners), w) for k, w in enumerate(weights)]
    return [((index % n if padding == "circular" else index).long(), weight) for index, weight in taps]


def sample(
    image: Tensor,
    grid: Tensor,
    mode: str = "linear",
    padding: str = "zeros",
    fill: float = 0.0,
    align_corners: bool = False,
    coords: str = "normalized",
) -> Tensor:
    batch, sizes = max(len(image), len(grid)), image.shape[2:]
    flat = image.flatten(2).expand(batch, -1, -1)
    points = grid.flatten(1, -2).expand(batch, -1, -1)
    axes = []
    for p, n in zip(reversed(points.unbind(-1)), sizes, strict=True):
        if coords == "normalized":
            p = (p + 1) * ((n - 1) / 2) if align_corners else (p + 1) * (n / 2) - 0.5
        axes.append(axis_taps(p, n, mode, padding, align_corners))
    total = torch.zeros(())
    for corner in itertools.product(*axes):
        offset, weight, inside = torch.tensor(0), torch.tensor(1), torch.tensor(True)
        for (index, w), n in zip(corner, sizes, strict=True):
            offset, weight = offset * n + index.clamp(0, n - 1), weight * w
            inside = inside & (index >= 0) & (index < n)
        value = flat.gather(2, offset[:, None].expand(-1, flat.shape[1], -1))
        total = total + torch.where(inside[:, None], value, fill if padding == "zeros" else 0.0) * weight[:, None]
    return total.reshape(batch, -1, *grid.shape[1:-1])


def base_grid(size: list[int], align_corners: bool = False, coords: str = "normalized") -> Tensor:
    def axis(n: int) -> Tensor:
        i = torch.arange(n, dtype=torch.float64)
        if coords == "pixel":
            return i
        return (2 * i - (n - 1)) / max(n - 1, 1) if align_corners else (2 * i + 1) / n - 1

    return torch.stack(torch.meshgrid(*map(axis, size), indexing="ij")[::-1], -1)


def affine_grid(theta: Tensor, size: list[int], align_corners: bool = False, coords: str = "normalized") -> Tensor:
    base = torch.nn.functional.pad(base_grid(size, align_corners, coords), (0, 1), value=1.0)
    grid = torch.einsum("nij,...j->n...i", theta, base)
    return grid if theta.shape[1] == len(size) else grid[..., :-1] / grid[..., -1:]
