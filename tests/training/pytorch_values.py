"""Usage: python pytorch_values.py. Writes PyTorch's results for the tests in this folder to pytorch.safetensors.

A case NAME holds inputs NAME.in0, ..., the result NAME.out, a cotangent NAME.cot, and NAME.gradI for floating inputs.
"""

from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import nn

torch.manual_seed(0)
torch.set_default_dtype(torch.float64)
arrays = {}


def case(name, function, *inputs):
    inputs = [x.clone().requires_grad_(x.is_floating_point()) for x in inputs]
    out = function(*inputs)
    cotangent = torch.randn_like(out)
    out.backward(cotangent)
    arrays.update({f"{name}.out": out, f"{name}.cot": cotangent})
    for i, x in enumerate(inputs):
        arrays[f"{name}.in{i}"] = x
        if x.grad is not None:
            arrays[f"{name}.grad{i}"] = x.grad


def separable(x, taps, mode):
    """Filters every channel along every spatial axis."""
    rank, count = x.dim() - 2, len(taps)
    y = F.pad(x.flatten(0, 1)[:, None], [(count - 1) // 2, count // 2] * rank, mode)
    for axis in range(rank):
        shape = [count if other == axis else 1 for other in range(rank)]
        y = [F.conv1d, F.conv2d, F.conv3d][rank - 1](y, taps.reshape(1, 1, *shape))
    return y.reshape(x.shape)


def box(x, window, mode="constant"):
    return separable(x, torch.ones(window) / window, mode)


def gaussian(x, sigma, mode):
    radius = int(4 * sigma + 0.5)
    return separable(x, torch.softmax(-0.5 * (torch.arange(-radius, radius + 1) / sigma) ** 2, 0), mode)


def moments(a, b, window, mode):
    mean_a, mean_b, aa, bb, ab = (box(x, window, mode) for x in (a, b, a * a, b * b, a * b))
    return mean_a, mean_b, aa - mean_a**2, bb - mean_b**2, ab - mean_a * mean_b


def local_ncc(a, b, window):
    _, _, var_a, var_b, cov = moments(a, b, window, "constant")
    return cov**2 / (var_a.clamp(min=1e-5) * var_b.clamp(min=1e-5))


def ssim(a, b, window):
    mean_a, mean_b, var_a, var_b, cov = moments(a, b, window, "reflect")
    return (2 * mean_a * mean_b + 1e-4) * (2 * cov + 9e-4) / ((mean_a**2 + mean_b**2 + 1e-4) * (var_a + var_b + 9e-4))


def smoothness(flow):
    return sum(flow.diff(dim=axis).square().mean() for axis in range(2, flow.dim()))


def integrate_velocity(velocity, squarings):
    size = velocity.shape[2:]
    pixels = torch.stack(torch.meshgrid(*[torch.arange(float(n)) for n in size], indexing="ij")[::-1], -1)
    u = velocity / 2**squarings
    for _ in range(squarings):
        grid = (pixels + u.movedim(1, -1)) * 2 / (torch.tensor(size[::-1]) - 1) - 1
        u = u + F.grid_sample(u, grid, padding_mode="border", align_corners=True)
    return u


def jacobian_determinant(flow):
    x_first = list(range(flow.dim() - 1, 1, -1))
    slopes = torch.stack(torch.gradient(flow, dim=x_first), -1).movedim(1, -2)
    return torch.linalg.det(slopes + torch.eye(flow.shape[1]))[:, None]


def functions():
    rand, randn = torch.rand, torch.randn
    case("mse_loss", F.mse_loss, randn(3, 4), randn(3, 4))
    case("l1_loss", F.l1_loss, randn(3, 4), randn(3, 4))
    case("cross_entropy", F.cross_entropy, 30 * randn(5, 4), torch.tensor([3, 0, -100, 1, 1]))
    case("cross_entropy_one", F.cross_entropy, randn(4), torch.tensor(2))
    case("cross_entropy_map", F.cross_entropy, randn(2, 3, 2, 4), torch.randint(3, (2, 2, 4)))
    case("cross_entropy_soft", F.cross_entropy, randn(5, 4), randn(5, 4).softmax(1))
    mask = torch.arange(8).reshape(2, 1, 4) % 3 == 0
    case("masked_mean", lambda x, mask: x[mask.expand_as(x)].mean(), randn(2, 3, 4), mask)
    case("layer_norm", lambda x: F.layer_norm(x, [5], eps=1e-3), randn(2, 3, 5))
    for rank, size in enumerate([[9], [6, 7], [4, 5, 4]], 1):
        image, flow = [1, 1 if rank == 3 else 2, *size], [1, rank, *size]
        flat = rand(image)
        flat[..., :3] *= 1e-3  # Below the floor on the variance.
        case(f"box_filter_{rank}d", lambda x: box(x, 5), rand(image))
        case(f"gaussian_blur_{rank}d", lambda x: gaussian(x, 0.8, "reflect"), rand(image))
        case(f"local_ncc_{rank}d", lambda a, b: local_ncc(a, b, 3), flat, rand(image))
        case(f"ssim_{rank}d", lambda a, b: ssim(a, b, 5), rand(image), rand(image))
        case(f"smoothness_{rank}d", smoothness, randn(image))
        case(f"jacobian_determinant_{rank}d", jacobian_determinant, randn(flow))
        if rank > 1:
            case(f"integrate_velocity_{rank}d", lambda v: integrate_velocity(v, 4), randn(flow))
    case("box_filter_even", lambda x: box(x, 4, "circular"), rand(1, 1, 5, 6))
    case("gaussian_blur_border", lambda x: gaussian(x, 1.3, "replicate"), rand(1, 1, 5, 6))


def optimizers():
    """Ten steps on a small regression, the learning rate halved after the fifth."""
    x, y, weight, bias = torch.randn(6, 3), torch.randn(6, 2), torch.randn(3, 2), torch.randn(2)
    arrays.update({"fit.x": x, "fit.y": y, "fit.weight": weight, "fit.bias": bias})
    for name, kind, options in [
        ("sgd", torch.optim.SGD, {}),
        ("sgd_momentum", torch.optim.SGD, {"momentum": 0.9, "weight_decay": 0.05}),
        ("adam", torch.optim.Adam, {}),
        ("adam_decay", torch.optim.AdamW, {"betas": (0.8, 0.9), "eps": 1e-3, "weight_decay": 0.2}),
        ("sgd_clipped", torch.optim.SGD, {}),
    ]:
        w, b = nn.Parameter(weight.clone()), nn.Parameter(bias.clone())
        optimizer = kind([w, b], lr=0.1, **options)
        for step in range(10):
            optimizer.param_groups[0]["lr"] = 0.1 if step < 5 else 0.05
            optimizer.zero_grad()
            F.mse_loss(torch.tanh(x @ w + b), y).backward()
            if name == "sgd_clipped":
                # clip_grad_norm_ adds 1e-6 to the norm, which weft does not.
                norm = nn.utils.get_total_norm([w.grad, b.grad])
                nn.utils.clip_grads_with_norm_([w, b], 0.1, norm - 1e-6)
            optimizer.step()
        arrays.update({f"{name}.weight": w, f"{name}.bias": b})
        for i, state in optimizer.state_dict()["state"].items():
            arrays.update({f"{name}.state.{i}.{key}": value for key, value in state.items() if key != "step"})


def spatial_transformer():
    """The network of examples/models/stn.hpp. Its weights are rounded to f16, which halves the file."""
    torch.set_default_dtype(torch.float32)

    def stack(channels, windows, features):
        layers = []
        for before, after, window in zip(channels[:-1], channels[1:], windows, strict=True):
            layers += [nn.Conv2d(before, after, window), nn.MaxPool2d(2), nn.ReLU()]
        return nn.Sequential(*layers, nn.Flatten(), nn.Linear(*features[:2]), nn.ReLU(), nn.Linear(*features[1:]))

    locate, classify = stack([1, 8, 10], [7, 5], [90, 32, 6]), stack([1, 10, 20], [5, 5], [320, 50, 10])
    network = nn.ModuleDict({"locate": locate, "classify": classify}).half().float()
    pixels, labels = torch.randint(256, (3, 1, 28, 28), dtype=torch.uint8), torch.tensor([4, 0, 9])
    images = pixels / 255
    grid = F.affine_grid(locate(images).view(-1, 2, 3) + torch.eye(2, 3), list(images.shape), False)
    logits = classify(F.grid_sample(images, grid, align_corners=False))
    F.cross_entropy(logits, labels).backward()
    arrays.update({f"stn.state.{key}": value.half() for key, value in network.state_dict().items()})
    arrays.update({"stn.pixels": pixels, "stn.labels": labels, "stn.logits": logits})
    arrays["stn.first_gradient"] = locate[0].weight.grad


functions()
optimizers()
spatial_transformer()
contiguous = {name: x.detach().clone(memory_format=torch.contiguous_format) for name, x in arrays.items()}
save_file(contiguous, Path(__file__).with_name("pytorch.safetensors"))
