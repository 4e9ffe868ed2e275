//! What can take part in an expression. The traits that seal these are private to the crate, so no
//! bound of a dependent's reaches their methods.
//!
//! ```compile_fail,E0624
//! fn retype<L: gpuvec::Lazy>(lazy: &L) {
//!     lazy.untyped();
//! }
//! ```
//!
//! ```compile_fail,E0624
//! fn retype<L: gpuvec::Lazy>() -> L {
//!     L::wrap(unreachable!())
//! }
//! ```
//!
//! ```compile_fail,E0624
//! fn retype(operand: impl gpuvec::Operand<u8>, ctx: &gpuvec::Context) {
//!     operand.into_expr(ctx);
//! }
//! ```
//!
//! ```compile_fail,E0624
//! fn retype(element: impl gpuvec::Element) {
//!     element.to_scalar();
//! }
//! ```

#![allow(private_bounds)]

use std::marker::PhantomData;

use super::{Element, GpuScalar, GpuVec};
use crate::api::array::GpuArray;
use crate::error::Result;
use crate::runtime::Context;
use crate::runtime::Expr;

/// A typed handle to an [`Expr`]. Seals [`Lazy`].
pub(crate) trait Handle {
    fn wrap(expr: Expr) -> Self
    where
        Self: Sized;

    fn untyped(&self) -> &Expr;

    /// Checks the operands for a result of this kind: only an array's broadcast.
    fn check(action: &str, operands: &[Expr]) -> Result<()>
    where
        Self: Sized;
}

/// Wraps a result. One that took no work, such as an empty one, must report a lost context too.
pub(crate) fn unless_lost<H: Handle>(result: Expr) -> Result<H> {
    result.ctx().check_not_lost().map(|()| H::wrap(result))
}

/// Seals [`ArrayOperand`].
pub(crate) trait IntoExpr<T: Element> {
    fn into_expr(self, ctx: &Context) -> Expr;
}

/// A handle, owned or borrowed, which brings its own context.
pub(super) trait IntoOwnExpr {
    fn into_own_expr(self) -> Expr;
}

/// What an array can be combined with: an [`Operand`], or a [`GpuArray<T>`], owned or borrowed. A
/// vector counts as one axis.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be combined with elements of `{T}`",
    label = "this needs a `{T}`, or a `GpuVec`, `GpuArray` or `GpuScalar` of them",
    note = "types never promote: write `x as {T}` for a number, or `x.cast::<{T}>()` for a vector",
    note = "in generic code, write a constant as `T::of(0.5)`",
    note = "copy a slice or a `Vec` to the device first, with `GpuVec::from_slice(&ctx, &x)?`"
)]
pub trait ArrayOperand<T: Element>: IntoExpr<T> {
    /// What combining it with a [`GpuVec`] gives.
    type WithVec: Lazy;

    /// What combining it with a [`GpuScalar`] gives.
    type WithScalar: Lazy;
}

/// What a vector can be combined with: a `T`, or a [`GpuVec<T>`] or [`GpuScalar<T>`], owned or
/// borrowed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be combined with elements of `{T}`",
    label = "this needs a `{T}`, or a `GpuVec` or `GpuScalar` of them",
    note = "types never promote: write `x as {T}` for a number, or `x.cast::<{T}>()` for a vector",
    note = "in generic code, write a constant as `T::of(0.5)`",
    note = "copy a slice or a `Vec` to the device first, with `GpuVec::from_slice(&ctx, &x)?`"
)]
pub trait Operand<T: Element>: ArrayOperand<T, WithVec = GpuVec<T>> {}

/// An [`Operand`] that is a single value: a `T`, or a [`GpuScalar<T>`], owned or borrowed.
pub trait ScalarOperand<T: Element>: Operand<T> {}

/// A [`GpuVec`], [`GpuScalar`] or [`GpuArray`] of any type, for [`eval_together`].
pub trait Lazy: Handle {}

impl<T: Element> IntoExpr<T> for T {
    fn into_expr(self, ctx: &Context) -> Expr {
        Expr::scalar(ctx, self.to_scalar())
    }
}

impl<T: Element> ArrayOperand<T> for T {
    type WithVec = GpuVec<T>;
    type WithScalar = GpuScalar<T>;
}

impl<T: Element> Operand<T> for T {}
impl<T: Element> ScalarOperand<T> for T {}

/// A row has a handle, its rank if that is fixed, what it gives with a vector, and the further traits
/// that it has as an operand.
macro_rules! handles {
    ($($handle:ident $rank:expr, $with_vec:ident $operands:tt;)*) => {$(
        impl<T: Element> Handle for $handle<T> {
            #[inline]
            fn wrap(expr: Expr) -> Self {
                assert!(expr.dtype() == T::DTYPE && $rank.is_none_or(|rank| rank == expr.rank()));
                Self { expr, element: PhantomData }
            }

            fn untyped(&self) -> &Expr {
                &self.expr
            }

            #[inline]
            fn check(action: &str, operands: &[Expr]) -> Result<()> {
                if $rank.is_some() { Expr::check_fit(action, operands) } else { Expr::check_broadcast(action, operands).map(drop) }
            }
        }

        impl<T: Element> Lazy for $handle<T> {}
        handles!(@operand $handle<T>, |this| this.expr, $handle $with_vec $operands);
        handles!(@operand &$handle<T>, |this| this.expr.clone(), $handle $with_vec $operands);
    )*};
    (@operand $form:ty, |$this:ident| $expr:expr, $handle:ident $with_vec:ident [$($operand:ident)*]) => {
        impl<T: Element> IntoOwnExpr for $form {
            fn into_own_expr(self) -> Expr {
                let $this = self;
                $expr
            }
        }

        impl<T: Element> IntoExpr<T> for $form {
            fn into_expr(self, _: &Context) -> Expr {
                self.into_own_expr()
            }
        }

        impl<T: Element> ArrayOperand<T> for $form {
            type WithVec = $with_vec<T>;
            type WithScalar = $handle<T>;
        }

        $(impl<T: Element> $operand<T> for $form {})*
    };
}
handles! {
    GpuScalar Some(0), GpuVec [Operand ScalarOperand];
    GpuVec Some(1), GpuVec [Operand];
    GpuArray None::<usize>, GpuArray [];
}

/// An expression and further operands, as a `Result` of expressions that fit together for a `$result`.
macro_rules! operands {
    ($result:ty, $action:expr, $first:expr $(, $other:ident)*) => {{
        let first: $crate::runtime::Expr = $first;
        $(let $other = $crate::api::vec::IntoExpr::into_expr($other, first.ctx());)*
        $crate::api::vec::fitting([first $(, $other)*], $action, <$result as $crate::api::vec::Handle>::check)
    }};
}
pub(crate) use operands;

#[inline(never)]
pub(crate) fn fitting<const N: usize>(
    all: [Expr; N],
    action: &str,
    check: fn(&str, &[Expr]) -> Result<()>,
) -> Result<[Expr; N]> {
    check(action, &all).map(|()| all)
}

/// Queues the pending work of several results. Those of one context and shape become one kernel,
/// which reads their inputs and does their common work once. Reductions over the same elements share
/// a pass.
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
    crate::runtime::eval_together(results.iter().map(|result| result.untyped()))
}
