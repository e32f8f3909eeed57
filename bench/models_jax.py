"""The twins of the networks in models.cpp, in JAX. Images have their channels last, which XLA prefers."""

import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax, nn


class Parts:
    """Hands out weights in the order of their use, in PyTorch's shapes. It makes those that it was not given."""

    def __init__(self, weights: list[Array], is_trained: bool) -> None:
        self.weights, self.is_trained, self.used = weights, is_trained, 0

    def __call__(self, *shape: int, offset: float = 0) -> Array:
        if self.used == len(self.weights):
            scale = 0.05 if len(shape) == 1 else math.prod(shape[1:]) ** -0.5
            noise = np.sin(np.arange(math.prod(shape), dtype=np.float64) ** 2 + 1)
            self.weights.append((offset + scale * noise).astype(np.float32).reshape(shape))
        self.used += 1
        return jnp.asarray(self.weights[self.used - 1])

    def linear(self, x: Array, out: int) -> Array:
        return x @ self(out, x.shape[-1]).T + self(out)

    def conv(self, x: Array, out: int, window: int, stride: int = 1, groups: int = 1) -> Array:
        axes = "DHW"[5 - x.ndim :]
        weight, padding = self(out, x.shape[-1] // groups, *[window] * len(axes)), [(window // 2,) * 2] * len(axes)
        layouts = (f"N{axes}C", f"OI{axes}", f"N{axes}C")
        return lax.conv_general_dilated(x, weight, [stride] * len(axes), padding, None, None, layouts, groups)

    def conv_with_bias(self, x: Array, out: int, window: int) -> Array:
        return self.conv(x, out, window) + self(out)

    def normed_conv(self, x: Array, out: int, window: int, stride: int = 1, groups: int = 1) -> Array:
        y = self.conv(x, out, window, stride, groups)
        mean, variance = (y.mean((0, 1, 2)), y.var((0, 1, 2))) if self.is_trained else (self(out), self(out, offset=1))
        return (y - mean) * (lax.rsqrt(variance + 1e-5) * self(out, offset=1)) + self(out)

    def layer_norm(self, x: Array) -> Array:
        return nn.standardize(x, epsilon=1e-5) * self(x.shape[-1], offset=1) + self(x.shape[-1])


def channels_last(x: Array) -> Array:
    return jnp.moveaxis(x, 1, -1)


def mse(a: Array, b: Array) -> Array:
    return jnp.square(a - b).mean()


def cross_entropy(logits: Array, labels: Array) -> Array:
    return -jnp.take_along_axis(nn.log_softmax(logits), labels[..., None], -1).mean()


def max_pool(x: Array, window: int, padding: int = 0) -> Array:
    rank = x.ndim - 2
    paddings = [(0, 0), *[(padding, padding)] * rank, (0, 0)]
    return lax.reduce_window(x, -np.inf, lax.max, (1, *[window] * rank, 1), (1, *[2] * rank, 1), paddings)


def u_shape(x: Array, widths: Sequence[int], mode: str, block: Callable[[Array, int], Array]) -> Array:
    skips: list[Array] = []
    for width in widths:
        skips.append(block(block(max_pool(skips[-1], 2) if skips else x, width), width))
    x = skips.pop()
    for width in reversed(widths[:-1]):
        skip = skips.pop()
        doubled = jax.image.resize(x, (*skip.shape[:-1], x.shape[-1]), mode)
        x = block(block(jnp.concatenate([doubled, skip], -1), width), width)
    return x


def unet(w: Parts, image: Array, labels: Array) -> Array:
    x = u_shape(channels_last(image), [16, 32, 64, 128], "linear", lambda x, n: nn.relu(w.normed_conv(x, n, 3)))
    return cross_entropy(w.conv_with_bias(x, 4, 1), labels)


def unet_3d(w: Parts, image: Array, target: Array) -> Array:
    def block(x: Array, width: int) -> Array:
        return nn.leaky_relu(w.conv_with_bias(x, width, 3), 0.2)

    x = u_shape(channels_last(image), [8, 16, 32], "nearest", block)
    return mse(w.conv_with_bias(x, 3, 1), channels_last(target))


def residual_stages(w: Parts, x: Array, widths: Sequence[int], classes: int) -> Array:
    for width in (width for width in widths for _ in range(2)):
        stride = 1 if x.shape[-1] == width else 2
        outer = w.normed_conv(nn.relu(w.normed_conv(x, width, 3, stride)), width, 3)
        x = nn.relu(outer + (x if stride == 1 else w.normed_conv(x, width, 1, stride)))
    return w.linear(x.mean((1, 2)), classes)


def resnet18(w: Parts, image: Array) -> Array:
    stem = max_pool(nn.relu(w.normed_conv(channels_last(image), 64, 7, 2)), 3, 1)
    return residual_stages(w, stem, [64, 128, 256, 512], 1000)


def small_resnet(w: Parts, image: Array, labels: Array) -> Array:
    stem = nn.relu(w.normed_conv(channels_last(image), 16, 3))
    return cross_entropy(residual_stages(w, stem, [16, 32, 64], 10), labels)


def mobilenet(w: Parts, image: Array) -> Array:
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)]
    x = nn.relu6(w.normed_conv(channels_last(image), 32, 3, 2))
    for expansion, width, blocks, stride in stages:
        for block in range(blocks):
            wide = x.shape[-1] * expansion
            y = x if expansion == 1 else nn.relu6(w.normed_conv(x, wide, 1))
            y = w.normed_conv(nn.relu6(w.normed_conv(y, wide, 3, 1 if block else stride, wide)), width, 1)
            x = x + y if block else y
    return w.linear(nn.relu6(w.normed_conv(x, 1280, 1)).mean((1, 2)), 1000)


