"""Usage: python op_cases.py STEM [SEED]. The ops of ordinary models, and the function transforms.

Every input is floating. Labels, masks and integer results are converted on both sides.
"""

import random
import sys

import torch
import torch.nn.functional as F
from pytorch_cases import cases, record, uniform
from torch import func


def case(op, function, *inputs, **options):
    record(op, options, list(inputs), lambda *xs: function(*xs).double(), order=2)


def with_zeros(*shape):
    """One zero in the first row, two in the second."""
    x = uniform(*shape, spread=2)
    x[0, 1] = x[1, 0] = x[1, 2] = 0
    return x


def elementwise_cases():
    for op in ("erf", "expm1", "tan", "atan", "sinh", "cosh", "asinh", "sign"):
        case(op, getattr(torch, op), with_zeros(3, 5) * 1.5)
    for op in ("log1p", "asin", "acos", "atanh"):
        case(op, getattr(torch, op), with_zeros(3, 5) * 0.45)
    for op in ("rsqrt", "acosh"):
        case(op, getattr(torch, op), 3.1 + uniform(9, spread=2))
    case("silu", F.silu, with_zeros(3, 5) * 3)
    case("elu", lambda x: F.elu(x, 0.7), uniform(15, spread=3), alpha=0.7)
    case("gelu_tanh", lambda x: F.gelu(x, approximate="tanh"), with_zeros(3, 5) * 2)
    case("atan2", torch.atan2, with_zeros(3, 5), uniform(5))
    case("number_pow", lambda x: 2.5**x, uniform(7, spread=3))


def reduction_cases():
    for axes, keep in (([1], False), ([0, 2], True), ([0, 1, 2], False)):
        x, options = uniform(3, 4, 5, spread=2), {"axes": axes, "keep_axes": keep}
        case("logsumexp", lambda x: x.logsumexp(axes, keep), 20 * x, **options)
        case("var", lambda x: x.var(axes, keepdim=keep), x, **options)
        case("norm", lambda x: torch.linalg.vector_norm(x, dim=axes, keepdim=keep), x, **options)
        case("any", lambda x: (x > 1.5).any(axes, keep), x, **options)
        case("all", lambda x: (x < 1.5).all(axes, keep), x, **options)
    case("var", lambda x: x.var(0, correction=0), uniform(4, 3), axes=[0], correction=0)
    case("prod", lambda x: x.prod(1), with_zeros(4, 5), axes=[1])
    case("prod", lambda x: x.prod(0, True).prod(2, True), uniform(2, 3, 2, spread=2), axes=[0, 2], keep_axes=True)
    case("argmin", lambda x: x.argmin(1), uniform(4, 9, spread=3).round(), axis=1)


def sequence_cases():
    for shape, axis in (((4, 7), 1), ((6, 3), 0), ((2, 13, 3), -2), ((3, 4, 1), 2), ((2, 33), -1)):
        case("cumsum", lambda x: x.cumsum(axis), uniform(*shape), axis=axis)
        case("cumprod", lambda x: x.cumprod(axis), with_zeros(*shape), axis=axis)
        ties, descending = uniform(*shape, spread=3).round(), axis < 0
        options = {"axis": axis, "descending": descending}
        case("sort", lambda x: x.sort(dim=axis, descending=descending, stable=True).values, ties, **options)
        case("argsort", lambda x: x.argsort(dim=axis, descending=descending, stable=True), ties, **options)
    for axis, largest in ((0, True), (1, False)):
        case(
            "topk",
            lambda x: torch.stack([part.double() for part in x.topk(3, axis, largest)]),
            uniform(5, 8),
            k=3,
            axis=axis,
            largest=largest,
        )


