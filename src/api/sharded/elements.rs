//! Typed elements as a part of a [`Fingerprint`].

use std::hash::Hasher;

use bytemuck::cast_slice;
use twox_hash::XxHash64;

use crate::Element;
use crate::dtype::{Class, DType, Scalar};
use crate::team::Fingerprint;

/// Elements that are searched for a NaN together, and then hashed from the cache.
const STRETCH: usize = 1024;

impl Fingerprint {
    /// All NaNs count as one, as processors differ in the sign and the payload that they give.
    #[allow(clippy::eq_op)]
    pub fn and_elements<T: Element>(self, elements: &[T]) -> Self {
        let mut hasher = XxHash64::with_seed(self.bits());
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
        self.and_number(hasher.finish())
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