def transformer(w: Parts, tokens: Array, width: int, heads: int, layers: int, is_causal: bool) -> Array:
    vocabulary = 512
    x = w(vocabulary, width)[tokens] + w(tokens.shape[1], width)
    for _ in range(layers):
        q, k, v = jnp.unstack(w.linear(w.layer_norm(x), 3 * width).reshape(*tokens.shape, 3, heads, -1), axis=2)
        x += w.linear(nn.dot_product_attention(q, k, v, is_causal=is_causal).reshape(x.shape), width)
        x += w.linear(nn.gelu(w.linear(w.layer_norm(x), 4 * width), approximate=False), width)
    return w.linear(w.layer_norm(x), vocabulary)


def attention(w: Parts, *inputs: Array) -> Array:
    q, k, v = ((x + w(*x.shape)).swapaxes(1, 2) for x in inputs)
    return mse(nn.dot_product_attention(q, k, v, is_causal=True).swapaxes(1, 2), inputs[0])


def lstm(w: Parts, x: Array, target: Array, width: int = 256) -> Array:
    from_input, from_state, bias = w(4 * width, x.shape[2]), w(4 * width, width), w(4 * width) + w(4 * width)

    def turn(carry: tuple[Array, Array], given: Array) -> tuple[tuple[Array, Array], Array]:
        let_in, kept, fresh, let_out = jnp.split(given + carry[0] @ from_state.T, 4, 1)
        cell = nn.sigmoid(kept) * carry[1] + nn.sigmoid(let_in) * jnp.tanh(fresh)
        state = nn.sigmoid(let_out) * jnp.tanh(cell)
        return (state, cell), state

    _, states = lax.scan(turn, (jnp.zeros((x.shape[1], width)),) * 2, x @ from_input.T + bias)
    return mse(w.linear(states, target.shape[2]), target)


