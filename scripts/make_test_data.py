"""Writes tests/data: reference values from mpmath, and files from NumPy and SciPy.

Usage: python3 scripts/make_test_data.py   (needs mpmath, numpy and scipy)
"""

import gzip
import random
import struct
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mpmath
import numpy as np
from scipy import io, sparse

DATA = Path(__file__).resolve().parent.parent / "tests" / "data"
SAMPLES = 64
CUBE = np.arange(24).reshape(2, 3, 4)

Draw = Callable[[], float]


def spread(low: float, high: float, signed: bool = False) -> Draw:
    """Draws numbers whose binary exponent is uniform in a range."""
    return lambda: float(2 ** random.uniform(low, high)) * (random.choice([-1, 1]) if signed else 1)


def either(*draws: Draw) -> Draw:
    return lambda: random.choice(draws)()


POSITIVE = either(spread(-1060, 1020), spread(-2, 2))
ANY = either(spread(-1060, 1020, signed=True), spread(-4, 6, signed=True))
ANGLE = either(spread(-30, 200, signed=True), spread(-2, 8, signed=True))
EXPONENT = either(spread(-60, 9.4, signed=True), spread(-2, 5, signed=True))
BELOW_ONE = either(spread(-60, 0, signed=True), lambda: 1 - spread(-50, -1)())

FUNCTIONS: dict[str, tuple[Callable[..., Any], list[Draw]]] = {
    "cbrt": (lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)), [ANY]),
    "hypot": (mpmath.hypot, [ANY, ANY]),
    "powf": (mpmath.power, [spread(-12, 12), spread(-6, 6, signed=True)]),
    "exp": (mpmath.exp, [EXPONENT]),
    "exp2": (lambda x: mpmath.power(2, x), [EXPONENT]),
    "exp_m1": (mpmath.expm1, [EXPONENT]),
    "ln": (mpmath.log, [POSITIVE]),
    "ln_1p": (mpmath.log1p, [either(POSITIVE, BELOW_ONE)]),
    "log": (mpmath.log, [POSITIVE, POSITIVE]),
    "log2": (lambda x: mpmath.log(x, 2), [POSITIVE]),
    "log10": (mpmath.log10, [POSITIVE]),
    "sin": (mpmath.sin, [ANGLE]),
    "cos": (mpmath.cos, [ANGLE]),
    "tan": (mpmath.tan, [ANGLE]),
    "asin": (mpmath.asin, [BELOW_ONE]),
    "acos": (mpmath.acos, [BELOW_ONE]),
    "atan": (mpmath.atan, [ANY]),
    "atan2": (mpmath.atan2, [ANGLE, ANGLE]),
    "sinh": (mpmath.sinh, [EXPONENT]),
    "cosh": (mpmath.cosh, [EXPONENT]),
    "tanh": (mpmath.tanh, [EXPONENT]),
    "asinh": (mpmath.asinh, [ANY]),
    "acosh": (mpmath.acosh, [lambda: 1 + either(spread(-50, 1020), spread(-50, 3))()]),
    "atanh": (mpmath.atanh, [BELOW_ONE]),
    "erf": (mpmath.erf, [either(spread(-60, 3, signed=True), spread(-2, 2.5))]),
    "erfc": (mpmath.erfc, [either(spread(-10, 2.5, signed=True), spread(0, 4.7))]),
    "gamma": (mpmath.gamma, [either(spread(-900, 0, signed=True), spread(-2, 7.3, signed=True))]),
    "ln_gamma": (
        lambda x: mpmath.re(mpmath.loggamma(x)),
        [either(spread(-900, 900), spread(-2, 9, signed=True))],
    ),
    "digamma": (mpmath.digamma, [either(spread(-900, 900), spread(-2, 9, signed=True))]),
    "erf_inv": (mpmath.erfinv, [BELOW_ONE]),
}


def write_references() -> None:
    """A line has a function, its arguments, the nearest f64 to its value, and the rest in ulps."""
    mpmath.mp.prec = 400
    random.seed(1)
    lines = []
    for name, (function, draws) in FUNCTIONS.items():
        for _ in range(SAMPLES):
            arguments = [draw() for draw in draws]
            exact = function(*map(mpmath.mpf, arguments))
            nearest = float(exact)
            rest = float((exact - nearest) / float(np.spacing(abs(nearest))))
            lines.append(f"{name} {arguments[0]!r} {arguments[-1]!r} {nearest!r} {rest:.2f}\n")
    (DATA / "f64_references.txt").write_text("".join(lines))


