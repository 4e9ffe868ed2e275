//! Loops along an axis.

use super::{Arrays, LoopState};
use crate::api::array::GpuArray;
use crate::api::vec::{ArrayOperand, GpuVec, IntoExpr, Number, Operand, operands, unless_lost};
use crate::error::{Result, ensure, or_panic};

/// A loop along an axis of some arrays, as `Iterator::scan` is. `body` takes the state and a slice of each input,
/// without that axis. It gives the next state and a slice of each output, and those are stacked along the axis. The
/// result is the last state and the outputs. To go backwards, [`flip`](GpuArray::flip) the inputs and the outputs.
///
/// An element-wise body is one kernel, in which each lane keeps its state in registers. Any other runs as that of
/// [`iterate`](super::iterate) does, and [the same rules](crate::manual::semantics#loops) hold.
///
/// ```
/// use gpuvec::{Context, GpuArray, scan_axis};
///
/// let ctx = Context::new()?;
/// let signals = GpuArray::from_slice(&ctx, [2, 3], &[4.0f32, 0.0, 0.0, 0.0, 8.0, 8.0])?;
/// let (last, smoothed) = scan_axis(1, GpuArray::zeros(&ctx, [2]), signals, |y, x| {
///     let y = y * 0.5 + x;
///     (y.clone(), y)
/// });
/// assert_eq!(smoothed.to_vec()?, [4.0, 2.0, 1.0, 0.0, 8.0, 12.0]);
/// assert_eq!(last.to_vec()?, [1.0, 12.0]);
/// # Ok::<(), gpuvec::Error>(())
/// ```
///
/// # Panics
///
/// If an input lacks the axis, or their extents along it or their contexts differ. If an output's slice has fewer
/// than `axis` axes, or changes its shape. If the body does something else when it is called again.
#[doc(alias = "scan", alias = "lfilter", alias = "accumulate")]
#[track_caller]
pub fn scan_axis<S: LoopState, X: Arrays, Y: Arrays>(
    axis: usize,
    state: S,
    inputs: X,
    body: impl Fn(S, X) -> (S, Y),
) -> (S, Y) {
    or_panic(try_scan_axis(axis, state, inputs, |state, slices| Ok(body(state, slices))))
}

/// [`scan_axis`], for a body that can fail.
///
/// # Errors
///
/// The first that `body` gives, or where `scan_axis` would panic.
pub fn try_scan_axis<S: LoopState, X: Arrays, Y: Arrays>(
    axis: usize,
    state: S,
    inputs: X,
    body: impl Fn(S, X) -> Result<(S, Y)>,
) -> Result<(S, Y)> {
    let body = |state, slices| {
        body(S::from_parts(state), X::from_parts(slices))
            .map(|(next, outputs)| [next.into_parts(), outputs.into_parts()])
    };
    let [state, outputs] = crate::ops::scan_axis(axis, state.into_parts(), inputs.into_parts(), &body)?;
    Ok((S::from_parts(state), Y::from_parts(outputs)))
}

impl<T: Number> GpuVec<T> {
    /// The `y` with `y[0] = self[0]` and `y[i] = factors[i] * y[i - 1] + self[i]`.
    ///
    /// It is a parallel scan, in [an order](crate::manual::semantics#the-order-of-scans) that depends on the length
    /// alone. That multiplies factors together, and their product can overflow where the plain loop would not. For many
    /// short lanes, or the plain loop's bits, use [`scan_axis`].
    ///
    /// ```
    /// # use gpuvec::{Context, GpuVec};
    /// let deposits = GpuVec::from_slice(&Context::new()?, &[100.0f32, 0.0, 50.0])?;
    /// assert_eq!(deposits.linear_recurrence(1.5)?.to_vec()?, [100.0, 150.0, 275.0]);
    /// # Ok::<(), gpuvec::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the lengths or contexts differ, or [evaluation fails](Self#errors).
    #[doc(alias = "lfilter", alias = "ewma", alias = "associative_scan")]
    pub fn linear_recurrence(&self, factors: impl Operand<T>) -> Result<Self> {
        let [terms, factors] = operands!(Self, "take the linear recurrence of", self.expr.clone(), factors)?;
        terms.linear_recurrence(factors, 0).and_then(unless_lost)
    }
}

impl<T: Number> GpuArray<T> {
    /// The [`linear_recurrence`](GpuVec::linear_recurrence) of each lane along an axis.
    ///
    /// # Errors
    ///
    /// If the axis does not exist, `factors` do not broadcast to this shape, the contexts differ, or
    /// [evaluation fails](GpuVec#errors).
    pub fn linear_recurrence_axis(&self, axis: usize, factors: impl ArrayOperand<T>) -> Result<Self> {
        let (axis, factors) = (self.axis("scan along", axis)?, IntoExpr::into_expr(factors, self.context()));
        let (shape, other) = (self.expr.shape(), factors.shape());
        factors.check_context("take the linear recurrence of", self.context())?;
        ensure!(
            other.broadcasts_to(shape),
            InvalidInput,
            "cannot broadcast factors of shape {other:?} to {shape:?}"
        );
        let factors = if factors.is_scalar() { factors } else { factors.broadcast_to(shape) };
        self.expr.clone().linear_recurrence(factors, axis).and_then(unless_lost)
    }
}
