//! The typed surface. Every method is a thin layer over the untyped graph.

mod advice;
mod algorithms;
mod element;
mod equality;
mod filter;
mod format;
mod generic;
mod math;
mod operand;
mod ops;
mod pinned;
mod random;
mod reduce;
mod scalar;
mod sets;
mod view;

use std::marker::PhantomData;
use std::mem::MaybeUninit;

pub(crate) use self::element::Storable;
#[cfg(any(feature = "complex", feature = "half"))]
pub(crate) use self::element::elements;
#[cfg(feature = "half")]
pub(crate) use self::element::numbers;
pub use self::element::{Bitwise, Element, Field, Float, FloatOrComplex, Integer, Number};
#[cfg(any(feature = "approx", feature = "approx-05"))]
pub(crate) use self::equality::matches;
pub use self::filter::Overlap;
#[cfg(feature = "complex")]
pub(crate) use self::filter::check_taps;
pub use self::generic::{Elementwise, ElementwiseOperand, MaskOf};
pub use self::operand::{ArrayOperand, Lazy, Operand, ScalarOperand, eval_together};
pub(crate) use self::operand::{Handle, IntoExpr, fitting, operands, unless_lost};
#[cfg(any(feature = "complex", feature = "half"))]
pub(crate) use self::ops::scalar_on_the_left;
pub use self::pinned::{PinnedVec, Upload};
pub use self::random::Rng;
pub use self::scalar::GpuScalar;
use crate::dtype::Scalar;
use crate::error::{Result, ensure, error};
use crate::ir::schedule::KernelKey;
use crate::ops::Grid;
use crate::runtime::Context;
use crate::runtime::Expr;

/// A vector on a device.
///
/// It behaves like a `Vec` that was computed when its line ran: changing one vector never changes
/// another, be it a clone, a slice or a result. A clone is O(1).
///
/// In fact operations only record themselves. A read, a reduction or [`eval`](Self::eval) fuses
/// what is pending into one kernel. Loops need no `eval`.
///
/// # Panics
///
/// A call that returns no `Result` panics if its operands' lengths or contexts differ, or if a
/// range does not fit. A call that returns a `Result` never panics.
///
/// # Errors
///
/// Every call that *evaluates* fails if memory runs out, the compiler fails, the device lacks
/// `f64`, or the context is lost. Unless it is lost, nothing has changed, and a later call tries
/// again.
#[derive(Clone)]
#[must_use = "a vector is lazy, and computes nothing unless it is used"]
pub struct GpuVec<T: Element> {
    pub(crate) expr: Expr,
    element: PhantomData<T>,
}

impl<T: Element> GpuVec<T> {
    /// Copies `data` to the device. A large copy to a discrete GPU uses several threads and pinned memory.
    ///
    /// # Errors
    ///
    /// If memory runs out, or the context is lost.
    pub fn from_slice(ctx: &Context, data: &[T]) -> Result<Self> {
        Expr::from_bytes(ctx, T::DTYPE, bytemuck::cast_slice(data)).map(Self::wrap)
    }

    /// `len` copies of `value`. It takes no memory until it is read or written.
    pub fn full(ctx: &Context, len: usize, value: T) -> Self {
        Self::wrap(Expr::full(ctx, len, value.to_scalar()))
    }

    /// `len` zeros, or `false`s. It takes no memory until it is read or written.
    pub fn zeros(ctx: &Context, len: usize) -> Self {
        Self::wrap(Expr::full(ctx, len, Scalar::zero(T::DTYPE)))
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.expr.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The context that the vector belongs to.
    pub fn context(&self) -> &Context {
        self.expr.ctx()
    }

    /// Queues the work that is pending, and does not wait for it.
    ///
    /// # Errors
    ///
    /// If [evaluation fails](Self#errors).
    pub fn eval(&self) -> Result<()> {
        self.expr.eval()
    }

    /// Evaluates, and copies the elements to the host.
    ///
    /// # Errors
    ///
    /// If [evaluation fails](Self#errors), or the host has no room.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.eval()?;
        let (len, mut data) = (self.len(), crate::os::room_for::<T>(self.len())?);
        let bytes = len * size_of::<T>();
        // SAFETY: the capacity is `bytes` long, and a read fills all of it with valid elements.
        unsafe {
            self.expr.read(std::slice::from_raw_parts_mut(data.as_mut_ptr().cast(), bytes))?;
            data.set_len(len);
        }
        Ok(data)
    }

