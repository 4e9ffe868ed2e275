//! Writes to parts of an array.

use super::{AxisPart, Bounds, GpuArray, Parts};
use crate::api::vec::{ArrayOperand, Element, GpuVec, Integer, Number, ScalarOperand};
use crate::error::{Result, ensure, or_panic};
use crate::ir::Op;
use crate::runtime::Expr;
use crate::shape::{Shape, Span};

impl<T: Element> GpuArray<T> {
    /// Replaces a [slice](Self::slice) with `value`, which is broadcast to it, and may read this array.
    /// It works in place, as [a vector's](GpuVec::assign) does.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let mut a = GpuArray::<i32>::zeros(&ctx, [2, 3]);
    /// a.assign((1, 1..), 7);
    /// assert_eq!(a.to_vec()?, [0, 0, 0, 0, 7, 7]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn assign(&mut self, parts: impl Parts, value: impl ArrayOperand<T>) {
        or_panic(self.checked_assign(&parts.to_bounds(), value))
    }

    /// [`assign`](Self::assign), with an error in place of the panic.
    ///
    /// # Errors
    ///
    /// If the parts, the shapes or the contexts do not fit, or the context is lost.
    pub fn try_assign(&mut self, parts: impl Parts, value: impl ArrayOperand<T>) -> Result<()> {
        self.checked_assign(&parts.to_bounds(), value)?;
        self.context().check_not_lost()
    }

    /// [`assign`](Self::assign) to a part of one axis, with the others whole.
    #[track_caller]
    pub fn assign_axis(&mut self, axis: usize, part: impl AxisPart, value: impl ArrayOperand<T>) {
        or_panic(self.checked_assign(&self.bounds_along("assign along", axis, part), value))
    }

    /// Replaces a [slice](Self::slice) with a function of it, as NumPy's `a[1:, 0] += 1` does.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let mut a = GpuArray::<i32>::ones(&ctx, [3, 2]);
    /// a.update((1.., 0), |column| column + 1);
    /// assert_eq!(a.to_vec()?, [1, 1, 2, 1, 2, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "slice_mut")]
    #[track_caller]
    pub fn update<V: ArrayOperand<T>>(&mut self, parts: impl Parts, change: impl FnOnce(Self) -> V) {
        let bounds = parts.to_bounds();
        let value = change(or_panic(self.part(&bounds)));
        or_panic(self.checked_assign(&bounds, value))
    }

    fn checked_assign(&mut self, bounds: &[Bounds], value: impl ArrayOperand<T>) -> Result<()> {
        let (spans, shape) = self.resolve(bounds)?;
        let mut value = self.operand("assign", value, &shape)?;
        if !value.is_scalar() {
            // The axes that an index drops come back, from the last.
            let mut extents = value.shape().iter().rev().copied();
            let is_index = |axis| bounds.get(axis).is_some_and(|bounds: &Bounds| bounds.is_index);
            let full: Vec<_> = (0..self.ndim())
                .rev()
                .map(|axis| if is_index(axis) { 1 } else { extents.next().unwrap_or(1) })
                .collect();
            value = value.reshape(&Shape::of(full.into_iter().rev()));
        }
        self.expr.assign(&spans, value);
        Ok(())
    }

    /// Replaces the element at `index`, as [`assign`](Self::assign) does.
    ///
    /// # Errors
    ///
    /// If there is no such element, `value` has another context, or the context is lost.
    pub fn set(&mut self, index: impl AsRef<[usize]>, value: impl ScalarOperand<T>) -> Result<()> {
        self.check_index(index.as_ref())?;
        let spans: Vec<_> = index.as_ref().iter().map(|&i| Span::of(i..i + 1)).collect();
        let value = self.operand("assign", value, &Shape::SCALAR)?;
        self.expr.assign(&spans, value);
        self.context().check_not_lost()
    }

    /// Replaces the elements with `data` in row-major order, in the same buffer if nothing else sees it.
    ///
    /// # Errors
    ///
    /// If the lengths differ, memory runs out, or the context is lost.
    pub fn write(&mut self, data: &[T]) -> Result<()> {
        let (shape, given) = (self.shape(), data.len());
        ensure!(
            given == self.len(),
            InvalidInput,
            "cannot write a slice of length {given} to an array of shape {shape:?}"
        );
        self.expr.overwrite(bytemuck::cast_slice(data))
    }

    fn scatter_slices<I: Integer>(
        &mut self,
        axis: usize,
        op: Option<Op>,
        indices: &GpuVec<I>,
        values: impl ArrayOperand<T>,
    ) -> Result<()> {
        let axis = self.axis("scatter along", axis)?;
        indices.expr.check_context("scatter among", self.context())?;
        let shape = self.expr.shape().spliced(axis..axis + 1, &[indices.len()])?;
        let values = self.operand("scatter", values, &shape)?;
        self.expr.scatter_along(axis, op, &indices.expr, values.repeated(shape).broadcast_to(&shape))
    }

    /// An operand that has this array's context, and broadcasts to a shape.
    pub(crate) fn operand(&self, action: &str, operand: impl ArrayOperand<T>, shape: &Shape) -> Result<Expr> {
        let operand = operand.into_expr(self.context());
        operand.check_context(action, self.context())?;
        let own = operand.shape();
        ensure!(
            own.broadcasts_to(shape),
            InvalidInput,
            "cannot {action}: the shape {own:?} does not broadcast to {shape:?}"
        );
        Ok(operand)
    }
}

/// A row names a vector's scatter, the one for slices, and how a value meets the element that is there.
macro_rules! scatters {
    ($($(#[$doc:meta])* $bound:ident $name:ident $along:ident $op:expr $(, $check:ident)?;)*) => {$(
        impl<T: $bound> GpuArray<T> {
            #[doc = concat!("[`GpuVec::", stringify!($name), "`] in each lane along an axis, so each slice of `values` goes to this")]
            /// array's slice at its index. `values` is broadcast to this array's shape, with as many slices as there are
            /// indices.
            ///
            $(#[$doc])*
            ///
            /// # Errors
            ///
            /// If the axis does not exist, an index is out of range, the shapes or contexts do not fit, or
            /// [evaluation fails](GpuVec#errors). The array is then unchanged.
            pub fn $along<I: Integer>(&mut self, axis: usize, indices: &GpuVec<I>, values: impl ArrayOperand<T>) -> Result<()> {
                $(let () = T::$check;)?
                self.scatter_slices(axis, $op, indices, values)
            }
        }
    )*};
}
scatters! {
    #[doc(alias = "index_copy", alias = "index_put")]
    Element scatter scatter_axis None;
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let mut sums = GpuArray::<i32>::zeros(&ctx, [2, 2]);
    /// let rows = GpuVec::iota(&ctx, 6).reshape([3, 2]);
    /// sums.scatter_add_axis(0, &GpuVec::from_slice(&ctx, &[1u32, 0, 1])?, rows)?;
    /// assert_eq!(sums.to_vec()?, [2, 3, 4, 6]);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "index_add")]
    Number scatter_add scatter_add_axis Some(Op::Add);
    Element scatter_min scatter_min_axis Some(Op::Minimum), IS_ORDERED;
    Element scatter_max scatter_max_axis Some(Op::Maximum), IS_ORDERED;
}
