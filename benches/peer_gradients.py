"""The peers' side of benches/workloads/gradients.rs, in jitted JAX and with torch.compile."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from peer_inputs import Calls, pattern, print_checksum

Arrays = list[Any]
Shapes = Sequence[Sequence[int]]


def rosenbrock(xp: Any, jax: Any, x: Arrays, data: Arrays) -> Any:
    return ((x[0][1:] - x[0][:-1] ** 2) ** 2 * 100 + (1 - x[0][:-1]) ** 2).sum()


def logistic(xp: Any, jax: Any, x: Arrays, data: Arrays) -> Any:
    scores = x[1] + data[0] @ x[0]
    return (xp.logaddexp(scores, xp.zeros_like(scores)) - scores * (data[1] + 0.5)).mean()


def perceptron(xp: Any, jax: Any, x: Arrays, data: Arrays) -> Any:
    def layer(values: Any, n: int) -> Any:
        return values @ x[n] * values.shape[1] ** -0.5 + x[n + 1]

    return ((layer(xp.tanh(layer(xp.tanh(layer(data[0], 0)), 2)), 4) - data[1]) ** 2).mean()


def gaussian_process(xp: Any, jax: Any, x: Arrays, data: Arrays) -> Any:
    (height, rate, noise), points = xp.exp(x[0]), data[0] * 20
    kernel = xp.exp(-((points[:, None] - points) ** 2) * rate) * height
    factor = xp.linalg.cholesky(kernel + xp.diag(xp.ones_like(points)) * noise)
    if jax:
        whitened = jax.scipy.linalg.solve_triangular(factor, data[1], lower=True)
    else:
        whitened = xp.linalg.solve_triangular(factor, data[1], upper=False)
    return (whitened**2).sum() * 0.5 + xp.log(factor.diagonal()).sum()


def pendulums(xp: Any, jax: Any, x: Arrays, data: Arrays) -> Any:
    def step(state: Any, _: Any) -> Any:
        speed = state[1] - xp.sin(state[0]) * (x[1] + 1) * 0.001
        return (state[0] + speed * 0.001, speed), None

    return (jax.lax.scan(step, (x[0], xp.zeros_like(x[0])), length=10_000)[0][0] ** 2).sum()


# The loss, the type, and the shapes of the variables and of the data.
ROWS: dict[str, tuple[Callable[..., Any], str, Shapes, Shapes]] = {
    "Rosenbrock": (rosenbrock, "float64", [(1 << 26,)], []),
    "logistic": (logistic, "float32", [(64,), ()], [(1 << 22, 64), (1 << 22,)]),
    "perceptron 4096x4096": (perceptron, "float32", [(4096, 4096), (4096,)] * 3, [(4096, 4096)] * 2),
    "perceptron 32x64": (perceptron, "float32", [(64, 64), (64,)] * 3, [(32, 64)] * 2),
    "Gaussian process": (gaussian_process, "float64", [(3,)], [(4096,), (4096, 1)]),
    "pendulums": (pendulums, "float32", [(1 << 16,)] * 2, []),
}


def has(name: str) -> bool:
    return name.startswith("gradient ")


def prepared(xp: Any, jax: Any, name: str) -> tuple[Callable[..., Any], Arrays, Arrays]:
    loss, kind, variables, data = ROWS[name.removeprefix("gradient ")]
    arrays = [pattern(xp, shape, seed, kind) - 0.5 for seed, shape in enumerate([*variables, *data])]
    return partial(loss, xp, jax), arrays[: len(variables)], arrays[len(variables) :]


def torch_calls(torch: Any, name: str, n: int) -> Calls:
    """It would unroll the pendulums' loop."""
    if name.endswith("pendulums"):
        return {}
    loss, variables, data = prepared(torch, None, name)
    torch.compiler.reset()
    compiled, variables = torch.compile(loss, dynamic=False), [x.requires_grad_() for x in variables]

    def run() -> Arrays:
        value = compiled(variables, data)
        return [value.detach(), *torch.autograd.grad(value, variables)]

    print_checksum(torch, name, run())
    return {"torch.compile": run}


def jax_calls(jax: Any, name: str, n: int) -> Calls:
    loss, variables, data = prepared(jax.numpy, jax, name)
    jitted = jax.jit(jax.value_and_grad(loss))
    value, gradient = jitted(variables, data)
    print_checksum(jax.numpy, name, [value, *gradient])
    return {"JAX": lambda: jax.block_until_ready(jitted(variables, data))}
