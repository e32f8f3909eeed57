"""Times PyTorch: eager, with the channels last, or through torch.compile."""

import argparse
import itertools
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from formulas import FORMULAS
from loops import Recurrent, Springs
from models import MODELS
from plain_ops import OPS, noise
from timing import Pass, Workload, run_side, side_parser
from torch import Tensor, nn

Function = Callable[..., Tensor]
Model = tuple[Callable[[], Tensor], list[Tensor]]


def flow_sampler(flow: Tensor, padding: str) -> Function:
    size, device = flow.shape[2:], flow.device
    axes = [torch.linspace(-1, 1, n, device=device) for n in size]
    identity = torch.stack(torch.meshgrid(*axes, indexing="ij")[::-1], -1)
    scale = 2 / (torch.tensor(size[::-1], device=device) - 1)
    return lambda x, u: F.grid_sample(x, torch.addcmul(identity, u.movedim(1, -1), scale), "bilinear", padding, True)


def linear_mode(x: Tensor) -> str:
    return "bilinear" if x.dim() == 4 else "trilinear"


def operation(workload: Workload, inputs: list[Tensor]) -> Function:
    op, o = workload.op, workload.options
    if op == "formula":
        return FORMULAS[workload.name]
    if op == "extract_patches":
        return lambda x: F.unfold(x, o["window"], 1, o.get("padding", 0), o.get("stride", 1))
    if op == "resize":

        def resize(x: Tensor) -> Tensor:
            corners = o.get("align") == "corners"
            return F.interpolate(x, o["size"], None, linear_mode(x), corners, antialias="antialias" in o)

        return (lambda x: resize(x.movedim(-1, 1)).movedim(1, -1)) if "layout" in o else resize
    padding, corners, mode = o.get("padding", "zeros"), "align_corners" in o, "bi" + o.get("mode", "linear")
    if op == "flow_sample":
        return flow_sampler(inputs[1], padding)
    if op == "affine_sample":
        return lambda x, t: F.grid_sample(x, F.affine_grid(t, [len(t), 1, *o["size"]], corners), mode, padding, corners)
    return lambda x, g: F.grid_sample(x, g, mode, padding, corners)


def share_weight(p: Tensor, offset: float = 0) -> None:
    """Noise from a formula that steps.cpp shares, so that both sides start from the same weights."""
    scale = 0.05 if p.dim() == 1 else p[0].numel() ** -0.5
    p.detach().copy_(offset + scale * (torch.arange(p.numel()).double().square() + 1).sin().view_as(p))


def with_shared_weights(device: torch.device, *modules: nn.Module) -> list[Tensor]:
    whole = nn.ModuleList(modules).to(device)
    for layer in whole.modules():
        is_norm = isinstance(layer, nn.BatchNorm2d | nn.LayerNorm)
        for name, p in [*layer.named_parameters(recurse=False), *layer.named_buffers(recurse=False)]:
            if p.is_floating_point():
                share_weight(p, 1 if is_norm and name in ("weight", "running_var") else 0)
    return list(whole.parameters())


def stn(images: Tensor, labels: Tensor) -> Model:
    def network(channels: tuple[int, int], window: int, features: list[int]) -> nn.Module:
        first = [nn.Conv2d(1, channels[0], window), nn.MaxPool2d(2), nn.ReLU()]
        second = [nn.Conv2d(*channels, 5), nn.MaxPool2d(2), nn.ReLU(), nn.Flatten()]
        return nn.Sequential(*first, *second, nn.Linear(*features[:2]), nn.ReLU(), nn.Linear(*features[1:]))

    locate, classify = network((8, 10), 7, [90, 32, 6]), network((10, 20), 5, [320, 50, 10])
    identity = torch.eye(2, 3, device=images.device)

    def loss() -> Tensor:
        grid = F.affine_grid(locate(images).view(-1, 2, 3) + identity, list(images.shape), False)
        return F.cross_entropy(classify(F.grid_sample(images, grid, align_corners=False)), labels)

    return loss, with_shared_weights(images.device, locate, classify)


def register(fixed: Tensor, moving: Tensor, velocity: Tensor) -> Model:
    rank = fixed.dim() - 2
    compose, warp = flow_sampler(velocity, "border"), flow_sampler(fixed, "zeros")
    velocity.requires_grad_()
    axes = [[int(i == j) for j in range(rank)] for i in range(rank)]

    def box(x: Tensor) -> Tensor:  # Separable: about ten times faster than the usual convolution with ones.
        for axis in axes:
            x = (F.avg_pool2d if rank == 2 else F.avg_pool3d)(x, [1 + 8 * a for a in axis], 1, [4 * a for a in axis])
        return x

    def loss() -> Tensor:
        u = velocity / 128
        for _ in range(7):
            u = u + compose(u, u)
        a, b = fixed, warp(moving, 2 * F.interpolate(u, fixed.shape[2:], mode=linear_mode(u)))
        mean_a, mean_b = box(a), box(b)
        variances = (box(a * a) - mean_a * mean_a).clamp(min=1e-5) * (box(b * b) - mean_b * mean_b).clamp(min=1e-5)
        ncc = (box(a * b) - mean_a * mean_b) ** 2 / variances
        return sum(velocity.diff(dim=2 + axis).square().mean() for axis in range(rank)) - ncc.mean()

    return loss, [velocity]


def tiny(x: Tensor, y: Tensor) -> Model:
    net = nn.Sequential(nn.Linear(16, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1))
    return lambda: F.mse_loss(net(x), y), with_shared_weights(x.device, net)


