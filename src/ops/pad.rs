//! Views that are larger than their input, or leave a part of it out: pads, repeats and triangles.

use crate::dtype::{DType, Scalar};
use crate::error::{Result, ensure, error};
use crate::ir::Op;
use crate::runtime::Expr;
use crate::shape::{MAX_RANK, Shape, Span};

/// What [`pad`](crate::GpuArray::pad) puts beyond the ends of an axis. The examples have two elements before and
/// after `1 2 3`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Edge<T> {
    /// `x x 1 2 3 x x`
    Constant(T),
    /// `1 1 1 2 3 3 3`, which NumPy calls `edge`.
    Nearest,
    /// `3 2 1 2 3 2 1`
    Reflect,
    /// `2 1 1 2 3 3 2`
    Symmetric,
    /// `2 3 1 2 3 1 2`
    Wrap,
}

impl<T> Edge<T> {
    pub(crate) fn map<U>(self, convert: impl FnOnce(T) -> U) -> Edge<U> {
        match self {
            Self::Constant(fill) => Edge::Constant(convert(fill)),
            Self::Nearest => Edge::Nearest,
            Self::Reflect => Edge::Reflect,
            Self::Symmetric => Edge::Symmetric,
            Self::Wrap => Edge::Wrap,
        }
    }
}

impl Shape {
    /// With so many more elements before and after each axis.
    pub fn padded(&self, widths: &[(usize, usize)]) -> Result<Self> {
        let padded = |(extent, &(before, after)): (&usize, _)| extent.checked_add(before)?.checked_add(after);
        let extents = self.iter().zip(widths).map(padded).collect::<Option<Vec<_>>>();
        Self::new(&extents.ok_or_else(|| {
            error!(
                InvalidInput,
                "cannot pad {self:?} by {widths:?}: that is more elements than a usize can count"
            )
        })?)
    }
}

impl Expr {
    pub fn pad(&self, widths: &[(usize, usize)], edge: Edge<Scalar>) -> Result<Self> {
        let own = self.shape();
        ensure!(
            widths.len() == own.rank(),
            InvalidInput,
            "cannot pad an array of shape {own:?} by {widths:?}: it needs a pair for each axis"
        );
        let shape = own.padded(widths)?;
        if let (Edge::Constant(fill), 0) = (edge, self.len()) {
            return Ok(Self::filled(self.ctx(), shape, fill));
        }
        if self.is_tracked() && matches!(edge, Edge::Constant(_)) {
            let spans: Vec<_> =
                widths.iter().zip(&**own).map(|(&(before, _), len)| Span::of(before..before + len)).collect();
            return Ok(self
                .detached()
                .pad(widths, edge)?
                .with_linear_rule([self], move |_, _, dy| Ok(dy.slice(&spans))));
        }
        let (mut padded, mut inside) = (self.clone(), Vec::new());
        for (axis, &(before, _)) in widths.iter().enumerate().filter(|&(axis, _)| shape[axis] > own[axis]) {
            let (len, extent) = (own[axis] as u64, shape[axis]);
            ensure!(
                len > 0,
                InvalidInput,
                "cannot pad axis {axis} of the shape {own:?} with its elements: it is empty"
            );
            let from = |start: u64| Self::sequence(self.ctx(), extent, start, 1);
            let cycle = |period: u64| {
                let start = (period - before as u64 % period) % period;
                from(start).modulo(period, start.saturating_add(extent as u64))
            };
            let mirrored = |period: u64, top: u64| {
                cycle(period)
                    .binary(Op::Minimum, Self::scalar(self.ctx(), top.into()).binary(Op::Sub, cycle(period)))
            };
            // A pick lowers what lies beyond the end.
            let origins = match edge {
                Edge::Constant(_) => from((before as u64).wrapping_neg()),
                Edge::Reflect if len > 1 => {
                    mirrored((len - 1).saturating_mul(2), (len - 1).saturating_mul(2))
                }
                Edge::Symmetric => mirrored(len.saturating_mul(2), len.saturating_mul(2) - 1),
                Edge::Wrap => cycle(len),
                Edge::Nearest | Edge::Reflect => from(0).with(Op::Maximum, before).with(Op::Sub, before),
            };
            if let Edge::Constant(_) = edge {
                inside.push(origins.clone().with(Op::Less, len).along(axis, own.rank()));
            }
            padded = padded.pick(axis, origins, padded.shape().with(axis, extent));
        }
        Ok(match (edge, inside.into_iter().reduce(Self::and)) {
            (Edge::Constant(fill), Some(inside)) => inside.select(padded, Self::scalar(self.ctx(), fill)),
            _ => padded,
        })
    }

