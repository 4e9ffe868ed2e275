//! The circular functions and their inverses.

use std::f64::consts::{FRAC_2_PI, SQRT_2};

use super::pair::{Pair, Polynomial};
use super::real::{Exact, Real, Word, select, two_to};

/// An angle as a number of right angles, of which the lowest two bits count, and at most half of one.
#[derive(Clone, Copy)]
struct Angle<E> {
    quarters: Word<E>,
    rest: Pair<E>,
}

impl<E: Exact> Angle<E> {
    /// Up to here, three parts of π leave enough digits of any rest.
    const MODERATE: f64 = Real::<E>::by_width(two_to(17), two_to(36));

    /// Of `x.abs()`, here and in `huge`.
    #[cfg_attr(optimised, inline(always))]
    fn moderate(x: Real<E>) -> Self {
        let [first, second, third] = Real::<E>::CONSTANTS.half_pi;
        let shifted = x.abs().mul_add(FRAC_2_PI, Real::<E>::SHIFTER);
        let count = shifted - Real::<E>::SHIFTER;
        let Pair { high, low } =
            Pair::product(count, (-second).into()).added_to(count.mul_add(-first, x.abs()));
        Self { quarters: shifted.bits(), rest: Pair { high, low: count.mul_add(-third, low) } }
    }

    /// The mantissa is multiplied by three words of 2 / π, from where its bits stop giving whole turns.
    #[cfg_attr(optimised, inline(always))]
    fn huge(x: Real<E>) -> Self {
        let (width, fraction, constants) = (E::WIDTH, Real::<E>::FRACTION, Real::<E>::CONSTANTS);
        let mantissa = x.bits() & ((1 << fraction) - 1) | 1 << fraction;
        let skipped = (x.abs().bits() >> fraction) - (Real::<E>::BIAS + fraction + 2 - width);
        let (index, shift) = (skipped >> u64::from(width.ilog2()), skipped & (width - 1));
        let words = [0, 1, 2, 3].map(|n| (index + n).index_into(constants.two_over_pi));
        let [top, middle, bottom] =
            [0, 1, 2].map(|n| words[n] << shift | words[n + 1] >> 1 >> (shift ^ (width - 1)));

        let low = mantissa * middle + mantissa.mul_high(bottom);
        let carry = select(low.below(mantissa * middle), Word::from(1).real(), Real::from(0.0)).bits();
        let high = mantissa * top + mantissa.mul_high(middle) + carry + (1 << (width - 3));

        // The fraction of a right angle, from half a word at a time.
        let (half, lower) = (width / 2, (1 << (width / 2)) - 1);
        let mut turn = Pair::from((high << 2 >> 2 >> half).value() * two_to(2 - half as i64) - 0.5);
        for (piece, n) in [high & lower, low >> half, low & lower].into_iter().zip(2..) {
            turn = turn + (piece.value() * two_to(2 - n * half as i64)).into();
        }
        let rest = turn.normalised() * [constants.half_pi[0], constants.half_pi[1]].into();
        // Not `x * 0.0`, which Mesa takes for 0.
        let poison = select(x.abs().below(f64::INFINITY), 0.0, Real::from(f64::NAN));
        Self { quarters: high >> (width - 2), rest: rest.normalised().plus_small(poison) }
    }

    /// Of the rest.
    #[cfg_attr(optimised, inline(always))]
    fn sine_and_cosine(self, sine: &Polynomial) -> (Pair<E>, Pair<E>) {
        let Pair { high: x, low } = self.rest;
        let (square, parabola) = (x * x, Pair::adjusted(x * -0.5, x, 1.0.into()));
        let small =
            (square * square).mul_add(Real::<E>::CONSTANTS.cos.at(square), (-x).mul_add(low, parabola.low));
        (sine.odd_at(self.rest), Pair { high: parabola.high, low: small })
    }

    /// The sine, some right angles further on.
    #[cfg_attr(optimised, inline(always))]
    fn sin(self, ahead: u64) -> Real<E> {
        let (quarters, (sine, cosine)) =
            (self.quarters + ahead, self.sine_and_cosine(&Real::<E>::CONSTANTS.sin));
        select(quarters.is_odd(), cosine.rounded(), sine.rounded()).flipped_by(quarters << (E::WIDTH - 2))
    }

    #[cfg_attr(optimised, inline(always))]
    fn tan(self) -> Real<E> {
        let (sine, cosine) = self.sine_and_cosine(&Real::<E>::CONSTANTS.precise_sin);
        let is_odd = self.quarters.is_odd();
        (Pair::select(is_odd, -cosine, sine).normalised() / Pair::select(is_odd, sine, cosine).normalised())
            .rounded()
    }
}

#[cfg_attr(optimised, inline(always))]
pub(crate) fn sin<E: Exact>(x: Real<E>) -> Real<E> {
    let is_huge = x.abs().above(Angle::<E>::MODERATE);
    Angle::moderate(x).sin(0).unless_rare(is_huge, [x], |[x]| Angle::huge(x).sin(0)).flipped_by(x.bits())
}

