//! `approx`'s comparisons.

use approx::{AbsDiffEq, RelativeEq, UlpsEq};

use crate::{Element, GpuVec};

fn both<T: Element>(left: &GpuVec<T>, right: &GpuVec<T>) -> (Vec<T>, Vec<T>) {
    let read = |vector: &GpuVec<T>| crate::error::or_panic(vector.to_vec());
    (read(left), read(right))
}

/// With the `approx` feature, whose traits need it. It reads both vectors.
///
/// # Panics
///
/// If [evaluation fails](GpuVec#errors).
impl<T: Element> PartialEq for GpuVec<T> {
    fn eq(&self, other: &Self) -> bool {
        let (left, right) = both(self, other);
        left == right
    }
}

/// With the `approx` feature. Vectors of different lengths are unequal.
///
/// ```
/// # use gpuvec::{Context, GpuVec};
/// # let ctx = Context::new()?;
/// let x = GpuVec::from_slice(&ctx, &[0.1f32, 2.0, 30.0])?;
/// approx::assert_relative_eq!(x.ln().exp(), x, max_relative = 1e-6);
/// # Ok::<(), gpuvec::Error>(())
/// ```
///
/// # Panics
///
/// If [evaluation fails](GpuVec#errors).
impl<T: Element + AbsDiffEq<Epsilon: Clone>> AbsDiffEq for GpuVec<T> {
    type Epsilon = T::Epsilon;

    fn default_epsilon() -> T::Epsilon {
        T::default_epsilon()
    }

    fn abs_diff_eq(&self, other: &Self, epsilon: T::Epsilon) -> bool {
        let (left, right) = both(self, other);
        left[..].abs_diff_eq(&right[..], epsilon)
    }
}

impl<T: Element + RelativeEq<Epsilon: Clone>> RelativeEq for GpuVec<T> {
    fn default_relative_epsilon() -> T::Epsilon {
        T::default_relative_epsilon()
    }

    fn default_max_relative() -> T::Epsilon {
        T::default_max_relative()
    }

    fn relative_eq(&self, other: &Self, epsilon: T::Epsilon, max_relative: T::Epsilon) -> bool {
        let (left, right) = both(self, other);
        left[..].relative_eq(&right[..], epsilon, max_relative)
    }
}

impl<T: Element + UlpsEq<Epsilon: Clone>> UlpsEq for GpuVec<T> {
    fn default_max_ulps() -> u32 {
        T::default_max_ulps()
    }

    fn ulps_eq(&self, other: &Self, epsilon: T::Epsilon, max_ulps: u32) -> bool {
        let (left, right) = both(self, other);
        left[..].ulps_eq(&right[..], epsilon, max_ulps)
    }
}
