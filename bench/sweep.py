"""Which plain ops are timed, on which dtypes and shapes. plain_ops.cpp and plain_ops.py define them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

Shape = tuple[int, ...]


@dataclass
class Plain:
    family: str
    function: str
    kinds: list[str]  # For each input: a dtype, or "index".
    shapes: list[Shape]

    @property
    def name(self) -> str:
        return "_".join([self.function, self.kinds[0], *("x".join(map(str, shape)) for shape in self.shapes)])

    @property
    def index_limit(self) -> int:
        return self.shapes[0][0 if self.function == "select_rows" else -1]


def each(family: str, functions: str, kinds: str, *shapes: list[Shape]) -> Iterator[Plain]:
    """Every combination. A kind such as "f32,index" names each input's; a plain one serves all."""
    for function, kind, own in product(functions.split(), kinds.split(), shapes):
        yield Plain(family, function, kind.split(",") if "," in kind else [kind] * len(own), own)


def elementwise(large: Shape) -> Iterator[Plain]:
    one, two, small = [large], [large, large], (100, 100)
    functions = "sqrt exp log sin cos tanh sinh asinh erf sigmoid gelu softplus"
    yield from each("functions", functions, "f32 f64", one)
    yield from each("functions", functions, "f32", [small])
    yield from each("arithmetic", "neg abs square relu clamp", "f32 f64 i32 i64", one)
    yield from each("arithmetic", "floor round leaky_relu is_nan", "f32 f64", one)
    yield from each("arithmetic", "add multiply divide maximum less equal", "f32 f64 i32 i64", two)
    broadcasts = [[large, large[1:]], [large, (large[0], 1)], [(300000, 3), (3,)], [(large[0], 1), large[1:]]]
    yield from each("arithmetic", "add multiply", "f32", [small, small], *broadcasts)
    yield from each("arithmetic", "to_f64 to_i64", "f32 i32", one)
    yield from each("arithmetic", "to_f32", "f64 i32 i64", one)
    yield from each("pow", "cube reciprocal root gamma", "f32 f64", one)
    yield from each("pow", "pow", "f32 f64", two)
    yield from each("remainder", "remainder", "f32 f64 i32 i64", two)
    yield from each("u8 and boolean", "add multiply maximum less equal", "u8", two)
    yield from each("u8 and boolean", "both either equal", "bool", two)
    yield from each("u8 and boolean", "invert", "bool", one)
    yield from each("u8 and boolean", "to_f32 sum max flip transpose", "u8 bool", one)
    yield from each("u8 and boolean", "clamp", "u8", one)
    yield from each("u8 and boolean", "to_u8", "f32 bool", one)
    yield from each("u8 and boolean", "mask_fill", "f32,bool u8,bool", two)


def reductions(large: Shape) -> Iterator[Plain]:
    rows: list[list[Shape]] = [[(250000, 4)], [(50000, 20)], [(8000, 128)], [large], [(8, 125000)]]
    images: list[list[Shape]] = [[(32, 512, 7, 7)], [(8, 64, 56, 56)]]
    yield from each("reductions", "sum max", "f32 f64 i32 i64", [large])
    yield from each("reductions", "mean", "f32 f64", [large], [(100, 100)])
    yield from each("reductions", "sum_columns max_columns argmax_rows", "f32", *rows)
    yield from each("reductions", "channel_mean", "f32", *images)
    yield from each("reductions", "mse_loss", "f32 f64", [large, large])
    yield from each("sum or max of rows", "sum_rows max_rows", "f32 f64", *rows)
    yield from each("statistics of rows", "norm_rows var_rows logsumexp_rows", "f32 f64", rows[2], [large])
    yield from each("statistics of rows", "prod_rows", "f32 f64", rows[1])
    yield from each("global pooling", "global_mean global_max global_avg_pool global_max_pool", "f32", *images)
    yield from each("softmax and kin", "softmax log_softmax layer_norm", "f32", *rows[1:], [(64, 10)])
    yield from each("softmax and kin", "softmax layer_norm", "f64", [large])
    yield from each("softmax and kin", "softmax_channels", "f32", [(4, 21, 128, 128)])
    yield from each("softmax and kin", "cross_entropy", "f32,index", [large, large[:1]], [(50000, 10), (50000,)])


def gradients() -> Iterator[Plain]:
    shapes: list[Shape] = [(2048, 384), (8192, 64)]
    for family, way in (("layers with gradients", ""), ("the same by hand", "_by_hand")):
        functions = " ".join(f"{name}{way}_gradient" for name in ("layer_norm", "softmax", "gelu"))
        yield from each(family, functions, "f32 f64", *([shape, shape] for shape in shapes))
    labelled: list[list[Shape]] = [[shape, shape[:1]] for shape in shapes]
    yield from each("layers with gradients", "cross_entropy_gradient", "f32,index f64,index", *labelled)


