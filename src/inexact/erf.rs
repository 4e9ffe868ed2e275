//! The error function, its complement and its inverse.

use super::exponential::Reduced;
use super::logarithm::ln;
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

#[cfg_attr(optimised, inline(always))]
pub(crate) fn erf_inv<E: Exact>(x: Real<E>) -> Real<E> {
    let depth = -ln((-x).mul_add(x, 1.0));
    let ratio = Real::<E>::CONSTANTS.erf_inv.precisely_at(Pair::sum(depth, (-3.0).into()));
    // Larger for the while, as in `erf`.
    let larger = x * two_to(60);
    let central = select(x.is(0.0), x, larger.mul_add(ratio.high, larger * ratio.low) * two_to(-60));
    central.unless_rare(depth.above(6.25), [x, depth], |[x, depth]| {
        let root = Pair::from(depth.at_most(40.0)).sqrt();
        let ratio = Real::<E>::CONSTANTS.erf_inv_tail.precisely_at((root.high.recip() - 0.3125).into());
        x * select(depth.above(40.0), depth, (root * ratio).rounded())
    })
}
