"""The peers' side of benches/workloads/programs.rs, in eager PyTorch."""

import math
from collections.abc import Callable
from typing import Any

STEPS = 100


def jacobi(torch: Any, n: int) -> Callable[[], object]:
    a, b = (torch.rand(32_000, device="cuda", dtype=torch.float64) for _ in range(2))

    def sweeps() -> None:
        for to, source in [(b, a), (a, b)] * (5 * STEPS):
            torch.mul(source[:-2] + source[1:-1] + source[2:], 0.33333, out=to[1:-1])

    return sweeps


def leapfrog(torch: Any, n: int) -> Callable[[], object]:
    x, v = (torch.rand(n, device="cuda") for _ in range(2))
    return lambda: [x.add_(v.sub_(x, alpha=0.1), alpha=0.1) for _ in range(STEPS)]


def field(torch: Any, n: int) -> Any:
    return torch.randint(1009, (math.isqrt(n),) * 2, device="cuda", dtype=torch.int32)


def wave(torch: Any, n: int) -> Callable[[], object]:
    ex, ey, hz = (field(torch, n) for _ in range(3))

    def steps() -> None:
        for _ in range(STEPS):
            ey[1:].sub_((hz[1:] - hz[:-1]) >> 1)
            ex[:, 1:].sub_((hz[:, 1:] - hz[:, :-1]) >> 1)
            hz[:-1, :-1].sub_((ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1]) >> 1)

    return steps


def shortest_paths(torch: Any, n: int) -> Callable[[], object]:
    d = field(torch, n)
    return lambda: [torch.minimum(d, d[:, k : k + 1] + d[k], out=d) for k in range(STEPS)]


def running_rows(torch: Any, n: int) -> Callable[[], object]:
    x, y = (field(torch, n) for _ in range(2))
    return lambda: [torch.add(x[i], y[i - 1] >> 1, out=y[i]) for i in range(1, len(x))]


def heat(torch: Any, n: int) -> Callable[[], object]:
    edge = field(torch, n)[1]

    def steps() -> None:
        x = edge[:, None] * edge
        for _ in range(STEPS):
            x = (x.roll(1, 0) + x.roll(-1, 0) + x.roll(1, 1) + x.roll(-1, 1)) >> 2

    return steps


PROGRAMS = {
    "Jacobi": jacobi,
    "leapfrog": leapfrog,
    "wave": wave,
    "shortest paths": shortest_paths,
    "running rows": running_rows,
    "heat": heat,
}


def has(name: str) -> bool:
    return name in PROGRAMS


def torch_calls(torch: Any, name: str, n: int) -> dict[str, Callable[[], object]]:
    return {"PyTorch": PROGRAMS[name](torch, n)}
