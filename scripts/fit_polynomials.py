"""Writes src/inexact/constants.rs. It needs mpmath.

Each polynomial is the shortest that meets its tolerance. It is a weighted least-squares fit at
Chebyshev points, whose coefficients are rounded one by one, with the rest fitted again after each.
The bits of the functions are frozen, so no constant that this writes may change.
"""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mpmath as mp

mp.mp.prec = 600
POINTS = 240
Function = Callable[[Any], Any]


@dataclass
class Fit:
    name: str
    meaning: str
    function: Function
    # What an error in the polynomial does to the result, relative to that.
    weight: Function
    low: float
    high: float
    # The error allowed, as bits beyond the type's own.
    extra_bits: int
    # How many coefficients have twice the precision.
    pairs: int = 0


def odd(name: str, text: str, function: Function, end: float, extra_bits: int, pairs: int = 0) -> Fit:
    def rest(z: Any) -> Any:
        return (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z

    return Fit(
        name, f"({text} - x) / x³, in x²", rest, lambda z: z / (1 + z * rest(z)), 0, end**2, extra_bits, pairs
    )


def fits(digits: int) -> list[Fit]:
    is_single = digits == 24

    def exp(x: Any) -> Any:
        return (mp.expm1(x) - x) / x**2

    def exp_m1(x: Any) -> Any:
        return (exp(x) - 0.5) / x

    def ln(x: Any) -> Any:
        return 2 * mp.atanh(x / 2)

    def cos(z: Any) -> Any:
        return (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2

    def erf(z: Any) -> Any:
        return mp.erf(mp.sqrt(z)) / mp.sqrt(z)

    def decay(t: Any) -> Any:
        return mp.log(mp.erfc(1 + t) / mp.erfc(1), 2) / t

    def erfc(t: Any) -> Any:
        x = 2 / (t + 0.5) - 2
        return mp.erfc(x) * mp.exp(x**2) / (t + 0.5)

    def root(f: Any) -> Any:
        return 1 / mp.cbrt(1 + f)

    def stirling(t: Any) -> Any:
        z = 1 / (t + 0.25)
        a = z - 2
        return mp.loggamma(1 + a) - a * (mp.ln(z) - 1) - mp.ln(z) / 2 - 2

    def digamma(t: Any) -> Any:
        u = t + 0.25
        return (mp.digamma(1 / u - 1) + mp.ln(u)) / u

    def sinc(z: Any) -> Any:
        return mp.sincpi(mp.sqrt(z))

    def cot(z: Any) -> Any:
        return mp.cospi(mp.sqrt(z)) / sinc(z)

    def erf_inv(w: Any) -> Any:
        x = mp.sqrt(-mp.expm1(-w))
        return mp.erfinv(x) / x

    def erf_inv_tail(t: Any) -> Any:
        return erf_inv((t + 0.3125) ** -2) * (t + 0.3125)

    def relative(name: str, meaning: str, function: Function, *rest: Any) -> Fit:
        return Fit(name, meaning, function, lambda x: 1 / function(x), *rest)

    return [
        Fit("exp", "(exp(x) - 1 - x) / x²", exp, lambda x: x**2 / mp.exp(x), -0.347, 0.347, 3),
        Fit(
            "exp_m1", "(exp(x) - 1 - x - x² / 2) / x³", exp_m1, lambda x: x**3 / mp.expm1(x), -0.347, 0.347, 5
        ),
        odd("ln", "2 atanh(x / 2)", ln, 0.3432, 4),
        odd("precise_ln", "2 atanh(x / 2)", ln, 0.3432, *((12, 1) if is_single else (15, 2))),
        odd("sin", "sin(x)", mp.sin, 0.795, 4),
        odd("precise_sin", "sin(x)", mp.sin, 0.795, 6, 1),
        Fit("cos", "(cos(x) - 1 + x² / 2) / x⁴, in x²", cos, lambda z: z**2 * 1.4, 0, 0.795**2, 5),
        odd("asin", "asin(x)", mp.asin, 0.5, 4),
        odd("atan", "atan(x)", mp.atan, 0.4143, 4),
        relative("inverse_cbrt", "1 / cbrt(1 + x)", root, -0.293, 0.4143, 4 - digits // 2),
        relative("erf", "erf(x) / x, in x²", erf, 0, 1, 4, 1),
        Fit(
            "erf_decay",
            "log2(erfc(1 + x) / erfc(1)) / x",
            decay,
            lambda t: t * mp.erfc(1 + t),
            0,
            3 if is_single else 5,
            3,
        ),
        Fit("erf_tail", "erfc(1) 2^x", lambda x: mp.erfc(1) * 2**x, lambda x: 1, -0.5, 0.5, 3),
        relative(
            "erfc",
            "erfc(x) exp(x²) / u, in u - ½, for u = 2 / (x + 2)",
            erfc,
            2 / (12.2 if is_single else 29.4) - 0.5,
            0.5,
            3,
            3,
        ),
        Fit(
            "ln_gamma",
            "ln Γ(1 + a) - a (ln z - 1) - ln z / 2 - 2, in 1 / z - 1 / 4, for z = a + 2",
            stirling,
            lambda t: 1,
            -0.25,
            0.25,
            4,
            2,
        ),
        Fit("digamma", "(ψ(1 + a) - ln z) z, in the same", digamma, lambda t: t + 0.25, -0.25, 0.25, 3, 2),
        relative("sinc", "sin(πx) / (πx), in x²", sinc, 0, 0.25, 3, 2),
        Fit("cot", "πx cot(πx), in x²", cot, lambda z: 1 / mp.sqrt(z + 0.0001), 0, 0.25, 2, 2),
        relative(
            "erf_inv", "erf⁻¹(x) / x, in w - 3, for w = -ln(1 - x²)", lambda t: erf_inv(t + 3), -3, 3.25, 1, 1
        ),
        relative(
            "erf_inv_tail",
            "erf⁻¹(x) / (x √w), in 1 / √w - 5 / 16",
            erf_inv_tail,
            (0.25 if is_single else 0.166) - 0.3125,
            0.0876,
            1,
            1,
        ),
    ]


def parts(value: Any, digits: int, count: int) -> list[float]:
    """Floats of that many digits, each the nearest to what the others leave."""
    found: list[float] = []
    for _ in range(count):
        rest = value - mp.fsum(found)
        with mp.workprec(digits):
            found.append(float(+rest))
    return found


def coefficients(fit: Fit, digits: int) -> list[list[float]]:
    middle, half = (mp.mpf(fit.low) + fit.high) / 2, (mp.mpf(fit.high) - fit.low) / 2
    points = [middle + half * mp.cospi(mp.mpf(2 * n + 1) / (2 * POINTS)) for n in range(POINTS)]
    samples = [(x, fit.function(x), abs(fit.weight(x))) for x in points]
    moments = [mp.fsum(w**2 * x**n for x, _, w in samples) for n in range(64)]
    targets = [mp.fsum(w**2 * x**n * y for x, y, w in samples) for n in range(32)]

    def completed(fixed: list[Any], count: int) -> list[Any]:
        free = range(len(fixed), count)
        left = [targets[i] - mp.fsum(c * moments[i + j] for j, c in enumerate(fixed)) for i in free]
        return [*fixed, *mp.lu_solve([[moments[i + j] for j in free] for i in free], left)]

    def is_close(terms: list[Any]) -> bool:
        error = max(w * abs(mp.polyval(terms[::-1], x) - y) for x, y, w in samples)
        return bool(error < mp.ldexp(1, -digits - fit.extra_bits))

    for count in (count for count in range(2, 33) if is_close(completed([], count))):
        found: list[list[float]] = []
        for n in range(count):
            best = completed([mp.fsum(term) for term in found], count)[n]
            found.append(parts(best, digits, 2 if n < fit.pairs else 1))
        if is_close([mp.fsum(term) for term in found]):
            return found
    raise ValueError(f"no polynomial for {fit.name} is close enough")


def wrapped(text: str) -> str:
    return textwrap.fill(
        text, 110, initial_indent="    ", subsequent_indent="        ", break_on_hyphens=False
    )


def constants(name: str, digits: int, width: int, largest_exponent: int) -> str:
    values = [
        ("ln_2", mp.ln(2), 2),
        ("log2_e", 1 / mp.ln(2), 2),
        ("log10_e", 1 / mp.ln(10), 2),
        ("half_pi", mp.pi / 2, 3),
    ]
    fields = [f"{field}: {parts(value, digits, count)}," for field, value, count in values]
    count = (largest_exponent - digits + width) // width + 4
    with mp.workprec(count * width + 64):
        bits = int(mp.ldexp(2 / mp.pi, (count - 1) * width))
    words = (f"{bits >> (width * n) & ((1 << width) - 1):#x}" for n in reversed(range(count)))
    fields.append(f"two_over_pi: &[{', '.join(words)}],")
    for fit in fits(digits):
        found = coefficients(fit, digits)
        head, tail = found[: fit.pairs], [term for (term,) in found[fit.pairs :]]
        fields.append(f"{fit.name}: Polynomial {{ head: &{head}, tail: &{tail} }},")
    body = "\n".join(map(wrapped, fields))
    return f"#[rustfmt::skip]\npub(crate) const {name}: Constants = Constants {{\n{body}\n}};\n"


def main() -> None:
    fields = "".join(f"    /// {fit.meaning}.\n    pub {fit.name}: Polynomial,\n" for fit in fits(24))
    text = f"""//! Written by `scripts/fit_polynomials.py`.

#![allow(clippy::approx_constant)]

use super::pair::Polynomial;

/// The parts of a number add up to it. Each is a value of the type that it is for.
pub(crate) struct Constants {{
    pub ln_2: [f64; 2],
    pub log2_e: [f64; 2],
    pub log10_e: [f64; 2],
    pub half_pi: [f64; 3],
    /// Its bits, in words as wide as the type. The first word lies before the point.
    pub two_over_pi: &'static [u64],
{fields}}}

{constants("SINGLE", 24, 32, 127)}
{constants("DOUBLE", 53, 64, 1023)}"""
    (Path(__file__).resolve().parent.parent / "src/inexact/constants.rs").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
