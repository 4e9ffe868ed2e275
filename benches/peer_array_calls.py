"""The peers' side of benches/workloads/array_calls.rs."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

Calls = dict[str, Callable[[], object]]
Functions = dict[str, Callable[[Any], Any]]
SCATTERED_ROWS = 50_000

# What torch.compile would only hand on to the same library.
LIBRARY_CALLS = ("top", "median", "argsort", "correlate", "batched", "chain")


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
    terms = [padded[down : down + rows, across : across + columns] * ((n + 1) / 64) for n, (down, across) in places]
    return sum(terms[1:], terms[0])


def common(xp: Any) -> Functions:
    """What all of them spell alike."""
    return {
        "channel sums": lambda x: x.sum((0, 2, 3)),
        "column nanmean": lambda x: xp.nanmean(x, 0),
        "row nanmean": lambda x: xp.nanmean(x, 1),
        "inner sum": lambda x: x[1:-1, 1:-1].sum(),
        "weighted sum": lambda x: (x * x[0]).sum(),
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


def torch_calls(torch: Any, name: str, n: int) -> Calls:
    kind, shape, side = kind_shape_and_side(name)
    x, kernel = torch.rand(shape, device="cuda") + 1, torch.rand((1, 1, side, side), device="cuda")
    indices, functional = torch.randint(SCATTERED_ROWS, shape[:1], device="cuda"), torch.nn.functional
    torch.backends.cudnn.allow_tf32 = False
    functions = common(torch) | {
        "top": lambda x: x.topk(side, 1),
        # It gives the lower of the two in the middle, and so does less.
        "median": lambda x: x.median(1),
        "argsort": lambda x: x.argsort(dim=1, stable=True),
        "correlate": lambda x: functional.conv2d(x[None, None], kernel, padding=side // 2),
        "slices": lambda x: by_slices(functional.pad(x, (side // 2,) * 4), side),
        "softmax": lambda x: x.softmax(1),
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
    return {"CuPy": partial(functions[kind], rng.random(shape, dtype="float32") + 1)} if kind in functions else {}


def jax_calls(jax: Any, name: str, n: int) -> Calls:
    (kind, shape, side), key, xp = kind_shape_and_side(name), jax.random.key(1), jax.numpy
    x, kernel = jax.random.uniform(key, shape, "float32") + 1, jax.random.uniform(key, (side, side), "float32")
    indices = jax.random.randint(key, shape[:1], 0, SCATTERED_ROWS, "int32")
    functions = like_numpy(xp, side) | {
        "top": lambda x: jax.lax.top_k(x, side),
        "correlate": lambda x: jax.lax.conv(x[None, None], kernel[None, None], (1, 1), "SAME"),
        "softmax": lambda x: jax.nn.softmax(x, 1),
        "scatter_add": lambda x: xp.zeros((SCATTERED_ROWS, shape[1]), x.dtype).at[indices].add(x),
        "scatter_max": lambda x: xp.zeros((SCATTERED_ROWS, shape[1]), x.dtype).at[indices].max(x),
    }
    jitted = jax.jit(functions[kind])
    return {"JAX": lambda: jax.block_until_ready(jitted(x))}
