//! Logarithms, and the inverse hyperbolic functions.

use super::pair::{Pair, Polynomial};
use super::real::{Exact, Real, select, two_to};
use super::root::scaled_squares;

/// `ln(1 + f) + exponent * ln 2`, by the series of `2 atanh(f / (2 + f))`.
#[cfg_attr(optimised, inline(always))]
fn from_parts<E: Exact>(f: Pair<E>, exponent: Real<E>, series: &Polynomial) -> Pair<E> {
    let ratio = f / f.times_power_of_two(0.5).added_to(1.0);
    series.odd_at(ratio).added_to_multiple(exponent, Real::<E>::CONSTANTS.ln_2)
}

/// This and the next two take an [ordinary](Real::is_ordinary) number.
#[cfg_attr(optimised, inline(always))]
fn ordinary_ln<E: Exact>(x: Real<E>, series: &Polynomial) -> Pair<E> {
    let (mantissa, exponent) = x.mantissa_and_exponent();
    from_parts((mantissa - 1.0).into(), exponent, series)
}

/// With enough bits to spare for any power that does not overflow.
#[cfg_attr(optimised, inline(always))]
pub(super) fn precise_ln<E: Exact>(x: Real<E>) -> Pair<E> {
    ordinary_ln(x, &Real::<E>::CONSTANTS.precise_ln)
}

/// The logarithm of `x * 2^doublings`. Beyond 2^100, the low part must be at most 1.
#[cfg_attr(optimised, inline(always))]
fn ln_of_pair<E: Exact>(x: Pair<E>, doublings: Real<E>) -> Real<E> {
    let (mantissa, exponent) = x.high.mantissa_and_exponent();
    let f = Pair::ordered_sum(mantissa - 1.0, x.low * (-exponent).at_least(-100.0).power_of_two());
    from_parts(f, exponent + doublings, &Real::<E>::CONSTANTS.ln).rounded()
}

/// `value`, unless the logarithm of `x` is infinite or undefined.
#[cfg_attr(optimised, inline(always))]
fn unless_special<E: Exact>(value: Real<E>, x: Real<E>) -> Real<E> {
    let special = select(x.is(0.0), f64::NEG_INFINITY, select(x.below(0.0), f64::NAN, x));
    select(x.is_ordinary(), value, special)
}

#[cfg_attr(optimised, inline(always))]
pub(crate) fn ln<E: Exact>(x: Real<E>) -> Real<E> {
    unless_special(ordinary_ln(x, &Real::<E>::CONSTANTS.ln).rounded(), x)
}

#[cfg_attr(optimised, inline(always))]
pub(crate) fn log2<E: Exact>(x: Real<E>) -> Real<E> {
    unless_special(
        (ordinary_ln(x, &Real::<E>::CONSTANTS.ln) * Real::<E>::CONSTANTS.log2_e.into()).rounded(),
        x,
    )
}

#[cfg_attr(optimised, inline(always))]
pub(crate) fn log10<E: Exact>(x: Real<E>) -> Real<E> {
    unless_special(
        (ordinary_ln(x, &Real::<E>::CONSTANTS.ln) * Real::<E>::CONSTANTS.log10_e.into()).rounded(),
        x,
    )
}

/// Its special cases are those of `ln(x) / ln(base)`.
#[cfg_attr(optimised, inline(always))]
pub(crate) fn log<E: Exact>(x: Real<E>, base: Real<E>) -> Real<E> {
    let (above, below) = (precise_ln(x), precise_ln(base).normalised());
    let plain = unless_special(above.high, x) / unless_special(below.high, base);
    select(plain.abs().is_ordinary(), (above / below).rounded(), plain)
}

#[cfg_attr(optimised, inline(always))]
pub(crate) fn ln_1p<E: Exact>(x: Real<E>) -> Real<E> {
    // The sum's steps must not overflow.
    let sum = Pair::select(x.above(1.0), Pair::ordered_sum(x, 1.0.into()), Pair::from(x).added_to(1.0));
    select(x.is(0.0), x, unless_special(ln_of_pair(sum, 0.0.into()), sum.high))
}

/// `ln(hypot(x, y))`, which neither overflows nor loses its digits near the unit circle.
#[cfg_attr(optimised, inline(always))]
pub(crate) fn ln_hypot<E: Exact>(x: Real<E>, y: Real<E>) -> Real<E> {
    let (squares, unit) = scaled_squares(x, y);
    let value = ln_of_pair(squares, unit.mantissa_and_exponent().1 * 2.0) * 0.5;
    select(
        x.abs().is(f64::INFINITY) | y.abs().is(f64::INFINITY),
        f64::INFINITY,
        unless_special(value, squares.high),
    )
}

/// `ln(x + sqrt(x² + offset))`, for an `x` that is not negative.
#[cfg_attr(optimised, inline(always))]
fn area<E: Exact>(x: Real<E>, offset: f64) -> Real<E> {
    let root = (Pair::product(x, x) + Real::from(offset).into()).normalised().sqrt();
    let is_large = x.above(two_to(30));
    let sum = Pair::select(is_large, x.into(), root + x.into());
    select(x.below(f64::INFINITY), ln_of_pair(sum, select(is_large, 1.0, Real::from(0.0))), x)
}

#[cfg_attr(optimised, inline(always))]
pub(crate) fn asinh<E: Exact>(x: Real<E>) -> Real<E> {
    area(x.abs(), 1.0).as_odd_function_of(x)
}

#[cfg_attr(optimised, inline(always))]
pub(crate) fn acosh<E: Exact>(x: Real<E>) -> Real<E> {
    select(x.below(1.0), f64::NAN, area(x, -1.0))
}

#[cfg_attr(optimised, inline(always))]
pub(crate) fn atanh<E: Exact>(x: Real<E>) -> Real<E> {
    let size = Pair::from(x.abs());
    let value = ln_of_pair((size.added_to(1.0) / (-size).added_to(1.0)).normalised(), 0.0.into()) * 0.5;
    let special = select(size.high.is(1.0), f64::INFINITY, Real::from(f64::NAN));
    select(size.high.below(1.0), value, special).as_odd_function_of(x)
}