def arranging_cases():
    x = uniform(3, 7)
    case("split", lambda x: torch.cat(x.split(3, 1)[::-1], 1), x, size=3, axis=1)
    case("split", lambda x: torch.cat(x.split([2, 0, 5], 1)[::-1], 1), x, sizes=[2, 0, 5], axis=1)
    case("chunk", lambda x: torch.cat(x.chunk(5, 1)[::-1], 1), x, count=5, axis=1)
    case("roll", lambda x: x.roll([-1, 16], [0, 1]), x, shifts=[-1, 16], axes=[0, 1])
    case("roll", lambda x: x.roll(4), x, shifts=[4])
    case("repeat", lambda x: x.repeat(2, 3, 2), uniform(2, 3), counts=[2, 3, 2])
    case("repeat", lambda x: x.repeat(2, 1), uniform(2, 3), counts=[2, 1])
    for diagonal in (-1, 0, 2):
        case("tril", lambda x: x.tril(diagonal), uniform(2, 3, 4), diagonal=diagonal)
        case("triu", lambda x: x.triu(diagonal), uniform(2, 3, 4), diagonal=diagonal)
    case("one_hot", lambda x: F.one_hot(x.long(), 4), torch.randint(4, (2, 3)).float(), classes=4)
    case("meshgrid", lambda *xs: torch.stack(torch.meshgrid(*xs, indexing="ij")), uniform(2), uniform(3), uniform(4))


def einsum_cases():
    for equation, *shapes in (
        ("ij,jk->ik", (3, 4), (4, 2)),
        ("bhqd,bhkd->bhqk", (2, 2, 3, 4), (2, 2, 5, 4)),
        ("ba", (3, 4)),
        ("ii", (4, 4)),
        ("iji->ji", (3, 2, 3)),
        ("i,j", (3,), (4,)),
        ("ij,ij->", (3, 4), (3, 4)),
        ("ij,ij->j", (3, 1), (3, 4)),
        ("...ij,...jk->...ki", (2, 1, 3, 4), (3, 4, 2)),
        ("i...,Bi", (2, 3, 2), (4, 2)),
        ("...i->", (2, 3, 2)),
        ("bn,anm,bm->ba", (2, 5), (3, 5, 4), (2, 4)),
        ("ab,cd,bc,de->ae", (2, 3), (4, 2), (3, 4), (2, 3)),
        (",ij->i", (), (2, 3)),
    ):
        case(
            "einsum",
            lambda *xs: torch.einsum(equation, *xs),
            *[uniform(*s) if s else torch.tensor(0.5) for s in shapes],
            equation=equation,
        )


def shuffled_rows(*shape):
    """Well conditioned, and in need of pivoting."""
    size = shape[-1]
    return (uniform(*shape) * 0.6 + 2 * torch.eye(size))[..., torch.randperm(size), :]


def leibniz(a):
    """The determinant by cofactors: a polynomial, so PyTorch differentiates it at a singular matrix too."""
    if len(a) == 1:
        return a[0, 0]
    return sum((-1) ** j * a[0, j] * leibniz(torch.cat([a[1:, :j], a[1:, j + 1 :]], 1)) for j in range(len(a)))


def matrix_cases():
    for size in (1, 2, 3, 4, 6):
        case("det", torch.linalg.det, shuffled_rows(3, size, size))
        case("inverse", torch.linalg.inv, shuffled_rows(2, size, size))
    for a, b in (((3, 3), (3,)), ((2, 3, 3), (2, 3)), ((2, 1, 4, 4), (3, 4, 2)), ((2, 2, 2), (2,)), ((5, 5), (5, 1))):
        case("solve", torch.linalg.solve, shuffled_rows(*a), uniform(*b))
    for size, zero_columns in ((3, 1), (5, 1), (5, 2)):
        a = uniform(size, size)
        a[:, :zero_columns] = 0
        record("det", {}, [a], by_formula=leibniz, order=2)


def window_cases():
    for image, weight, options in (
        ((2, 3, 5), (3, 2, 3), {}),
        ((2, 4, 3, 4), (4, 3, 2, 2), {"stride": 2}),
        ((1, 4, 4, 3), (4, 1, 4, 3), {"stride": [2, 3], "padding": 1, "output_padding": [1, 2], "groups": 2}),
        ((2, 2, 3, 4), (2, 2, 3, 3), {"dilation": 3, "padding": [2, 4], "output_padding": 2}),
        ((1, 3, 4, 4), (3, 2, 1, 1), {}),
        ((1, 2, 2, 3, 2), (2, 2, 3, 2, 3), {"stride": 2, "padding": [1, 0, 1]}),
    ):
        transposed = getattr(F, f"conv_transpose{len(image) - 2}d")
        case("conv_transpose", lambda x, w: transposed(x, w, **options), uniform(*image), uniform(*weight), **options)
    for image, size in (
        ((2, 2, 10), [4]),
        ((1, 2, 6, 4), [3, 1]),
        ((1, 2, 7, 5), [3, 7]),
        ((1, 1, 3, 5, 4), [2, 2, 4]),
    ):
        pool = getattr(F, f"adaptive_avg_pool{len(size)}d")
        case("adaptive_avg_pool", lambda x: pool(x, size), uniform(*image), size=size)


