//! The gamma function, its logarithm and that one's derivative.
//!
//! Each starts from its value at `1 + |x|`: the leading terms of Stirling's series, and a polynomial for the rest. The
//! recurrence then gives the value at a positive `x`, and the reflection formula that at a negative one.

use super::exponential::Reduced;
use super::logarithm::precise_ln;
use super::pair::{Pair, Polynomial};
use super::real::{Exact, Real, select, two_to};

/// For `z = size + 2`: `ln z`, `1 / z`, and a polynomial in `1 / z - ¼`.
#[cfg_attr(optimised, inline(always))]
fn series<E: Exact>(size: Real<E>, rest: &Polynomial) -> [Pair<E>; 3] {
    let z = Pair::sum(size.at_most(two_to(60)), 2.0.into());
    let inverse = (Pair::from(Real::from(1.0)) / z).normalised();
    let logarithm = precise_ln(size + 2.0).plus_small(z.low * inverse.high).normalised();
    [logarithm, inverse, rest.precisely_at(inverse.added_to(-0.25).normalised())]
}

/// How far a magnitude is above the nearest integer, and whether that is odd.
#[cfg_attr(optimised, inline(always))]
fn beyond_integer<E: Exact>(size: Real<E>) -> (Real<E>, E::Mask) {
    let whole = two_to(Real::<E>::FRACTION as i64);
    let shifted = size + whole;
    (select(size.above(whole), 0.0, size - (shifted - whole)), shifted.bits().is_odd())
}

/// `|Γ(x)|` is `exp(exponent) / divisor`, and the divisor is near 1.
struct Parts<E: Exact> {
    exponent: Pair<E>,
    divisor: Pair<E>,
    is_pole: E::Mask,
    is_negative: E::Mask,
}

#[cfg_attr(optimised, inline(always))]
fn parts<E: Exact>(x: Real<E>) -> Parts<E> {
    let (constants, size, is_left) = (Real::<E>::CONSTANTS, x.abs(), x.is_sign_negative());
    let [logarithm, _, rest] = series(size, &constants.ln_gamma);
    let small = rest + logarithm.times_power_of_two(0.5) + Real::from(2.0).into();
    let above_one = (logarithm + Real::from(-1.0).into()).normalised().times(size) + small;

    // On the right the divisor is x, and on the left sin(πx) / π.
    let (offset, is_odd) = beyond_integer(size);
    let factor = select(is_left, offset.abs(), size);
    let (mantissa, doublings) = factor.mantissa_and_exponent();
    let sine = constants.sinc.precisely_at(Pair::product(offset, offset)).times(mantissa);
    let halvings = Pair::from(constants.ln_2).times(-doublings);
    Parts {
        exponent: (Pair::select(is_left, -above_one, above_one) + halvings).normalised(),
        divisor: Pair::select(is_left, sine.normalised(), mantissa.into()),
        is_pole: factor.is(0.0),
        is_negative: is_left & (is_odd & offset.below(0.0) | !is_odd & !offset.below(0.0)),
    }
}

#[cfg_attr(optimised, inline(always))]
pub(crate) fn gamma<E: Exact>(x: Real<E>) -> Real<E> {
    let Parts { exponent, divisor, is_pole, is_negative } = parts(x.at_most(200.0));
    let reduced = Reduced::new(Pair { high: exponent.high.clamped(Reduced::<E>::LIMIT + 1.0), ..exponent });
    let size = select(is_pole, f64::INFINITY, reduced.scale(reduced.precise_exp() / divisor));
    let size = select(exponent.high.below(-Reduced::<E>::LIMIT) & !is_pole, 0.0, size);
    select(is_pole & x.below(0.0) | !x.is(x), f64::NAN, select(is_negative, -size, size))
}

#[cfg_attr(optimised, inline(always))]
pub(crate) fn ln_gamma<E: Exact>(x: Real<E>) -> Real<E> {
    let Parts { exponent, divisor, is_pole, .. } = parts(x);
    let value =
        (exponent + -precise_ln(divisor.high).plus_small(divisor.low * divisor.high.recip())).rounded();
    // An overflow on the way has left a NaN.
    let value = select(is_pole | !value.is(value), f64::INFINITY, value);
    select(x.is(1.0) | x.is(2.0), 0.0, select(x.is(x), value, x))
}

#[cfg_attr(optimised, inline(always))]
pub(crate) fn digamma<E: Exact>(x: Real<E>) -> Real<E> {
    let (constants, size, is_left) = (Real::<E>::CONSTANTS, x.abs(), x.below(0.0));
    let [logarithm, inverse, rest] = series(size, &constants.digamma);
    // On the right it lacks 1 / x, and on the left π cot(πx).
    let (offset, _) = beyond_integer(size);
    let cotangent = constants.cot.precisely_at(Pair::product(offset, offset)).normalised();
    let above = Pair::select(is_left, cotangent, Real::from(-1.0).into());
    let below = select(is_left, offset, size.at_most(two_to(60)));
    let value = (logarithm + inverse * rest + above / below.into()).rounded();
    let value = select(size.below(two_to(-60)), Real::from(-1.0) / x, value);
    select(is_left & offset.is(0.0), f64::NAN, select(x.below(f64::INFINITY), value, x))
}
