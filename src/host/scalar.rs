//! The Rust helpers that the operation table names.

use std::ops::Range;

use bytemuck::Pod;
use num_traits::Float;

use crate::backend::View;

/// The C library's functions that `std` lacks, or computes by formulas that lose accuracy.
pub(super) mod libm {
    // SAFETY: these are C99's signatures, defined for every argument, and `std` links the library.
    unsafe extern "C" {
        pub safe fn asinh(x: f64) -> f64;
        pub safe fn acosh(x: f64) -> f64;
        pub safe fn atanh(x: f64) -> f64;
        pub safe fn erf(x: f64) -> f64;
        pub safe fn erfc(x: f64) -> f64;
    }
}

/// Every NaN counts as positive, as compilers do not keep its sign.
pub(super) fn is_negative<T: Float>(x: T) -> bool {
    x.is_sign_negative() && !x.is_nan()
}

pub(super) fn quiet<T: Float>(x: T) -> T {
    if x.is_nan() { T::nan() } else { x }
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

    pub fn fold(self, range: Range<u64>, add: impl Fn(T, T) -> T) -> T {
        range.map_while(|i| self.get(i)).reduce(add).unwrap_or(T::zeroed())
    }

    pub fn place(self, own: usize) -> u64
    where
        T: Ord,
    {
        (0..self.view.len).filter(|&i| (self.at(i), i) < (self.at(own), own)).count() as u64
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
