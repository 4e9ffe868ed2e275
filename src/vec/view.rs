//! Parts of a vector, and rearrangements that copy nothing.

use std::ops::{Bound, Range, RangeBounds};

use super::operand::unless_lost;
use super::{Element, GpuVec, Handle, Operand, operands};
use crate::error::{Result, ensure, error, or_panic};
use crate::graph::Array;
use crate::program::Op;

fn resolve(range: impl RangeBounds<usize>, len: usize) -> Result<Range<usize>> {
    // Wider than `usize`, so that `..=usize::MAX` is refused like any other range.
    let start = match range.start_bound() {
        Bound::Included(&start) => start as u128,
        Bound::Excluded(&start) => start as u128 + 1,
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&end) => end as u128 + 1,
        Bound::Excluded(&end) => end as u128,
        Bound::Unbounded => len as u128,
    };
    ensure!(
        start <= end && end <= len as u128,
        InvalidInput,
        "the range {start}..{end} does not fit a vector of length {len}"
    );
    Ok(start as usize..end as usize)
}

impl<T: Element> GpuVec<T> {
    /// The elements in `range`. It copies nothing, and fuses with what reads it. A pending vector is
    /// evaluated first, unless it is made only of generators such as [`iota`](Self::iota).
    ///
    /// A slice is a value like any other: changing it never changes this vector, nor the other way
    /// round. To write to a part of this vector, use [`assign`](Self::assign). A slice keeps the whole
    /// buffer alive until [`shrink_to_fit`](Self::shrink_to_fit).
    ///
    /// # Panics
    ///
    /// If the range does not fit.
    #[track_caller]
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Self {
        let range = or_panic(resolve(range, self.len()));
        Self::wrap(self.array.part(range.start, 1, range.len()))
    }

    /// [`slice`](Self::slice), with an error in place of the panic.
    ///
    /// # Errors
    ///
    /// If the range does not fit, or the context is lost.
    pub fn try_slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        unless_lost(self.slice(resolve(range, self.len())?).array)
    }

    /// Every `step`th element from the first, as a [slice](Self::slice).
    ///
    /// # Panics
    ///
    /// If `step` is 0.
    #[track_caller]
    pub fn step_by(&self, step: usize) -> Self {
        assert!(step > 0, "cannot step by 0 through a vector of length {}", self.len());
        Self::wrap(self.array.part(0, step as isize, self.len().div_ceil(step)))
    }

    /// The elements from last to first, as a [slice](Self::slice).
    #[doc(alias = "flip")]
    pub fn rev(&self) -> Self {
        Self::wrap(self.array.part(self.len().saturating_sub(1), -1, self.len()))
    }

    /// The elements moved `offset` places to the right, or to the left if it is negative. The places
    /// that are left empty take `fill`, or its element there. It fuses like a [slice](Self::slice).
    ///
    /// # Panics
    ///
    /// If `fill` has another length or context.
    #[track_caller]
    pub fn shift(&self, offset: isize, fill: impl Operand<T>) -> Self {
        let [source, fill] = or_panic(operands!("shift", self.array.clone(), fill));
        let origins = Array::sequence(self.context(), self.len(), (offset as u64).wrapping_neg(), 1);
        Self::wrap(source.gather_or(origins, fill))
    }

    /// The elements moved `offset` places to the right, or to the left if it is negative, coming
    /// back in at the other end. It fuses like a [slice](Self::slice).
    pub fn roll(&self, offset: isize) -> Self {
        let len = self.len();
        let offset = (offset as i128).rem_euclid(len.max(1) as i128) as u64;
        let from = |start| Array::sequence(self.context(), len, start, 1);
        // Where the first has wrapped below zero, the second is the smaller.
        let origins = from(offset.wrapping_neg()).binary(Op::Minimum, from(len as u64 - offset));
        Self::wrap(self.array.gather_or_zero(origins))
    }

    /// The parts end to end, in a new buffer.
    ///
    /// # Errors
    ///
    /// If there are no parts, their contexts differ, or [evaluation fails](Self#errors).
    #[doc(alias = "concatenate")]
    pub fn concat(parts: &[&Self]) -> Result<Self> {
        let first = parts.first().ok_or_else(|| error!(InvalidInput, "cannot concatenate no vectors"))?;
        parts.iter().try_for_each(|part| part.array.check_context("concatenate", first.context()))?;
        Array::concat(&parts.iter().map(|part| &part.array).collect::<Vec<_>>()).and_then(unless_lost)
    }

    /// Replaces the elements in `range` with a scalar, or with a vector of that length, which may
    /// read this one. It works in place unless a clone, a slice or a pending result still needs the
    /// old elements.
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
    pub fn assign(&mut self, range: impl RangeBounds<usize>, value: impl Operand<T>) {
        or_panic(self.checked_assign(range, value))
    }

    /// [`assign`](Self::assign), with an error in place of the panic.
    ///
    /// # Errors
    ///
    /// If the range does not fit, `value` has another length or context, or the context is lost.
    pub fn try_assign(&mut self, range: impl RangeBounds<usize>, value: impl Operand<T>) -> Result<()> {
        self.checked_assign(range, value)?;
        self.context().check_not_lost()
    }

    fn checked_assign(&mut self, range: impl RangeBounds<usize>, value: impl Operand<T>) -> Result<()> {
        let (range, value) = (resolve(range, self.len())?, value.into_array(self.context()));
        value.check_context("assign between", self.context())?;
        ensure!(
            value.is_scalar() || value.len() == range.len(),
            InvalidInput,
            "cannot assign a vector of length {} to the range {range:?} of length {}",
            value.len(),
            range.len()
        );
        self.array.assign(range, value);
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
                .array
                .view_that(|view| view.is_whole() && view.buffer.is_snug_for(view.len * size_of::<T>()))?;
            self.array = Array::from_view(self.context(), T::DTYPE, view);
        }
        self.context().check_not_lost()
    }
}
