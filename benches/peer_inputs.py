"""The inputs and checksums of benches/workloads/check.rs, for NumPy, CuPy, JAX and PyTorch alike."""

import math
from collections.abc import Callable, Sequence
from typing import Any

Calls = dict[str, Callable[[], object]]


def converted(xp: Any, x: Any, kind: str) -> Any:
    return x.to(getattr(xp, kind)) if xp.__name__ == "torch" else x.astype(kind)


def pattern(xp: Any, shape: Sequence[int], seed: int, kind: str) -> Any:
    i = xp.arange(math.prod(shape), **({"device": "cuda"} if xp.__name__ == "torch" else {}))
    return (converted(xp, (i * i % 10_007 * (seed + 1) + i * 31) % 1009, kind) / 1009).reshape(tuple(shape))


def print_checksum(xp: Any, name: str, results: Sequence[Any]) -> None:
    sums = (
        (abs(converted(xp, x, "float64")) * (pattern(xp, x.shape, 0, "float64") + 1)).mean() for x in results
    )
    print("checksum", f"{name} 2^24", *map(float, sums), sep="\t")
