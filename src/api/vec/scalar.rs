//! Single values that stay on the device.

use std::marker::PhantomData;

use super::{Element, Handle};
use crate::error::Result;
use crate::runtime::Context;
use crate::runtime::Expr;

/// A single value on a device, such as [`sum_on_device`](super::GpuVec::sum_on_device) gives.
///
/// It has the element-wise operations of a vector, and is an [`Operand`](super::Operand) of vectors.
/// Its arithmetic fuses into the kernel that uses it, and the host waits only in [`get`](Self::get).
///
/// ```
/// # use gpuvec::{Context, GpuVec};
/// # let ctx = Context::new()?;
/// let x = GpuVec::from_slice(&ctx, &[1.0f32, 3.0])?;
/// let shares = &x / x.sum_on_device()?; // the host has not waited
/// assert_eq!(shares.to_vec()?, [0.25, 0.75]);
/// # Ok::<(), gpuvec::Error>(())
/// ```
///
/// # Panics
///
/// An operation panics if its operands' contexts differ.
#[derive(Clone)]
#[must_use = "a scalar is lazy, and computes nothing unless it is used"]
pub struct GpuScalar<T: Element> {
    pub(crate) expr: Expr,
    pub(super) element: PhantomData<T>,
}

impl<T: Element> GpuScalar<T> {
    /// A known value, to start a loop with.
    pub fn new(ctx: &Context, value: T) -> Self {
        Self::wrap(Expr::scalar(ctx, value.to_scalar()))
    }

    /// The context that the value belongs to.
    pub fn context(&self) -> &Context {
        self.expr.ctx()
    }

    /// Queues the work that is pending, and does not wait for it.
    ///
    /// # Errors
    ///
    /// If [evaluation fails](super::GpuVec#errors).
    pub fn eval(&self) -> Result<()> {
        self.expr.eval()
    }

    /// Waits for the value.
    ///
    /// # Errors
    ///
    /// If [evaluation fails](super::GpuVec#errors).
    pub fn get(&self) -> Result<T> {
        self.expr.read_one().map(T::from_scalar)
    }
}