    pub fn pad_with_zeros(&self, widths: &[(usize, usize)]) -> Result<Self> {
        self.pad(widths, Edge::Constant(Scalar::zero(self.dtype())))
    }

    /// Of `u64`s that are below `limit`. A few subtractions cost less than a division.
    fn modulo(self, period: u64, limit: u64) -> Self {
        match (limit - 1) / period {
            // Where a difference has wrapped below zero, the number is the smaller.
            turns @ ..=2 => {
                (0..turns).fold(self, |rest, _| rest.clone().binary(Op::Minimum, rest.with(Op::Sub, period)))
            }
            _ => {
                let narrow = DType::index_for(limit);
                self.cast(narrow).with(Op::Rem, Scalar::from_bits(narrow, period)).cast(DType::U64)
            }
        }
    }

    /// Each element along an axis `count` times in a row, or if `is_tiled` the whole axis so often.
    pub fn repeat(&self, axis: usize, count: usize, is_tiled: bool) -> Result<Self> {
        let (own, len) = (self.shape(), self.shape()[axis]);
        let too_long =
            || error!(InvalidInput, "cannot repeat axis {axis} of the shape {own:?} {count} times");
        let shape = own.spliced(axis..axis + 1, &[len.checked_mul(count).ok_or_else(too_long)?])?;
        if shape.count() == 0 {
            return Ok(self.zeros_like(shape));
        }
        if own.rank() == MAX_RANK {
            let (op, by) = if is_tiled { (Op::Rem, len) } else { (Op::Div, count) };
            return Ok(self.pick(axis, Self::sequence(self.ctx(), shape[axis], 0, 1).with(op, by), shape));
        }
        let new = axis + usize::from(!is_tiled);
        let lanes = self.insert_axis(new);
        Ok(lanes.broadcast_to(&lanes.shape().with(new, count)).reshape(&shape))
    }

    /// The whole, so often along each of the last axes. With more counts than axes, it gains leading ones.
    pub fn tile(&self, counts: &[usize]) -> Result<Self> {
        let mut tiled = self.with_rank(counts.len())?;
        for (axis, &count) in (0..tiled.rank()).rev().zip(counts.iter().rev()) {
            tiled = tiled.repeat(axis, count, true)?;
        }
        Ok(tiled)
    }

    /// With leading axes of extent 1, up to this rank.
    pub fn with_rank(&self, rank: usize) -> Result<Self> {
        Ok(self.reshape(&self.shape().spliced(0..0, &vec![1; rank.saturating_sub(self.rank())])?))
    }

    /// Zeros above the diagonal of the last two axes that has this offset.
    pub fn tril(&self, offset: isize) -> Self {
        self.split_at_diagonal(offset as i128, [self.clone(), self.zeros_like(Shape::SCALAR)])
    }

    pub fn triu(&self, offset: isize) -> Self {
        self.split_at_diagonal(offset as i128 - 1, [self.zeros_like(Shape::SCALAR), self.clone()])
    }

    /// The first where an element's column is at most `offset` beyond its row, and elsewhere the second.
    pub fn split_at_diagonal(&self, offset: i128, [below, above]: [Self; 2]) -> Self {
        if self.len() == 0 {
            return self.clone();
        }
        let [rows, columns] = [2, 1].map(|n| self.shape()[self.rank() - n]);
        let offset = offset.clamp(-(rows as i128), columns as i128);
        let from = |len, start: i128| Self::sequence(self.ctx(), len, start.max(0) as u64, 1);
        from(columns, -offset).binary(Op::LessEqual, from(rows, offset).along(0, 2)).select(below, above)
    }

    /// The mask of the diagonal of a matrix.
    pub fn diagonal_mask(ctx: &crate::runtime::Context, [rows, columns]: [usize; 2]) -> Self {
        Self::sequence(ctx, rows, 0, 1).along(0, 2).binary(Op::Equal, Self::sequence(ctx, columns, 0, 1))
    }
}
