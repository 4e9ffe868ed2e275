//! Numbers of twice the precision, and polynomials.

use std::ops::{Add, Div, Mul, Neg};

use super::real::{Exact, Real, select};

/// The sum of two floats, of which the second is much the smaller. It need not be below an ulp.
#[derive(Clone, Copy)]
pub(super) struct Pair<E> {
    pub high: Real<E>,
    pub low: Real<E>,
}

impl<E: Exact> From<Real<E>> for Pair<E> {
    #[cfg_attr(optimised, inline(always))]
    fn from(high: Real<E>) -> Self {
        // Adding this zero changes nothing, so compilers drop it.
        Self { high, low: Real::from(-0.0) }
    }
}

impl<E: Exact> From<[f64; 2]> for Pair<E> {
    #[cfg_attr(optimised, inline(always))]
    fn from([high, low]: [f64; 2]) -> Self {
        Self { high: high.into(), low: low.into() }
    }
}

impl<E: Exact> Pair<E> {
    #[cfg_attr(optimised, inline(always))]
    pub fn sum(a: Real<E>, b: Real<E>) -> Self {
        let high = a + b;
        let of_b = high - a;
        Self { high, low: (a - (high - of_b)) + (b - of_b) }
    }

    /// The same, if `a` is a multiple of the ulp of `b`, as it is when it is the larger.
    #[cfg_attr(optimised, inline(always))]
    pub fn ordered_sum(a: Real<E>, b: Real<E>) -> Self {
        let high = a + b;
        Self { high, low: (a - high) + b }
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn product(a: Real<E>, b: Real<E>) -> Self {
        let high = a * b;
        Self { high, low: a.mul_add(b, -high) }
    }

    /// `a * b + c`, where that is within a factor of two of `c`.
    #[cfg_attr(optimised, inline(always))]
    pub fn adjusted(a: Real<E>, b: Real<E>, c: Real<E>) -> Self {
        let high = a.mul_add(b, c);
        Self { high, low: a.mul_add(b, c - high) }
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn rounded(self) -> Real<E> {
        self.high + self.low
    }

    /// With the low part below an ulp, as a divisor or a root's operand needs it.
    #[cfg_attr(optimised, inline(always))]
    pub fn normalised(self) -> Self {
        Self::ordered_sum(self.high, self.low)
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn plus_small(self, small: Real<E>) -> Self {
        Self { high: self.high, low: self.low + small }
    }

    /// Added to a number that suits [`ordered_sum`](Self::ordered_sum) as its first operand.
    #[cfg_attr(optimised, inline(always))]
    pub fn added_to(self, larger: impl Into<Real<E>>) -> Self {
        Self::ordered_sum(larger.into(), self.high).plus_small(self.low)
    }

    /// Added to an integer multiple of a constant, unless that is zero about twice as large.
    #[cfg_attr(optimised, inline(always))]
    pub fn added_to_multiple(self, count: Real<E>, [high, low]: [f64; 2]) -> Self {
        let sum = count.mul_add(high, self.high);
        Self { high: sum, low: (count.mul_add(high, -sum) + self.high) + count.mul_add(low, self.low) }
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn times_power_of_two(self, power: impl Into<Real<E>> + Copy) -> Self {
        Self { high: self.high * power, low: self.low * power }
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn times(self, factor: Real<E>) -> Self {
        let Self { high, low } = Self::product(self.high, factor);
        Self { high, low: self.low.mul_add(factor, low) }
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn sqrt(self) -> Self {
        let high = self.high.sqrt();
        let excess = (-high).mul_add(high, self.high) + self.low;
        // An excess near underflow is far too small to show in any result.
        Self { high, low: excess.over(select(high.is(0.0), 1.0, high + high)) }
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn select(mask: E::Mask, if_true: Self, if_false: Self) -> Self {
        Self { high: select(mask, if_true.high, if_false.high), low: select(mask, if_true.low, if_false.low) }
    }
}

impl<E: Exact> Neg for Pair<E> {
    type Output = Self;

    #[cfg_attr(optimised, inline(always))]
    fn neg(self) -> Self {
        Self { high: -self.high, low: -self.low }
    }
}

impl<E: Exact> Add for Pair<E> {
    type Output = Self;

    #[cfg_attr(optimised, inline(always))]
    fn add(self, other: Self) -> Self {
        Self::sum(self.high, other.high).plus_small(self.low + other.low)
    }
}

/// One of the factors must be normalised.
impl<E: Exact> Mul for Pair<E> {
    type Output = Self;

    #[cfg_attr(optimised, inline(always))]
    fn mul(self, other: Self) -> Self {
        let Self { high, low } = self.times(other.high);
        Self { high, low: self.high.mul_add(other.low, low) }
    }
}

/// The divisor must be far from zero and infinity.
impl<E: Exact> Div for Pair<E> {
    type Output = Self;

    #[cfg_attr(optimised, inline(always))]
    fn div(self, divisor: Self) -> Self {
        let inverse = divisor.high.recip();
        let high = self.high * inverse;
        let remainder = (-high).mul_add(divisor.low, (-high).mul_add(divisor.high, self.high) + self.low);
        Self { high, low: remainder * inverse }
    }
}

/// Coefficients from the constant term on. Those of the head have twice the precision.
pub(crate) struct Polynomial {
    pub head: &'static [[f64; 2]],
    pub tail: &'static [f64],
}

impl Polynomial {
    /// The tail alone, by Horner's rule.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn at<E: Exact>(&self, x: Real<E>) -> Real<E> {
        let mut total = Real::from(self.tail[self.tail.len() - 1]);
        for n in (0..self.tail.len() - 1).rev() {
            total = total.mul_add(x, self.tail[n]);
        }
        total
    }

    #[cfg_attr(optimised, inline(always))]
    pub(super) fn precisely_at<E: Exact>(&self, x: Pair<E>) -> Pair<E> {
        let mut total = Pair::from(self.at(x.high));
        for n in (0..self.head.len()).rev() {
            let Pair { high, low } = Pair::adjusted(total.high, x.high, self.head[n][0].into());
            let small = total.high.mul_add(x.low, low + self.head[n][1]);
            total = Pair {
                high,
                low: if n + 1 == self.head.len() { small } else { total.low.mul_add(x.high, small) },
            };
        }
        total
    }

    /// `x + x³ P(x²)`, where the second term is small.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn odd_at<E: Exact>(&self, x: Pair<E>) -> Pair<E> {
        if self.head.is_empty() {
            let square = x.high * x.high;
            let rest = x.high.mul_add(self.at(square), x.low * (3.0 * self.tail[0]));
            return Pair { high: x.high, low: square.mul_add(rest, x.low) };
        }
        let square = x * x;
        (square * x * self.precisely_at(square)).added_to(x.high).plus_small(x.low)
    }
}
