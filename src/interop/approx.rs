//! `approx`'s comparisons.

use approx::{AbsDiffEq, RelativeEq, UlpsEq};

use crate::error::or_panic;
use crate::{Element, GpuArray, GpuVec};

macro_rules! comparisons {
    ($($handle:ident $(#[$example:meta])*;)*) => {$(
        impl<T: Element> $handle<T> {
            fn matches(&self, other: &Self, are_alike: impl FnOnce(&[T], &[T]) -> bool) -> bool {
                self.expr.shape() == other.expr.shape()
                    && are_alike(&or_panic(self.to_vec()), &or_panic(other.to_vec()))
            }
        }

        /// With the `approx` feature, whose traits need it. It reads both sides, unless their shapes
        /// differ: nothing is broadcast.
        ///
        /// # Panics
        ///
        /// If [evaluation fails](GpuVec#errors).
        impl<T: Element> PartialEq for $handle<T> {
            fn eq(&self, other: &Self) -> bool {
                self.matches(other, |left, right| left == right)
            }
        }

        /// With the `approx` feature. Different shapes are unequal.
        ///
        $(#[$example])*
        ///
        /// # Panics
        ///
        /// If [evaluation fails](GpuVec#errors).
        impl<T: Element + AbsDiffEq<Epsilon: Clone>> AbsDiffEq for $handle<T> {
            type Epsilon = T::Epsilon;

            fn default_epsilon() -> T::Epsilon {
                T::default_epsilon()
            }

            fn abs_diff_eq(&self, other: &Self, epsilon: T::Epsilon) -> bool {
                self.matches(other, |left, right| left.abs_diff_eq(right, epsilon))
            }
        }

        impl<T: Element + RelativeEq<Epsilon: Clone>> RelativeEq for $handle<T> {
            fn default_relative_epsilon() -> T::Epsilon {
                T::default_relative_epsilon()
            }

            fn default_max_relative() -> T::Epsilon {
                T::default_max_relative()
            }

            fn relative_eq(&self, other: &Self, epsilon: T::Epsilon, max_relative: T::Epsilon) -> bool {
                self.matches(other, |left, right| left.relative_eq(right, epsilon, max_relative))
            }
        }

        impl<T: Element + UlpsEq<Epsilon: Clone>> UlpsEq for $handle<T> {
            fn default_max_ulps() -> u32 {
                T::default_max_ulps()
            }

            fn ulps_eq(&self, other: &Self, epsilon: T::Epsilon, max_ulps: u32) -> bool {
                self.matches(other, |left, right| left.ulps_eq(right, epsilon, max_ulps))
            }
        }
    )*};
}

comparisons! {
    GpuVec
    /// ```
    /// # use gpuvec::{Context, GpuVec};
    /// # let ctx = Context::new()?;
    /// let x = GpuVec::from_slice(&ctx, &[0.1f32, 2.0, 30.0])?;
    /// approx::assert_relative_eq!(x.ln().exp(), x, max_relative = 1e-6);
    /// # Ok::<(), gpuvec::Error>(())
    /// ```
    ;
    GpuArray;
}
