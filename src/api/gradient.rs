//! Gradients of functions on states.

use std::fmt;
use std::marker::PhantomData;

use super::array::GpuArray;
use super::loops::{LoopState, Parts};
use super::vec::{Element, Float, GpuScalar, GpuVec, Handle};
use crate::error::Result;
use crate::ops::{self, Part};

/// The gradient of `f` at `x`. It has the type and the shapes of `x`, with zeros for integers.
///
/// `f` runs once. What it captures is a constant, even a clone of `x`. The gradient is lazy like any other value, and can
/// be differentiated again. [The manual](crate::manual::semantics#gradients) has the rules.
///
/// ```
/// use gpuvec::{Context, GpuVec, grad};
///
/// let x = GpuVec::from_slice(&Context::new()?, &[1.0f32, 2.0, 3.0])?;
/// assert_eq!(grad(x, |x| x.square().sum_on_device())?.to_vec()?, [2.0, 4.0, 6.0]);
/// # Ok::<(), gpuvec::Error>(())
/// ```
///
/// # Errors
///
/// Any that `f` gives, as it does if it reads a float that depends on `x` to the host. `Unsupported` if the result
/// depends on an operation with no rule. If [evaluation fails](GpuVec#errors).
#[doc(alias = "backward", alias = "autograd")]
pub fn grad<S: LoopState, T: Float>(x: S, f: impl Fn(S) -> Result<GpuScalar<T>>) -> Result<S> {
    value_and_grad(x, f).map(|(_, gradient)| gradient)
}

/// `f(x)`, with the bits that it has alone, and [its gradient](grad).
///
/// # Errors
///
/// As for [`grad`].
pub fn value_and_grad<S: LoopState, T: Float>(
    x: S,
    f: impl Fn(S) -> Result<GpuScalar<T>>,
) -> Result<(GpuScalar<T>, S)> {
    value_and_grad_with(x, |x| Ok((f(x)?, ()))).map(|((value, ()), gradient)| (value, gradient))
}

/// [`value_and_grad`] of the first of two results. The second may be a metric, or an [`Rng`](crate::Rng) that has moved on.
///
/// ```
/// # use gpuvec::*;
/// let x = GpuVec::from_slice(&Context::new()?, &[-1.0f32, 2.0])?;
/// let ((loss, active), dx) = value_and_grad_with(x, |x| Ok((x.maximum(0.0).sum_on_device()?, x.greater(0.0))))?;
/// assert_eq!((loss.get()?, active.count()?, dx.to_vec()?), (2.0, 1, vec![0.0, 1.0]));
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
///
/// As for [`grad`].
pub fn value_and_grad_with<S: LoopState, T: Float, A: LoopState>(
    x: S,
    f: impl Fn(S) -> Result<(GpuScalar<T>, A)>,
) -> Result<((GpuScalar<T>, A), S)> {
    let (y, pullback) = ops::Pullback::new(x.into_parts(), untyped(&f))?;
    let one = y[0].map(|value| value.constant_like(1.0));
    Ok((Parts::from_parts(y), S::from_parts(pullback.apply(&[one])?)))
}

fn untyped<S: LoopState, R: LoopState>(
    f: &impl Fn(S) -> Result<R>,
) -> impl Fn(Vec<Part>) -> Result<Vec<Part>> {
    |parts| f(S::from_parts(parts)).map(R::into_parts)
}

/// What [`vjp`] gives beside the result. It keeps the values that the gradients need.
pub struct Pullback<S, R> {
    untyped: ops::Pullback,
    signature: PhantomData<fn(R) -> S>,
}

impl<S: LoopState, R: LoopState> Pullback<S, R> {
    /// The gradient of the argument, if the result has this one.
    ///
    /// # Errors
    ///
    /// If `dy` has other shapes or contexts than the result, or as for [`grad`].
    pub fn apply(&self, dy: R) -> Result<S> {
        self.untyped.checked_apply(&dy.into_parts()).map(S::from_parts)
    }
}

impl<S, R> fmt::Debug for Pullback<S, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pullback").finish_non_exhaustive()
    }
}

/// `f(x)`, and the function that multiplies by its Jacobian from the left.
///
/// ```
/// # use gpuvec::*;
/// let x = GpuVec::from_slice(&Context::new()?, &[1.0f32, 2.0])?;
/// let (y, pullback) = vjp(x.clone(), |x| x.cumsum())?;
/// assert_eq!((y.to_vec()?, pullback.apply(x)?.to_vec()?), (vec![1.0, 3.0], vec![3.0, 2.0]));
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
///
/// Any that `f` gives.
pub fn vjp<S: LoopState, R: LoopState>(x: S, f: impl Fn(S) -> Result<R>) -> Result<(R, Pullback<S, R>)> {
    let (y, untyped) = ops::Pullback::new(x.into_parts(), untyped(&f))?;
    Ok((R::from_parts(y), Pullback { untyped, signature: PhantomData }))
}

