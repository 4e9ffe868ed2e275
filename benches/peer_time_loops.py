"""The peers' side of benches/workloads/time_loops.rs, in jitted JAX."""

from collections.abc import Callable
from functools import partial
from typing import Any

Scan = Callable[[Any, Any, Any], Any]


def jacobi(jax: Any, size: str, scan: Scan) -> tuple[Any, Any]:
    points, sweeps = map(int, size.split("x"))

    def stencil(a: Any) -> Any:
        return (a[:-2] + a[1:-1] + a[2:]) * 0.33333

    def both(state: Any, _: Any) -> Any:
        a, b = state
        b = b.at[1:-1].set(stencil(a))
        return (a.at[1:-1].set(stencil(b)), b), None

    return lambda a: scan(both, (a, a), sweeps // 2)[0][0], jax.numpy.arange(points) ** 2 % 101 * 1.0


def cavity(jax: Any, size: str, scan: Scan) -> tuple[Any, Any]:
    n, viscosity = 201, 0.02
    spacing = 1 / (n - 1)
    rate = min(0.15 * spacing / viscosity, 0.25)

    def across(f: Any) -> Any:
        return f[1:-1, 2:] - f[1:-1, :-2]

    def down(f: Any) -> Any:
        return f[2:, 1:-1] - f[:-2, 1:-1]

    def around(f: Any) -> Any:
        return f[1:-1, 2:] + f[1:-1, :-2] + f[2:, 1:-1] + f[:-2, 1:-1]

    def step(state: Any, _: Any) -> Any:
        u, v, p = state
        strain = across(u) ** 2 + down(u) * across(v) * 2 + down(v) ** 2
        source = (across(u) + down(v)) / (8 * rate) - strain / 16

        def sweep(p: Any, _: Any) -> Any:
            p = p.at[1:-1, 1:-1].set(around(p) * 0.25 - source)
            p = p.at[:, -1].set(p[:, -2])
            p = p.at[-1].set(p[-2])
            return p.at[:, 0].set(p[:, 1]).at[0].set(0.0), None

        def moved(own: Any, push: Any) -> Any:
            flow = u[1:-1, 1:-1] * across(own) + v[1:-1, 1:-1] * down(own)
            friction = around(own) - own[1:-1, 1:-1] * 4
            return own.at[1:-1, 1:-1].add(
                friction * (viscosity * rate / spacing) - (flow + push) * (rate / 2)
            )

        p = scan(sweep, p, 50)[0]
        return (moved(u, across(p)), moved(v, down(p)), p), None

    return lambda zeros: scan(step, (zeros.at[0].set(1.0), zeros, zeros), 100)[0], jax.numpy.zeros((n, n))


def alternating_directions(jax: Any, size: str, scan: Scan) -> tuple[Any, Any]:
    numpy, rate, zeros = jax.numpy, 4.0, jax.numpy.zeros(500)

    def eliminate(state: Any, b: Any) -> Any:
        pivot = (1 + 2 * rate) - state[0] * rate
        return ((rate / pivot, (b + state[1] * rate) / pivot),) * 2

    def half_step(u: Any) -> Any:
        padded = numpy.pad(u, ((0, 0), (1, 1)))
        c, d = scan(eliminate, (zeros, zeros), u * (1 - 2 * rate) + (padded[:, :-2] + padded[:, 2:]) * rate)[
            1
        ]
        return scan(lambda x, row: (row[1] + row[0] * x,) * 2, zeros, (c[::-1], d[::-1]))[1][::-1].T

    return lambda u: scan(lambda u, _: (half_step(half_step(u)), None), u, 20)[0], numpy.ones((500, 500))


def deriche(jax: Any, size: str, scan: Scan) -> tuple[Any, Any]:
    def recursion(x: Any, a: float, b: float) -> Any:
        def step(state: Any, x: Any) -> Any:
            y = x * a + state[0] * b + state[1] * 1.56 - state[2] * 0.61
            return (x, y, state[1]), y

        return scan(step, (jax.numpy.zeros(x.shape[1]),) * 3, x)[1]

    def both_ways(x: Any) -> Any:
        return recursion(x, 0.062, -0.036) + recursion(x[::-1], 0.06, -0.038)[::-1]

    return lambda image: both_ways(both_ways(image.T).T), jax.numpy.ones(tuple(map(int, size.split("x"))))


def conjugate_gradient(jax: Any, size: str, scan: Scan) -> tuple[Any, Any]:
    def iteration(state: Any) -> Any:
        x, r, p, squares = state
        padded = jax.numpy.pad(p, 1)
        ap = p * 2.002 - padded[:-2] - padded[2:]
        alpha = squares / (p * ap).sum()
        r = r - ap * alpha
        following = (r * r).sum()
        return x + p * alpha, r, r + p * (following / squares), following

    def solve(b: Any) -> Any:
        return jax.lax.while_loop(lambda state: state[3] > 1e-16, iteration, (b * 0, b, b, b @ b))[0]

    return solve, jax.numpy.arange(1 << 14) ** 2 % 101 / 101


def lane_filter(jax: Any, size: str, scan: Scan) -> tuple[Any, Any]:
    shape, _, axis = size.split()

    def along_rows(x: Any) -> Any:
        return scan(lambda y, x: (y * 0.9 + x,) * 2, jax.numpy.zeros_like(x[0]), x)[1]

    function = along_rows if axis == "0" else lambda x: along_rows(x.T).T
    return function, jax.numpy.ones(tuple(map(int, shape.split("x"))), "float32")


PROGRAMS = {
    "iterated Jacobi": jacobi,
    "cavity": cavity,
    "ADI": alternating_directions,
    "Deriche": deriche,
    "conjugate gradient to the end": conjugate_gradient,
    "lane filter": lane_filter,
}


def with_scan(jax: Any, body: Any, state: Any, inputs: Any) -> Any:
    """The inputs are arrays, or else the number of iterations."""
    return (
        jax.lax.scan(body, state, length=inputs)
        if isinstance(inputs, int)
        else jax.lax.scan(body, state, inputs)
    )


def with_fori_loop(jax: Any, body: Any, state: Any, inputs: Any) -> Any:
    if isinstance(inputs, int):
        return jax.lax.fori_loop(0, inputs, lambda _, state: body(state, None)[0], state), None
    count = len(jax.tree.leaves(inputs)[0])

    def step(i: Any, both: Any) -> Any:
        following, slices = body(both[0], jax.tree.map(lambda x: x[i], inputs))
        return following, jax.tree.map(lambda whole, part: whole.at[i].set(part), both[1], slices)

    _, forms = jax.eval_shape(body, state, jax.tree.map(lambda x: x[0], inputs))
    outputs = jax.tree.map(lambda form: jax.numpy.zeros((count, *form.shape), form.dtype), forms)
    return jax.lax.fori_loop(0, count, step, (state, outputs))


def has(name: str) -> bool:
    return name.startswith(tuple(PROGRAMS))


def jax_calls(jax: Any, name: str, n: int) -> dict[str, Callable[[], object]]:
    def call(loop: Any) -> Callable[[], object]:
        prefix = next(prefix for prefix in PROGRAMS if name.startswith(prefix))
        function, argument = PROGRAMS[prefix](jax, name.removeprefix(prefix).strip(), partial(loop, jax))
        jitted = jax.jit(function)
        return lambda: jax.block_until_ready(jitted(argument))

    return {"JAX scan": call(with_scan), "JAX fori_loop": call(with_fori_loop)}
