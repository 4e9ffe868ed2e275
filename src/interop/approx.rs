//! `approx`'s comparisons, for each of its versions.

use crate::api::vec::matches;
use crate::{Element, GpuArray, GpuVec};

/// `$relative` has the methods that only some versions' `RelativeEq` has.
macro_rules! comparisons {
    ($approx:ident, $feature:literal, $relative:tt: $($handle:ident $(#[$example:meta])*;)*) => {$(
        #[doc = concat!("With the `", $feature, "` feature. Different shapes are unequal.")]
        ///
        $(#[$example])*
        ///
        /// # Panics
        ///
        /// If [evaluation fails](GpuVec#errors).
        impl<T: Element + $approx::AbsDiffEq<Epsilon: Clone>> $approx::AbsDiffEq for $handle<T> {
            type Epsilon = T::Epsilon;

            fn default_epsilon() -> T::Epsilon {
                T::default_epsilon()
            }

            fn abs_diff_eq(&self, other: &Self, epsilon: T::Epsilon) -> bool {
                matches([&self.expr, &other.expr], |left: &T, right| left.abs_diff_eq(right, epsilon.clone()))
            }
        }

        impl<T: Element + $approx::RelativeEq<Epsilon: Clone>> $approx::RelativeEq for $handle<T> {
            comparisons!(@items $relative);

            fn default_max_relative() -> T::Epsilon {
                T::default_max_relative()
            }

            fn relative_eq(&self, other: &Self, epsilon: T::Epsilon, max_relative: T::Epsilon) -> bool {
                matches([&self.expr, &other.expr], |left: &T, right| left.relative_eq(right, epsilon.clone(), max_relative.clone()))
            }
        }

        impl<T: Element + $approx::UlpsEq<Epsilon: Clone>> $approx::UlpsEq for $handle<T> {
            fn default_max_ulps() -> u32 {
                T::default_max_ulps()
            }

            fn ulps_eq(&self, other: &Self, epsilon: T::Epsilon, max_ulps: u32) -> bool {
                matches([&self.expr, &other.expr], |left: &T, right| left.ulps_eq(right, epsilon.clone(), max_ulps))
            }
        }
    )*};
    (@items {$($item:tt)*}) => { $($item)* };
}

#[cfg(feature = "approx-05")]
comparisons!(approx_05, "approx-05", {}: GpuVec; GpuArray;);

#[cfg(feature = "approx")]
comparisons! {
    approx, "approx", {
        fn default_relative_epsilon() -> T::Epsilon {
            T::default_relative_epsilon()
        }
    }:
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