def arranging(large: Shape) -> Iterator[Plain]:
    yield from each("arranging", "transpose flip roll every_other", "f32 f64", [large])
    yield from each("arranging", "channels_last pad reflect", "f32", [(8, 64, 56, 56)], [(1, 3, 600, 800)])
    yield from each("arranging", "concat_rows concat_columns", "f32", [large, large], [(200000, 3), (200000, 3)])
    yield from each("arranging", "gather scatter_add", "f32,index", [large, large])
    yield from each("arranging", "select_columns", "f32,index", [large, (500,)])
    tables = [[(20000, width), (1000000 // width,)] for width in (3, 16, 64, 768)]
    yield from each("index_select of rows", "select_rows", "f32,index", *tables)
    yield from each("index_select of rows", "select_rows", "u8,index", [(20000, 784), (1000,)])


def products() -> Iterator[Plain]:
    sides = [(64, 64, 64), (256, 256, 256), (768, 768, 768), (32, 1024, 1024), (4096, 64, 64), (64, 8192, 64)]
    for m, k, n in [*sides, (1, 1024, 1024), (1024, 1024, 1), (100000, 3, 3)]:
        yield from each("matrix products", "matmul", "f32 f64", [(m, k), (k, n)])
        yield from each("matrix products", "matmul_transposed", "f32", [(m, k), (n, k)])
        yield from each("matrix products", "transposed_matmul", "f32", [(k, m), (k, n)])
    yield from each("matrix products", "matmul", "f32", [(64, 128, 32), (64, 32, 128)], [(2000, 16, 16)] * 2)
    yield from each("dot product", "matmul", "f32 f64", [(1000000,)] * 2, [(30000,)] * 2)
    tiny: list[list[Shape]] = [[(100000, 3, 3)] * 2, [(100000, 4, 4)] * 2, [(100000, 3, 3), (100000, 3, 1)]]
    yield from each("tiny products", "matmul", "f32 f64", *tiny)


def windows() -> Iterator[Plain]:
    layers: list[list[Shape]] = [
        [(8, 64, 56, 56), (64, 64, 3, 3)],
        [(1, 256, 14, 14), (256, 256, 3, 3)],
        [(4, 16, 128, 128), (16, 16, 3, 3)],
        [(1, 3, 224, 224), (64, 3, 7, 7)],
        [(8, 256, 14, 14), (64, 256, 1, 1)],
        [(1, 1, 512, 512), (1, 1, 5, 5)],
        [(1, 8, 48, 48, 48), (8, 8, 3, 3, 3)],
        [(8, 64, 1000), (64, 64, 5)],
    ]
    yield from each("conv", "conv strided_conv", "f32", *layers)
    yield from each("conv", "conv", "f64", [(4, 16, 64, 64), (16, 16, 3, 3)])
    sizes = [(32, 112, 3), (144, 56, 3), (384, 14, 3), (960, 7, 3), (96, 28, 7)]
    depthwise: list[list[Shape]] = [[(4, planes, side, side), (planes, 1, k, k)] for planes, side, k in sizes]
    yield from each("depthwise conv", "conv strided_conv", "f32", *depthwise)
    images: list[Shape] = [(4, 32, 112, 112), (64, 32, 16, 16)]
    yield from each("pooling", "avg_pool max_pool overlapping_max_pool", "f32", *([shape] for shape in images))
    pairs = [[shape, (*shape[:2], shape[2] // 2, shape[3] // 2)] for shape in images]
    yield from each("max_pool's gradient", "max_pool_gradient overlapping_max_pool_gradient", "f32", *pairs)


def science() -> Iterator[Plain]:
    """Each is timed with its gradient."""
    matrices: list[Shape] = [(30, 30), (200, 200), (1000, 1000), (2000, 3, 3), (500, 8, 8)]
    yield from each("solve", "solve", "f32 f64", *([shape, (*shape[:-1], 4)] for shape in matrices))
    for function in ("inverse", "cholesky", "slogdet", "qr", "eigh", "svd"):
        yield from each(function, function, "f32 f64", *([shape] for shape in matrices))
    signals: list[Shape] = [(256,), (4096,), (10007,), (48000,), (1 << 20,), (256, 1024)]
    yield from each("Fourier transforms", "fft", "f32", *([(*shape, 2)] for shape in signals))
    yield from each("Fourier transforms", "rfft", "f32", *([shape] for shape in signals))


def plain_ops(large: Shape) -> list[Plain]:
    """`large` is the matrix that most ops get."""
    usual = [*elementwise(large), *reductions(large), *gradients(), *arranging(large), *products(), *windows()]
    return [*usual, *science()]
