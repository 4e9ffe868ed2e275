"""The peers' side of benches/workloads/functions.rs."""

from collections.abc import Callable
from functools import partial
from typing import Any

RANGES = {
    (-10, 10): "exp sin cos tan",
    (0, 10): "ln powf ln_1p log10 ln_gamma digamma",
    (-4, 4): "tanh erf exp_m1 atan atan2 sinh asinh erfc hypot",
    (-1, 1): "asin atanh erf_inv",
}
RANGE_OF = {name: limits for limits, names in RANGES.items() for name in names.split()}
TORCH_NAMES = {
    "ln": "log",
    "powf": "pow",
    "exp_m1": "expm1",
    "ln_1p": "log1p",
    "ln_gamma": "lgamma",
    "erf_inv": "erfinv",
}


def has(name: str) -> bool:
    return name.removesuffix(" f64") in RANGE_OF


def torch_calls(torch: Any, name: str, n: int) -> dict[str, Callable[[], object]]:
    function = name.removesuffix(" f64")
    dtype, length = (torch.float32, n) if function == name else (torch.float64, n // 2)
    ranges = [RANGE_OF[function], *[(-4, 4)] * (function in ("powf", "atan2", "hypot"))]
    inputs = [torch.empty(length, device="cuda", dtype=dtype).uniform_(*limits) for limits in ranges]
    return {"PyTorch": partial(getattr(torch, TORCH_NAMES.get(function, function)), *inputs)}
