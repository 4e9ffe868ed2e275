//! Slices, arrays and `Vec`s.

use crate::{Context, Element, Error, GpuVec, Result};

macro_rules! from_host {
    ($($source:ty $(where const $n:ident)?;)*) => {$(
        /// Copies to the [global context](Context::global).
        impl<T: Element $(, const $n: usize)?> TryFrom<$source> for GpuVec<T> {
            type Error = Error;

            fn try_from(data: $source) -> Result<Self> {
                Self::from_slice(&Context::global()?, &data[..])
            }
        }
    )*};
}
from_host! {
    &[T];
    Vec<T>;
    &Vec<T>;
    [T; N] where const N;
    &[T; N] where const N;
}

macro_rules! to_host {
    ($($source:ty),*) => {$(
        impl<T: Element> TryFrom<$source> for Vec<T> {
            type Error = Error;

            fn try_from(vector: $source) -> Result<Self> {
                vector.to_vec()
            }
        }

        /// Fails if the lengths differ.
        impl<T: Element, const N: usize> TryFrom<$source> for [T; N] {
            type Error = Error;

            fn try_from(vector: $source) -> Result<Self> {
                let mut array = [T::default(); N];
                vector.read_into(&mut array).map(|()| array)
            }
        }
    )*};
}
to_host!(GpuVec<T>, &GpuVec<T>);
