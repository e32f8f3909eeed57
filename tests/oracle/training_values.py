"""Usage: python training_values.py. Writes what PyTorch's layers and optimisers give to training.safetensors.

A layer NAME has NAME.state.KEY, the input NAME.in, and from one call in training mode NAME.out, NAME.cot,
NAME.grad.KEY, NAME.grad_in and NAME.after.KEY. NAME.eval is a further call in evaluation mode.
An optimiser has its parameters after each step as path.NAME.
"""

from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn, optim
from torch.optim import lr_scheduler

torch.manual_seed(0)
torch.set_default_dtype(torch.float64)
arrays = {}


def keep(prefix, named):
    arrays.update({f"{prefix}.{key}": value.detach().clone().contiguous() for key, value in named.items()})


def flat(parts):
    return torch.cat([flat(part) if isinstance(part, tuple) else part.flatten() for part in parts])


def layer(name, module, shape, run=lambda module, x: module(x)):
    for parameter in module.parameters():
        nn.init.uniform_(parameter, -1, 1)
    keep(f"{name}.state", module.state_dict())
    x = (1 + torch.randn(shape)).requires_grad_()
    out = run(module, x)
    cotangent = torch.randn_like(out)
    (out * cotangent).sum().add(0 * x.sum()).backward()
    keep(name, {"in": x, "out": out, "cot": cotangent, "grad_in": x.grad, "eval": run(module.eval(), x)})
    keep(f"{name}.grad", {key: parameter.grad for key, parameter in module.named_parameters()})
    keep(f"{name}.after", module.state_dict())


def layers():
    layer("linear", nn.Linear(3, 2, bias=False), (4, 3))
    layer("conv", nn.Conv2d(2, 3, 2, bias=False), (1, 2, 3, 3))
    layer("conv_transpose", nn.ConvTranspose2d(4, 2, 3, stride=2, groups=2), (2, 4, 2, 3))
    layer("embedding", nn.Embedding(4, 3, padding_idx=1), (3, 5), lambda module, x: module(x.clamp(0, 3).long()))
    layer("layer_norm", nn.LayerNorm(5, eps=1e-2, bias=False), (2, 5))
    layer("group_norm", nn.GroupNorm(2, 4), (2, 4, 3, 2))
    layer("instance_norm", nn.InstanceNorm2d(2), (2, 2, 3, 2))
    layer("instance_norm_affine", nn.InstanceNorm1d(2, affine=True), (2, 2, 5))
    layer("rms_norm", nn.RMSNorm(5), (2, 3, 5))
    layer("batch_norm_0d", nn.BatchNorm1d(3), (5, 3))
    layer("batch_norm_1d", nn.BatchNorm1d(3, affine=False), (2, 3, 4))
    layer("batch_norm_2d", nn.BatchNorm2d(2, eps=1e-3, momentum=0.3), (2, 2, 3, 3))
    layer("batch_norm_3d", nn.BatchNorm3d(2), (1, 2, 2, 3, 2))
    layer("batch_norm_twice", nn.BatchNorm1d(3), (5, 3), lambda module, x: module(x) * module(x * x))
    layer("sequential", nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Sequential(nn.Linear(4, 2))), (2, 3))
    layer("attention", nn.MultiheadAttention(6, 2), (4, 2, 6), lambda module, x: module(x, x, x)[0])
    future = torch.ones(4, 4).triu(1).bool()
    layer(
        "attention_causal",
        nn.MultiheadAttention(6, 3, bias=False),
        (4, 6),
        lambda m, x: m(x, x, x, attn_mask=future)[0],
    )
    padding = torch.tensor([[False, False, True], [False, True, False]])
    layer(
        "attention_cross",
        nn.MultiheadAttention(6, 2, batch_first=True),
        (2, 4, 6),
        lambda m, x: m(x, x[:, 1:], x[:, :3].sin(), key_padding_mask=padding, attn_mask=future[:, :3])[0],
    )
    for name, kind in (("lstm", nn.LSTM), ("gru", nn.GRU)):
        layer(name, kind(3, 2), (4, 2, 3), lambda module, x: flat(module(x)))
        deep = kind(3, 2, num_layers=2, bias=False, batch_first=True, bidirectional=True)
        layer(f"{name}_deep", deep, (2, 3, 3), lambda module, x: flat(module(x)))
    layer("lstm_state", nn.LSTM(3, 3), (4, 3), lambda module, x: flat(module(x, (x[:1], x[1:2]))))
    layer("gru_state", nn.GRU(3, 3), (4, 2, 3), lambda module, x: flat(module(x, x[:1])))


def bowl(a, b):
    return ((a[1:] - a[:-1] ** 2).square().sum() + (1 - a).square().sum() * (1 + b.square().sum())) + b.sin().sum()


def path(name, make, schedule=None, thaws_at=0, averages=False):
    a, b = torch.tensor([-0.5, 0.3, 0.8], requires_grad=True), torch.tensor([0.4, -0.2], requires_grad=True)
    optimizer = make(a, b)
    scheduler = schedule and schedule(optimizer)
    model = nn.ParameterList([a, b])
    average = optim.swa_utils.AveragedModel(model, multi_avg_fn=optim.swa_utils.get_ema_multi_avg_fn(0.8))

    def loss():
        optimizer.zero_grad()
        value = bowl(a, b)
        value.backward()
        return value

    points = []
    for step in range(8):
        b.requires_grad_(step >= thaws_at)
        optimizer.step(loss)
        if scheduler:
            scheduler.step()
        average.update_parameters(model)
        points.append(torch.cat(list(average.parameters()) if averages else [a, b]).detach())
    arrays[f"path.{name}"] = torch.stack(points)


def optimizers():
    def sgd(*p):
        return optim.SGD(p, 0.05)

    def groups(a, b):
        return optim.AdamW([{"params": [a]}, {"params": [b], "lr": 0.2, "weight_decay": 0}], 0.05, weight_decay=0.3)

    path("nesterov", lambda *p: optim.SGD(p, 0.02, momentum=0.9, weight_decay=0.1, nesterov=True))
    path("rmsprop", lambda *p: optim.RMSprop(p))
    path("rmsprop_all", lambda *p: optim.RMSprop(p, 0.02, 0.9, 1e-3, weight_decay=0.1, momentum=0.5, centered=True))
    path("groups", groups, lambda o: lr_scheduler.StepLR(o, 3, 0.5))
    path("thawed", lambda *p: optim.AdamW(p, 0.05, weight_decay=0.3), thaws_at=3)
    path("cosine", sgd, lambda o: lr_scheduler.CosineAnnealingLR(o, 8, 0.005))
    path(
        "warmup",
        sgd,
        lambda o: lr_scheduler.SequentialLR(
            o, [lr_scheduler.LinearLR(o, 1 / 3, 1, 2), lr_scheduler.CosineAnnealingLR(o, 5)], [3]
        ),
    )
    path("average", sgd, averages=True)
    path("lbfgs", lambda *p: optim.LBFGS(p, 0.5, max_iter=4, history_size=3))
    path("lbfgs_search", lambda *p: optim.LBFGS(p, line_search_fn="strong_wolfe"))


layers()
optimizers()
save_file(arrays, Path(__file__).with_name("training.safetensors"))
