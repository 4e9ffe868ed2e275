//! Elements as bits, so that one generator and one comparison serve every type.

use crate::Element;
use crate::dtype::{Class, DType, Scalar};

/// The layout of a real number: an element, or one part of a complex one.
#[derive(Clone, Copy)]
pub(super) struct Format {
    dtype: DType,
    /// `None` for integers and `bool`.
    fraction_bits: Option<u32>,
}

/// An element's bits: those of its real part, and those of any imaginary part.
pub(super) type Parts = [u64; 2];

pub(super) fn to_parts<T: Element>(value: T) -> Parts {
    let real = T::DTYPE.real();
    let mut parts = bytemuck::bytes_of(&value).chunks(real.size());
    std::array::from_fn(|_| parts.next().map_or(0, |part| Scalar::from_bytes(real, part).to_bits()))
}

pub(super) fn from_parts<T: Element>(parts: Parts) -> T {
    let [re, im] = parts.map(|bits| Scalar::from_bits(T::DTYPE.real(), bits));
    T::from_scalar(if T::DTYPE.class() == Class::Complex { Scalar::complex(re, im) } else { re })
}

impl Format {
    pub fn of<T: Element>() -> Self {
        let dtype = T::DTYPE.real();
        let fractions = [(DType::F16, 10), (DType::BF16, 7), (DType::F32, 23), (DType::F64, 52)];
        Self {
            dtype,
            fraction_bits: fractions.iter().find(|(float, _)| *float == dtype).map(|&(_, bits)| bits),
        }
    }

    fn sign(self) -> u64 {
        1 << (8 * self.dtype.size() - 1)
    }

    /// The bits of a float's infinity, and of its 1.
    fn infinity_and_one(self, fraction_bits: u32) -> (u64, u64) {
        let exponents = (self.sign() - 1) >> fraction_bits;
        (exponents << fraction_bits, (exponents / 2) << fraction_bits)
    }

    /// The values where arithmetic goes wrong, starting with 0 and 1.
    pub fn edges(self) -> Vec<u64> {
        let sign = self.sign();
        let Some(fraction_bits) = self.fraction_bits else {
            let width = 8 * self.dtype.size() as u64;
            let edges = [0, 1, 2, 3, !0, !1, sign, sign + 1, sign - 1, sign - 2, width - 1, width, width + 1];
            return edges[..if self.dtype == DType::Bool { 2 } else { edges.len() }].to_vec();
        };
        let (infinity, one) = self.infinity_and_one(fraction_bits);
        let doubled = 1 << fraction_bits;
        let power = |exponent: u32| (one + u64::from(exponent) * doubled).min(infinity);
        let near_one =
            [one - 1, one + 1, one - doubled, one - doubled - 1, one + doubled / 2, power(1) + doubled / 4];
        let extremes = [1, doubled - 1, doubled, infinity - 1, infinity, infinity + doubled / 2];
        let integer_limits = [7, 8, 15, 16, 31, 32, 63, 64, fraction_bits].map(power);
        let positive = [&[0, one][..], &near_one, &extremes, &integer_limits].concat();
        positive.iter().copied().chain(positive.iter().map(|bits| bits | sign)).collect()
    }

    /// A value near 1, or a small integer, from random bits.
    pub fn moderate(self, random: u64) -> u64 {
        let Some(fraction_bits) = self.fraction_bits else {
            return self.any((random % 201).wrapping_sub(100));
        };
        let one = self.infinity_and_one(fraction_bits).1;
        (one - (8 << fraction_bits) + (random >> 1) % (16 << fraction_bits)) | ((random & 1) * self.sign())
    }

    /// Any value, from random bits.
    pub fn any(self, random: u64) -> u64 {
        if self.dtype == DType::Bool { random & 1 } else { random }
    }

    /// Whether two values are the same, both NaN, or finite floats at most `ulps` apart.
    pub fn are_close(self, left: u64, right: u64, ulps: u64) -> bool {
        let Some(fraction_bits) = self.fraction_bits else { return left == right };
        let infinity = self.infinity_and_one(fraction_bits).0;
        let [left_size, right_size] = [left, right].map(|bits| bits & (self.sign() - 1));
        if left == right || left_size.max(right_size) >= infinity {
            return left == right || left_size.min(right_size) > infinity;
        }
        let same_sign = (left ^ right) & self.sign() == 0;
        ulps > 0 && ulps >= if same_sign { left_size.abs_diff(right_size) } else { left_size + right_size }
    }
}
