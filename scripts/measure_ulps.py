"""Measures f64 results against MPFR, and fails if one is out of bounds. It needs gmpy2.

Usage: python3 scripts/measure_ulps.py FOLDER, with the files that the test proof_for_f64 has written.
"""

import math
import struct
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import gmpy2

NAMES = {"powf": "pow", "exp_m1": "expm1", "ln": "log", "ln_1p": "log1p"}
BINARY = {
    "hypot": gmpy2.hypot,
    "atan2": gmpy2.atan2,
    "powf": pow,
    "log": lambda x, y: gmpy2.log(x) / gmpy2.log(y),
}


def error(got: float, exact: Any) -> float:
    """In ulps. Below a power of two the smaller ulp counts, and an infinity is the number after the largest."""
    if math.isnan(got) or gmpy2.is_nan(exact):
        return 0.0 if math.isnan(got) == gmpy2.is_nan(exact) else math.inf
    if math.copysign(1, got) != (-1 if gmpy2.is_signed(exact) else 1):
        return math.inf
    end = gmpy2.exp2(1024)
    ulp = math.ulp(min(abs(got), abs(float(exact)), sys.float_info.max))
    return float(abs(min(abs(gmpy2.mpfr(got)), end) - min(abs(exact), end)) / ulp)


def measure(path: Path) -> bool:
    gmpy2.get_context().precision = 80
    name = path.name
    function = BINARY.get(name) or (lambda x, _: getattr(gmpy2, NAMES.get(name, name))(x))
    cases = struct.iter_unpack("<3d", path.read_bytes())
    errors = ((error(got, function(gmpy2.mpfr(x), gmpy2.mpfr(y))), x, y) for x, y, got in cases)
    worst, x, y = max(errors, default=(0.5, math.nan, math.nan))
    print(f"{name} f64: {worst:.3f} ulps at {x!r}, {y!r}", flush=True)
    return worst < (2 if name in ("erfc", "log") else 1)


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        outcomes = list(pool.map(measure, sorted(Path(sys.argv[1]).iterdir())))
    sys.exit(0 if outcomes and all(outcomes) else 1)
