//! Views, parts and joins.

use super::{AxisPart, Bounds, GpuArray, Parts};
use crate::api::vec::{ArrayOperand, Element, GpuVec, Handle, unless_lost};
use crate::error::{Result, ensure, error, or_panic};
use crate::runtime::Expr;
use crate::shape::{Shape, Span};

fn reshaped(expr: &Expr, shape: &[usize]) -> Result<Expr> {
    let (from, to) = (expr.shape(), Shape::new(shape)?);
    let [before, after] = [from, &to].map(Shape::count);
    ensure!(
        before == after,
        InvalidInput,
        "cannot reshape {from:?} to {to:?}: they have {before} and {after} elements"
    );
    Ok(expr.reshape(&to))
}

macro_rules! reshapes {
    ($($handle:ident),*) => {$(
        impl<T: Element> $handle<T> {
            /// The same elements, in row-major order, as an array of this shape. It copies nothing.
            ///
            /// # Panics
            ///
            /// If the shape has another number of elements.
            #[track_caller]
            pub fn reshape(&self, shape: impl AsRef<[usize]>) -> GpuArray<T> {
                Handle::wrap(or_panic(reshaped(&self.expr, shape.as_ref())))
            }

            /// [`reshape`](Self::reshape), with an error in place of the panic.
            ///
            /// # Errors
            ///
            /// If the shape has another number of elements, or the context is lost.
            pub fn try_reshape(&self, shape: impl AsRef<[usize]>) -> Result<GpuArray<T>> {
                unless_lost(reshaped(&self.expr, shape.as_ref())?)
            }
        }
    )*};
}
reshapes!(GpuVec, GpuArray);

impl<T: Element> GpuVec<T> {
    /// Each run of `len` neighbours, as a row of an array. It fuses like a [slice](Self::slice).
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// assert_eq!(GpuVec::<i32>::iota(&ctx, 3).windows(2).to_vec()?, [0, 1, 1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// Unless `len` is from 1 to the vector's length.
    #[doc(alias = "sliding_window_view", alias = "unfold")]
    #[track_caller]
    pub fn windows(&self, len: usize) -> GpuArray<T> {
        assert!(
            (1..=self.len()).contains(&len),
            "cannot take windows of {len} from a vector of length {}",
            self.len()
        );
        GpuArray::wrap(or_panic(self.expr.windows(0, len)))
    }
}

/// None of these copies. A pending array stays pending.
impl<T: Element> GpuArray<T> {
    /// The elements in row-major order.
    #[doc(alias = "ravel")]
    pub fn flatten(&self) -> GpuVec<T> {
        GpuVec::wrap(self.expr.flatten())
    }

    /// With the last two axes swapped. An array with fewer stays as it is.
    #[doc(alias = "transpose")]
    pub fn t(&self) -> Self {
        if self.ndim() < 2 { self.clone() } else { Self::wrap(self.expr.transposed()) }
    }

    /// Axis `n` of the result is axis `axes[n]` of this array.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// assert_eq!(GpuArray::<u8>::zeros(&ctx, [2, 3, 4]).permute([2, 0, 1]).shape(), [4, 2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "permute_dims")]
    #[track_caller]
    pub fn permute(&self, axes: impl AsRef<[usize]>) -> Self {
        let (axes, shape) = (axes.as_ref(), self.shape());
        let is_permutation = axes.len() == shape.len() && (0..shape.len()).all(|axis| axes.contains(&axis));
        assert!(
            is_permutation,
            "cannot permute an array of shape {shape:?} by {axes:?}: name each of its axes once"
        );
        Self::wrap(self.expr.permute(axes))
    }

    /// With axis `from` as axis `to`, and the others in their order.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// assert_eq!(GpuArray::<u8>::zeros(&ctx, [2, 3, 4]).move_axis(0, 2).shape(), [3, 4, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "moveaxis")]
    #[track_caller]
    pub fn move_axis(&self, from: usize, to: usize) -> Self {
        Self::wrap(
            self.expr
                .move_axis(or_panic(self.axis("move", from)), or_panic(self.axis("move an axis to", to))),
        )
    }

    /// Without an axis, which must have the extent 1.
    #[track_caller]
    pub fn squeeze(&self, axis: usize) -> Self {
        let (axis, shape) = (or_panic(self.axis("squeeze", axis)), self.expr.shape());
        assert!(
            shape[axis] == 1,
            "cannot squeeze axis {axis} of an array of shape {shape:?}: its extent is not 1"
        );
        Self::wrap(self.expr.reshape(&shape.without(axis)))
    }

