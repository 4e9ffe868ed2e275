"""The peers' side of benches/workloads/whole_programs.rs: CuPy or NumPy in a plain loop, and jitted JAX."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from peer_inputs import Calls, pattern, print_checksum

Arrays = list[Any]
Shapes = Sequence[Sequence[int]]
WIDTH, HEADS = 384, 12
INNER = slice(1, -1)


def put(x: Any, place: Any, value: Any) -> Any:
    if hasattr(x, "at"):
        return x.at[place].set(value)
    x[place] = value
    return x


def jacobi(xp: Any, state: Arrays, fixed: Arrays) -> Arrays:
    def mean(x: Any) -> Any:
        return (x[1:-1, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:] + x[2:, 1:-1] + x[:-2, 1:-1]) * 0.2

    b = put(state[1], (INNER,) * 2, mean(state[0]))
    return [put(state[0], (INNER,) * 2, mean(b)), b]


def heat(xp: Any, state: Arrays, fixed: Arrays) -> Arrays:
    def following(x: Any) -> Any:
        own = x[1:-1, 1:-1, 1:-1]
        return (
            (x[2:, 1:-1, 1:-1] - own * 2 + x[:-2, 1:-1, 1:-1]) * 0.125
            + (x[1:-1, 2:, 1:-1] - own * 2 + x[1:-1, :-2, 1:-1]) * 0.125
            + (x[1:-1, 1:-1, 2:] - own * 2 + x[1:-1, 1:-1, :-2]) * 0.125
            + own
        )

    b = put(state[1], (INNER,) * 3, following(state[0]))
    return [put(state[0], (INNER,) * 3, following(b)), b]


def maxwell(xp: Any, state: Arrays, fixed: Arrays) -> Arrays:
    (ex, ey, hz), later, earlier = state, slice(1, None), slice(-1)
    ey = put(ey, 0, 1.0)
    ey = put(ey, later, ey[1:] - (hz[1:] - hz[:-1]) * 0.5)
    ex = put(ex, (slice(None), later), ex[:, 1:] - (hz[:, 1:] - hz[:, :-1]) * 0.5)
    curl = ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1]
    return [ex, ey, put(hz, (earlier,) * 2, hz[:-1, :-1] - curl * 0.7)]


def diffusion(xp: Any, state: Arrays, fixed: Arrays) -> Arrays:
    def limited(flux: Any, slope: Any) -> Any:
        return xp.where(flux * slope > 0, 0, flux)

    (x,) = state
    laplacian = x[1:-1, 1:-1] * 4 - (x[2:, 1:-1] + x[:-2, 1:-1] + x[1:-1, 2:] + x[1:-1, :-2])
    down = limited(xp.diff(laplacian[:, 1:-1], axis=0), xp.diff(x[1:-1, 2:-2], axis=0))
    across = limited(xp.diff(laplacian[1:-1], axis=1), xp.diff(x[2:-2, 1:-1], axis=1))
    return [x[2:-2, 2:-2] - fixed[0] * (xp.diff(down, axis=0) + xp.diff(across, axis=1))]


def gray_scott(xp: Any, state: Arrays, fixed: Arrays) -> Arrays:
    def laplacian(x: Any) -> Any:
        return xp.roll(x, 1, 0) + xp.roll(x, -1, 0) + xp.roll(x, 1, 1) + xp.roll(x, -1, 1) - x * 4

    u, v = state
    reaction = u * v * v
    feed, kill = laplacian(u) * 0.16 - reaction + (1 - u) * 0.035, laplacian(v) * 0.08 + reaction - v * 0.1
    return [u + feed * 0.25, v + kill * 0.25]


def bodies(xp: Any, state: Arrays, fixed: Arrays) -> Arrays:
    (place, speed, energy), mass = state, (fixed[0] + 1) * 0.01
    gaps = [place[:, k : k + 1].T - place[:, k : k + 1] for k in range(3)]
    squares = gaps[0] ** 2 + gaps[1] ** 2 + gaps[2] ** 2 + 0.1
    cubes = squares**-1.5
    speed = speed + xp.concatenate([(gap * cubes) @ mass for gap in gaps], 1) * 0.001
    potential = xp.triu(mass * mass.T / xp.sqrt(squares), 1).sum()
    return [place + speed * 0.001, speed, energy + (speed**2 * mass).sum() * 0.5 - potential]


def covariance(xp: Any, state: Arrays, fixed: Arrays) -> Arrays:
    centred = state[0] - state[0].mean(0)
    return [centred.T @ centred / (len(centred) - 1)]


def power_iteration(xp: Any, state: Arrays, fixed: Arrays) -> Arrays:
    y = fixed[0].T @ (fixed[0] @ state[0])
    return [y / xp.linalg.norm(y)]


def gemver(xp: Any, state: Arrays, fixed: Arrays) -> Arrays:
    u, v, p, q, y = fixed
    a = state[0] + xp.outer(u, v) + xp.outer(p, q)
    return [a, a @ (state[1] + y @ a * 1.2) * 1.5]


def k_means(xp: Any, state: Arrays, fixed: Arrays) -> Arrays:
    points = fixed[0] + 0.5
    nearest = ((points[:, None] - state[0]) ** 2).sum(2).argmin(1)
    members = (nearest[:, None] == xp.arange(len(state[0]))).astype("float32")
    return [members.T @ points / (members.sum(0)[:, None] + 1)]


def sinkhorn(xp: Any, state: Arrays, fixed: Arrays) -> Arrays:
    def logsumexp(x: Any, axis: int) -> Any:
        top = x.max(axis, keepdims=True)
        return xp.log(xp.exp(x - top).sum(axis)) + top.squeeze(axis)

    f = -logsumexp(state[1] - fixed[0] * 10, 1)
    return [f, -logsumexp(f[:, None] - fixed[0] * 10, 0)]


def convolution_layers(xp: Any, state: Arrays, kernels: Arrays) -> Arrays:
    (x,) = state
    for kernel in kernels:
        side = (x.shape[1] - 2) // 2
        places = ((i, j) for i in range(3) for j in range(3))
        terms = [x[:, i : i + 2 * side, j : j + 2 * side] @ kernel[i, j] for i, j in places]
        x = xp.maximum(sum(terms[1:], terms[0]), 0).reshape(len(x), side, 2, side, 2, -1).max((2, 4))
    return [x]


def encoder(xp: Any, state: Arrays, weights: Arrays) -> Arrays:
    def normed(x: Any) -> Any:
        return (x - x.mean(2, keepdims=True)) / xp.sqrt(x.var(2, keepdims=True) + 1e-5)

    (x,) = state
    for layer in (weights[n : n + 4] for n in range(0, len(weights), 4)):
        mixed = (x @ layer[0] * 0.1).reshape(*x.shape[:2], 3, HEADS, -1)
        q, k, v = (mixed[:, :, n].swapaxes(1, 2) for n in range(3))
        scores = q @ k.swapaxes(2, 3) * 0.125
        odds = xp.exp(scores - scores.max(3, keepdims=True))
        heads = (odds / odds.sum(3, keepdims=True)) @ v
        x = normed(x + heads.swapaxes(1, 2).reshape(x.shape) @ layer[1] * 0.1)
        hidden = x @ layer[2] * 0.1
        gelu = hidden * 0.5 * (xp.tanh((hidden + hidden * hidden * hidden * 0.044715) * 0.7978846) + 1)
        x = normed(x + gelu @ layer[3] * 0.05)
    return [x]


def programs(is_gpu: bool) -> dict[str, tuple[Callable[..., Arrays], str, int, Shapes, Shapes]]:
    """The step, the type, the number of steps, and the shapes of the state and of the fixed arrays."""

    def side(full: int) -> int:
        return full if is_gpu else -(-full // 4)

    def few(full: int) -> int:
        return full if is_gpu else -(-full // 10)

    n, wide, field = side(2048), side(8000), side(256)
    layers = [(WIDTH, 3 * WIDTH), (WIDTH, WIDTH), (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)] * 6
    kernels = [(3, 3, 32, 64), (3, 3, 64, 64)]
    return {
        "Jacobi 2-D": (jacobi, "float64", few(100), [(n, n)] * 2, []),
        "heat 3-D": (heat, "float64", few(100), [(side(200),) * 3] * 2, []),
        "FDTD": (maxwell, "float64", few(200), [(side(1000), side(1200))] * 3, []),
        "diffusion": (diffusion, "float64", 1, [(field + 4, field + 4, 160)], [(field, field, 160)]),
        "Gray-Scott": (gray_scott, "float64", few(200), [(n // 2, n // 2)] * 2, []),
        "N bodies": (bodies, "float64", few(1000), [(100, 3), (100, 3), ()], [(100, 1)]),
        "covariance": (covariance, "float64", 1, [(wide, side(1200))], []),
        "power iteration": (power_iteration, "float64", few(50), [(wide,)], [(wide, wide)]),
        "gemver": (gemver, "float64", 1, [(wide, wide), (wide,)], [(wide,)] * 5),
        "k-means": (k_means, "float32", few(20), [(32, 16)], [(side(400_000), 16)]),
        "Sinkhorn": (sinkhorn, "float32", few(20), [(2 * n,)] * 2, [(2 * n, 2 * n)]),
        "convolution layers": (convolution_layers, "float32", 1, [(side(32), 68, 68, 32)], kernels),
        "encoder 1x16": (encoder, "float32", 1, [(1, 16, WIDTH)], layers),
        "encoder 64x128": (encoder, "float32", 1, [(few(64), side(128), WIDTH)], layers),
    }


def has(name: str) -> bool:
    return name.startswith(("for ", "replayed "))


def prepared(xp: Any, name: str) -> tuple[Callable[[Arrays, Arrays], Arrays], int, Arrays, Arrays]:
    step, kind, steps, state, fixed = programs(xp.__name__ != "numpy")[name.partition(" ")[2]]
    arrays = [pattern(xp, shape, seed, kind) for seed, shape in enumerate([*state, *fixed])]
    return partial(step, xp), steps, arrays[: len(state)], [x - 0.5 for x in arrays[len(state) :]]


def plain_calls(who: str, xp: Any, name: str, n: int) -> Calls:
    if xp.__name__ == "cupy" and not name.startswith("for "):
        return {}
    step, steps, first, fixed = prepared(xp, name)

    def run() -> Arrays:
        state = [x.copy() for x in first] if steps > 1 else first
        for _ in range(steps):
            state = step(state, fixed)
        return state

    print_checksum(xp, name, run())
    return {who: run}


cupy_calls, numpy_calls = partial(plain_calls, "CuPy"), partial(plain_calls, "NumPy")


def jax_calls(jax: Any, name: str, n: int) -> Calls:
    if not name.startswith("replayed "):
        return {}
    step, steps, first, fixed = prepared(jax.numpy, name)

    def loop(state: Arrays, fixed: Arrays) -> Any:
        return jax.lax.fori_loop(0, steps, lambda _, state: step(state, fixed), state)

    jitted = jax.jit(step if steps == 1 else loop)
    print_checksum(jax.numpy, name, jitted(first, fixed))
    return {"JAX": lambda: jax.block_until_ready(jitted(first, fixed))}
