"""The peers' side of benches/workloads/linalg.rs. CuPy and JAX call the same libraries as PyTorch."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

Call = Callable[[], object]


def has(name: str) -> bool:
    return name.startswith("linalg ")


def fastest(torch: Any, calls: list[Call]) -> Call:
    def seconds(call: Call, times: int) -> float:
        start = time.perf_counter()
        for _ in range(times):
            call()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / times

    # Only a short call needs warming up.
    return min(calls, key=lambda call: first if (first := seconds(call, 1)) > 1 else seconds(call, 1))


def torch_calls(torch: Any, name: str, n: int) -> dict[str, Call]:
    torch.backends.cuda.matmul.allow_tf32 = False
    _, call, kind, sizes = name.split()
    batch, rows, columns = map(int, sizes.split("x"))
    dtype, linalg = getattr(torch, f"float{kind[1:]}"), torch.linalg
    a = torch.randn((batch, rows, columns), device="cuda", dtype=dtype).squeeze(0)
    b = torch.randn_like(a if call == "substitute" else a[..., :1])
    if call in ("cholesky", "substitute", "eigh"):
        a = a + a.mT
    if call in ("cholesky", "substitute"):
        a += torch.eye(rows, device="cuda", dtype=dtype) * (16 * rows**0.5)
    if call == "svd":
        # gesvd goes through a batch one by one. gesvda is left out: it is approximate, and squares the condition.
        drivers = ["gesvdj", "gesvd"] if batch == 1 else ["gesvdj"]
        calls: list[Call] = [partial(linalg.svd, a, full_matrices=False, driver=driver) for driver in drivers]
        approximate = partial(linalg.svd, a, full_matrices=False, driver="gesvda")
        return {"PyTorch": fastest(torch, calls), "gesvda": approximate}
    functions: dict[str, Call] = {
        "cholesky": lambda: linalg.cholesky(a),
        "lu": lambda: linalg.lu_factor(a),
        "substitute": lambda: linalg.solve_triangular(a, b, upper=False),
        "inv": lambda: linalg.inv(a),
        "solve": lambda: linalg.solve(a, b),
        "qr": lambda: linalg.qr(a),
        "lstsq": lambda: linalg.lstsq(a, b),
        "eigh": lambda: linalg.eigh(a),
    }
    return {"PyTorch": functions[call]}