    /// Each slice along an axis, without that axis. It undoes [`stack`](Self::stack).
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let columns = GpuVec::<i32>::iota(&ctx, 4).reshape([2, 2]).unstack(1);
    /// assert_eq!((columns[0].to_vec()?, columns[1].to_vec()?), (vec![0, 2], vec![1, 3]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "unbind")]
    #[track_caller]
    pub fn unstack(&self, axis: usize) -> Vec<Self> {
        (0..self.shape()[or_panic(self.axis("unstack", axis))])
            .map(|index| self.slice_axis(axis, index))
            .collect()
    }

    /// [`GpuVec::windows`] along an axis. The window is a new last axis.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let sums = GpuVec::<i32>::iota(&ctx, 6).reshape([3, 2]).windows_axis(0, 2).sum_axis(2);
    /// assert_eq!(sums.to_vec()?, [2, 4, 6, 8]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn windows_axis(&self, axis: usize, len: usize) -> Self {
        let (axis, shape) = (or_panic(self.axis("take windows along", axis)), self.shape());
        assert!(
            (1..=shape[axis]).contains(&len),
            "cannot take windows of {len} along axis {axis} of the shape {shape:?}"
        );
        Self::wrap(or_panic(self.expr.windows(axis, len)))
    }

    /// With a new axis of extent 1, which becomes axis `axis`.
    #[doc(alias = "unsqueeze", alias = "expand_dims", alias = "newaxis")]
    #[track_caller]
    pub fn insert_axis(&self, axis: usize) -> Self {
        or_panic(self.with_new_axis(axis))
    }

    fn with_new_axis(&self, axis: usize) -> Result<Self> {
        ensure!(
            axis <= self.ndim(),
            InvalidInput,
            "cannot insert axis {axis} into an array of shape {:?}",
            self.shape()
        );
        Ok(Self::wrap(self.expr.reshape(&self.expr.shape().spliced(axis..axis, &[1])?)))
    }

    /// Repeated along new leading axes, and along those of extent 1.
    #[doc(alias = "expand")]
    #[track_caller]
    pub fn broadcast_to(&self, shape: impl AsRef<[usize]>) -> Self {
        Self::wrap(or_panic(self.broadcast(shape.as_ref())))
    }

    /// [`broadcast_to`](Self::broadcast_to), with an error in place of the panic.
    ///
    /// # Errors
    ///
    /// If the shapes do not fit, or the context is lost.
    pub fn try_broadcast_to(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        unless_lost(self.broadcast(shape.as_ref())?)
    }

    fn broadcast(&self, shape: &[usize]) -> Result<Expr> {
        let (from, to) = (self.expr.shape(), Shape::new(shape)?);
        ensure!(
            from.broadcasts_to(&to),
            InvalidInput,
            "cannot broadcast the shape {from:?} to {to:?}: axes are matched from the last"
        );
        Ok(self.expr.broadcast_to(&to))
    }

    /// From last to first along an axis.
    #[track_caller]
    pub fn flip(&self, axis: usize) -> Self {
        Self::wrap(self.expr.flip(or_panic(self.axis("flip", axis))))
    }

    /// The elements whose last two indices are equal, along one axis in place of those two.
    #[track_caller]
    pub fn diagonal(&self) -> Self {
        Self::wrap(self.matrices("take the diagonal of").diagonal())
    }
}

/// None of these copies. They are lazy, and a pending array is stored only if that saves work.
impl<T: Element> GpuArray<T> {
    /// [`GpuVec::roll`] along an axis.
    #[track_caller]
    pub fn roll(&self, axis: usize, offset: isize) -> Self {
        Self::wrap(self.expr.roll(or_panic(self.axis("roll along", axis)), offset))
    }

    /// [`GpuVec::shift`] along an axis. `fill` is broadcast to this array's shape.
    #[track_caller]
    pub fn shift(&self, axis: usize, offset: isize, fill: impl ArrayOperand<T>) -> Self {
        let (axis, fill) = (
            or_panic(self.axis("shift along", axis)),
            or_panic(self.operand("shift", fill, self.expr.shape())),
        );
        Self::wrap(self.expr.shift(axis, offset, fill))
    }

    /// A part of each of the first axes. Like any slice it is a value: to write to a part of this
    /// array, use [`assign`](Self::assign).
    ///
    /// ```
    /// # use gpuvec::{Context, GpuVec, step};
    /// let a = GpuVec::<i32>::iota(&Context::new()?, 24).reshape([2, 3, 4]);
    /// let part = a.slice((1, 1.., step(.., 2)));
    /// assert_eq!((part.shape(), part.to_vec()?), (&[2, 2][..], vec![16, 18, 20, 22]));
    /// # Ok::<(), gpuvec::Error>(())
    /// ```
    #[track_caller]
    pub fn slice(&self, parts: impl Parts) -> Self {
        or_panic(self.part(&parts.to_bounds()))
    }