def bilinear(image: Array, grid: Array) -> Array:
    size = np.array(image.shape[1::-1])
    pixels = ((grid + 1) * size - 1) / 2
    total = 0
    for corner in np.ndindex(2, 2):
        tap = jnp.floor(pixels) + np.array(corner)
        share = jnp.where((tap >= 0) & (tap < size), 1 - jnp.abs(pixels - tap), 0)
        x, y = jnp.unstack(jnp.clip(tap, 0, size - 1).astype(int), axis=-1)
        total += image[y, x] * share[..., :1] * share[..., 1:]
    return total


def deformable(w: Parts, image: Array, taps: Array) -> Array:
    x = channels_last(image)
    for _ in range(2):
        grid = jnp.moveaxis(taps, 0, 2) + 0.05 * w.conv_with_bias(x, 18, 3).reshape(*x.shape[:3], 9, 2)
        patches = jax.vmap(bilinear)(x, grid).swapaxes(-1, -2).reshape(*x.shape[:3], -1)
        x = nn.relu(w.conv_with_bias(patches, x.shape[-1], 1))
    return mse(x, channels_last(image))


def nerf(w: Parts, points: Array, colours: Array) -> Array:
    x = jnp.concatenate([points, *(wave(points * 2**octave) for octave in range(6) for wave in (jnp.sin, jnp.cos))], 2)
    for _ in range(4):
        x = nn.relu(w.linear(x, 64))
    x = w.linear(x, 4)
    thickness = nn.softplus(x[..., 3]) * 0.1
    share = jnp.exp(thickness - thickness.cumsum(1)) * (1 - jnp.exp(-thickness))
    return mse((share[..., None] * nn.sigmoid(x[..., :3])).sum(1), colours)


def pinn(w: Parts, points: Array) -> Array:
    layers = [(w(out, n), w(out)) for n, out in ((2, 64), (64, 64), (64, 64), (64, 64), (64, 1))]

    def field(x: Array) -> Array:
        for weight, bias in layers[:-1]:
            x = jnp.tanh(x @ weight.T + bias)
        return (x @ layers[-1][0].T + layers[-1][1])[:, 0]

    slopes_at = jax.grad(lambda x: field(x).sum())
    slopes, curvatures = slopes_at(points), jax.grad(lambda x: slopes_at(x)[:, 0].sum())(points)
    return jnp.square(slopes[:, 1] + field(points) * slopes[:, 0] - 0.01 * curvatures[:, 0]).mean()


def image_loss(w: Parts, b: Array) -> Array:
    def local(x: Array) -> Array:
        return lax.reduce_window(x, 0.0, lax.add, (1, 1, 3, 3), (1, 1, 1, 1), "VALID") / 9

    a = nn.sigmoid(100 * w(*b.shape))
    mean_a, mean_b = local(a), local(b)
    spread = local(a * a) - mean_a * mean_a + local(b * b) - mean_b * mean_b
    similarity = (2 * mean_a * mean_b + 1e-4) * (2 * (local(a * b) - mean_a * mean_b) + 9e-4)
    similarity /= (mean_a * mean_a + mean_b * mean_b + 1e-4) * (spread + 9e-4)
    loss = jnp.abs(a**2.2 - b**2.2).mean() + jnp.clip((1 - similarity) / 2, 0, 1).mean()
    for axis in (2, 3):
        edges = jnp.abs(jnp.diff(b, axis=axis)).mean(1, keepdims=True)
        loss += (jnp.abs(jnp.diff(a, axis=axis)) * jnp.exp(-edges)).mean()
    return loss


MODELS: dict[str, Callable[..., Array]] = {
    "unet": unet,
    "unet_3d": unet_3d,
    "resnet18": resnet18,
    "small_resnet": small_resnet,
    "mobilenet": mobilenet,
    "gpt": lambda w, tokens, targets: cross_entropy(transformer(w, tokens, 128, 4, 4, True), targets),
    "lstm": lstm,
    "deformable": deformable,
    "nerf": nerf,
    "pinn": pinn,
    "image_loss": image_loss,
    "encoder": lambda w, tokens: transformer(w, tokens, 384, 12, 6, False),
    "attention": attention,
}
