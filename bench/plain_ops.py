"""The twins of the ops in plain_ops.cpp."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

DTYPES = {"f32": torch.float32, "f64": torch.float64, "u8": torch.uint8, "i32": torch.int32, "i64": torch.int64}


def noise(shape: Sequence[int], kind: str, seed: int, limit: int) -> Tensor:
    mixed = (np.arange(math.prod(shape), dtype=np.uint32) + np.uint32(seed)) * np.uint32(2654435761)
    unit = torch.from_numpy(((mixed ^ mixed >> 15) * np.uint32(2246822519) >> 8) * 2.0**-24).view(*shape)
    if kind == "bool":
        return unit < 0.5
    if kind == "index":
        return (unit * limit).long()
    return (unit * 3 + 0.25 if kind[0] == "f" else unit * 100 + 1).to(DTYPES[kind])


def gradient_of(op: Callable[[Tensor], Tensor], x: Tensor, cotangent: Tensor | None = None) -> Tensor:
    x = x.detach().requires_grad_()
    return torch.autograd.grad(op(x), x, cotangent)[0]


def power_gradient(op: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    return gradient_of(lambda own: op(own).square().sum(), x)


def matrix_gradient(op: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    return power_gradient(op, x + 2 * x.shape[-1] * torch.eye(x.shape[-1], dtype=x.dtype))


def layer_norm(x: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:])


def convolved(x: Tensor, weight: Tensor, stride: int) -> Tensor:
    conv = {3: F.conv1d, 4: F.conv2d, 5: F.conv3d}[x.dim()]
    return conv(x, weight, None, stride, weight.shape[-1] // 2, 1, x.shape[1] // weight.shape[1])


SAME_NAME = "neg abs floor round square sqrt exp log sin cos tanh sigmoid relu pow remainder add multiply divide"
OPS: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(torch, name) for name in f"{SAME_NAME} sinh asinh erf maximum less sum mean max matmul".split()},
    **{name: getattr(F, name) for name in ("gelu", "softplus", "leaky_relu", "cross_entropy", "mse_loss")},
    "is_nan": torch.isnan,
    "clamp": lambda x: x.clamp(1, 2),
    "to_f32": Tensor.float,
    "to_f64": Tensor.double,
    "to_i64": Tensor.long,
    "to_u8": Tensor.byte,
    "cube": lambda x: x.pow(3),
    "reciprocal": lambda x: x.pow(-1),
    "root": lambda x: x.pow(0.5),
    "gamma": lambda x: x.pow(2.2),
    "equal": torch.eq,
    "both": lambda x, y: x & y,
    "either": lambda x, y: x | y,
    "invert": lambda x: ~x,
    "mask_fill": lambda x, y: x.masked_fill(y, 0),
    "sum_rows": lambda x: x.sum(-1),
    "max_rows": lambda x: x.amax(-1),
    "prod_rows": lambda x: x.prod(-1),
    "norm_rows": lambda x: x.norm(dim=-1),
    "var_rows": lambda x: x.var(-1),
    "logsumexp_rows": lambda x: x.logsumexp(-1),
    "argmax_rows": lambda x: x.argmax(-1),
    "sum_columns": lambda x: x.sum(0),
    "max_columns": lambda x: x.amax(0),
    "channel_mean": lambda x: x.mean((0, 2, 3)),
    "global_mean": lambda x: x.mean((2, 3)),
    "global_max": lambda x: x.amax((2, 3)),
    "global_avg_pool": lambda x: F.adaptive_avg_pool2d(x, 1),
    "global_max_pool": lambda x: F.max_pool2d(x, x.shape[2:]),
    "softmax": lambda x: x.softmax(-1),
    "softmax_channels": lambda x: x.softmax(1),
    "log_softmax": lambda x: x.log_softmax(-1),
    "layer_norm": layer_norm,
    # What weft composes by hand is compared with PyTorch's own kernel too.
    **{
        f"{name}{way}_gradient": partial(gradient_of, op)
        for name, op in (("layer_norm", layer_norm), ("softmax", partial(F.softmax, dim=-1)), ("gelu", F.gelu))
        for way in ("", "_by_hand")
    },
    "cross_entropy_gradient": lambda x, y: gradient_of(partial(F.cross_entropy, target=y), x),
    "transpose": lambda x: x.mT.contiguous(),
    "channels_last": lambda x: x.permute(0, 2, 3, 1).contiguous(),
    "flip": lambda x: x.flip(-1),
    "roll": lambda x: x.roll(3, -1),
    "every_other": lambda x: x[..., ::2].contiguous(),
    "concat_rows": lambda x, y: torch.cat([x, y]),
    "concat_columns": lambda x, y: torch.cat([x, y], -1),
    "pad": lambda x: F.pad(x, [2] * 4),
    "reflect": lambda x: F.pad(x, [2] * 4, "reflect"),
    "select_rows": lambda x, y: x.index_select(0, y),
    "select_columns": lambda x, y: x.index_select(-1, y),
    "gather": lambda x, y: x.gather(-1, y),
    "scatter_add": lambda x, y: x.scatter_add(-1, y, x),
    "matmul_transposed": lambda x, y: x @ y.mT,
    "transposed_matmul": lambda x, y: x.mT @ y,
    "solve": lambda x, y: matrix_gradient(lambda a: torch.linalg.solve(a, y), x),
    "inverse": partial(matrix_gradient, torch.linalg.inv),
    "cholesky": partial(matrix_gradient, lambda a: torch.linalg.cholesky(a + a.mT)),
    "slogdet": partial(matrix_gradient, lambda a: torch.linalg.slogdet(a)[1]),
    "qr": partial(matrix_gradient, lambda a: torch.linalg.qr(a)[1]),
    "eigh": partial(matrix_gradient, lambda a: torch.linalg.eigh(a + a.mT)[0]),
    "svd": partial(matrix_gradient, lambda a: torch.linalg.svd(a, full_matrices=False)[1]),
    "fft": partial(power_gradient, lambda z: torch.view_as_real(torch.fft.fft(torch.view_as_complex(z)))),
    "rfft": partial(power_gradient, lambda x: torch.view_as_real(torch.fft.rfft(x))),
    "conv": lambda x, y: convolved(x, y, 1),
    "strided_conv": lambda x, y: convolved(x, y, 2),
    "avg_pool": lambda x: F.avg_pool2d(x, 2),
    "max_pool": lambda x: F.max_pool2d(x, 2),
    "overlapping_max_pool": lambda x: F.max_pool2d(x, 3, 2, 1),
    "max_pool_gradient": lambda x, y: gradient_of(lambda image: F.max_pool2d(image, 2), x, y),
    "overlapping_max_pool_gradient": lambda x, y: gradient_of(lambda image: F.max_pool2d(image, 3, 2, 1), x, y),
}