#[cfg_attr(optimised, inline(always))]
pub(crate) fn cos<E: Exact>(x: Real<E>) -> Real<E> {
    let is_huge = x.abs().above(Angle::<E>::MODERATE);
    Angle::moderate(x).sin(1).unless_rare(is_huge, [x], |[x]| Angle::huge(x).sin(1))
}

#[cfg_attr(optimised, inline(always))]
pub(crate) fn tan<E: Exact>(x: Real<E>) -> Real<E> {
    let is_huge = x.abs().above(Angle::<E>::MODERATE);
    Angle::moderate(x).tan().unless_rare(is_huge, [x], |[x]| Angle::huge(x).tan()).flipped_by(x.bits())
}

/// Of `quarters + above / below` right angles, where the fraction is at most a half.
#[cfg_attr(optimised, inline(always))]
pub(crate) fn cos_and_sin_of_quarters<E: Exact>(
    quarters: u64,
    above: Real<E>,
    below: Real<E>,
) -> [Real<E>; 2] {
    let [high, low, _] = Real::<E>::CONSTANTS.half_pi;
    let rest = (Pair::from(above) / below.into()).normalised() * [high, low].into();
    let angle = Angle { quarters: quarters.into(), rest: rest.normalised() };
    [angle.sin(1), angle.sin(0)]
}

/// `right_angles * π / 2 + angle`, for a multiple of ½.
#[cfg_attr(optimised, inline(always))]
fn turned<E: Exact>(angle: Pair<E>, right_angles: Real<E>) -> Real<E> {
    let [high, low, _] = Real::<E>::CONSTANTS.half_pi;
    let start = Pair::from([high, low]).times(right_angles);
    angle.added_to(start.high).plus_small(start.low).rounded()
}

/// Up to ½, `asin(|x|)`. Beyond that, where the mask holds, `acos(|x|)`.
#[cfg_attr(optimised, inline(always))]
fn smaller_arc<E: Exact>(x: Real<E>) -> (Pair<E>, E::Mask) {
    let is_steep = x.abs().above(0.5);
    let half_chord = Pair::from(x.abs().mul_add(-0.5, 0.5)).sqrt();
    let arc = Real::<E>::CONSTANTS.asin.odd_at(Pair::select(is_steep, half_chord, x.abs().into()));
    (arc.times_power_of_two(select(is_steep, 2.0, Real::from(1.0))), is_steep)
}

#[cfg_attr(optimised, inline(always))]
pub(crate) fn asin<E: Exact>(x: Real<E>) -> Real<E> {
    let (arc, is_steep) = smaller_arc(x);
    select(is_steep, turned(-arc, 1.0.into()), arc.rounded()).flipped_by(x.bits())
}

#[cfg_attr(optimised, inline(always))]
pub(crate) fn acos<E: Exact>(x: Real<E>) -> Real<E> {
    let ((arc, is_steep), is_left) = (smaller_arc(x), x.below(0.0));
    let right_angles = select(is_steep, select(is_left, 2.0, Real::from(0.0)), Real::from(1.0));
    turned(Pair::select(is_steep & is_left | !is_steep & !is_left, -arc, arc), right_angles)
}

/// The angle of the point `(±x, y)`, for magnitudes of which the larger is neither tiny nor huge.
#[cfg_attr(optimised, inline(always))]
fn direction<E: Exact>(y: Real<E>, x: Real<E>, is_left: Option<E::Mask>) -> Real<E> {
    let is_steep = y.above(x);
    let (small, large) = (select(is_steep, x, y), select(is_steep, y, x));
    // It is measured from the nearest axis or diagonal.
    let is_diagonal = small.above(large * (SQRT_2 - 1.0));
    let across = Pair::select(is_diagonal, Pair::ordered_sum(-large, small), small.into());
    let along = Pair::select(is_diagonal, Pair::ordered_sum(large, small), large.into());
    let mut angle = Real::<E>::CONSTANTS.atan.odd_at(across / along);
    let mut right_angles = select(is_diagonal, 0.5, select(is_steep, 1.0, Real::from(0.0)));
    angle = Pair::select(is_steep, -angle, angle);
    if let Some(is_left) = is_left {
        (angle, right_angles) =
            (Pair::select(is_left, -angle, angle), select(is_left, -right_angles + 2.0, right_angles));
    }
    turned(angle, right_angles)
}

#[cfg_attr(optimised, inline(always))]
pub(crate) fn atan<E: Exact>(x: Real<E>) -> Real<E> {
    direction(x.abs().at_most(two_to(60)), 1.0.into(), None).flipped_by(x.bits())
}

#[cfg_attr(optimised, inline(always))]
pub(crate) fn atan2<E: Exact>(y: Real<E>, x: Real<E>) -> Real<E> {
    let (scale, _) = select(x.is_within(y.abs()), y, x).scale_and_unit();
    // Scaled, a finite number is below 4.
    let (up, along) = ((y.abs() * scale).at_most(two_to(100)), (x.abs() * scale).at_most(two_to(100)));
    let angle = direction(up, select(y.is(0.0), 1.0, along), Some(x.is_sign_negative()));
    // A tiny angle is its tangent, which scaling might have rounded.
    let tangent = y.abs() / x;
    let angle = select(x.above(0.0) & tangent.below(two_to(-30)), tangent, angle);
    select(x.is(x), angle.flipped_by(y.bits()), x)
}
