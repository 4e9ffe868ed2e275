//! A hash of how a sharded vector was made, which members compare in each collective call.
//!
//! It covers what must be the same on all: operations, seeds, host scalars and `from_slice`'s data. It leaves
//! out what may rightly differ: paths, triplets, `from_local`'s data and a `GpuScalar`'s value.

use std::hash::Hasher;

use bytemuck::cast_slice;
use twox_hash::XxHash64;

use crate::Element;
use crate::dtype::{Class, DType, Scalar};

/// Elements that are searched for a NaN together, and then hashed from the cache.
const STRETCH: usize = 1024;

#[derive(Clone, Copy, Default)]
pub(crate) struct Fingerprint(u64);

impl Fingerprint {
    /// Of a way to make a vector or an operand from nothing.
    #[inline]
    pub fn of(origin: &str) -> Self {
        Self::default().then(origin)
    }

    /// After an operation, whose operands follow.
    #[inline]
    pub fn then(self, operation: &str) -> Self {
        Self(XxHash64::oneshot(self.0, operation.as_bytes()))
    }

    #[inline]
    pub fn and(self, operand: Self) -> Self {
        self.and_number(operand.0)
    }

    #[inline]
    pub fn and_number(self, number: u64) -> Self {
        Self(XxHash64::oneshot(self.0, &number.to_le_bytes()))
    }

    /// All NaNs count as one, as processors differ in the sign and the payload that they give.
    #[allow(clippy::eq_op)]
    pub fn and_elements<T: Element>(self, elements: &[T]) -> Self {
        let mut hasher = XxHash64::with_seed(self.0);
        hasher.write(T::DTYPE.name().as_bytes());
        for stretch in elements.chunks(STRETCH) {
            if !stretch.iter().fold(false, |has_nan, x| has_nan | (x != x)) {
                hasher.write(cast_slice(stretch));
                continue;
            }
            for x in stretch {
                let write = if x != x {
                    write_nan
                } else {
                    |hasher: &mut XxHash64, x: Scalar| hasher.write(x.bytes())
                };
                write(&mut hasher, x.to_scalar());
            }
        }
        Self(hasher.finish())
    }

    pub(super) fn bits(self) -> u64 {
        self.0
    }
}

/// One part of a complex NaN may still be a number.
fn write_nan(hasher: &mut XxHash64, nan: Scalar) {
    let real: DType = nan.dtype.real();
    for part in nan.bytes().chunks(real.size()) {
        let is_number =
            nan.dtype.class() == Class::Complex && !Scalar::from_bytes(real, part).to_f64().is_nan();
        hasher.write(if is_number { part } else { &[u8::MAX; 8][..part.len()] });
    }
}
