//! Sorts, joins and picks along one axis of an array.

use super::scatter::NOWHERE;
use super::{Order, Segments, Sort};
use crate::backend::device::DeviceKind;
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::ir::{Op, Sink};
use crate::runtime::{Expr, Pass, Tracing};
use crate::shape::Shape;

/// Up to this length, one work-item compares an element with all of its row.
const SHORT_ROW: usize = 256;

impl Expr {
    /// As a matrix with a row for each lane along an axis.
    fn as_rows(&self, axis: usize) -> Self {
        let len = self.shape()[axis];
        self.move_axis(axis, self.rank() - 1).reshape(&Shape::of([self.len() / len, len]))
    }

    /// The inverse, for lanes that have this one's other axes.
    fn with_rows(&self, axis: usize, rows: Self) -> Self {
        let shape = Shape::of(self.shape().without(axis).iter().chain([&self.shape()[axis]]).copied());
        rows.reshape(&shape).move_axis(self.rank() - 1, axis)
    }

    /// Whether comparing every pair in each row of `len` beats a radix sort, with its many launches.
    pub(super) fn sorts_by_pairs(&self, len: usize) -> bool {
        match self.ctx().device().kind() {
            DeviceKind::Gpu => len <= SHORT_ROW || self.len().saturating_mul(len) <= 1 << 27,
            _ => len <= 64,
        }
    }

    /// Where each element of a vector goes, if each run of `len` is sorted stably.
    pub(super) fn places_by_pairs(&self, len: usize, order: Order) -> Result<Self> {
        let ranks = self.ranks(order);
        if len <= SHORT_ROW && self.len() > len {
            ranks.eval()?;
            return Ok(Self::apply(
                Op::Place,
                [ranks, self.positions(), Self::scalar(self.ctx(), len.into())],
            ));
        }
        // As a reduction, whose reducers fill the device.
        let ranks = ranks.reshape(&Shape::of([self.len() / len, len]));
        let positions = Self::sequence(self.ctx(), len, 0, 1).cast(DType::U32);
        let both = |values: &Self| [values.rank(), values.rank() - 1].map(|axis| values.insert_axis(axis));
        let is_before = if ranks.dtype().size() <= 4 {
            let [own, other] = both(&ranks.cast(DType::U32).binary(Op::Join, positions));
            other.binary(Op::Less, own)
        } else {
            let ([own, other], [here, there]) = (both(&ranks), both(&positions));
            let is_earlier = there.binary(Op::Less, here);
            is_earlier.select(other.clone().binary(Op::LessEqual, own.clone()), other.binary(Op::Less, own))
        };
        let counts = is_before.cast(DType::U32).reduce_axis(Op::Add, 2);
        counts.eval()?;
        let starts = Self::sequence(self.ctx(), self.len() / len, 0, len as i64).along(0, 2);
        Ok(counts.cast(DType::U64).binary(Op::Add, starts).flatten())
    }

    /// Each lane sorted, or with an `index` type the positions that its sorted elements come from.
    pub fn sort_lanes(&self, axis: usize, index: Option<DType>) -> Result<Self> {
        let len = self.shape()[axis];
        index.map_or(Ok(()), |index| Self::check_index_type(index, len.saturating_sub(1)))?;
        if self.len() == 0 {
            return Ok(self.clone().cast(index.unwrap_or(self.dtype())));
        }
        let keys = self.as_rows(axis).flatten().evaluated(Pass::First)?;
        let in_lane = |positions: Self, index| positions.cast(DType::U64).with(Op::Rem, len).cast(index);
        let sorted = if keys.len() == len {
            let sort = Sort::by(keys, Order::Ascending);
            if let Some(index) = index { sort.positions(index) } else { sort.keys() }?
        } else if keys.sorts_by_pairs(len) {
            let places = keys.places_by_pairs(len, Order::Ascending)?;
            index.map_or(keys.clone(), |index| in_lane(keys.positions(), index)).moved_to(places)?
        } else {
            // A stable sort by lane keeps the order of the sort by key.
            let wide = DType::index_for(keys.len() as u64 - 1);
            let order = Sort::by(keys.clone(), Order::Ascending).positions(wide)?;
            let lanes = order.clone().with(Op::Div, Scalar::from_bits(wide, len as u64));
            let (_, order) = Sort::by_indices(lanes, (keys.len() / len - 1) as u64).pairs(order)?;
            index.map_or_else(
                || keys.gather_or_zero(order.clone().cast(DType::U64)),
                |index| in_lane(order.clone(), index),
            )
        };
        sorted.eval()?;
        Ok(self.with_rows(axis, sorted))
    }

    /// Along an axis, the element at each of a vector of indices.
    pub fn take(&self, axis: usize, indices: &Self) -> Result<Self> {
        let shape = self.shape().spliced(axis..axis + 1, &[indices.len()])?;
        indices.check_indices(self.shape()[axis])?;
        Ok(self.pick(axis, indices.clone().cast(DType::U64), shape))
    }

    /// Adds each slice of `values` along an axis to this one's slice at its index, as
    /// [`scatter_add`](Self::scatter_add) would in each lane.
    pub fn scatter_add_along(&mut self, axis: usize, indices: &Self, values: Self) -> Result<()> {
        let (ctx, len, count) = (self.ctx().clone(), self.shape()[axis], indices.len());
        let shape = *values.shape();
        let largest = indices.check_indices(len)?;
        if shape.count() == 0 {
            return ctx.check_not_lost();
        }
        self.check_len()?;
        let (sorted, order) = Sort::by_indices(indices.clone(), largest).pairs(indices.positions())?;
        let (starts, lens, places) = Tracing::unnoticed(|| sorted.runs())?;
        let (lanes, longest) = (shape.count() / count, lens.largest_up_to(count)?);
        let in_each_lane = |part: Self, step: usize| {
            Self::sequence(&ctx, lanes, 0, step as i64).along(0, 2).binary(Op::Add, part).flatten()
        };
        let values = values.pick(axis, order, shape).as_rows(axis).flatten();
        let sums = Segments::new(in_each_lane(starts, count), in_each_lane(lens, 0), values.len(), longest)?
            .sums(values);

        // Where each lane starts in row-major order.
        let inner: usize = self.shape()[axis + 1..].iter().product();
        let firsts = Self::sequence(&ctx, lanes / inner, 0, (len * inner) as i64)
            .along(0, 3)
            .binary(Op::Add, Self::sequence(&ctx, inner, 0, 1).along(1, 3));
        let mut wholes = firsts.binary(Op::Add, places.clone().with(Op::Mul, inner));
        if places.is_traced() {
            wholes = places.clone().with(Op::Less, len).select(wholes, Self::scalar(&ctx, NOWHERE.into()));
        }
        let places = wholes.flatten();
        let (whole, mut flat) = (*self.shape(), self.flatten().evaluated(Pass::First)?);
        // Its only reference, so that it is written in place.
        *self = self.zeros_like(whole);
        let added = flat.add_at(places, sums);
        *self = flat.reshape(&whole);
        added
    }

    /// A new vector with each element at its place. The places are a permutation, and are computed
    /// from what is stored by integers alone.
    pub(super) fn moved_to(self, places: Self) -> Result<Self> {
        Self::blank(self.ctx(), self.dtype(), *self.shape())
            .written(Sink::Scatter, [places, self])
            .evaluated(Pass::Later)
    }
}
