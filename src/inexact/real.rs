//! The exact steps, and the types with which functions spell them. An optimised build inlines
//! everything, as the host's loops vectorise only then.

use std::f64::consts::FRAC_1_SQRT_2;
use std::ops;

use super::constants::{Constants, DOUBLE, SINGLE};

/// Passes the steps to the macro `$consumer`, each in OpenCL C and in Rust. `T` is the float and `U`
/// the unsigned integer as wide. The operands of the steps on `words` are `U`s, and shifts are in range.
macro_rules! exact_steps {
    ($consumer:ident) => {
        $consumer! {
            floats {
                add(a, b) "{a} + {b}" => a + b;
                sub(a, b) "{a} - {b}" => a - b;
                mul(a, b) "{a} * {b}" => a * b;
                div(a, b) "{a} / {b}" => a / b;
                recip(a) "RECIPROCAL({a})" => 1.0 / a;
                quotient(a, b) "QUOTIENT({a}, {b})" => a / b;
                mul_add(a, b, c) "fma({a}, {b}, {c})" => a.mul_add(b, c);
                sqrt(a) "ROOT({a})" => a.sqrt();
                neg(a) "-{a}" => -a;
                abs(a) "fabs({a})" => a.abs();
                round_word(a) "(T)BITS({a})" => a.to_bits() as _;
            }
            words {
                add_words(a, b) "{a} + {b}" => a.wrapping_add(b);
                sub_words(a, b) "{a} - {b}" => a.wrapping_sub(b);
                mul_words(a, b) "{a} * {b}" => a.wrapping_mul(b);
                mul_high(a, b) "mul_hi({a}, {b})" => ((u128::from(a) * u128::from(b)) >> U::BITS) as U;
                and(a, b) "{a} & {b}" => a & b;
                or(a, b) "{a} | {b}" => a | b;
                xor(a, b) "{a} ^ {b}" => a ^ b;
                shl(a, b) "{a} << {b}" => a.wrapping_shl(b as u32);
                shr(a, b) "{a} >> {b}" => a.wrapping_shr(b as u32);
            }
            tests {
                less(a, b) "{a} < {b}" => a < b;
                less_equal(a, b) "{a} <= {b}" => a <= b;
                equal(a, b) "{a} == {b}" => a == b;
                less_words(a, b) "BITS({a}) < BITS({b})" => a.to_bits() < b.to_bits();
            }
        }
    };
}
pub(crate) use exact_steps;

macro_rules! declare_steps {
    ($($kind:ident { $($name:ident($($operand:ident),*) $c:literal => $rust:expr;)* })*) => {
        $($(fn $name($($operand: Self),*) -> declare_steps!(@result $kind);)*)*
    };
    (@result tests) => { Self::Mask };
    (@result $other:ident) => { Self };
}

/// A value of 32 or 64 bits, which a step takes as a float or as a word.
pub(crate) trait Exact: Copy {
    const WIDTH: u64;
    type Mask: Copy
        + ops::BitAnd<Output = Self::Mask>
        + ops::BitOr<Output = Self::Mask>
        + ops::Not<Output = Self::Mask>;

    exact_steps!(declare_steps);
    fn constant(bits: u64) -> Self;
    fn select(mask: Self::Mask, if_true: Self, if_false: Self) -> Self;
    fn look_up(table: &'static [u64], index: Self) -> Self;

    /// `common`, unless the mask holds. Only then does the other function run, out of line.
    fn unless_rare<const N: usize>(
        common: Self,
        is_rare: Self::Mask,
        operands: [Real<Self>; N],
        rare: Rare<Self, N>,
    ) -> Self;
}

pub(crate) type Rare<E, const N: usize> = fn([Real<E>; N]) -> Real<E>;

#[derive(Clone, Copy)]
pub(crate) struct Real<E>(pub E);

#[derive(Clone, Copy)]
pub(super) struct Word<E>(E);

impl<E: Exact> From<f64> for Real<E> {
    #[cfg_attr(optimised, inline(always))]
    fn from(value: f64) -> Self {
        Self(E::constant(if E::WIDTH == 32 { (value as f32).to_bits().into() } else { value.to_bits() }))
    }
}

impl<E: Exact> From<u64> for Word<E> {
    #[cfg_attr(optimised, inline(always))]
    fn from(bits: u64) -> Self {
        Self(E::constant(bits))
    }
}

macro_rules! operators {
    ($($type:ident: $($trait:ident $method:ident $step:ident),*;)*) => {$($(
        impl<E: Exact, Other: Into<Self>> ops::$trait<Other> for $type<E> {
            type Output = Self;

            #[cfg_attr(optimised, inline(always))]
            fn $method(self, other: Other) -> Self {
                Self(E::$step(self.0, other.into().0))
            }
        }
    )*)*};
}
operators! {
    Real: Add add add, Sub sub sub, Mul mul mul, Div div div;
    Word: Add add add_words, Sub sub sub_words, Mul mul mul_words, Shl shl shl, Shr shr shr;
    Word: BitAnd bitand and, BitOr bitor or, BitXor bitxor xor;
}

impl<E: Exact> ops::Neg for Real<E> {
    type Output = Self;

