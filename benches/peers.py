"""Times PyTorch, torch.compile, CuPy and JAX, where they are installed, as benches/workloads does.

Usage: python3 benches/peers.py "add 2^28" "sum 2^10" ...   (a row that is named several times runs as many rounds)
With --host first, it times NumPy instead.
"""

import gc
import importlib
import importlib.util
import os
import statistics
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import peer_array_calls
import peer_arrays
import peer_data
import peer_fourier
import peer_functions
import peer_gradients
import peer_linalg
import peer_loops
import peer_products
import peer_programs
import peer_time_loops
import peer_whole_programs

Call = Callable[[], object]
Workloads = dict[str, Call]
Workshop = Callable[[Any, int], dict[str, Workloads]]

# Each of their rows makes its own inputs. The first that has a row takes it.
FAMILIES = (
    *(peer_gradients, peer_whole_programs),
    *(peer_array_calls, peer_arrays, peer_data, peer_fourier, peer_functions),
    *(peer_linalg, peer_loops, peer_products, peer_programs, peer_time_loops),
)


def median_microseconds(call: Call, length: int, finish: Call) -> float:
    def sample(batch: int) -> float:
        start = time.perf_counter()
        for _ in range(batch - 1):
            call()
        last = call()
        finish()
        elapsed = time.perf_counter() - start
        del last
        return elapsed / batch

    sample(1)
    batch = max(1, min(100, (1 << 24) // length)) if sample(1) < 0.005 else 1
    sample(batch)
    samples: list[float] = []
    start = time.perf_counter()
    while len(samples) < 5 or (len(samples) < 101 and time.perf_counter() - start < 0.05):
        samples.append(sample(batch))
    return statistics.median(samples) * 1e6


def polynomial(a: Any) -> Any:
    return a * a + a + 2


def chain(a: Any, b: Any, c: Any, d: Any) -> Any:
    return (a * b + c) * (a - d) + 2.5 * b


def squared_distance(a: Any, b: Any) -> Any:
    difference = a - b
    return (difference * difference).sum()


def black_scholes(spot: Any, strike: Any, years: Any) -> Any:
    def normal_cdf(x: Any) -> Any:
        return ((x * 0.7071067811865476).erf() + 1) * 0.5

    spread = years.sqrt() * 0.2
    d1 = ((spot / strike).log() + years * 0.07) / spread
    discounted = strike * (years * -0.05).exp()
    call = spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)
    return call, call - spot + discounted


def adam(gradient: Any, weights: Any, m: Any, v: Any) -> None:
    m.mul_(0.9).add_(gradient, alpha=0.1)
    v.mul_(0.999).addcmul_(gradient, gradient, value=0.001)
    weights.sub_((m * 1.1) * 0.001 / ((v * 1.01).sqrt() + 1e-8))


def solver_iteration(x: Any, r: Any, p: Any, squares: Any) -> tuple[Any, ...]:
    """One of conjugate gradient, with as few kernels as eager PyTorch allows."""
    ap = p * 2
    ap[1:].sub_(p[:-1])
    ap[:-1].sub_(p[1:])
    alpha = squares / p.dot(ap)
    x.addcmul_(p, alpha)
    r.addcmul_(ap, alpha, value=-1)
    following = r.dot(r)
    return x, r, r.addcmul(p, following / squares), following


def fusable_solver_iteration(pad: Any, x: Any, r: Any, p: Any, squares: Any) -> tuple[Any, ...]:
    """The same without slices that are written to or calls of cuBLAS, which a compiler cannot fuse."""
    ap = p * 2 - pad(p[:-1], (1, 0)) - pad(p[1:], (0, 1))
    alpha = squares / (p * ap).sum()
    r = r - ap * alpha
    following = (r * r).sum()
    return x + p * alpha, r, r + p * (following / squares), following


def solver(iteration: Callable[..., tuple[Any, ...]], x: Any, r: Any, p: Any) -> Iterator[None]:
    state: tuple[Any, ...] = (x.clone(), r.clone(), p.clone(), r.dot(r))
    while True:
        state = iteration(*state)
        yield


def common(a: Any, b: Any, c: Any, d: Any, noise: Any, mask: Any, places: Any) -> Workloads:
    """What PyTorch and CuPy spell alike."""
    return {
        "add": lambda: a + b,
        "divide": lambda: a / b,
        "polynomial": lambda: polynomial(a),
        "chain": lambda: chain(a, b, c, d),
        "sum": lambda: a.sum().item(),
        "dot": lambda: a.dot(b).item(),
        "squared distance": lambda: squared_distance(a, b).item(),
        "min": lambda: a.min().item(),
        "max": lambda: a.max().item(),
        "argmax": lambda: a.argmax().item(),
        "stencil": lambda: a[:-2] - a[1:-1] * 2 + a[2:],
        "mean": lambda: a.mean().item(),
        "var": lambda: a.var().item(),
        "product": lambda: a.prod().item(),
        "cumprod": lambda: a.cumprod(0),
        "count": lambda: (a < 1.5).sum().item(),
        "cumsum": lambda: noise.cumsum(0),
        "filter": lambda: noise[mask],
        "gather": lambda: noise[places],
    }


def torch_workloads(torch: Any, n: int) -> dict[str, Workloads]:
    a, b, c, d = (torch.rand(n, device="cuda") + 1 for _ in range(4))
    noise, mask = torch.randn(n, device="cuda"), a < 1.5
    places, bins = (torch.randint(limit, (n,), device="cuda", dtype=torch.int32) for limit in (n, 256))
    # No row that needs these is longer, and at 2^30 they would fill the card.
    wide_places, ordered = places[: 1 << 26].long(), a[: 1 << 26].sort().values
    offsets = wide_places[: n // 16].sort().values
    steps = solver(solver_iteration, a, b, c)
    host, pinned = (a.cpu(), a.cpu().pin_memory()) if n == 1 << 28 else (a, a)
    eager = common(a, b, c, d, noise, mask, places) | {
        "sqrt": a.sqrt,
        "saxpy": lambda: d.add_(a, alpha=0.4),
        "norm": lambda: torch.linalg.vector_norm(a).item(),
        "uniform": lambda: torch.rand(n, device="cuda"),
        "normal": lambda: torch.randn(n, device="cuda"),
        "argsort": lambda: torch.sort(noise, stable=True),
        "bincount": lambda: torch.bincount(bins, minlength=256),
        "scatter": lambda: d.scatter_(0, wide_places, a),
        "scatter_add": lambda: d.scatter_add_(0, wide_places, a),
        "segment sums": lambda: torch.segment_reduce(a, "sum", offsets=offsets, unsafe=True),
        "searchsorted": lambda: torch.searchsorted(ordered, a, out_int32=True),
        "top_k": lambda: a.topk(100),
        "median": lambda: a.median().item(),
        "unique": a.unique,
        "histogram": lambda: a.histc(256, 1, 2),
        "integers": lambda: torch.randint(1000, (n,), device="cuda", dtype=torch.int32),
        "choice": lambda: torch.multinomial(a[: n // 64], n, replacement=True),
        "permutation": lambda: torch.randperm(n, device="cuda", dtype=torch.int32),
        "Black-Scholes": lambda: black_scholes(a, b, c),
        "Adam": lambda: adam(a, b, c, d),
        "conjugate gradient": lambda: next(steps),
        "from_slice": lambda: torch.as_tensor(host).cuda(),
        "to_vec": a.cpu,
        "read_into": lambda: host.copy_(a),
        "pinned upload": lambda: d.copy_(pinned, non_blocking=True),
        "pinned download": lambda: pinned.copy_(a, non_blocking=True),
        "mean_var": lambda: torch.var_mean(a)[0].item(),
    }
    # Each length gets kernels of its own, which takes seconds, so only those with a target do.
    torch.compiler.reset()
    functions = (polynomial, chain, squared_distance, black_scholes, adam, fusable_solver_iteration)
    fused = {function.__name__: torch.compile(function, dynamic=False) for function in functions}
    compiled: Workloads = {
        "polynomial": lambda: fused["polynomial"](a),
        "chain": lambda: fused["chain"](a, b, c, d),
        "squared distance": lambda: fused["squared_distance"](a, b).item(),
    }
    fused_steps = solver(partial(fused["fusable_solver_iteration"], torch.nn.functional.pad), a, b, c)
    steps_compiled: Workloads = {
        "conjugate gradient": lambda: next(fused_steps),
        "Black-Scholes": lambda: fused["black_scholes"](a, b, c),
        "Adam": lambda: fused["adam"](a, b, c, d),
    }
    return {"PyTorch": eager, "torch.compile": steps_compiled | (compiled if n == 1 << 28 else {})}


def cupy_workloads(cupy: Any, n: int) -> dict[str, Workloads]:
    rng = cupy.random.default_rng(1)
    a, b, c, d = (rng.random(n, dtype="float32") + 1 for _ in range(4))
    noise = rng.standard_normal(n, dtype="float32")
    places, bins = (rng.integers(limit, size=n, dtype="int32") for limit in (n, 256))

    def choice(weights: Any) -> Any:
        """Written out, as CuPy's own can store a number for each pair of a draw and a weight."""
        totals = weights.cumsum(dtype="float64")
        return cupy.searchsorted(totals, rng.random(n) * totals[-1], side="right")

    workloads = common(a, b, c, d, noise, a < 1.5, places) | {
        "norm": lambda: cupy.linalg.norm(a).item(),
        "uniform": lambda: rng.random(n, dtype="float32"),
        "normal": lambda: rng.standard_normal(n, dtype="float32"),
        "sort": lambda: cupy.sort(noise),
        "argsort": lambda: cupy.argsort(noise),
        "bincount": lambda: cupy.bincount(bins, minlength=256),
        "integers": lambda: rng.integers(1000, size=n, dtype="int32"),
        "choice": lambda: choice(a[: n // 64]),
        "permutation": lambda: cupy.random.permutation(n),
    }
    return {"CuPy": workloads}


def time_rows(rows: list[str], module: Any, workloads: Workshop, finish: Call) -> None:
    def report(row: str, length: int, who: str, call: Call) -> None:
        try:
            microseconds = median_microseconds(call, length, finish)
        except (MemoryError, RuntimeError) as error:
            if "out of memory" not in str(error).lower():
                raise
            print(f"{who} has no memory for {row}", file=sys.stderr)
            return
        print(f"{row}\t{who}\t{microseconds:.3f}", flush=True)

    vector_rows: dict[int, dict[str, str]] = defaultdict(dict)
    rounds = Counter(rows)
    for row in rounds:
        name, _, power = row.rpartition(" ")
        base, exponent = map(int, power.split("^"))
        length = base**exponent
        if family := next((family for family in FAMILIES if family.has(name)), None):
            calls: Callable[..., Workloads] = getattr(family, f"{module.__name__}_calls", lambda *_: {})
            for who, call in calls(module, name, length).items():
                report(row, length, who, call)
        else:
            vector_rows[length][name] = row
    for length, names in sorted(vector_rows.items()):
        peers = workloads(module, length)
        for round_number, who in product(range(max(rounds.values())), peers):
            for name in (name for name in peers[who] if name in names and round_number < rounds[names[name]]):
                report(names[name], length, who, peers[who][name])
        del peers
        gc.collect()


def main(rows: list[str]) -> None:
    if rows[:1] == ["--host"]:
        numpy = importlib.import_module("numpy")
        print(f"peer\tNumPy {numpy.__version__}")
        return time_rows(rows[1:], numpy, lambda *_: {}, lambda: None)
    if importlib.util.find_spec("torch") and (torch := importlib.import_module("torch")).cuda.is_available():
        print(f"peer\tPyTorch {torch.__version__} on {torch.cuda.get_device_name()}")
        time_rows(rows, torch, torch_workloads, torch.cuda.synchronize)
        torch.cuda.empty_cache()
    if importlib.util.find_spec("cupy") and (cupy := importlib.import_module("cupy")).cuda.is_available():
        print(f"peer\tCuPy {cupy.__version__}")
        time_rows(rows, cupy, cupy_workloads, cupy.cuda.runtime.deviceSynchronize)
        cupy.get_default_memory_pool().free_all_blocks()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if importlib.util.find_spec("jax") and (jax := importlib.import_module("jax")).default_backend() == "gpu":
        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_default_matmul_precision", "highest")
        print(f"peer\tJAX {jax.__version__}")
        # Its calls wait for their own results.
        time_rows(rows, jax, lambda *_: {}, lambda: None)


if __name__ == "__main__":
    main(sys.argv[1:])