/// `f(x)`, and its derivative along `dx`. With a [`grad`] for `f`, that is a product with the Hessian.
///
/// ```
/// # use gpuvec::*;
/// let x = GpuVec::from_slice(&Context::new()?, &[1.0f32, 2.0])?;
/// let (_, curvature) = jvp(x.clone(), x, |x| grad(x, |x| x.powi(3).sum_on_device()))?;
/// assert_eq!(curvature.to_vec()?, [6.0, 24.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
///
/// If `dx` has other shapes or contexts than `x`, or as for [`grad`].
pub fn jvp<S: LoopState, R: LoopState>(x: S, dx: S, f: impl Fn(S) -> Result<R>) -> Result<(R, R)> {
    Ok(ops::jvp(x.into_parts(), &dx.into_parts(), &untyped(&f))?.map(R::from_parts).into())
}

/// What the function of a [`jacobian`] gives: a [`GpuVec`] or a [`GpuScalar`].
pub trait VecOrScalar<T: Element>: LoopState {}

impl<T: Element> VecOrScalar<T> for GpuVec<T> {}
impl<T: Element> VecOrScalar<T> for GpuScalar<T> {}

/// The matrix of derivatives, with a row for each element of `f(v)`, and a column for each of `v`.
///
/// ```
/// # use gpuvec::*;
/// let v = GpuVec::from_slice(&Context::new()?, &[2.0f32, 3.0])?;
/// assert_eq!(jacobian(v.clone(), |v| v.cumprod())?.to_vec()?, [1.0, 0.0, 3.0, 2.0]);
/// assert_eq!(hessian(v, |v| v.product_on_device())?.to_vec()?, [0.0, 1.0, 1.0, 0.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
///
/// As for [`grad`].
pub fn jacobian<T: Float, R: VecOrScalar<T>>(
    v: GpuVec<T>,
    f: impl Fn(GpuVec<T>) -> Result<R>,
) -> Result<GpuArray<T>> {
    ops::jacobian(v.into_parts(), &untyped(&f)).map(GpuArray::wrap)
}

/// The matrix of second derivatives: the [`jacobian`] of the gradient.
///
/// # Errors
///
/// As for [`grad`].
pub fn hessian<T: Float>(v: GpuVec<T>, f: impl Fn(GpuVec<T>) -> Result<GpuScalar<T>>) -> Result<GpuArray<T>> {
    jacobian(v, |v| grad(v, &f))
}

/// `f(x)`, whose gradient is `rule(x, y, dy)` for its result `y`. This is how a [`Function`](crate::Function) gets one.
/// `f` may read `x` to the host.
///
/// ```
/// # use gpuvec::*;
/// // Rounding, with the gradient of no rounding.
/// let rounded = |x: GpuVec<f32>| custom_gradient(x, |x| Ok(x.round()), |_, _, dy| Ok(dy));
/// let x = GpuVec::from_slice(&Context::new()?, &[0.4, 1.7])?;
/// assert_eq!(grad(x, |x| rounded(x)?.square().sum_on_device())?.to_vec()?, [0.0, 4.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
///
/// Any that `f` gives. The call that takes the gradient reports those of `rule`, and a result of it that has other shapes
/// than `x`.
#[doc(alias = "custom_vjp")]
pub fn custom_gradient<S: LoopState, R: LoopState>(
    x: S,
    f: impl Fn(S) -> Result<R>,
    rule: impl Fn(S, R, R) -> Result<S> + Send + Sync + 'static,
) -> Result<R> {
    let rule = move |[x, y, dy]: [Vec<Part>; 3]| {
        rule(S::from_parts(x), R::from_parts(y), R::from_parts(dy)).map(S::into_parts)
    };
    ops::custom_gradient(x.into_parts(), &untyped(&f), Box::new(rule)).map(R::from_parts)
}

macro_rules! detach {
    ($($handle:ident),*) => {$(
        impl<T: Element> $handle<T> {
            /// The same value, as a constant: no [gradient](grad) passes through it, and the host may read it.
            #[doc(alias = "stop_gradient")]
            pub fn detach(&self) -> Self {
                Self::wrap(self.expr.detached())
            }
        }
    )*};
}
detach!(GpuVec, GpuArray, GpuScalar);
