"""The peers' side of benches/workloads/data.rs."""

from collections.abc import Callable
from typing import Any

Calls = dict[str, Callable[[], object]]
BINS = 1000


def has(name: str) -> bool:
    return name.endswith((" normal", " random", " few", " sorted", " constant", " skewed"))


def torch_calls(torch: Any, name: str, n: int) -> Calls:
    call, _, data = name.split()
    n += 3
    makers: Calls = {
        "normal": lambda: torch.randn(n, device="cuda", dtype=torch.float64),
        "random": lambda: torch.randint(1 << 36, (n,), device="cuda"),
        "few": lambda: torch.randint(10, (n,), device="cuda"),
        "sorted": lambda: torch.arange(n, device="cuda").float(),
        "constant": lambda: torch.full((n,), 1.5, device="cuda"),
        "skewed": lambda: (torch.rand(n, device="cuda") ** 8 * BINS).int(),
    }
    x: Any = makers[data]()
    y = torch.ones_like(x)
    calls: Calls = {
        "add": lambda: x + y,
        "sum": lambda: x.sum().item(),
        "var": lambda: x.var().item(),
        "mean_var": lambda: torch.var_mean(x)[0].item(),
        "cumsum": lambda: x.cumsum(0),
        "sort": x.sort,
        "argsort": lambda: x.sort(stable=True),
        "unique": x.unique,
        "top_k": lambda: x.topk(3),
        "bincount": lambda: x.bincount(minlength=BINS),
        "scatter_add": lambda: x.new_zeros(BINS).index_add_(0, x, y),
    }
    return {"PyTorch": calls[call]}


def cupy_calls(cupy: Any, name: str, n: int) -> Calls:
    call, _, data = name.split()
    n, rng = n + 3, cupy.random.default_rng(1)
    makers: Calls = {
        "normal": lambda: rng.standard_normal(n),
        "random": lambda: rng.integers(1 << 36, size=n),
        "few": lambda: rng.integers(10, size=n),
        "sorted": lambda: cupy.arange(n).astype("float32"),
        "constant": lambda: cupy.full(n, 1.5, dtype="float32"),
        "skewed": lambda: (rng.random(n, dtype="float32") ** 8 * BINS).astype("int32"),
    }
    x: Any = makers[data]()
    y = cupy.ones_like(x)
    calls: Calls = {
        "add": lambda: x + y,
        "sum": lambda: x.sum().item(),
        "cumsum": x.cumsum,
        "sort": lambda: cupy.sort(x),
        "argsort": x.argsort,
        "unique": lambda: cupy.unique(x),
        "bincount": lambda: cupy.bincount(x, minlength=BINS),
    }
    return {"CuPy": calls[call]} if call in calls else {}
