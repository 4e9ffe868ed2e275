//! What a solver needs of a vector, on one device or on many.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::ShardedVec;
use crate::{GpuVec, Number, Result};

/// Seals [`SolverVec`].
pub(crate) trait Sealed {}

/// A [`GpuVec`] or a [`ShardedVec`], for code that is written once for both. A clone is O(1), so the
/// operators take their left operand by value.
///
/// ```
/// use gpuvec::SolverVec;
///
/// /// Takes out of `x` what lies along `direction`.
/// fn reject<V: SolverVec<f64>>(x: &mut V, direction: &V) -> gpuvec::Result<()> {
///     x.saxpy(-x.dot(direction)? / direction.dot(direction)?, direction);
///     Ok(())
/// }
/// ```
#[allow(private_bounds)]
pub trait SolverVec<T: Number>:
    Sealed
    + Clone
    + Neg<Output = Self>
    + Mul<T, Output = Self>
    + Div<T, Output = Self>
    + for<'a> Add<&'a Self, Output = Self>
    + for<'a> Sub<&'a Self, Output = Self>
    + for<'a> Mul<&'a Self, Output = Self>
    + for<'a> Div<&'a Self, Output = Self>
{
    /// As [`GpuVec::dot`].
    ///
    /// # Errors
    ///
    /// As for that, or [for a collective call](ShardedVec#errors).
    fn dot(&self, other: &Self) -> Result<T>;

    /// As [`GpuVec::saxpy`].
    fn saxpy(&mut self, alpha: T, x: &Self);
}

macro_rules! solver_vectors {
    ($($handle:ident),*) => {$(
        impl<T: Number> Sealed for $handle<T> {}

        impl<T: Number> SolverVec<T> for $handle<T> {
            fn dot(&self, other: &Self) -> Result<T> {
                Self::dot(self, other)
            }

            #[track_caller]
            fn saxpy(&mut self, alpha: T, x: &Self) {
                Self::saxpy(self, alpha, x)
            }
        }
    )*};
}
solver_vectors!(GpuVec, ShardedVec);
