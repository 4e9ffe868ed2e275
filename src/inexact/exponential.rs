//! Powers, and the hyperbolic functions.

use super::logarithm::precise_ln;
use super::pair::Pair;
use super::real::{Exact, Real, select, two_to};

/// An argument as `doublings * ln 2 + rest`, with a rest of at most `ln 2 / 2`.
#[derive(Clone, Copy)]
pub(super) struct Reduced<E> {
    /// The doublings plus the [`OFFSET`](Self::OFFSET).
    shifted: Real<E>,
    rest: Pair<E>,
}

impl<E: Exact> Reduced<E> {
    /// Beyond this, the exponential is zero or infinite.
    pub const LIMIT: f64 = Real::<E>::by_width(105.0, 747.0);

    /// It rounds a sum to an integer, and leaves that of two biased exponents in the lowest bits.
    const OFFSET: f64 = Real::<E>::SHIFTER + 2.0 * Real::<E>::BIAS as f64;

    #[cfg_attr(optimised, inline(always))]
    pub fn new(x: Pair<E>) -> Self {
        let shifted = x.high.mul_add(Real::<E>::CONSTANTS.log2_e[0], Self::OFFSET);
        let ([high, low], doublings) = (Real::<E>::CONSTANTS.ln_2, shifted - Self::OFFSET);
        Self {
            shifted,
            rest: Pair { high: doublings.mul_add(-high, x.high), low: doublings.mul_add(-low, x.low) },
        }
    }

    #[cfg_attr(optimised, inline(always))]
    fn doublings(self) -> Real<E> {
        self.shifted - Self::OFFSET
    }

    /// Doubles a number that often. In two steps it can overflow or become subnormal.
    #[cfg_attr(optimised, inline(always))]
    pub fn scale(self, value: Pair<E>) -> Real<E> {
        let (both, fraction) = (self.shifted.bits(), Real::<E>::FRACTION);
        let first = both >> 1 << fraction;
        value.rounded() * first.real() * ((both << fraction) - first).real()
    }

    /// The exponential of the rest, to about two more bits than a float has.
    #[cfg_attr(optimised, inline(always))]
    fn exp(self) -> Pair<E> {
        let (x, linear) = (self.rest.rounded(), self.rest.added_to(1.0));
        Pair { high: linear.high, low: (x * x).mul_add(Real::<E>::CONSTANTS.exp.at(x), linear.low) }
    }

