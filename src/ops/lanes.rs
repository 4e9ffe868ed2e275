//! Sorts along one axis of an array.

use super::{Order, Sort};
use crate::backend::device::DeviceKind;
use crate::dtype::{Class, DType, Scalar};
use crate::error::Result;
use crate::graph::Recipe;
use crate::ir::{Contraction, Op};
use crate::runtime::{Expr, Pass};
use crate::shape::{Shape, Span};

/// The host sorts a lane of up to this length on one thread.
const HOST_LANE: usize = 1 << 14;

impl Expr {
    /// As a matrix with a row for each lane along an axis, which is not empty.
    pub(super) fn as_rows(&self, axis: usize) -> Self {
        let len = self.shape()[axis];
        self.move_axis(axis, self.rank() - 1).reshape(&Shape::of([self.len() / len, len]))
    }

    /// The inverse, for rows of any length in place of this one's lanes.
    pub(super) fn with_rows(&self, axis: usize, rows: &Self) -> Self {
        let shape = Shape::of(self.shape().without(axis).iter().chain([&rows.shape()[1]]).copied());
        rows.reshape(&shape).move_axis(self.rank() - 1, axis)
    }

    /// Each lane sorted, or with an `index` type the positions that its sorted elements come from.
    pub fn sort_lanes(&self, axis: usize, order: Order, index: Option<DType>) -> Result<Self> {
        let len = self.shape()[axis];
        index.map_or(Ok(()), |index| Self::check_index_type(index, len.saturating_sub(1)))?;
        if self.len() == 0 {
            return Ok(self.clone().cast(index.unwrap_or(self.dtype())));
        }
        if self.is_tracked() && index.is_none() {
            return Ok(self.pick_distinct(
                axis,
                self.sort_lanes(axis, order, Some(DType::index_for(len as u64)))?.cast(DType::U64),
            ));
        }
        self.sorted_start(axis, order, index, len)?.evaluated(Pass::First)
    }

    /// The first `kept` of those, which may be pending. No lane is empty.
    pub(super) fn sorted_start(
        &self,
        axis: usize,
        order: Order,
        index: Option<DType>,
        kept: usize,
    ) -> Result<Self> {
        self.check_len()?;
        let (len, rank) =
            (self.shape()[axis], if self.dtype().size() == 8 { DType::U64 } else { DType::U32 });
        let longest = match self.ctx().device().kind() {
            DeviceKind::Host => HOST_LANE,
            _ => self.ctx().limits().sorted_keys(rank.size() << usize::from(index.is_some())),
        };
        if len > longest {
            return Ok(self.sorted_by_radix(axis, order, index)?.part_along(axis, Span::of(0..kept)));
        }
        let sorted = |keys: Self| {
            let recipe = Recipe::Contract(Contraction::Sort { axis: axis as u8 });
            Self::derive(recipe, keys.dtype(), keys.shape().with(axis, kept), [keys])
        };
        let ranks = self.ranks(order).cast(rank);
        let Some(index) = index else { return Ok(sorted(ranks).unranked(order, self.dtype())) };
        // With its position in it no two keys are equal, which makes the sort stable.
        let positions = Self::sequence(self.ctx(), len, 0, 1).cast(rank).along(axis, self.rank());
        Ok(match rank {
            DType::U32 => sorted(ranks.binary(Op::Join, positions)).cast(DType::U32),
            _ => sorted(ranks.binary(Op::Pair, positions)).unary(Op::Second),
        }
        .cast(index))
    }

    fn sorted_by_radix(&self, axis: usize, order: Order, index: Option<DType>) -> Result<Self> {
        let (len, rows) = (self.shape()[axis], self.as_rows(axis));
        let (shape, keys) = (*rows.shape(), { rows }.flatten());
        let sorted = if keys.len() == len {
            let sort = Sort::by(keys, order);
            if let Some(index) = index { sort.positions(index) } else { sort.keys() }?
        } else {
            // A stable sort by lane keeps the order of the sort by key.
            let wide = DType::index_for(keys.len() as u64 - 1);
            let with_len = |positions: Self, op| positions.with(op, Scalar::from_bits(wide, len as u64));
            let positions = Sort::by(keys.clone(), order).positions(wide)?;
            let lanes = with_len(positions.clone(), Op::Div);
            let (_, positions) = Sort::by_indices(lanes, shape[0] as u64 - 1).pairs(positions)?;
            match index {
                Some(index) => with_len(positions, Op::Rem).cast(index),
                None => keys.gather_or_zero(positions.cast(DType::U64)),
            }
            .evaluated(Pass::Later)?
        };
        Ok(self.with_rows(axis, &sorted.reshape(&shape)))
    }

    /// The elements of a type that have these [ranks](Self::ranks), which may have been widened.
    pub(super) fn unranked(self, order: Order, dtype: DType) -> Self {
        let (wide, is_descending) = (dtype.computed_as(), matches!(order, Order::Descending));
        let ranks = self.cast(wide.unsigned());
        let sign = Scalar::from_bits(ranks.dtype(), 1 << (8 * wide.size() - 1));
        if wide.class() == Class::Float {
            let is_negative = ranks.clone().with(Op::Less, sign);
            let values =
                is_negative.select(ranks.clone().unary(Op::Not), ranks.with(Op::Xor, sign)).bitcast(wide);
            return if is_descending { values.unary(Op::Neg) } else { values }.cast(dtype);
        }
        let ranks = if is_descending { ranks.unary(Op::Not) } else { ranks };
        if wide.class() == Class::Signed { ranks.with(Op::Xor, sign) } else { ranks }.cast(dtype)
    }
}
