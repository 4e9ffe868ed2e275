"""Writes tests/data/arrays.txt: what NumPy and SciPy give for each expression in tests/suite/arrays/numpy.rs.

Usage: python3 scripts/make_array_references.py   (needs numpy and scipy)
"""

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from scipy import signal, special

TESTS = Path(__file__).resolve().parent.parent / "tests"


def inputs() -> dict[str, Any]:
    rng = np.random.default_rng(1)

    def eighths(*shape: int) -> Any:
        """They are exact in every float type, and have ties."""
        return rng.integers(-24, 25, shape) / 8

    holes = eighths(4, 7)
    holes[rng.random(holes.shape) < 0.3] = np.nan
    holes[2] = np.nan
    arrays = {"a": eighths(3, 4), "b": eighths(4, 5), "k": eighths(2, 3), "t": eighths(2, 3, 4, 3)}
    return arrays | {"holes": holes, "u": eighths(4), "v": np.round(eighths(12))}


def line(expression: str, value: Any) -> str:
    """The expression, the shape and the elements. A complex number's parts are a last axis."""
    array = np.asarray(value)
    if np.iscomplexobj(array):
        array = np.stack([array.real, array.imag], -1)
    elements = (f"{float(element):.12g}" for element in array.flat)
    return f"{expression}|{' '.join(map(str, array.shape))}|{' '.join(elements)}\n"


def main() -> None:
    warnings.simplefilter("ignore", RuntimeWarning)
    source = (TESTS / "suite/arrays/numpy.rs").read_text(encoding="utf-8")
    expressions = [*inputs(), *re.findall(r'^ +"(.*)" =>', source, re.MULTILINE)]
    names = inputs() | {"np": np, "signal": signal, "special": special}
    lines = (line(expression, eval(expression, names)) for expression in expressions)
    (TESTS / "data/arrays.txt").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
