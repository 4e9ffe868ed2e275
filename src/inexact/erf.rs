//! The error function and its complement.

use super::exponential::Reduced;
use super::pair::Pair;
use super::real::{Exact, Real, select, two_to};

#[cfg_attr(optimised, inline(always))]
pub(crate) fn erf<E: Exact>(x: Real<E>) -> Real<E> {
    let (constants, size) = (Real::<E>::CONSTANTS, x.abs());
    // Larger for the while, so that the low part of a tiny product does not underflow.
    let (ratio, larger) = (constants.erf.precisely_at(Pair::product(size, size)), size * two_to(60));
    let near = larger.mul_add(ratio.high, larger * ratio.low) * two_to(-60);

    let beyond_one = size.at_most(Real::<E>::by_width(4.0, 6.0)) - 1.0;
    let rate = constants.erf_decay.at(beyond_one);
    let doublings = beyond_one.rounded_product(rate);
    let far =
        (-constants.erf_tail.at(beyond_one.mul_add(rate, -doublings))).mul_add(doublings.power_of_two(), 1.0);
    select(size.below(1.0), near, far).flipped_by(x.bits())
}

#[cfg_attr(optimised, inline(always))]
pub(crate) fn erfc<E: Exact>(x: Real<E>) -> Real<E> {
    let size = x.abs().at_most(Real::<E>::by_width(10.2, 27.4));
    let gaussian = Reduced::new(-Pair::product(size, size));
    let u = Pair::from(Real::from(2.0)) / Pair::sum(size, 2.0.into());
    let ratio = Real::<E>::CONSTANTS.erfc.precisely_at(u.added_to(-0.5).normalised());
    let tail = gaussian.scale(ratio * u * gaussian.precise_exp());
    select(x.below(0.0), -tail + 2.0, tail)
}
