"""The peers' side of benches/workloads/arrays.rs."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

Calls = dict[str, Callable[[], object]]
Shapes = list[tuple[int, ...]]
Functions = dict[str, Callable[..., Any]]
OTHERS = ("seven points", "nearest centre", "convolve", "convolve same", "N-body")


def has(name: str) -> bool:
    return name in OTHERS or name.startswith(("plus ", "transpose ", "row ", "column "))


def kind_and_shapes(name: str, n: int) -> tuple[str, Shapes]:
    """What a row computes, and the shapes of its inputs."""
    side = math.isqrt(n)
    if name in OTHERS:
        cube = (round(n ** (1 / 3)),) * 3
        shapes: list[Shapes] = [[cube], [(n // 16, 16), (64, 16)], *[[(n,), (64,)]] * 2, [(side, 3), (side,)]]
        return name, shapes[OTHERS.index(name)]
    kind, by, label = name.rpartition(" by " if " by " in name else " ")
    named = {"square": (side, side), "odd": (side + 1, side - 3), "f64": (side, side // 2)}
    rows, columns = (n // int(label), int(label)) if by == " by " else named[label]
    second: dict[str, Shapes] = {"plus row": [(columns,)], "plus column": [(rows, 1)]}
    return kind, [(rows, columns), *second.get(kind, [])]


def seven_points(u: Any) -> Any:
    c = slice(1, -1)
    total = u[c, c, c] * 0.4 + u[:-2, c, c] + u[2:, c, c] + u[c, :-2, c] + u[c, 2:, c]
    return total + u[c, c, :-2] + u[c, c, 2:]


def nearest_centre(points: Any, centres: Any) -> Any:
    gap = points[:, None] - centres
    return (gap * gap).sum(2).argmin(1)


def n_body(places: Any, masses: Any) -> Any:
    gap = places[None] - places[:, None]
    squares = (gap * gap).sum(2) + 0.01
    return (gap * (masses / (squares * squares.sqrt()))[:, :, None]).sum(1)


# What PyTorch and CuPy spell alike.
COMMON: Functions = {
    "plus row": lambda x, row: x + row,
    "plus column": lambda x, column: x + column,
    "transpose": lambda x: x.T.flatten(),
    "column sums": lambda x: x.sum(0),
    "row sums": lambda x: x.sum(1),
    "column variances": lambda x: x.var(0),
    "row variances": lambda x: x.var(1),
    "column argmax": lambda x: x.argmax(0),
    "row argmax": lambda x: x.argmax(1),
    "column cumsum": lambda x: x.cumsum(0),
    "row cumsum": lambda x: x.cumsum(1),
    "seven points": seven_points,
}


def torch_calls(torch: Any, name: str, n: int) -> Calls:
    kind, shapes = kind_and_shapes(name, n)
    dtype = torch.float64 if name.endswith("f64") else torch.float32
    inputs = [torch.rand(shape, device="cuda", dtype=dtype) + 1 for shape in shapes]
    functional = torch.nn.functional
    torch.backends.cudnn.allow_tf32 = False

    def windowed(signal: Any, taps: Any) -> Any:
        padded = functional.pad(signal, (32, 31)) if kind == "convolve same" else signal
        return (padded.unfold(0, 64, 1) * taps.flip(0)).sum(1)

    def conv1d(signal: Any, taps: Any) -> Any:
        return functional.conv1d(signal[None], taps.flip(0)[None, None], padding=32 * (kind != "convolve"))

    both: Functions = COMMON | {"row softmax": lambda x: x.softmax(1)}
    eager: Functions = both | {"row sort": lambda x: x.sort(1), "convolve": conv1d, "convolve same": conv1d}
    # Unfused, these two store tens of gigabytes.
    fused: Functions = both | {"nearest centre": nearest_centre, "N-body": n_body}
    fused |= {"convolve": windowed, "convolve same": windowed}
    torch.compiler.reset()
    calls: Calls = {"PyTorch": partial(eager[kind], *inputs)} if kind in eager else {}
    if kind in fused and not kind.endswith("cumsum"):
        calls["torch.compile"] = partial(torch.compile(fused[kind], dynamic=False), *inputs)
    return calls


def cupy_calls(cupy: Any, name: str, n: int) -> Calls:
    kind, shapes = kind_and_shapes(name, n)
    functions = COMMON | {
        "convolve": partial(cupy.convolve, mode="valid"),
        "convolve same": partial(cupy.convolve, mode="same"),
    }
    if kind not in functions:
        return {}
    rng, dtype = cupy.random.default_rng(1), "float64" if name.endswith("f64") else "float32"
    return {"CuPy": partial(functions[kind], *(rng.random(shape, dtype=dtype) + 1 for shape in shapes))}