    /// [`slice`](Self::slice), with an error in place of the panic.
    ///
    /// # Errors
    ///
    /// If the parts do not fit, or the context is lost.
    pub fn try_slice(&self, parts: impl Parts) -> Result<Self> {
        unless_lost(self.part(&parts.to_bounds())?.expr)
    }

    /// A part of one axis, with the others whole.
    #[doc(alias = "index_axis")]
    #[track_caller]
    pub fn slice_axis(&self, axis: usize, part: impl AxisPart) -> Self {
        or_panic(self.part(&self.bounds_along("slice", axis, part)))
    }

    pub(super) fn part(&self, bounds: &[Bounds]) -> Result<Self> {
        let (spans, shape) = self.resolve(bounds)?;
        Ok(Self::wrap(self.expr.slice(&spans).reshape(&shape)))
    }

    #[track_caller]
    pub(super) fn bounds_along(&self, action: &str, axis: usize, part: impl AxisPart) -> Vec<Bounds> {
        [vec![Bounds::ALL; or_panic(self.axis(action, axis))], vec![part.to_bounds()]].concat()
    }

    /// A span along each axis, and the shape that is left without those that an index drops.
    pub(super) fn resolve(&self, bounds: &[Bounds]) -> Result<(Vec<Span>, Shape)> {
        let shape = self.shape();
        ensure!(
            bounds.len() <= shape.len(),
            InvalidInput,
            "cannot take parts of {} axes of an array of shape {shape:?}",
            bounds.len()
        );
        let of = |axis: usize| bounds.get(axis).copied().unwrap_or(Bounds::ALL);
        let spans = (0..shape.len())
            .map(|axis| of(axis).resolve(shape[axis], || format!("axis {axis} of the shape {shape:?}")));
        let spans = spans.collect::<Result<Vec<_>>>()?;
        let left = Shape::of((0..shape.len()).filter(|&axis| !of(axis).is_index).map(|axis| spans[axis].len));
        Ok((spans, left))
    }
}

impl<T: Element> GpuArray<T> {
    /// The parts end to end along an axis, in a new buffer.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let (a, b) = (GpuArray::full(&ctx, [2, 1], 1), GpuArray::full(&ctx, [2, 2], 2));
    /// assert_eq!(GpuArray::concat(1, &[&a, &b])?.to_vec()?, [1, 2, 2, 1, 2, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If there are no parts, their contexts or other axes differ, or [evaluation fails](GpuVec#errors).
    #[doc(alias = "concatenate", alias = "cat")]
    pub fn concat(axis: usize, parts: &[&Self]) -> Result<Self> {
        let first = parts.first().ok_or_else(|| error!(InvalidInput, "cannot concatenate no arrays"))?;
        let (axis, mut extent) = (first.axis("concatenate along", axis)?, 0usize);
        for part in parts {
            part.expr.check_context("concatenate", first.context())?;
            let (ours, theirs) = (first.expr.shape(), part.expr.shape());
            let fits = ours.rank() == theirs.rank() && ours.without(axis) == theirs.without(axis);
            ensure!(
                fits,
                InvalidInput,
                "cannot concatenate arrays of shapes {ours:?} and {theirs:?} along axis {axis}: the other axes must match"
            );
            extent = extent.checked_add(theirs[axis]).ok_or_else(|| {
                error!(
                    InvalidInput,
                    "cannot concatenate {extent} and {} more along axis {axis}", theirs[axis]
                )
            })?;
        }
        let shape = first.expr.shape().spliced(axis..axis + 1, &[extent])?;
        Expr::concat(&parts.iter().map(|part| &part.expr).collect::<Vec<_>>(), axis, shape)
            .and_then(unless_lost)
    }

    /// Parts of one shape along a new axis, in a new buffer.
    ///
    /// # Errors
    ///
    /// If there are no parts, their contexts or shapes differ, or [evaluation fails](GpuVec#errors).
    pub fn stack(axis: usize, parts: &[&Self]) -> Result<Self> {
        for pair in parts.windows(2) {
            let [ours, theirs] = [pair[0].shape(), pair[1].shape()];
            ensure!(ours == theirs, InvalidInput, "cannot stack arrays of shapes {ours:?} and {theirs:?}");
        }
        let parts = parts.iter().map(|part| part.with_new_axis(axis)).collect::<Result<Vec<_>>>()?;
        Self::concat(axis, &parts.iter().collect::<Vec<_>>())
    }
}