    /// One less than that, to about four more bits.
    #[cfg_attr(optimised, inline(always))]
    fn exp_m1(self) -> Pair<E> {
        let Pair { high: x, low } = self.rest.normalised();
        let quadratic = Pair::adjusted(x * 0.5, x, x);
        let small = low.mul_add(quadratic.high, low) + quadratic.low;
        Pair { high: quadratic.high, low: (x * x * x).mul_add(Real::<E>::CONSTANTS.exp_m1.at(x), small) }
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn precise_exp(self) -> Pair<E> {
        self.exp_m1().added_to(1.0).normalised()
    }

    /// 1 on the scale of the rest's exponential, or something as negligible.
    #[cfg_attr(optimised, inline(always))]
    fn unit(self) -> Real<E> {
        (-self.doublings()).at_least(-60.0).power_of_two()
    }

    #[cfg_attr(optimised, inline(always))]
    fn value(self) -> Real<E> {
        self.scale(self.exp())
    }
}

#[cfg_attr(optimised, inline(always))]
pub(crate) fn exp<E: Exact>(x: Real<E>) -> Real<E> {
    Reduced::new(x.clamped(Reduced::<E>::LIMIT).into()).value()
}

#[cfg_attr(optimised, inline(always))]
pub(crate) fn exp2<E: Exact>(x: Real<E>) -> Real<E> {
    let (x, offset) = (x.clamped(1.5 * Reduced::<E>::LIMIT), Reduced::<E>::OFFSET);
    let shifted = x + offset;
    Reduced { shifted, rest: Pair::from(Real::<E>::CONSTANTS.ln_2).times(x - (shifted - offset)) }.value()
}

#[cfg_attr(optimised, inline(always))]
pub(crate) fn exp_m1<E: Exact>(x: Real<E>) -> Real<E> {
    let reduced = Reduced::new(x.at_least(-40.0).at_most(Reduced::<E>::LIMIT).into());
    let small = reduced.exp_m1();
    let large = reduced.scale(small.added_to(1.0) + Pair::from(-reduced.unit()));
    select(x.is(0.0), x, select(reduced.doublings().is(0.0), small.rounded(), large))
}

/// `(exp(|x|) + sign * exp(-|x|)) / 2`.
#[cfg_attr(optimised, inline(always))]
fn hyperbolic<E: Exact>(x: Real<E>, sign: f64) -> Real<E> {
    let reduced = Reduced::new(x.abs().at_most(Reduced::<E>::LIMIT).into());
    let (rising, unit) = (reduced.precise_exp(), reduced.unit());
    let falling = Pair::from(unit * unit * sign) / rising;
    reduced.scale(falling.added_to(rising.high).plus_small(rising.low).times_power_of_two(0.5))
}

#[cfg_attr(optimised, inline(always))]
pub(crate) fn sinh<E: Exact>(x: Real<E>) -> Real<E> {
    hyperbolic(x, -1.0).as_odd_function_of(x)
}

#[cfg_attr(optimised, inline(always))]
pub(crate) fn cosh<E: Exact>(x: Real<E>) -> Real<E> {
    hyperbolic(x, 1.0)
}

/// `(exp(2x) - 1) / (exp(2x) + 1)`.
#[cfg_attr(optimised, inline(always))]
pub(crate) fn tanh<E: Exact>(x: Real<E>) -> Real<E> {
    let reduced = Reduced::new((x.abs().at_most(20.0) * 2.0).into());
    let (power, unit) = (reduced.precise_exp(), (-reduced.doublings()).power_of_two());
    let (less, more) = (Pair::ordered_sum(power.high, -unit), Pair::ordered_sum(power.high, unit));
    (less.plus_small(power.low) / more.plus_small(power.low)).rounded().as_odd_function_of(x)
}

#[cfg_attr(optimised, inline(always))]
pub(crate) fn powf<E: Exact>(x: Real<E>, y: Real<E>) -> Real<E> {
    let logarithm = precise_ln(x.abs()).normalised().times(y);
    let magnitude = Reduced::new(logarithm).value();
    let is_common = x.is_ordinary() & logarithm.high.is_within(Reduced::<E>::LIMIT);
    magnitude.unless_rare(!is_common, [x, y, logarithm.high, magnitude], special_power)
}

/// Signs, and all that is zero, infinite or undefined.
#[cfg_attr(optimised, inline(always))]
fn special_power<E: Exact>([x, y, logarithm, magnitude]: [Real<E>; 4]) -> Real<E> {
    let (base, zero) = (x.abs(), Real::from(0.0));
    let grows = base.above(1.0) & y.above(0.0) | base.below(1.0) & y.below(0.0);
    let extreme = select(base.is(1.0), 1.0, select(grows, f64::INFINITY, zero));
    let magnitude = select(base.is_ordinary() & logarithm.is_within(Reduced::<E>::LIMIT), magnitude, extreme);

    let is_odd = is_integer(y) & !is_integer(y * 0.5);
    let is_defined = x.is(x) & y.is(y) & (is_integer(y) | !(-x).is_ordinary());
    let signed = select(is_odd, magnitude.flipped_by(x.bits()), magnitude);
    select(x.is(1.0) | y.is(0.0), 1.0, select(!is_defined, f64::NAN, signed))
}

/// The infinities count.
#[cfg_attr(optimised, inline(always))]
fn is_integer<E: Exact>(x: Real<E>) -> E::Mask {
    let (size, whole) = (x.abs(), two_to(Real::<E>::FRACTION as i64));
    size.above(whole) | (size + whole - whole).is(size)
}
