"""The peers' side of benches/workloads/array_calls.rs."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

Calls = dict[str, Callable[[], object]]
Functions = dict[str, Callable[[Any], Any]]
SCATTERED_ROWS = 50_000

# What torch.compile would only hand on to the same library.
LIBRARY_CALLS = (
    "top",
    "median",
    "argsort",
    "correlate",
    "batched",
    "chain",
    "attention",
    "complex",
    "sparse",
)


def has(name: str) -> bool:
    return " of " in name and name[-1].isdigit()


def kind_shape_and_side(name: str) -> tuple[str, tuple[int, ...], int]:
    kind, _, extents = name.partition(" of ")
    first, _, last = kind.rpartition(" ")
    shape = tuple(map(int, extents.split("x")))
    return (first, shape, int(last)) if last.isdigit() else (kind, shape, 1)


def by_slices(padded: Any, side: int) -> Any:
    rows, columns = (extent - side + 1 for extent in padded.shape)
    places = enumerate((down, across) for down in range(side) for across in range(side))
    terms = [
        padded[down : down + rows, across : across + columns] * ((n + 1) / 64) for n, (down, across) in places
    ]
    return sum(terms[1:], terms[0])


def common(xp: Any) -> Functions:
    """What all of them spell alike."""

    def deviation(x: Any, axis: int) -> Any:
        return x.std(axis, correction=0) if xp.__name__ == "torch" else x.std(axis)

    return {
        "channel sums": lambda x: x.sum((0, 2, 3)),
        "column nanmean": lambda x: xp.nanmean(x, 0),
        "row nanmean": lambda x: xp.nanmean(x, 1),
        "inner sum": lambda x: x[1:-1, 1:-1].sum(),
        "weighted sum": lambda x: (x * x[0]).sum(),
        "standardise": lambda x: (x - x.mean(0)) / deviation(x, 0) + 4,
        "layer norm": lambda x: ((x - x.mean(1)[:, None]) / deviation(x, 1)[:, None] + 4) * x[0],
        "complex product": lambda x: ((z := x * (1 + 1j)) @ z.T).imag * 1,
        "batched einsum": lambda x: xp.einsum("bij,bjk->bik", x, x),
        # The best order, which not all of them would find.
        "chain einsum": lambda x: x @ (x.T @ x[:, :64]),
    }


def like_numpy(xp: Any, side: int) -> Functions:
    return common(xp) | {
        "median": lambda x: xp.median(x, 1),
        "argsort": lambda x: xp.argsort(x, 1),
        "slices": lambda x: by_slices(xp.pad(x, side // 2), side),
        "mirror pad": lambda x: xp.pad(x, 3, "reflect"),
    }


def torch_calls(torch: Any, name: str, _: int) -> Calls:
    kind, shape, side = kind_shape_and_side(name)
    x, kernel = torch.rand(shape, device="cuda") + 1, torch.rand((1, 1, side, side), device="cuda")
    indices, functional = torch.randint(SCATTERED_ROWS, shape[:1], device="cuda"), torch.nn.functional
    torch.backends.cudnn.allow_tf32 = False
    if kind == "sparse product":
        rows, n = shape[0], torch.arange(16 * shape[0], device="cuda")
        columns = n % 16 * (rows // 16) + (n // 16 * 40_503 + n % 16 * 2_654_435_761) // 7 % (rows // 16)
        offsets = torch.arange(rows + 1, device="cuda") * 16
        sparse = torch.sparse_csr_tensor(offsets.int(), columns.int(), x.new_full(n.shape, 0.5), (rows, rows))
    functions = common(torch) | {
        "top": lambda x: x.topk(side, 1),
        # It gives the lower of the two in the middle, and so does less.
        "median": lambda x: x.median(1),
        "argsort": lambda x: x.argsort(dim=1, stable=True),
        "correlate": lambda x: functional.conv2d(x[None, None], kernel, padding=side // 2),
        "slices": lambda x: by_slices(functional.pad(x, (side // 2,) * 4), side),
        "softmax": lambda x: x.softmax(1),
        "attention": lambda x: (x @ x.mT * 0.125).softmax(2) @ x,
        "sparse product": lambda x: sparse @ x,
        "mirror pad": lambda x: functional.pad(x[None], (3,) * 4, "reflect"),
        "scatter_add": lambda x: x.new_zeros(SCATTERED_ROWS, shape[1]).index_add_(0, indices, x),
        "scatter_max": lambda x: x.new_zeros(SCATTERED_ROWS, shape[1]).index_reduce_(0, indices, x, "amax"),
    }
    torch.compiler.reset()
    calls: Calls = {"PyTorch": partial(functions[kind], x)}
    if not kind.startswith(LIBRARY_CALLS):
        calls["torch.compile"] = partial(torch.compile(functions[kind], dynamic=False), x)
    return calls


def cupy_calls(cupy: Any, name: str, n: int) -> Calls:
    (kind, shape, side), rng = kind_shape_and_side(name), cupy.random.default_rng(1)
    images, kernel = importlib.import_module("cupyx.scipy.ndimage"), rng.random((side, side), dtype="float32")
    functions = like_numpy(cupy, side) | {"correlate": lambda x: images.correlate(x, kernel, mode="constant")}
    return (
        {"CuPy": partial(functions[kind], rng.random(shape, dtype="float32") + 1)}
        if kind in functions
        else {}
    )


def jax_calls(jax: Any, name: str, n: int) -> Calls:
    (kind, shape, side), key, xp = kind_shape_and_side(name), jax.random.key(1), jax.numpy
    x, kernel = (
        jax.random.uniform(key, shape, "float32") + 1,
        jax.random.uniform(key, (side, side), "float32"),
    )
    indices = jax.random.randint(key, shape[:1], 0, SCATTERED_ROWS, "int32")
    functions = like_numpy(xp, side) | {
        "top": lambda x: jax.lax.top_k(x, side),
        "correlate": lambda x: jax.lax.conv(x[None, None], kernel[None, None], (1, 1), "SAME"),
        "softmax": lambda x: jax.nn.softmax(x, 1),
        "attention": lambda x: jax.nn.softmax(x @ x.mT * 0.125, 2) @ x,
        "scatter_add": lambda x: xp.zeros((SCATTERED_ROWS, shape[1]), x.dtype).at[indices].add(x),
        "scatter_max": lambda x: xp.zeros((SCATTERED_ROWS, shape[1]), x.dtype).at[indices].max(x),
    }
    if kind not in functions:
        return {}
    jitted = jax.jit(functions[kind])
    return {"JAX": lambda: jax.block_until_ready(jitted(x))}
