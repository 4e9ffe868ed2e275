//! `cbrt` and `hypot`.

use super::pair::Pair;
use super::real::{Exact, Real, select};

/// A polynomial gives half the digits, and one step of Newton's method the rest.
#[cfg_attr(optimised, inline(always))]
pub(crate) fn cbrt<E: Exact>(x: Real<E>) -> Real<E> {
    const CBRT_2: f64 = 1.259_921_049_894_873_2;
    let (mantissa, exponent) = x.abs().mantissa_and_exponent();
    let third = exponent.rounded_product(1.0 / 3.0);
    let left_over = third.mul_add(-3.0, exponent);
    let cube = mantissa * left_over.power_of_two();
    let factor =
        select(left_over.below(0.0), CBRT_2, select(left_over.above(0.0), 1.0 / CBRT_2, Real::from(1.0)));
    let inverse = Real::<E>::CONSTANTS.inverse_cbrt.at(mantissa - 1.0) * factor;

    let slope = inverse * inverse;
    let guess = cube * slope;
    let square = Pair::product(guess, guess);
    let shortfall = (-guess).mul_add(square.low, (-guess).mul_add(square.high, cube));
    let root = shortfall.mul_add(slope * (1.0 / 3.0), guess) * third.power_of_two();
    select(x.abs().is_ordinary(), root.flipped_by(x.bits()), x)
}

/// `x² + y²` in units of the square of a power of two, and that power.
#[cfg_attr(optimised, inline(always))]
pub(super) fn scaled_squares<E: Exact>(x: Real<E>, y: Real<E>) -> (Pair<E>, Real<E>) {
    let (scale, unit) = select(x.is_within(y.abs()), y, x).scale_and_unit();
    let (x, y) = (x * scale, y * scale);
    ((Pair::product(x, x) + Pair::product(y, y)).normalised(), unit)
}

#[cfg_attr(optimised, inline(always))]
pub(crate) fn hypot<E: Exact>(x: Real<E>, y: Real<E>) -> Real<E> {
    let (squares, unit) = scaled_squares(x, y);
    select(
        x.abs().is(f64::INFINITY) | y.abs().is(f64::INFINITY),
        f64::INFINITY,
        squares.sqrt().rounded() * unit,
    )
}
