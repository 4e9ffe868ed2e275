//! Views, parts, assignments and joins.

use super::{AxisPart, Bounds, GpuArray, Parts};
use crate::api::vec::{ArrayOperand, Element, GpuVec, Handle, Integer, Number, unless_lost};
use crate::error::{Result, ensure, error, or_panic};
use crate::runtime::Expr;
use crate::shape::{Shape, Span};

#[track_caller]
fn reshaped<T: Element>(expr: &Expr, shape: &[usize]) -> GpuArray<T> {
    let (from, to) = (expr.shape(), or_panic(Shape::new(shape)));
    assert!(
        from.count() == to.count(),
        "cannot reshape {from:?} to {to:?}: they have {} and {} elements",
        from.count(),
        to.count()
    );
    GpuArray::wrap(expr.reshape(&to))
}

impl<T: Element> GpuVec<T> {
    /// The same elements as an array, in row-major order. It copies nothing.
    ///
    /// # Panics
    ///
    /// If the shape has another number of elements.
    #[track_caller]
    pub fn reshape(&self, shape: impl AsRef<[usize]>) -> GpuArray<T> {
        reshaped(&self.expr, shape.as_ref())
    }

    /// Each run of `len` neighbours, as a row of an array. It fuses like a [slice](Self::slice).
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
        GpuArray::wrap(self.expr.windows(or_panic(Shape::new(&[self.len() - len + 1, len]))))
    }
}

/// None of these copies. A pending array stays pending.
impl<T: Element> GpuArray<T> {
    /// The same elements, in row-major order, in another shape.
    #[track_caller]
    pub fn reshape(&self, shape: impl AsRef<[usize]>) -> Self {
        reshaped(&self.expr, shape.as_ref())
    }

    /// The elements in row-major order.
    #[doc(alias = "ravel")]
    pub fn flatten(&self) -> GpuVec<T> {
        GpuVec::wrap(self.expr.flatten())
    }

    /// With the last two axes swapped. An array with fewer stays as it is.
    #[doc(alias = "transpose")]
    pub fn t(&self) -> Self {
        self.ndim()
            .checked_sub(2)
            .map_or_else(|| self.clone(), |axis| Self::wrap(self.expr.move_axis(axis, axis + 1)))
    }

    /// Axis `n` of the result is axis `axes[n]` of this array.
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
        let (from, to) = (self.expr.shape(), or_panic(Shape::new(shape.as_ref())));
        assert!(
            from.broadcasts_to(&to),
            "cannot broadcast the shape {from:?} to {to:?}: axes are matched from the last"
        );
        Self::wrap(self.expr.broadcast_to(&to))
    }

    /// From last to first along an axis.
    #[track_caller]
    pub fn flip(&self, axis: usize) -> Self {
        Self::wrap(self.expr.flip(or_panic(self.axis("flip", axis))))
    }

    /// The elements whose last two indices are equal, along one axis in place of those two.
    #[track_caller]
    pub fn diagonal(&self) -> Self {
        assert!(
            self.ndim() >= 2,
            "cannot take the diagonal of an array of shape {:?}: it needs two axes",
            self.shape()
        );
        Self::wrap(self.expr.diagonal())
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
        self.part(parts.to_bounds())
    }

    /// A part of one axis, with the others whole.
    #[doc(alias = "index_axis")]
    #[track_caller]
    pub fn slice_axis(&self, axis: usize, part: impl AxisPart) -> Self {
        self.part(self.bounds_along("slice", axis, part))
    }

    /// Along an axis, the slice at each index. The host waits to check the indices, once until they are
    /// written.
    ///
    /// # Errors
    ///
    /// If the axis does not exist, an index is out of range, the contexts differ, or
    /// [evaluation fails](GpuVec#errors).
    #[doc(alias = "index_select", alias = "gather")]
    pub fn take<I: Integer>(&self, axis: usize, indices: &GpuVec<I>) -> Result<Self> {
        indices.expr.check_context("take among", self.context())?;
        self.expr.take(self.axis("take along", axis)?, &indices.expr).and_then(unless_lost)
    }

    #[track_caller]
    fn part(&self, bounds: Vec<Bounds>) -> Self {
        let (spans, shape) = or_panic(self.resolve(&bounds));
        Self::wrap(self.expr.slice(&spans).reshape(&shape))
    }

    #[track_caller]
    fn bounds_along(&self, action: &str, axis: usize, part: impl AxisPart) -> Vec<Bounds> {
        [vec![Bounds::ALL; or_panic(self.axis(action, axis))], vec![part.to_bounds()]].concat()
    }

    /// A span along each axis, and the shape that is left without those that an index drops.
    fn resolve(&self, bounds: &[Bounds]) -> Result<(Vec<Span>, Shape)> {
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

impl<T: Element> GpuArray<T> {
    /// Replaces a [slice](Self::slice) with `value`, which is broadcast to it, and may read this array.
    /// It works in place, as [a vector's](GpuVec::assign) does.
    #[track_caller]
    pub fn assign(&mut self, parts: impl Parts, value: impl ArrayOperand<T>) {
        or_panic(self.checked_assign(&parts.to_bounds(), value))
    }

    /// [`assign`](Self::assign) to a part of one axis, with the others whole.
    #[track_caller]
    pub fn assign_axis(&mut self, axis: usize, part: impl AxisPart, value: impl ArrayOperand<T>) {
        or_panic(self.checked_assign(&self.bounds_along("assign along", axis, part), value))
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

    /// The parts end to end along an axis, in a new buffer.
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

impl<T: Number> GpuArray<T> {
    /// Adds each slice of `values` along an axis to this array's slice at its index, as
    /// [`GpuVec::scatter_add`] would in each lane. `values` is broadcast to this array's shape, with as
    /// many slices as there are indices.
    ///
    /// # Errors
    ///
    /// If the axis does not exist, an index is out of range, the shapes or contexts do not fit, or
    /// [evaluation fails](GpuVec#errors). The array is then unchanged.
    #[doc(alias = "index_add")]
    pub fn scatter_add_axis<I: Integer>(
        &mut self,
        axis: usize,
        indices: &GpuVec<I>,
        values: impl ArrayOperand<T>,
    ) -> Result<()> {
        let axis = self.axis("scatter along", axis)?;
        indices.expr.check_context("scatter among", self.context())?;
        let shape = self.expr.shape().spliced(axis..axis + 1, &[indices.len()])?;
        let values = self.operand("scatter", values, &shape)?;
        self.expr.scatter_add_along(axis, &indices.expr, values.repeated(shape).broadcast_to(&shape))
    }
}
