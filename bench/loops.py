"""Recurrences, with PyTorch's built-in layers. loops.cpp has their twins."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Recurrent(nn.Module):
    """Each call takes the next of that many different lengths."""

    def __init__(self, kind: type[nn.LSTM] | type[nn.GRU], inputs: int, width: int, lengths: int) -> None:
        super().__init__()
        self.layer, self.lengths, self.calls = kind(inputs, width, num_layers=2), lengths, 0

    def forward(self, x: Tensor, target: Tensor) -> Tensor:
        length = len(x) - 2 * (17 * self.calls % self.lengths)
        self.calls += 1
        return F.mse_loss(self.layer(x[:length])[0], target[:length])


class Springs(nn.Module):
    def __init__(self, masses: int) -> None:
        super().__init__()
        self.stiffness, self.damping = nn.Parameter(torch.ones(masses - 1)), nn.Parameter(torch.tensor(0.1))

    def forward(self, places: Tensor, target: Tensor) -> Tensor:
        velocity, path = torch.zeros_like(places), []
        for _ in range(len(target)):
            tension = self.stiffness * places.diff()
            velocity = velocity + 0.01 * (F.pad(tension, (0, 1)) - F.pad(tension, (1, 0)) - self.damping * velocity)
            places = places + 0.01 * velocity
            path.append(places)
        return F.mse_loss(torch.stack(path), target)
