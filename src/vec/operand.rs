//! What can take part in an expression.

use std::marker::PhantomData;

use super::{Element, GpuScalar, GpuVec};
use crate::context::Context;
use crate::error::Result;
use crate::graph::Array;

/// A typed handle to an [`Array`]. Seals [`Lazy`].
pub trait Handle {
    #[doc(hidden)]
    fn wrap(array: Array) -> Self
    where
        Self: Sized;

    #[doc(hidden)]
    fn untyped(&self) -> &Array;
}

/// Wraps a result. One that took no work, such as an empty one, must report a lost context too.
pub(super) fn unless_lost<H: Handle>(result: Array) -> Result<H> {
    result.ctx().check_not_lost().map(|()| H::wrap(result))
}

/// Seals [`Operand`].
pub trait IntoArray<T: Element> {
    /// What combining it with a [`GpuScalar`] gives.
    type WithScalar: Handle;

    #[doc(hidden)]
    fn into_array(self, ctx: &Context) -> Array;
}

/// A handle, owned or borrowed, which brings its own context.
pub(super) trait IntoOwnArray {
    fn into_own_array(self) -> Array;
}

/// What a vector can be combined with: a `T`, or a [`GpuVec<T>`] or [`GpuScalar<T>`], owned or
/// borrowed.
pub trait Operand<T: Element>: IntoArray<T> {}

/// An [`Operand`] that is a single value: a `T`, or a [`GpuScalar<T>`], owned or borrowed.
pub trait ScalarOperand<T: Element>: Operand<T> {}

/// A [`GpuVec`] or [`GpuScalar`] of any type, for [`eval_together`].
pub trait Lazy: Handle {}

impl<T: Element> IntoArray<T> for T {
    type WithScalar = GpuScalar<T>;

    fn into_array(self, ctx: &Context) -> Array {
        Array::scalar(ctx, self.to_scalar())
    }
}

impl<T: Element> Operand<T> for T {}
impl<T: Element> ScalarOperand<T> for T {}
impl<T: Element> ScalarOperand<T> for GpuScalar<T> {}
impl<T: Element> ScalarOperand<T> for &GpuScalar<T> {}

macro_rules! handles {
    ($($handle:ident),*) => {$(
        impl<T: Element> Handle for $handle<T> {
            fn wrap(array: Array) -> Self {
                assert!(array.dtype() == T::DTYPE);
                Self { array, element: PhantomData }
            }

            fn untyped(&self) -> &Array {
                &self.array
            }
        }

        impl<T: Element> IntoArray<T> for $handle<T> {
            type WithScalar = Self;

            fn into_array(self, _: &Context) -> Array {
                self.into_own_array()
            }
        }

        impl<T: Element> IntoArray<T> for &$handle<T> {
            type WithScalar = $handle<T>;

            fn into_array(self, _: &Context) -> Array {
                self.into_own_array()
            }
        }

        impl<T: Element> IntoOwnArray for $handle<T> {
            fn into_own_array(self) -> Array {
                self.array
            }
        }

        impl<T: Element> IntoOwnArray for &$handle<T> {
            fn into_own_array(self) -> Array {
                self.array.clone()
            }
        }

        impl<T: Element> Lazy for $handle<T> {}
        impl<T: Element> Operand<T> for $handle<T> {}
        impl<T: Element> Operand<T> for &$handle<T> {}
    )*};
}
handles!(GpuVec, GpuScalar);

/// An array and further operands as a `Result` of arrays that fit together.
macro_rules! operands {
    ($action:expr, $first:expr $(, $other:ident)*) => {{
        let first: $crate::graph::Array = $first;
        $(let $other = $other.into_array(first.ctx());)*
        let all = [first $(, $other)*];
        $crate::graph::Array::check_fit($action, &all).map(|()| all)
    }};
}
pub(crate) use operands;

/// Queues the pending work of several results. Those of one context and length become one kernel,
/// which reads their inputs and does their common work once.
///
/// ```
/// # use gpuvec::{Context, GpuVec};
/// # let ctx = Context::new()?;
/// let x = GpuVec::from_slice(&ctx, &[1.0f32, 4.0])?;
/// let (root, is_large) = (x.sqrt(), x.greater(2.0));
/// gpuvec::eval_together(&[&root, &is_large])?;
/// assert_eq!(ctx.stats().launches, 1);
/// # Ok::<(), gpuvec::Error>(())
/// ```
///
/// # Errors
///
/// If [evaluation fails](GpuVec#errors).
pub fn eval_together(results: &[&dyn Lazy]) -> Result<()> {
    crate::graph::eval_together(results.iter().map(|result| result.untyped()))
}
