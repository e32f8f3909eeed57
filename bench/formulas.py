"""The twins of the formulas in formulas.cpp, which says what each computes."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor


def bspline(table: Tensor, points: Tensor) -> Tensor:
    channels, height, width = table.shape

    def taps(p: Tensor, size: int) -> tuple[list[Tensor], list[Tensor]]:
        cell = p.detach().floor()
        t = p - cell
        s = 1 - t
        weights = [s * s * s, 3 * t * t * t - 6 * t * t + 4, 3 * s * s * s - 6 * s * s + 4, t * t * t]
        return [(cell.long() + k).clamp(0, size - 1) for k in range(-1, 3)], [w / 6 for w in weights]

    columns, across = taps(points[:1], width)
    rows, down = taps(points[1:], height)
    total = table.new_zeros(())
    for i in range(4):
        for j in range(4):
            index = (rows[i] * width + columns[j]).expand(channels, -1)
            total = total + table.flatten(1).gather(1, index) * down[i] * across[j]
    return total


def stencil(u: Tensor, f: Tensor) -> Tensor:
    centre, up, down = u[:, 1:-1, 1:-1], u[:, :-2, 1:-1], u[:, 2:, 1:-1]
    left, right = u[:, 1:-1, :-2], u[:, 1:-1, 2:]
    residual = up + down + left + right - 4 * centre - f[:, 1:-1, 1:-1]
    return (residual.square() + 0.1 * ((right - centre).square() + (down - centre).square() + 1e-3).sqrt()).mean()


def cost_volume(first: Tensor, second: Tensor) -> Tensor:
    radius, (height, width) = 3, first.shape[2:]
    second, shifts = F.pad(second, [radius] * 4), range(2 * radius + 1)
    costs = [(first * second[..., dy : dy + height, dx : dx + width]).mean(1) for dy in shifts for dx in shifts]
    return torch.stack(costs, 1)


def splat(image: Tensor, flow: Tensor, log_importance: Tensor) -> Tensor:
    importance, (channels, height, width) = log_importance.exp(), image.shape[1:]
    x = (flow[:, :1] + torch.arange(width, device=flow.device)).flatten(2)
    y = (flow[:, 1:] + torch.arange(height, device=flow.device)[:, None]).flatten(2)
    values = torch.cat([image * importance, importance], 1).flatten(2)
    sums = torch.zeros_like(values)
    for dy in (0, 1):
        for dx in (0, 1):
            column, row = x.detach().floor() + dx, y.detach().floor() + dy
            is_inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
            weight = torch.where(is_inside, (1 - (x - column).abs()) * (1 - (y - row).abs()), 0)
            index = row.clamp(0, height - 1).long() * width + column.clamp(0, width - 1).long()
            sums = sums.scatter_add(2, index.expand_as(values), values * weight)
    return (sums[:, :channels] / (sums[:, channels:] + 1e-2)).view_as(image)


def distances(points: Tensor, others: Tensor) -> Tensor:
    return ((points[:, None] - others).square().sum(2) + 1e-6).sqrt()


FORMULAS: dict[str, Callable[..., Tensor]] = {f.__name__: f for f in (bspline, stencil, cost_volume, splat, distances)}
