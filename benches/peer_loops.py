"""The peers' side of benches/workloads/loops.rs."""

import math
from collections.abc import Callable
from typing import Any

State = tuple[Any, ...]
ITERATIONS = 1000


def has(name: str) -> bool:
    return name.removeprefix("plain ") in ("logistic map", "Mandelbrot", "Lorenz")


def logistic_map(x: Any) -> Any:
    for _ in range(200):
        x = x * 3.7 * (1 - x)
    return x


def mandelbrot_iteration(x: Any, y: Any, count: Any, re: Any, im: Any) -> State:
    return x * x - y * y + re, x * y * 2 + im, count + (x * x + y * y < 4)


def lorenz_step(*state: Any) -> State:
    def slope(x: Any, y: Any, z: Any) -> State:
        return (y - x) * 10, x * (28 - z) - y, x * y - z * (8 / 3)

    def ahead(slopes: State, time: float) -> State:
        return tuple(part + rate * time for part, rate in zip(state, slopes, strict=True))

    step = 0.005
    a = slope(*state)
    b = slope(*ahead(a, step / 2))
    c = slope(*ahead(b, step / 2))
    d = slope(*ahead(c, step))
    return ahead(tuple(a[n] + (b[n] + c[n]) * 2 + d[n] for n in range(3)), step / 6)


def torch_calls(torch: Any, name: str, n: int) -> dict[str, Callable[[], object]]:
    """The logistic map is compiled whole. The others are too long, and call one compiled iteration."""

    def looped(iteration: Callable[..., State], first: State, *constants: Any) -> Callable[[], State]:
        compiled = torch.compile(iteration, dynamic=False)

        def call() -> State:
            state = first
            for _ in range(ITERATIONS):
                state = compiled(*state, *constants)
            return state

        return call

    if name.endswith("logistic map"):
        whole, x = torch.compile(logistic_map, dynamic=False), torch.rand(n, device="cuda")
        return {"torch.compile": lambda: whole(x)}
    if name == "plain Mandelbrot":
        side, pixel = math.isqrt(n), torch.arange(n, device="cuda")
        re, im = (pixel % side) * (3 / side) - 2, (pixel // side) * (3 / side) - 1.5
        zeros = (torch.zeros_like(re), torch.zeros_like(re), torch.zeros_like(re, dtype=torch.int32))
        return {"torch.compile": looped(mandelbrot_iteration, zeros, re, im)}
    if name == "plain Lorenz":
        points = tuple(torch.rand(n, device="cuda", dtype=torch.float64) for _ in range(3))
        return {"torch.compile": looped(lorenz_step, points)}
    return {}
