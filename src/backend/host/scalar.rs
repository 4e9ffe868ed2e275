//! The Rust helpers that the operation table names.

use bytemuck::Pod;
use num_traits::Float;

use crate::backend::View;
use crate::ir::order::REACH;

/// Every NaN counts as positive, as compilers do not keep its sign.
pub(super) fn is_negative<T: Float>(x: T) -> bool {
    x.is_sign_negative() && !x.is_nan()
}

/// By repeated squaring. `f32::powi` does not promise its steps.
pub(super) fn powi<T: Float>(mut base: T, exponent: i32) -> T {
    let mut power = T::one();
    let mut bits = exponent.unsigned_abs();
    while bits != 0 {
        if bits & 1 == 1 {
            power = power * base;
        }
        base = base * base;
        bits >>= 1;
    }
    if exponent < 0 { T::one() / power } else { power }
}

/// Whether these are the parts of the value that a complex product starts from.
#[cfg(feature = "complex")]
pub(super) fn is_one<T: Float>(re: T, im: T) -> bool {
    re == T::one() && im == T::zero() && im.is_sign_negative()
}

/// Floats as a mantissa and an exponent, with the steps of `kernels/scaled.cl`.
pub(super) trait Scale: Sized {
    type Scaled;

    fn binade(self) -> Self;
    fn exponent(self) -> i32;
    fn ldexp(self, exponent: i32) -> Self;
    fn scaled(self) -> Self::Scaled;
    fn scaled_product(a: Self::Scaled, b: Self::Scaled) -> Self::Scaled;
    fn unscaled(scaled: Self::Scaled) -> Self;
}

macro_rules! scales {
    ($($t:ident $bits:ident $exponent:ident $scaled:ty, $join:expr, $split:expr;)*) => {$(
        impl Scale for $t {
            type Scaled = $scaled;

            #[inline]
            fn binade(self) -> Self {
                let lowest = Self::MIN_POSITIVE;
                Self::from_bits((self.to_bits() & Self::INFINITY.to_bits()).clamp(lowest.to_bits(), lowest.recip().to_bits()))
            }

            #[inline]
            fn exponent(self) -> i32 {
                let field = (self.to_bits() & Self::INFINITY.to_bits()) >> (Self::MANTISSA_DIGITS - 1);
                if self == 0.0 { -8 * (Self::MAX_EXP - 1) } else { field as i32 - (Self::MAX_EXP - 1) }
            }

            #[inline]
            fn ldexp(self, exponent: i32) -> Self {
                let bias = Self::MAX_EXP - 1;
                let exponent = exponent.clamp(-2 * (bias - 1), 2 * (bias - 1));
                let power = |exponent: i32| Self::from_bits(((exponent + bias) as $bits) << (Self::MANTISSA_DIGITS - 1));
                self * power(exponent / 2) * power(exponent - exponent / 2)
            }

            #[inline]
            fn scaled(self) -> $scaled {
                let is_tiny = self.abs() < Self::MIN_POSITIVE;
                let bits = if is_tiny { self * (1u128 << 64) as Self } else { self }.to_bits();
                let field = bits & Self::INFINITY.to_bits();
                let is_special = field == 0 || field == Self::INFINITY.to_bits();
                let exponent = (field >> (Self::MANTISSA_DIGITS - 1)) as $exponent - (Self::MAX_EXP - 1) as $exponent;
                let mantissa = if is_special { bits } else { bits ^ field | Self::to_bits(1.0) };
                $join(mantissa, if is_tiny { exponent - 64 } else { exponent })
            }

            #[inline]
            fn scaled_product(a: $scaled, b: $scaled) -> $scaled {
                let [(a, a_exponent), (b, b_exponent)]: [($bits, $exponent); 2] = [a, b].map($split);
                let product = Self::from_bits(a) * Self::from_bits(b);
                let carries = product.abs() >= 2.0;
                let (exponent, most) = (a_exponent + b_exponent + $exponent::from(carries), $exponent::MAX / 2);
                $join(if carries { product * 0.5 } else { product }.to_bits(), exponent.clamp(-most, most))
            }

            #[inline]
            fn unscaled(scaled: $scaled) -> Self {
                let ((mantissa, exponent), bias): (($bits, $exponent), _) = ($split(scaled), (Self::MAX_EXP - 1) as $exponent);
                let exponent = exponent.clamp(-bias - 64, bias + 64);
                let power = |exponent| Self::from_bits(((exponent + bias) as $bits) << (Self::MANTISSA_DIGITS - 1));
                Self::from_bits(mantissa) * power(exponent / 2) * power(exponent - exponent / 2)
            }
        }
    )*};
}
scales! {
    f32 u32 i32 u64, |bits, exponent| (exponent as u64) << 32 | u64::from(bits), |word| (word as u32, (word >> 32) as i32);
    f64 u64 i64 [u64; 2], |bits, exponent| [bits, exponent as u64], |pair: [u64; 2]| (pair[0], pair[1] as i64);
}

pub(super) trait Rank: Pod {
    /// A key in sorting order that is no wider than `Self`.
    fn rank(self) -> u64;
}

macro_rules! ranks {
    (integers: $($integer:ty),*; floats: $($float:ty),*) => {
        $(impl Rank for $integer {
            fn rank(self) -> u64 {
                self.abs_diff(Self::MIN).into()
            }
        })*
        $(impl Rank for $float {
            fn rank(self) -> u64 {
                let (bits, sign) = (self.to_bits(), Self::to_bits(-0.0));
                u64::from(if self.is_nan() { !0 } else if bits >= sign { !bits } else { bits | sign })
            }
        })*
    };
}
ranks!(integers: i8, i16, i32, i64, u8, u16, u32, u64; floats: f32, f64);

/// A whole vector, to look things up in.
#[derive(Clone, Copy)]
pub(super) struct Source<'a, T> {
    pub buffer: &'a [T],
    pub view: &'a View,
}

impl<T: Pod> Source<'_, T> {
    pub fn at(self, i: usize) -> T {
        self.buffer[self.view.position(i)]
    }

    pub fn get(self, i: u64) -> Option<T> {
        (i < self.view.len as u64).then(|| self.at(i as usize))
    }

    pub fn nudged(self, own: usize, low_bits: i64) -> u64
    where
        T: Rank,
    {
        let (flip, len) = ((low_bits >> 63) as u64, self.view.len);
        let (mask, rank) = (low_bits as u64 ^ flip, self.at(own).rank() ^ flip);
        let in_run = |i: usize| Some(self.at(i).rank() ^ flip).filter(|other| other ^ rank <= mask);
        if [own.wrapping_sub(REACH), own + REACH].into_iter().any(|far| far < len && in_run(far).is_some()) {
            return own as u64;
        }
        let larger = (0..own).rev().map_while(in_run).filter(|&other| other > rank).count();
        (own - larger + (own + 1..len).map_while(in_run).filter(|&other| other < rank).count()) as u64
    }

    /// Takes the same steps as the kernel, so that the two agree on unsorted input too.
    pub fn count_before(self, needle: T) -> u64
    where
        T: Rank,
    {
        let (mut low, mut high) = (0, self.view.len);
        while low < high {
            let middle = low + (high - low) / 2;
            if self.at(middle).rank() < needle.rank() {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low as u64
    }
}
