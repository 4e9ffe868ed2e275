"""The peers' side of benches/workloads/products.rs."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

Calls = dict[str, Callable[[], object]]


def has(name: str) -> bool:
    return name.startswith(("matmul ", "sparse "))


def sparse_parts(name: str, n: int) -> tuple[int, Any, Any]:
    """The number of rows, the offsets and the columns."""
    if name == "sparse seven points":
        side, row = round(n ** (1 / 3)), np.arange(n, dtype=np.int32)[:, None]
        steps = np.array([-side * side, -side, -1, 0, 1, side, side * side], dtype=np.int32)
        place = row // np.maximum(abs(steps), 1) % side + np.sign(steps)
        exists = (place >= 0) & (place < side)
        rows, counts, columns = n, exists.sum(1), (row + steps)[exists]
    else:
        rows = n // 4
        counts = rows // (np.arange(rows) * 2_654_435_761 % rows + 1)
        owner = np.repeat(np.arange(rows), counts)
        rank, stretch = np.arange(len(owner)) - (counts.cumsum() - counts)[owner], (rows // counts)[owner]
        columns = rank * stretch + (owner * 40_503 + rank * 2_654_435_761) // 7 % stretch
    return rows, np.concatenate([[0], counts.cumsum()]).astype(np.int32), columns.astype(np.int32)


def torch_calls(torch: Any, name: str, n: int) -> Calls:
    if name.startswith("sparse "):
        rows, *parts = sparse_parts(name, n)
        offsets, columns = (torch.from_numpy(part).cuda() for part in parts)
        values, x = (torch.rand(size, device="cuda", dtype=torch.float64) for size in (len(columns), rows))
        matrix = torch.sparse_csr_tensor(offsets, columns, values, (rows, rows))
        return {"PyTorch": lambda: matrix @ x}

    torch.backends.cuda.matmul.allow_tf32 = False
    _, kind, sizes, layout = name.split()
    batch, rows, terms, width = map(int, sizes.split("x"))

    def factor(height: int, width: int, how: str) -> Any:
        shape = (batch, width, height) if how == "t" else (batch, height, width)
        values = torch.rand(shape, device="cuda", dtype=getattr(torch, f"float{kind[1:]}")).squeeze(0)
        return values.mT if how == "t" else values

    b = factor(terms, width, layout[1])
    a = b.mT if layout[0] == "g" else factor(rows, terms, layout[0])
    b = b.squeeze(-1)
    return {"PyTorch": lambda: a @ b}


def cupy_calls(cupy: Any, name: str, n: int) -> Calls:
    """Its dense products are cuBLAS's, as PyTorch's are."""
    if not name.startswith("sparse "):
        return {}
    rows, *parts = sparse_parts(name, n)
    offsets, columns = map(cupy.asarray, parts)
    sparse = importlib.import_module("cupyx.scipy.sparse")
    matrix = sparse.csr_matrix((cupy.random.random(len(columns)), columns, offsets), shape=(rows, rows))
    x = cupy.random.random(rows)
    return {"CuPy": lambda: matrix @ x}