    /// Evaluates, and copies the elements into `data`.
    ///
    /// # Errors
    ///
    /// If the lengths differ, or [evaluation fails](Self#errors).
    pub fn read_into(&self, data: &mut [T]) -> Result<()> {
        let (len, room) = (self.len(), data.len());
        ensure!(
            len == room,
            InvalidInput,
            "cannot read a vector of length {len} into a slice of length {room}"
        );
        let start = data.as_mut_ptr().cast::<MaybeUninit<u8>>();
        // SAFETY: these are the slice's own bytes, and a read writes only valid elements.
        self.expr.read(unsafe { std::slice::from_raw_parts_mut(start, size_of_val(data)) })
    }

    /// Evaluates, and reads element `index`.
    ///
    /// # Errors
    ///
    /// If there is no such element, or [evaluation fails](Self#errors).
    pub fn get(&self, index: usize) -> Result<T> {
        self.check_index(index)?;
        self.expr.get(index).map(T::from_scalar)
    }

    /// Replaces the elements with `data`, in the same buffer if nothing else sees it.
    ///
    /// # Errors
    ///
    /// If the lengths differ, memory runs out, or the context is lost.
    pub fn write(&mut self, data: &[T]) -> Result<()> {
        let (len, given) = (self.len(), data.len());
        ensure!(
            len == given,
            InvalidInput,
            "cannot write a slice of length {given} to a vector of length {len}"
        );
        self.expr.overwrite(bytemuck::cast_slice(data))
    }

    /// The same elements in another context, by way of the host.
    ///
    /// # Errors
    ///
    /// If [evaluation fails](Self#errors), or the other context has no room.
    pub fn to_context(&self, ctx: &Context) -> Result<Self> {
        if ctx == self.context() {
            operand::unless_lost(self.expr.clone())
        } else {
            self.expr.sent_to(ctx).map(Self::wrap)
        }
    }

    /// The OpenCL C of the kernel that [`eval`](Self::eval) would run first, or `None` if nothing is
    /// pending. On the host it is what a GPU would get. The text may change between releases.
    ///
    /// `GPUVEC_DUMP=1` prints every kernel as it is built, those of reductions too.
    pub fn opencl_source(&self) -> Option<String> {
        let KernelKey { program, schedule } = self.expr.next_kernel_key(self.context().limits())?;
        Some(crate::backend::opencl::generate(&program, &schedule, self.context().limits()))
    }

    fn check_index(&self, index: usize) -> Result<()> {
        ensure!(
            index < self.len(),
            IndexOutOfRange,
            "index {index} is out of range for length {}",
            self.len()
        );
        Ok(())
    }
}

impl<T: Number> GpuVec<T> {
    /// `i as T` for each `i` in `0..len`. It takes no memory until it is read or written.
    #[doc(alias = "arange")]
    pub fn iota(ctx: &Context, len: usize) -> Self {
        Self::wrap(Expr::sequence(ctx, len, 0, 1).cast(T::DTYPE).into_generator())
    }
}

impl<I: Integer> GpuVec<I> {
    /// Copies positions to the device, for [`gather`](Self::gather) and its kin. `usize` is no element, as
    /// its width depends on the machine.
    ///
    /// # Errors
    ///
    /// If one is too large for `I`, memory runs out, or the context is lost.
    pub fn from_indices(ctx: &Context, indices: &[usize]) -> Result<Self> {
        let narrowed = |(n, &index): (usize, &usize)| {
            num_traits::cast(index).ok_or_else(|| {
                error!(
                    IndexOutOfRange,
                    "index {index} (at position {n}) is too large for {}",
                    I::DTYPE.name()
                )
            })
        };
        Self::from_slice(ctx, &indices.iter().enumerate().map(narrowed).collect::<Result<Vec<_>>>()?)
    }
}

impl<T: Float> GpuVec<T> {
    /// `len` evenly spaced values: `i as T * step + start`, never past `end`, and at last exactly
    /// `end`. A single value is `start`. Where the step would overflow or be subnormal, the same is
    /// done at a scale where it is not. It takes no memory until it is read or written.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// assert_eq!(GpuVec::linspace(&ctx, 1.0f32, 2.0, 3).to_vec()?, [1.0, 1.5, 2.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn linspace(ctx: &Context, start: T, end: T, len: usize) -> Self {
        if len < 2 {
            return Self::full(ctx, len, start);
        }
        let grid = Grid::new(T::DTYPE, to_f64(start), to_f64(end), len - 1);
        Self::wrap(grid.points(Expr::sequence(ctx, len, 0, 1)).into_generator())
    }
}

/// The same value, exactly.
fn to_f64(value: impl Float) -> f64 {
    value.to_f64().unwrap_or(f64::NAN)
}
