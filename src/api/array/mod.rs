//! The typed surface of arrays. Their element-wise calls come from the same macros as a vector's.

mod axis;
mod create;
mod linalg;
mod order;
mod pad;
mod part;
mod product;
mod view;
mod write;

use std::marker::PhantomData;

pub use self::create::{broadcast_arrays, broadcast_shapes};
pub use self::linalg::{Lu, RightHandSide};
pub(crate) use self::part::Bounds;
pub use self::part::{AxisPart, Parts, Step, VecPart, step};
pub use self::product::einsum;
use crate::api::vec::{Element, GpuVec, Handle};
use crate::error::{Result, ensure};
use crate::runtime::Context;
use crate::runtime::Expr;
use crate::shape::Shape;

/// An array on a device, with 0 to 8 axes.
///
/// It is a lazy value, as a [`GpuVec`] is, and has the same element-wise operators and methods, with
/// NumPy's broadcasting. Views and broadcasts copy nothing, and reductions along an axis fuse with
/// what feeds them and with what uses them. Each lane of a result has the bits of the same call on a
/// vector.
///
/// ```
/// # use gpuvec::{Context, GpuArray};
/// # let ctx = Context::new()?;
/// let x = GpuArray::from_slice(&ctx, [2, 3], &[1.0f32, 2.0, 5.0, 4.0, 4.0, 8.0])?;
/// let shares = &x / x.sum_axis(1).insert_axis(1);
/// assert_eq!(shares.t().to_vec()?, [0.125, 0.25, 0.25, 0.25, 0.625, 0.5]);
/// # Ok::<(), gpuvec::Error>(())
/// ```
///
/// # Panics
///
/// A call that returns no `Result` panics if its operands' shapes or contexts do not fit together, an
/// axis or a range does not exist, or a shape has more than 8 axes or `usize::MAX` elements. A call
/// that returns a `Result` never panics.
///
/// # Errors
///
/// Those mistakes, and the [failures of evaluation](GpuVec#errors).
#[derive(Clone)]
#[must_use = "an array is lazy, and computes nothing unless it is used"]
pub struct GpuArray<T: Element> {
    pub(crate) expr: Expr,
    pub(crate) element: PhantomData<T>,
}

impl<T: Element> GpuArray<T> {
    /// Copies `data`, which is in row-major order, to the device.
    ///
    /// # Errors
    ///
    /// If the shape has another number of elements, memory runs out, or the context is lost.
    pub fn from_slice(ctx: &Context, shape: impl AsRef<[usize]>, data: &[T]) -> Result<Self> {
        let (shape, len) = (Shape::new(shape.as_ref())?, data.len());
        ensure!(
            shape.count() == len,
            InvalidInput,
            "the shape {shape:?} has {} elements, but the slice has {len}",
            shape.count()
        );
        Ok(Self::wrap(GpuVec::from_slice(ctx, data)?.expr.reshape(&shape)))
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        self.expr.shape()
    }

    /// The number of axes.
    pub fn ndim(&self) -> usize {
        self.expr.rank()
    }

    /// The number of elements.
    #[doc(alias = "size")]
    pub fn len(&self) -> usize {
        self.expr.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The context that the array belongs to.
    pub fn context(&self) -> &Context {
        self.expr.ctx()
    }

    /// Queues the work that is pending, and does not wait for it. A view of what is stored has none.
    ///
    /// # Errors
    ///
    /// If [evaluation fails](GpuVec#errors).
    pub fn eval(&self) -> Result<()> {
        self.expr.eval()
    }

    /// Evaluates, and copies the elements to the host in row-major order.
    ///
    /// # Errors
    ///
    /// If [evaluation fails](GpuVec#errors), or the host has no room.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.eval()?;
        self.flatten().to_vec()
    }

    /// Evaluates, and copies the elements into `data` in row-major order.
    ///
    /// # Errors
    ///
    /// If the lengths differ, or [evaluation fails](GpuVec#errors).
    pub fn read_into(&self, data: &mut [T]) -> Result<()> {
        let (shape, room) = (self.shape(), data.len());
        ensure!(
            room == self.len(),
            InvalidInput,
            "cannot read an array of shape {shape:?} into a slice of length {room}"
        );
        self.eval()?;
        self.flatten().read_into(data)
    }

    /// Reads the element at `index`.
    ///
    /// # Errors
    ///
    /// If there is no such element, or [evaluation fails](GpuVec#errors).
    pub fn get(&self, index: impl AsRef<[usize]>) -> Result<T> {
        self.check_index(index.as_ref())?;
        self.expr.element(index.as_ref()).map(T::from_scalar)
    }

    fn check_index(&self, index: &[usize]) -> Result<()> {
        let shape = self.shape();
        ensure!(
            index.len() == shape.len(),
            InvalidInput,
            "the index {index:?} does not have the axes of the shape {shape:?}"
        );
        let is_inside = index.iter().zip(shape).all(|(index, extent)| index < extent);
        ensure!(is_inside, IndexOutOfRange, "the index {index:?} is out of range for the shape {shape:?}");
        Ok(())
    }

    /// The same elements in another context, by way of the host.
    ///
    /// # Errors
    ///
    /// If [evaluation fails](GpuVec#errors), or the other context has no room.
    pub fn to_context(&self, ctx: &Context) -> Result<Self> {
        Ok(self.flatten().to_context(ctx)?.reshape(self.shape()))
    }

    /// As [`GpuVec::opencl_source`].
    pub fn opencl_source(&self) -> Option<String> {
        self.flatten().opencl_source()
    }

    /// `axis`, if the array has it. `action` completes "cannot".
    pub(crate) fn axis(&self, action: &str, axis: usize) -> Result<usize> {
        self.expr.shape().check_axes(action, &[axis]).map(|()| axis)
    }

    /// The elements, for a call on the last two axes.
    #[track_caller]
    fn matrices(&self, action: &str) -> &Expr {
        assert!(self.ndim() >= 2, "cannot {action} an array of shape {:?}: it needs two axes", self.shape());
        &self.expr
    }
}
