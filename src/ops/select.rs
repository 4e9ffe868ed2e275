//! Selection by masks and indices.

use bytemuck::{cast_slice, pod_read_unaligned};

use crate::dtype::{Class, DType};
use crate::error::{Result, error};
use crate::ir::order::TILE;
use crate::ir::{Op, Sink};
use crate::runtime::{Expr, Pass};
use crate::shape::Shape;

impl Expr {
    pub fn filter(self, mask: Self) -> Result<Self> {
        let (ctx, dtype, len) = (self.ctx().clone(), self.dtype(), self.len());
        if len == 0 {
            return ctx.check_not_lost().map(|()| self);
        }
        mask.check_len()?;
        let (counts, kept) = if len <= TILE {
            let count = mask.clone().cast(DType::U32).reduce_tiles(Op::Add, 0).cast(DType::U64);
            let kept = count.read_one()?.get::<u64>();
            (count, kept as usize)
        } else {
            let counts = mask.clone().counts_up_to_tiles()?;
            (Self::from_bytes(&ctx, DType::U64, cast_slice(&counts))?, counts[counts.len() - 1] as usize)
        };
        if kept == 0 {
            return Ok(Self::empty(&ctx, dtype));
        }
        counts.sink(Sink::Compact, [mask, self], dtype, Shape::vector(kept)).evaluated(Pass::Later)
    }

    /// How often this mask holds up to the end of each tile. The host has to wait for the total anyway, and a
    /// scan would be one more kernel to compile.
    pub(super) fn counts_up_to_tiles(self) -> Result<Vec<u64>> {
        let (bytes, mut total) = (self.cast(DType::U32).reduce_tiles(Op::Add, 0).to_bytes()?, 0);
        let with_earlier = |count| {
            total += u64::from(pod_read_unaligned::<u32>(count));
            total
        };
        crate::os::collected(bytes.len() / 4, bytes.chunks_exact(4).map(with_earlier))
    }

    /// The positions at which this mask holds.
    pub fn true_positions(&self, index: DType) -> Result<Self> {
        if let Ok(positions) = self.positions_as(index) {
            return positions.filter(self.clone());
        }
        let wide = self.positions().filter(self.clone())?;
        Self::check_index_type(index, wide.largest()? as usize)?;
        Ok(wide.cast(index))
    }

    /// The first position at which this mask holds, given that there is one.
    pub fn first_true(self) -> Result<usize> {
        Ok(self.flatten().position_of_highest(Op::Rank, 0)?.unwrap_or(0))
    }

    /// One of these integers, for an error message.
    pub(super) fn integer_at(&self, position: usize) -> Result<i128> {
        let bits = self.flatten().part(position, 1, 1).cast(DType::U64).read_one()?.get::<u64>();
        Ok(if self.dtype().class() == Class::Signed { (bits as i64).into() } else { bits.into() })
    }

    /// Checks that these integers, each a `noun` for a vector of `len`, are all in `0..limit`.
    /// Gives the largest, or in a trace a bound for it.
    pub(super) fn check_range(&self, noun: &str, len: usize, limit: usize) -> Result<u64> {
        let is_outside = || self.clone().cast(DType::U64).with(Op::Less, limit).unary(Op::Not);
        if self.is_traced() && limit > 0 && is_outside().passes() {
            return Ok(limit as u64 - 1);
        }
        let largest = self.largest()?;
        if largest < limit as u64 || self.len() == 0 {
            return Ok(largest);
        }
        let position = is_outside().first_true()?;
        let found = self.integer_at(position)?;
        Err(error!(
            IndexOutOfRange,
            "{noun} {found} (at position {position}) is out of range for length {len}"
        ))
    }

    pub(super) fn check_indices(&self, len: usize) -> Result<u64> {
        self.check_range("index", len, len)
    }

    pub fn gather(&self, indices: &Self) -> Result<Self> {
        indices.check_indices(self.len())?;
        self.eval()?;
        Ok(self.gather_or_zero(indices.clone().cast(DType::U64)))
    }

    /// Along an axis, the slice at each of a vector of indices.
    pub fn take(&self, axis: usize, indices: &Self) -> Result<Self> {
        let shape = self.shape().spliced(axis..axis + 1, &[indices.len()])?;
        indices.check_indices(self.shape()[axis])?;
        Ok(self.pick(axis, indices.clone().cast(DType::U64), shape))
    }

    /// Along an axis, the element at each lane's own indices. The other axes of both are broadcast together.
    pub fn take_along(&self, axis: usize, indices: &Self) -> Result<Self> {
        let (own, other) = (self.shape(), indices.shape());
        let lanes =
            (own.rank() == other.rank()).then(|| own.with(axis, 1).joined(&other.with(axis, 1))).flatten();
        let lanes = lanes.ok_or_else(|| {
            error!(
                InvalidInput,
                "cannot take along axis {axis} of the shape {own:?} with indices of shape {other:?}: \
                 they need as many axes, and the others must broadcast"
            )
        })??;
        let [source, shape] = [own, other].map(|shape| lanes.spliced(axis..axis + 1, &[shape[axis]]));
        indices.check_indices(own[axis])?;
        Ok(self
            .broadcast_to(&source?)
            .pick_each(axis, indices.clone().cast(DType::U64).broadcast_to(&shape?)))
    }

    /// How often each of `0..bins` occurs among these `u64`s. Others are ignored.
    pub fn count_bins(self, bins: usize) -> Result<Self> {
        self.check_len()?;
        let counts = Self::full(self.ctx(), bins, 0u64.into());
        if bins > 0 && self.len() > 0 {
            return counts.written(Sink::Count, [self]).evaluated(Pass::Later);
        }
        counts.ctx().check_not_lost().map(|()| counts)
    }

    pub fn bincount(&self, bins: usize) -> Result<Self> {
        self.check_indices(bins)?;
        self.clone().cast(DType::U64).count_bins(bins)
    }
}
