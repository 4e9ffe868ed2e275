//! Parts of a vector, and rearrangements that copy nothing.

use super::{Element, GpuVec, Handle, Operand, operands, unless_lost};
use crate::api::array::VecPart;
use crate::error::{Result, ensure, error, or_panic};
use crate::runtime::Expr;
use crate::shape::{Shape, Span};

fn resolve(range: impl VecPart, len: usize) -> Result<Span> {
    let [bounds] = range.to_bounds();
    bounds.resolve(len, || format!("a vector of length {len}"))
}

impl<T: Element> GpuVec<T> {
    /// The elements in `range`, which may be a [`step`](crate::step). It copies nothing, and fuses with
    /// what reads it. A slice of a pending vector is pending too.
    ///
    /// A slice is a value like any other: changing it never changes this vector, nor the other way
    /// round. So **`v.slice(2..5).assign(.., x)` changes only a temporary**. To write to that part of `v`,
    /// call [`v.assign(2..5, x)`](Self::assign). A slice keeps the whole buffer alive until
    /// [`shrink_to_fit`](Self::shrink_to_fit).
    ///
    /// # Panics
    ///
    /// If the range does not fit.
    #[track_caller]
    pub fn slice(&self, range: impl VecPart) -> Self {
        Self::wrap(self.expr.slice(&[or_panic(resolve(range, self.len()))]))
    }

    /// [`slice`](Self::slice), with an error in place of the panic.
    ///
    /// # Errors
    ///
    /// If the range does not fit, or the context is lost.
    pub fn try_slice(&self, range: impl VecPart) -> Result<Self> {
        unless_lost(self.expr.slice(&[resolve(range, self.len())?]))
    }

    /// Every `step`th element from the first, as a [slice](Self::slice).
    ///
    /// # Panics
    ///
    /// If `step` is 0.
    #[track_caller]
    pub fn step_by(&self, step: usize) -> Self {
        self.slice(crate::step(.., step))
    }

    /// The elements from last to first, as a [slice](Self::slice).
    #[doc(alias = "flip")]
    pub fn rev(&self) -> Self {
        Self::wrap(self.expr.flip(0))
    }

    /// The elements moved `offset` places to the right, or to the left if it is negative. The places
    /// that are left empty take `fill`, or its element there. It fuses like a [slice](Self::slice).
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let v = GpuVec::from_slice(&ctx, &[1, 2, 3])?;
    /// assert_eq!((v.shift(1, 0).to_vec()?, v.roll(1).to_vec()?), (vec![0, 1, 2], vec![3, 1, 2]));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If `fill` has another length or context.
    #[track_caller]
    pub fn shift(&self, offset: isize, fill: impl Operand<T>) -> Self {
        let [source, fill] = or_panic(operands!(Self, "shift", self.expr.clone(), fill));
        Self::wrap(source.shift(0, offset, fill))
    }

    /// The elements moved `offset` places to the right, or to the left if it is negative, coming
    /// back in at the other end. It fuses like a [slice](Self::slice).
    pub fn roll(&self, offset: isize) -> Self {
        Self::wrap(self.expr.roll(0, offset))
    }

    /// The parts end to end, in a new buffer.
    ///
    /// # Errors
    ///
    /// If there are no parts, their contexts differ, or [evaluation fails](Self#errors).
    #[doc(alias = "concatenate")]
    pub fn concat(parts: &[&Self]) -> Result<Self> {
        let first = parts.first().ok_or_else(|| error!(InvalidInput, "cannot concatenate no vectors"))?;
        parts.iter().try_for_each(|part| part.expr.check_context("concatenate", first.context()))?;
        let shape = Shape::vector(parts.iter().fold(0, |len: usize, part| len.saturating_add(part.len())));
        Expr::concat(&parts.iter().map(|part| &part.expr).collect::<Vec<_>>(), 0, shape).and_then(unless_lost)
    }

    /// Replaces the elements in `range`, which may be a [`step`](crate::step), with a scalar, or with a vector of that length, which may
    /// read this one. It works in place. If a clone, a slice or a pending result still needs the
    /// old elements, the overwritten ones are saved for it, or the vector is copied if they are most.
    ///
    /// ```
    /// # use gpuvec::{Context, GpuVec};
    /// # let ctx = Context::new()?;
    /// let mut v = GpuVec::from_slice(&ctx, &[1, 2, 3, 4])?;
    /// v.assign(1.., v.slice(..3) * 10);
    /// assert_eq!(v.to_vec()?, [1, 10, 20, 30]);
    /// # Ok::<(), gpuvec::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If the range does not fit, or `value` has another length or context.
    #[track_caller]
    pub fn assign(&mut self, range: impl VecPart, value: impl Operand<T>) {
        or_panic(self.checked_assign(range, value))
    }

    /// [`assign`](Self::assign), with an error in place of the panic.
    ///
    /// # Errors
    ///
    /// If the range does not fit, `value` has another length or context, or the context is lost.
    pub fn try_assign(&mut self, range: impl VecPart, value: impl Operand<T>) -> Result<()> {
        self.checked_assign(range, value)?;
        self.context().check_not_lost()
    }

    /// Replaces a [slice](Self::slice) with a function of it, as NumPy's `v[1:] += 1` does.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let mut v = GpuVec::from_slice(&ctx, &[1, 2, 3])?;
    /// v.update(1.., |tail| tail * 10);
    /// assert_eq!(v.to_vec()?, [1, 20, 30]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// As for [`assign`](Self::assign).
    #[doc(alias = "slice_mut")]
    #[track_caller]
    pub fn update<V: Operand<T>>(&mut self, range: impl VecPart, change: impl FnOnce(Self) -> V) {
        let range = or_panic(resolve(range, self.len()));
        let value = change(Self::wrap(self.expr.slice(&[range])));
        or_panic(self.assign_span(range, value))
    }

    fn checked_assign(&mut self, range: impl VecPart, value: impl Operand<T>) -> Result<()> {
        self.assign_span(resolve(range, self.len())?, value)
    }

    fn assign_span(&mut self, range: Span, value: impl Operand<T>) -> Result<()> {
        let value = value.into_expr(self.context());
        value.check_context("assign between", self.context())?;
        ensure!(
            value.is_scalar() || value.len() == range.len,
            InvalidInput,
            "cannot assign a vector of length {} to the range {}..{} of length {}",
            value.len(),
            range.start,
            range.start + range.len.checked_sub(1).map_or(0, |last| last * range.step as usize + 1),
            range.len
        );
        self.expr.assign(&[range], value);
        Ok(())
    }

    /// Replaces element `index`, as [`assign`](Self::assign) does.
    ///
    /// # Errors
    ///
    /// If there is no such element, `value` has another context, or the context is lost.
    pub fn set(&mut self, index: usize, value: impl super::ScalarOperand<T>) -> Result<()> {
        self.check_index(index)?;
        self.try_assign(index..=index, value)
    }

    /// Evaluates, and moves a slice to a buffer of its own size, which lets go of its parent's.
    ///
    /// # Errors
    ///
    /// If [evaluation fails](Self#errors).
    #[doc(alias = "ascontiguousarray")]
    pub fn shrink_to_fit(&mut self) -> Result<()> {
        if !self.is_empty() {
            let view = self
                .expr
                .detached()
                .view_that(|view| view.is_whole() && view.buffer.is_snug_for(view.len * size_of::<T>()))?;
            self.expr = Expr::from_view(self.context(), T::DTYPE, view).with_gradient_of(&self.expr);
        }
        self.context().check_not_lost()
    }
}