def attention_cases():
    def attend(*xs, **options):
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            return F.scaled_dot_product_attention(*xs, **options)

    qkv = uniform(2, 2, 3, 4), uniform(2, 2, 5, 4), uniform(2, 2, 5, 3)
    mask = uniform(3, 5)
    mask[1] = -1
    case("attention", attend, *qkv)
    case("attention", lambda *xs: attend(*xs, is_causal=True), *qkv, causal=True)
    case("attention", lambda *xs: attend(*xs, scale=1.5), qkv[0], qkv[1][:, :1], qkv[2][:, :1], scale=1.5)
    case("attention", attend, *qkv, mask)
    case("attention", lambda q, k, v, m: attend(q, k, v, m > 0), *qkv, mask, boolean=True)


def loss_cases():
    case("huber_loss", lambda a, b: F.huber_loss(a, b, delta=0.7), uniform(4, 5), uniform(4, 5), delta=0.7)
    logits, targets = with_zeros(4, 3) * 10, torch.rand(4, 3)
    case("binary_cross_entropy", F.binary_cross_entropy_with_logits, logits, targets)
    weight, positive = 1 + torch.rand(4, 1), 1 + torch.rand(3)
    # PyTorch takes no gradients for the weights.
    case(
        "binary_cross_entropy",
        lambda x, t, w, p: F.binary_cross_entropy_with_logits(x, t, w.detach(), pos_weight=p.detach()),
        *(logits, targets, weight, positive),
    )
    labels = torch.randint(3, (4, 2)).float()
    labels[1, 0] = -100
    for smoothing in (0, 0.2):
        for target in (labels, torch.rand(4, 3, 2).softmax(1)):
            for weights in ([], [0.5 + torch.rand(3)]):
                case(
                    "cross_entropy",
                    lambda x, t, *w: F.cross_entropy(
                        x, t if t.dim() == 3 else t.long(), *[c.detach() for c in w], label_smoothing=smoothing
                    ),
                    *(uniform(4, 3, 2, spread=3), target, *weights),
                    label_smoothing=smoothing,
                )


def transform_cases():
    def layer(w, x):
        return torch.tanh(w @ x) * x.sum()

    def gradient(w, x):
        return func.grad(lambda w: layer(w, x).square().sum())(w)

    def flat(parts):
        return torch.cat([part.flatten() for part in parts])

    case("vmap", func.vmap(layer), uniform(4, 2, 3), uniform(4, 3))
    case("vmap_gradient", func.vmap(gradient, (None, 1)), uniform(2, 3), uniform(3, 4))
    case("jacobian", lambda *xs: flat(func.jacrev(layer, (0, 1))(*xs)), uniform(2, 3), uniform(3))
    case(
        "jacobian_tall",
        func.jacrev(lambda x: torch.sin(torch.arange(40.0).double().reshape(10, 4) / 9 * x[0]) * x[1]),
        uniform(2),
    )
    case(
        "hessian",
        lambda *xs: flat(sum(func.hessian(lambda w, x: layer(w, x).square().sum(), (0, 1))(*xs), ())),
        *(uniform(2, 3), uniform(3)),
    )


if __name__ == "__main__":
    seed = int(sys.argv[2]) if len(sys.argv) > 2 else 0
    random.seed(seed)
    torch.manual_seed(seed)
    elementwise_cases()
    reduction_cases()
    sequence_cases()
    arranging_cases()
    einsum_cases()
    matrix_cases()
    window_cases()
    attention_cases()
    loss_cases()
    transform_cases()
    cases.write(sys.argv[1])
