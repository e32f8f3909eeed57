"""Times JAX on the models, each compiled as a whole with its gradients and Adam's update."""

import os
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from models_jax import MODELS, Parts
from timing import Pass, Workload, run_side, side_parser

Arrays = list[Array]


def adam(weights: Arrays, means: Arrays, squares: Arrays, gradients: Arrays, steps: Array) -> tuple[Arrays, ...]:
    means = [0.9 * m + 0.1 * g for m, g in zip(means, gradients, strict=True)]
    squares = [0.999 * s + 0.001 * g * g for s, g in zip(squares, gradients, strict=True)]
    rate, spread = 1e-3 / (1 - 0.9**steps), 1 / (1 - 0.999**steps)
    weights = [w - rate * m / (jnp.sqrt(s * spread) + 1e-8) for w, m, s in zip(weights, means, squares, strict=True)]
    return weights, means, squares


def to_numpy(arrays: Sequence[Array]) -> list[np.ndarray]:
    return [np.asarray(x) for x in arrays]


def passes_of(workload: Workload, arrays: list[np.ndarray]) -> list[Pass]:
    model, is_trained = MODELS[workload.options["network"]], "inference" not in workload.options
    inputs, first = [jnp.asarray(x) for x in arrays], Parts([], is_trained)
    jax.eval_shape(lambda *given: model(first, *given), *inputs)
    weights = [jnp.asarray(w) for w in first.weights]

    def run(weights: Arrays, inputs: Arrays) -> Array:
        return model(Parts(weights, is_trained), *inputs)

    if not is_trained:
        forward = jax.jit(run)
        return [
            Pass(
                "forward",
                lambda: forward(weights, inputs).block_until_ready(),
                lambda: to_numpy([forward(weights, inputs)]),
            )
        ]

    def update(state: tuple, inputs: Arrays) -> tuple:
        weights, means, squares, steps = state
        return *adam(weights, means, squares, jax.grad(run)(weights, inputs), steps + 1), steps + 1

    compiled = jax.jit(update, donate_argnums=0)
    state = (weights, [jnp.zeros_like(w) for w in weights], [jnp.zeros_like(w) for w in weights], jnp.zeros(()))

    def step() -> None:
        nonlocal state
        state = jax.block_until_ready(compiled(state, inputs))

    def results() -> list[np.ndarray]:
        loss, gradients = jax.jit(jax.value_and_grad(run))(state[0], inputs)
        return to_numpy([loss, *gradients])

    return [Pass("step", step, results)]


if __name__ == "__main__":
    args = side_parser(__doc__).parse_intermixed_args()
    # JAX has no setting for its threads: it takes one for each core that the process may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    run_side(args, passes_of)
