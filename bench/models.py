"""The twins of the networks in models.cpp, from PyTorch's built-in layers. Members stand in the order of their use."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def normed_conv(inputs: int, width: int, window: int, stride: int = 1, groups: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, width, window, stride, window // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(width))


class UShape(nn.Module):
    def __init__(self, inputs: int, widths: list[int], block: Callable[[int, int], nn.Module]) -> None:
        super().__init__()
        self.down = nn.ModuleList(block(*pair) for pair in zip([inputs, *widths], widths, strict=False))
        self.up = nn.ModuleList(block(widths[i] + widths[i + 1], widths[i]) for i in reversed(range(len(widths) - 1)))

    def forward(self, x: Tensor) -> Tensor:
        pool, mode = (F.max_pool2d, "bilinear") if x.dim() == 4 else (F.max_pool3d, "nearest")
        skips: list[Tensor] = []
        for block in self.down:
            skips.append(block(pool(skips[-1], 2) if skips else x))
        x = skips.pop()
        for block in self.up:
            x = block(torch.cat([F.interpolate(x, scale_factor=2, mode=mode), skips.pop()], 1))
        return x


class Supervised(nn.Module):
    def __init__(self, loss: Callable[[Tensor, Tensor], Tensor], *layers: nn.Module) -> None:
        super().__init__()
        self.loss, self.layers = loss, nn.Sequential(*layers)

    def forward(self, x: Tensor, target: Tensor) -> Tensor:
        return self.loss(self.layers(x), target)


def unet() -> nn.Module:
    def block(inputs: int, width: int) -> nn.Module:
        return nn.Sequential(normed_conv(inputs, width, 3), nn.ReLU(True), normed_conv(width, width, 3), nn.ReLU(True))

    return Supervised(F.cross_entropy, UShape(3, [16, 32, 64, 128], block), nn.Conv2d(16, 4, 1))


def unet_3d() -> nn.Module:
    def block(inputs: int, width: int) -> nn.Module:
        first, second = nn.Conv3d(inputs, width, 3, padding=1), nn.Conv3d(width, width, 3, padding=1)
        return nn.Sequential(first, nn.LeakyReLU(0.2, True), second, nn.LeakyReLU(0.2, True))

    return Supervised(F.mse_loss, UShape(2, [8, 16, 32], block), nn.Conv3d(8, 3, 1))


class Residual(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        stride = 1 if inputs == width else 2
        self.body = nn.Sequential(normed_conv(inputs, width, 3, stride), nn.ReLU(True), normed_conv(width, width, 3))
        self.shortcut = nn.Identity() if stride == 1 else normed_conv(inputs, width, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.body(x) + self.shortcut(x), True)


def classifier(width: int, classes: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, classes)]


def residual_stages(widths: Sequence[int], classes: int) -> list[nn.Module]:
    pairs = zip([widths[0], *widths], widths, strict=False)
    blocks = [Residual(first, width) for inputs, width in pairs for first in (inputs, width)]
    return [*blocks, *classifier(widths[-1], classes)]


def resnet18() -> nn.Module:
    stem = [normed_conv(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)]
    return nn.Sequential(*stem, *residual_stages([64, 128, 256, 512], 1000))


def small_resnet() -> nn.Module:
    return Supervised(F.cross_entropy, normed_conv(3, 16, 3), nn.ReLU(True), *residual_stages([16, 32, 64], 10))


class InvertedResidual(nn.Module):
    def __init__(self, inputs: int, expansion: int, width: int, stride: int) -> None:
        super().__init__()
        wide, self.adds = inputs * expansion, inputs == width
        widening = [] if expansion == 1 else [normed_conv(inputs, wide, 1), nn.ReLU6(True)]
        depthwise = [normed_conv(wide, wide, 3, stride, wide), nn.ReLU6(True)]
        self.body = nn.Sequential(*widening, *depthwise, normed_conv(wide, width, 1))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.body(x) if self.adds else self.body(x)


def mobilenet() -> nn.Module:
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)]
    layers, inputs = [normed_conv(3, 32, 3, 2), nn.ReLU6(True)], 32
    for expansion, width, blocks, stride in stages:
        for block in range(blocks):
            layers.append(InvertedResidual(inputs, expansion, width, 1 if block else stride))
            inputs = width
    return nn.Sequential(*layers, normed_conv(inputs, 1280, 1), nn.ReLU6(True), *classifier(1280, 1000))


class TransformerLayer(nn.Module):
    def __init__(self, width: int, heads: int, is_causal: bool) -> None:
        super().__init__()
        self.heads, self.is_causal = heads, is_causal
        self.before = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.after = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.before(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.after(F.scaled_dot_product_attention(q, k, v, is_causal=self.is_causal).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class Transformer(nn.Module):
    def __init__(self, length: int, width: int, heads: int, layers: int, is_causal: bool) -> None:
        super().__init__()
        vocabulary = 512
        self.tokens, self.places = nn.Embedding(vocabulary, width), nn.Embedding(length, width)
        blocks = [TransformerLayer(width, heads, is_causal) for _ in range(layers)]
        self.layers = nn.Sequential(*blocks, nn.LayerNorm(width), nn.Linear(width, vocabulary))

    def forward(self, tokens: Tensor) -> Tensor:
        return self.layers(self.tokens(tokens) + self.places.weight).flatten(0, 1)


def gpt(length: int) -> nn.Module:
    return Supervised(lambda x, targets: F.cross_entropy(x, targets.flatten()), Transformer(length, 128, 4, 4, True))


class Attention(nn.Module):
    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        self.offsets = nn.ParameterList(torch.empty(shape) for _ in range(3))

    def forward(self, *inputs: Tensor) -> Tensor:
        q, k, v = (x + offset for x, offset in zip(inputs, self.offsets, strict=True))
        return F.mse_loss(F.scaled_dot_product_attention(q, k, v, is_causal=True), inputs[0])


class Lstm(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.lstm, self.head = nn.LSTM(inputs, 256), nn.Linear(256, outputs)

    def forward(self, x: Tensor, target: Tensor) -> Tensor:
        return F.mse_loss(self.head(self.lstm(x)[0]), target)


class Deformable(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        pairs = [(nn.Conv2d(channels, 18, 3, padding=1), nn.Conv2d(9 * channels, channels, 1)) for _ in range(2)]
        self.layers = nn.ModuleList(layer for pair in pairs for layer in pair)

    def forward(self, image: Tensor, taps: Tensor) -> Tensor:
        x, (batch, _, height, width) = image, image.shape
        for offsets, mix in zip(self.layers[::2], self.layers[1::2], strict=True):
            grid = (taps + 0.05 * offsets(x).unflatten(1, (9, 2)).permute(0, 1, 3, 4, 2)).flatten(1, 2)
            x = F.relu(mix(F.grid_sample(x, grid, align_corners=False).reshape(batch, -1, height, width)))
        return F.mse_loss(x, image)


def mlp(inputs: int, outputs: int, activation: nn.Module) -> nn.Module:
    hidden = [layer for n in (inputs, 64, 64, 64) for layer in (nn.Linear(n, 64), activation)]
    return nn.Sequential(*hidden, nn.Linear(64, outputs))


class Nerf(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.field = mlp(39, 4, nn.ReLU(True))

    def forward(self, points: Tensor, colours: Tensor) -> Tensor:
        waves = [wave(points * 2**octave) for octave in range(6) for wave in (torch.sin, torch.cos)]
        x = self.field(torch.cat([points, *waves], 2))
        thickness = F.softplus(x[..., 3]) * 0.1
        share = (thickness - thickness.cumsum(1)).exp() * (1 - (-thickness).exp())
        return F.mse_loss((share[..., None] * x[..., :3].sigmoid()).sum(1), colours)


class Pinn(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.field = mlp(2, 1, nn.Tanh())

    def forward(self, points: Tensor) -> Tensor:
        points = points.detach().requires_grad_()
        u = self.field(points)[:, 0]
        (slopes,) = torch.autograd.grad(u.sum(), points, create_graph=True)
        (curvatures,) = torch.autograd.grad(slopes[:, 0].sum(), points, create_graph=True)
        return (slopes[:, 1] + u * slopes[:, 0] - 0.01 * curvatures[:, 0]).square().mean()


class ImageLoss(nn.Module):
    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        self.picture, self.local = nn.Parameter(torch.empty(shape)), nn.AvgPool2d(3, 1)

    def forward(self, b: Tensor) -> Tensor:
        a, local = (100 * self.picture).sigmoid(), self.local
        mean_a, mean_b = local(a), local(b)
        spread = local(a * a) - mean_a * mean_a + local(b * b) - mean_b * mean_b
        similarity = (2 * mean_a * mean_b + 1e-4) * (2 * (local(a * b) - mean_a * mean_b) + 9e-4)
        similarity = similarity / ((mean_a * mean_a + mean_b * mean_b + 1e-4) * (spread + 9e-4))
        loss = (a**2.2 - b**2.2).abs().mean() + ((1 - similarity) / 2).clamp(0, 1).mean()
        for axis in (2, 3):
            loss = loss + (a.diff(dim=axis).abs() * (-b.diff(dim=axis).abs().mean(1, True)).exp()).mean()
        return loss


# Each takes the shapes of the workload's inputs.
MODELS: dict[str, Callable[[list[torch.Size]], nn.Module]] = {
    "unet": lambda _: unet(),
    "unet_3d": lambda _: unet_3d(),
    "resnet18": lambda _: resnet18(),
    "small_resnet": lambda _: small_resnet(),
    "mobilenet": lambda _: mobilenet(),
    "gpt": lambda shapes: gpt(shapes[0][1]),
    "lstm": lambda shapes: Lstm(shapes[0][2], shapes[1][2]),
    "deformable": lambda shapes: Deformable(shapes[0][1]),
    "nerf": lambda _: Nerf(),
    "pinn": lambda _: Pinn(),
    "image_loss": lambda shapes: ImageLoss(shapes[0]),
    "encoder": lambda shapes: Transformer(shapes[0][1], 384, 12, 6, False),
    "attention": lambda shapes: Attention(shapes[0]),
}
