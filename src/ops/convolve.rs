//! Sums of windows times taps, over the last axes.

use crate::error::Result;
use crate::ir::{Op, VECTOR_BYTES};
use crate::runtime::{Expr, Tracing};
use crate::shape::{MAX_RANK, Shape, Span};

/// The most axes of taps whose windows fit beside them and a batch.
const WINDOW_AXES: usize = (MAX_RANK - 1) / 2;

impl Expr {
    /// The sum of each window times the taps, after so many zeros before and after each of their axes. Unless
    /// `are_taps_finite`, each term is tested, as a padded zero would turn an infinite tap into NaN.
    pub fn correlate(
        &self,
        taps: Self,
        widths: &[(usize, usize)],
        are_taps_finite: impl FnOnce() -> bool,
    ) -> Result<Self> {
        if self.is_tracked() || taps.is_tracked() {
            let (sums, widths) =
                (self.detached().correlate(taps.detached(), widths, are_taps_finite)?, widths.to_vec());
            let rule = move |n, inputs: &_, _: &_, dy| Self::gradient_of_correlation(n, inputs, &widths, dy);
            return Ok(sums.clone().with_gradient_of(&sums.hollow().with_rule([self.clone(), taps], rule)));
        }
        let widths = [vec![(0, 0); self.rank() - taps.rank()], widths.to_vec()].concat();
        let shape = self.shape().padded(&widths)?;
        let is_signal = (shape != *self.shape() && !are_taps_finite()).then(|| {
            let is_inside = |axis: usize| {
                // Places before the signal wrap, to beyond its end.
                let places =
                    Self::sequence(self.ctx(), shape[axis], (widths[axis].0 as u64).wrapping_neg(), 1);
                places.with(Op::Less, self.shape()[axis]).along(axis, shape.rank())
            };
            (1..shape.rank()).map(is_inside).fold(is_inside(0), Self::and).broadcast_to(&shape)
        });
        Ok(self.with_zeros(&widths, shape)?.window_sums(is_signal, taps)?.cast(self.dtype()))
    }

    /// Of the signal or of the taps, both of which are correlations too.
    fn gradient_of_correlation(
        n: usize,
        [signal, taps]: &[Self; 2],
        widths: &[(usize, usize)],
        dy: Self,
    ) -> Result<Self> {
        let batch = signal.rank() - taps.rank();
        if n == 0 {
            let reversed = (0..taps.rank()).fold(taps.clone().conjugated(), |taps, axis| taps.flip(axis));
            let others = widths
                .iter()
                .zip(&**taps.shape())
                .map(|(&(before, after), len)| (len - 1 - before, len - 1 - after));
            return dy
                .correlate(reversed.clone(), &others.collect::<Vec<_>>(), || reversed.is_known_finite());
        }
        // The batch is one more axis of taps, which fit it exactly.
        let merged = |x: &Self| {
            Ok(x.reshape(
                &x.shape().spliced(0..batch, &[x.shape()[..batch].iter().product()][..batch.min(1)])?,
            ))
        };
        let widths = [&[(0, 0)][..batch.min(1)], widths].concat();
        Ok(merged(signal)?.conjugated().correlate(merged(&dy)?, &widths, || true)?.reshape(taps.shape()))
    }

    /// In the type that the elements are computed in. The last axis is summed first.
    fn window_sums(&self, is_signal: Option<Self>, taps: Self) -> Result<Self> {
        let (own, batch) = (self.shape(), self.rank() - taps.rank());
        let extents = own[batch..].iter().zip(&**taps.shape()).map(|(extent, taps)| extent - taps + 1);
        let shape = Shape::of(own[..batch].iter().copied().chain(extents));
        if taps.rank() > WINDOW_AXES {
            let sums = (0..taps.shape()[0]).map(|n| {
                let part = |signal: &Self| signal.part_along(batch, Span::of(n..n + shape[batch]));
                let taps = taps.part_along(0, Span::of(n..n + 1)).reshape(&taps.shape().without(0));
                part(self).window_sums(is_signal.as_ref().map(part), taps)
            });
            return sums.reduce(|total, sums| Ok(total?.binary(Op::Add, sums?))).expect("there is a tap");
        }
        let merged = if own.rank() + taps.rank() > MAX_RANK { 0..batch } else { 0..0 };
        let windows = |signal: &Self| {
            let lanes = [own[merged.clone()].iter().product()];
            let mut windows = signal.reshape(&own.spliced(merged.clone(), &lanes[..merged.len().min(1)])?);
            let first = windows.rank() - taps.rank();
            for (axis, &len) in (first..).zip(&**taps.shape()) {
                windows = windows.windows(axis, len)?;
            }
            Ok(windows)
        };
        let mut terms = windows(self)?.binary(Op::Mul, taps.clone());
        if let Some(is_signal) = is_signal {
            let counts = windows(&is_signal)?.binary(Op::Or, taps.clone().finite_mask());
            terms = counts.select(terms, self.zeros_like(Shape::SCALAR));
        }
        let axes = terms.rank() - taps.rank()..terms.rank();
        Ok(axes.rev().fold(terms.widened(), |sums, axis| sums.reduce_axis(Op::Add, axis)).reshape(&shape))
    }

    /// Padded to this shape. It is a copy with aligned rows, as windows of a lookup would be read an element at a
    /// time.
    fn with_zeros(&self, widths: &[(usize, usize)], shape: Shape) -> Result<Self> {
        if shape == *self.shape() || self.len() == 0 {
            return Ok(if shape == *self.shape() { self.clone() } else { self.zeros_like(shape) });
        }
        let last = shape.rank() - 1;
        let surplus =
            if last == 0 { 0 } else { shape[last].wrapping_neg() % (VECTOR_BYTES / self.dtype().size()) };
        let whole = shape.spliced(last..last + 1, &[shape[last].saturating_add(surplus)])?;
        let span = |(&(before, _), extent): (&(usize, usize), &usize)| Span::of(before..before + extent);
        let inside: Vec<_> = widths.iter().zip(&**self.shape()).map(span).collect();
        let copy = || {
            let mut copy = Self::blank(self.ctx(), self.dtype(), whole).with_region(&inside, self.clone())?;
            for (axis, Span { start, len, .. }) in inside.iter().enumerate() {
                for border in
                    [0..*start, start + len..whole[axis]].into_iter().filter(|border| !border.is_empty())
                {
                    let spans = copy.spans_with(axis, Span::of(border));
                    copy = copy.with_region(&spans, self.zeros_like(Shape::SCALAR))?;
                }
            }
            Ok(copy.part_along(last, Span::of(0..shape[last])))
        };
        // A call with no `Result` leaves its failure to the next read.
        copy().or_else(|_: crate::error::Error| self.pad_with_zeros(widths))
    }

    pub fn finite_mask(self) -> Self {
        if !self.is_complex() {
            return self.unary(Op::IsFinite);
        }
        let [re, im] = self.parts().map(Self::finite_mask);
        re.binary(Op::And, im)
    }

    /// Whether all elements are finite, and false if that cannot be read. It waits, once for each value.
    pub fn is_known_finite(&self) -> bool {
        if !self.dtype().is_inexact() {
            return true;
        }
        let fact = &self.facts().are_all_finite;
        fact.get().copied().unwrap_or_else(|| {
            let all = || Tracing::unnoticed(|| self.flatten().finite_mask().total(Op::Minimum));
            !self.is_traced() && all().is_ok_and(|all| *fact.get_or_init(|| all.to_bits() != 0))
        })
    }
}