def peak_tensor_bytes(step: Callable[[], object], adam: torch.optim.Optimizer | None = None) -> int:
    """The most that one step's tensors take at once, beyond the inputs, the parameters and Adam's state."""
    if adam:
        adam.zero_grad()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
        step()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    return max(itertools.accumulate(e.nbytes() for e in sorted(events, key=lambda e: e.start_ns())))


def to_numpy(tensors: Sequence[Tensor]) -> list[np.ndarray]:
    return [x.detach().cpu().numpy() for x in tensors]


def result_and_gradients(out: Tensor, wanted: list[Tensor], cotangent: Tensor | None = None) -> list[Tensor]:
    return [out, *torch.autograd.grad(out, wanted, cotangent)]


def step_pass(loss: Callable[[], Tensor], parameters: list[Tensor], compiled: bool, rate: float = 1e-3) -> Pass:
    loss, adam = torch.compile(loss) if compiled else loss, torch.optim.Adam(parameters, rate, fused=True)

    def step() -> None:
        adam.zero_grad()
        loss().backward()
        adam.step()

    peak = None if compiled or parameters[0].is_cuda else lambda: peak_tensor_bytes(step, adam)
    return Pass("step", step, lambda: to_numpy(result_and_gradients(loss(), parameters)), peak)


def model_passes(args: argparse.Namespace, workload: Workload, inputs: list[Tensor]) -> list[Pass]:
    has_images = inputs[0].dim() >= 4 and workload.options["network"] != "attention"
    # Only images have a second layout, and torch.compile cannot differentiate twice.
    if (args.channels_last and not has_images) or (args.compile and workload.name == "pinn"):
        return []
    net = MODELS[workload.options["network"]]([x.shape for x in inputs])
    parameters = with_shared_weights(inputs[0].device, net)
    if args.channels_last:
        layout = torch.channels_last if inputs[0].dim() == 4 else torch.channels_last_3d
        net, inputs = net.to(memory_format=layout), [inputs[0].contiguous(memory_format=layout), *inputs[1:]]
    if "inference" not in workload.options:
        return [step_pass(lambda: net(*inputs), parameters, args.compile)]
    net.eval()
    forward = torch.no_grad()(partial(torch.compile(net) if args.compile else net, *inputs))
    peak = None if args.compile or inputs[0].is_cuda else partial(peak_tensor_bytes, forward)
    return [Pass("forward", forward, lambda: to_numpy([forward()]), peak)]


def loop_pass(workload: Workload, inputs: list[Tensor]) -> Pass:
    """The learning rate is 0, so that the weights can be compared with weft's after any number of steps."""
    (lengths,) = workload.options.get("lengths", [1])
    if "lengths" in workload.options:
        kind = nn.GRU if workload.name.startswith("gru") else nn.LSTM
        net: nn.Module = Recurrent(kind, inputs[0].shape[2], inputs[1].shape[2], lengths)
        with_shared_weights(inputs[0].device, net)
    else:
        net = Springs(len(inputs[0])).to(inputs[0].device)
    step = step_pass(lambda: net(*inputs), list(net.parameters()), False, 0)
    return Pass("step", lambda: [step.run() for _ in range(lengths)], step.results)


def plain_pass(workload: Workload, sizes: list[Tensor]) -> Pass:
    options = workload.options
    kinds, (limit,) = options["kinds"].split(","), options["limit"]
    inputs = [noise(shape.tolist(), kinds[i], 12345 * i, limit).to(shape.device) for i, shape in enumerate(sizes)]
    run = partial(OPS[options["function"]], *inputs)
    return Pass("forward", run, lambda: to_numpy([run().float()]))


def op_passes(workload: Workload, inputs: list[Tensor], compiled: bool) -> list[Pass]:
    eager = operation(workload, inputs)
    f, ones = torch.compile(eager) if compiled else eager, torch.ones_like(eager(*inputs))
    tracked = [x.detach().requires_grad_(i in workload.options["wrt"]) for i, x in enumerate(inputs)]
    wanted = [x for x in tracked if x.requires_grad]

    def backward() -> list[Tensor]:
        return result_and_gradients(f(*tracked), wanted, ones)

    return [
        Pass("forward", lambda: f(*inputs), lambda: to_numpy([f(*inputs)])),
        Pass("backward", backward, lambda: to_numpy(backward())),
    ]


def run_and_wait(run: Callable[[], object]) -> None:
    run()
    torch.cuda.synchronize()


def passes_of(args: argparse.Namespace, workload: Workload, arrays: list[np.ndarray]) -> list[Pass]:
    inputs = [torch.from_numpy(a).to(args.device) for a in arrays]
    if args.compile:
        torch.compiler.reset()
    if workload.op == "step":
        steps: dict[str, Callable[..., Model]] = {"step_stn": stn, "step_tiny": tiny}
        loss, parameters = steps.get(workload.name, register)(*inputs)
        passes = [step_pass(loss, parameters, args.compile)]
    elif workload.op == "model":
        passes = model_passes(args, workload, inputs)
    elif workload.op == "loop":
        passes = [loop_pass(workload, inputs)]
    elif workload.op == "plain":
        passes = [plain_pass(workload, inputs)]
    else:
        passes = op_passes(workload, inputs, args.compile)
    if args.device == "cuda":
        for timed in passes:
            timed.run = partial(run_and_wait, timed.run)
    return passes


def main() -> None:
    parser = side_parser(__doc__)
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--channels-last", action="store_true", help="for the models")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    args = parser.parse_intermixed_args()
    torch.set_num_threads(args.threads)
    # On a GPU: cuDNN's fastest kernel in full f32, which is the precision of weft's.
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
    run_side(args, partial(passes_of, args))


if __name__ == "__main__":
    main()