def write_npy_files() -> None:
    values = np.array([1, 0, -2, 100])
    arrays = {
        "little_f4_v1": (values.astype("<f4"), 1),
        "big_f4_v1": (values.astype(">f4"), 1),
        "big_i2_v2": (values.astype(">i2"), 2),
        "little_f8_v3": (values.astype("<f8"), 3),
        "bool_v1": (values.astype(bool), 1),
        "big_f2_v1": (values.astype(">f2"), 1),
        "big_c8_v1": ((values + 3j).astype(">c8"), 1),
        "empty_f4_v1": (values[:0].astype("<f4"), 1),
        "matrix_f4_v1": (values.reshape(2, 2).astype("<f4"), 1),
        "column_f4_v1": (values.reshape(4, 1).astype("<f4"), 1),
        "row_f4_v1": (values.reshape(1, 4).astype("<f4"), 1),
        "scalar_f8_v1": (np.array(2.5, "<f8"), 1),
        "cube_i2_v1": (CUBE.astype("<i2"), 1),
        "fortran_big_i2_v1": (CUBE.astype(">i2", order="F"), 1),
        "no_rows_f4_v1": (np.zeros((0, 3), "<f4"), 1),
        "nine_axes_u1_v1": (np.zeros((1,) * 9, "u1"), 1),
    }
    for name, (array, version) in arrays.items():
        with (DATA / f"{name}.npy").open("wb") as file:
            np.lib.format.write_array(file, array, version=(version, 0))


def write_npz_files() -> None:
    cube, fortran = CUBE.astype("<i2"), CUBE.astype("<i2", order="F")
    for name, save in [("stored", np.savez), ("deflated", np.savez_compressed)]:
        save(DATA / f"{name}.npz", np.array(2.5, "<f8"), cube=cube, fortran=fortran)
    np.savez_compressed(DATA / "many.npz", *np.zeros(53, "u1"))
    np.savez_compressed(DATA / "zeros.npz", np.zeros(1_000_002, "u1"))

    # Two members that NumPy would not write: one is cut off, and one has the record of AES
    # encryption without its flag.
    with zipfile.ZipFile(DATA / "malformed.npz", "w") as archive:
        with archive.open("huge.npy", "w") as file:
            header = {"descr": "<i2", "fortran_order": False, "shape": (2**30, 2**30)}
            np.lib.format.write_array_header_1_0(file, header)
        member = zipfile.ZipInfo("aes.npy")
        member.extra = struct.pack("<HHH2sBH", 0x9901, 7, 1, b"AE", 1, 0)
        archive.writestr(member, b"")


def write_scipy_files() -> None:
    folder = DATA / "scipy"
    folder.mkdir(exist_ok=True)
    a = sparse.csr_array(np.array([[1, 0, 2], [0, 0, 3], [4, 5, 0]], "f4"))
    product = a @ sparse.csr_array(np.array([[0, 1, 0, 2], [3, 0, 0, 0], [4, 0, 5, 0]], "f4"))
    assert not product.has_sorted_indices
    for form in ["csr", "csc", "coo", "bsr"]:
        sparse.save_npz(folder / f"{form}.npz", product.asformat(form), compressed=form != "csc")
    twice = sparse.coo_array((np.array([200, 100], "u1"), ([1, 1], [0, 0])), shape=(2, 2))
    sparse.save_npz(folder / "twice.npz", twice)

    # What `save_npz` does not write: the layout that SciPy is moving to, and damaged ones.
    entries = product.tocoo()
    np.savez_compressed(
        folder / "coords.npz", format=b"coo", shape=(3, 4), data=entries.data, coords=entries.coords
    )
    sound: dict[str, Any] = {
        "format": b"csr",
        "shape": (2, 2),
        "data": np.ones(2, "f4"),
        "indices": [1, 0],
        "indptr": [0, 1, 2],
    }
    damages: dict[str, dict[str, Any]] = {
        "falling": {"indptr": [0, 3, 2]},
        "negative": {"indices": [1, -1]},
        "outside": {"indices": [1, 2]},
        "short": {"indices": [1]},
        "tall": {"shape": (2**60, 2)},
    }
    for name, damage in damages.items():
        np.savez_compressed(folder / f"{name}.npz", **(sound | damage))

    io.mmwrite(folder / "uint32.mtx", sparse.coo_array(np.array([[0, 3], [7, 0]], "u4")))
    io.mmwrite(folder / "skew.mtx", np.array([[0.0, -1, -2], [1, 0, -3], [2, 3, 0]]))
    plain = folder / "product.mtx"
    io.mmwrite(plain, product)
    (folder / "product.mtx.gz").write_bytes(gzip.compress(plain.read_bytes(), mtime=0))
    plain.unlink()


if __name__ == "__main__":
    write_references()
    write_npy_files()
    write_npz_files()
    write_scipy_files()