    #[cfg_attr(optimised, inline(always))]
    fn neg(self) -> Self {
        Self(E::neg(self.0))
    }
}

pub(super) const fn two_to(exponent: i64) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

#[cfg_attr(optimised, inline(always))]
pub(super) fn select<E: Exact>(mask: E::Mask, if_true: impl Into<Real<E>>, if_false: Real<E>) -> Real<E> {
    Real(E::select(mask, if_true.into().0, if_false.0))
}

impl<E: Exact> Real<E> {
    pub(super) const CONSTANTS: &Constants = Self::by_width(&SINGLE, &DOUBLE);
    /// The bits after a mantissa's point.
    pub(super) const FRACTION: u64 = Self::by_width(23, 52);
    pub(super) const BIAS: u64 = Self::by_width(127, 1023);
    const SIGN: u64 = 1 << (E::WIDTH - 1);
    /// Adding this rounds a small number to an integer, which then stands in the lowest bits.
    pub(super) const SHIFTER: f64 = 1.5 * two_to(Self::FRACTION as i64);
    /// Below this, `x + x³` rounds to `x`.
    const TINY: f64 = Self::by_width(two_to(-13), two_to(-27));

    pub(super) const fn by_width<T: Copy>(single: T, double: T) -> T {
        if E::WIDTH == 32 { single } else { double }
    }

    #[cfg_attr(optimised, inline(always))]
    pub(super) fn mul_add(self, factor: impl Into<Self>, addend: impl Into<Self>) -> Self {
        Self(E::mul_add(self.0, factor.into().0, addend.into().0))
    }

    /// Devices agree on it unless this is infinite, or between 0 and 2^-100.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn sqrt(self) -> Self {
        Self(E::sqrt(self.0))
    }

    #[cfg_attr(optimised, inline(always))]
    pub(super) fn abs(self) -> Self {
        Self(E::abs(self.0))
    }

    /// Devices agree on it only if both it and this are normal numbers, or NaN.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn recip(self) -> Self {
        Self(E::recip(self.0))
    }

    /// Faster than `/`. Devices agree on it only if the divisor suits [`recip`](Self::recip), and the
    /// dividend and the result are far from underflow, or positive zeros.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn over(self, divisor: Self) -> Self {
        Self(E::quotient(self.0, divisor.0))
    }

    #[cfg_attr(optimised, inline(always))]
    pub(super) fn below(self, other: impl Into<Self>) -> E::Mask {
        E::less(self.0, other.into().0)
    }

    #[cfg_attr(optimised, inline(always))]
    pub(super) fn above(self, other: impl Into<Self>) -> E::Mask {
        E::less(other.into().0, self.0)
    }

    #[cfg_attr(optimised, inline(always))]
    pub(super) fn is_within(self, limit: impl Into<Self>) -> E::Mask {
        E::less_equal(self.abs().0, limit.into().0)
    }

    #[cfg_attr(optimised, inline(always))]
    pub(super) fn is(self, other: impl Into<Self>) -> E::Mask {
        E::equal(self.0, other.into().0)
    }

    /// Whether it is above zero and finite.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn is_ordinary(self) -> E::Mask {
        (self.bits() - 1).below(Self::from(f64::INFINITY).bits() - 1)
    }

    /// A NaN stays, here and in `at_least`.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn at_most(self, limit: f64) -> Self {
        select(self.above(limit), limit, self)
    }

    #[cfg_attr(optimised, inline(always))]
    pub(super) fn at_least(self, limit: f64) -> Self {
        select(self.below(limit), limit, self)
    }

    /// The same for the magnitude, in one step less than both.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn clamped(self, limit: f64) -> Self {
        select(self.abs().above(limit), Self::from(limit).flipped_by(self.bits()), self)
    }

    #[cfg_attr(optimised, inline(always))]
    pub(super) fn bits(self) -> Word<E> {
        Word(self.0)
    }

    #[cfg_attr(optimised, inline(always))]
    pub(super) fn is_sign_negative(self) -> E::Mask {
        !self.bits().below(Self::SIGN)
    }

    /// Negated where the highest bit of the word is set.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn flipped_by(self, word: Word<E>) -> Self {
        (self.bits() ^ (word & Self::SIGN)).real()
    }

    /// An odd function with a slope of 1 at zero, from its value at `x.abs()`.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn as_odd_function_of(self, x: Self) -> Self {
        select(x.is_within(Self::TINY), x, self.flipped_by(x.bits()))
    }

    /// The integer nearest to a product, which is small.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn rounded_product(self, factor: impl Into<Self>) -> Self {
        self.mul_add(factor, Self::SHIFTER) - Self::SHIFTER
    }

    /// 2 to the power of this integer, where that is a normal number.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn power_of_two(self) -> Self {
        ((self + (Self::SHIFTER + Self::BIAS as f64)).bits() << Self::FRACTION).real()
    }

    /// An [ordinary](Self::is_ordinary) number as a mantissa from √½ to √2, and an exponent.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn mantissa_and_exponent(self) -> (Self, Self) {
        let is_subnormal = self.below(two_to(1 - Self::BIAS as i64));
        let bits = select(is_subnormal, self * two_to(64), self).bits();
        let (one, lowest) = (Self::from(1.0).bits(), Self::from(FRAC_1_SQRT_2).bits());
        let biased = (bits + (one - lowest)) >> Self::FRACTION;
        let offset = Self::SHIFTER + Self::BIAS as f64;
        let exponent = (biased | Self::from(Self::SHIFTER).bits()).real()
            - select(is_subnormal, offset + 64.0, Self::from(offset));
        ((bits + one - (biased << Self::FRACTION)).real(), exponent)
    }

    /// For a magnitude, a power of two that brings it near 1 and the reciprocal. Both are normal.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn scale_and_unit(self) -> (Self, Self) {
        let largest = two_to(Self::BIAS as i64 - 1);
        let unit =
            (self.bits() & Self::from(f64::INFINITY).bits()).real().at_least(1.0 / largest).at_most(largest);
        ((Word::from((2 * Self::BIAS) << Self::FRACTION) - unit.bits()).real(), unit)
    }

    #[cfg_attr(optimised, inline(always))]
    pub(super) fn unless_rare<const N: usize>(
        self,
        is_rare: E::Mask,
        operands: [Self; N],
        rare: Rare<E, N>,
    ) -> Self {
        Self(E::unless_rare(self.0, is_rare, operands, rare))
    }
}

impl<E: Exact> Word<E> {
    #[cfg_attr(optimised, inline(always))]
    pub fn real(self) -> Real<E> {
        Real(self.0)
    }

    /// The nearest float.
    #[cfg_attr(optimised, inline(always))]
    pub fn rounded(self) -> Real<E> {
        Real(E::round_word(self.0))
    }

    /// The same, and faster, for a number of at most half the bits.
    #[cfg_attr(optimised, inline(always))]
    pub fn value(self) -> Real<E> {
        self.value_less(0.0)
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn value_less(self, whole: f64) -> Real<E> {
        (self | Real::from(Real::<E>::SHIFTER).bits()).real() - (Real::<E>::SHIFTER + whole)
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn below(self, other: impl Into<Self>) -> E::Mask {
        E::less_words(self.0, other.into().0)
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn is_odd(self) -> E::Mask {
        !(self & 1).below(1)
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn mul_high(self, other: Self) -> Self {
        Self(E::mul_high(self.0, other.0))
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn index_into(self, table: &'static [u64]) -> Self {
        Self(E::look_up(table, self.0))
    }
}
