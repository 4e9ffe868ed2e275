//! Writes at indices, with the same result in whatever order a device makes them.
//!
//! `scatter` finds the last write to each index with an atomic maximum of the writes' positions. If the target is
//! far longer than the writes, it sorts them instead, as `scatter_add` always does. The host writes in order.

use super::segments::LONGEST;
use super::{Order, Segments, Sort};
use crate::backend::device::DeviceKind;
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::ir::{Op, Sink};
use crate::runtime::{Expr, Pass, Tracing, eval_together};
use crate::shape::Shape;

/// Writes among so many places stay in a device's cache. More are first parted into stretches.
const CACHED_PLACES: u64 = 1 << 22;

/// An index beyond any array.
const NOWHERE: u64 = u64::MAX;

impl Expr {
    /// Writes values at `u64` indices, skipping any out of range. This launch is the only change.
    fn write_at(&mut self, indices: Self, values: Self) -> Result<()> {
        self.write(Sink::Scatter, [indices, values])
    }

    /// Runs a scatter along an axis on detached values, and gives its result the rule.
    fn scatter_tracked(
        &mut self,
        axis: usize,
        op: Option<Op>,
        indices: &Self,
        values: Self,
        scatter: impl FnOnce(&mut Self, Self) -> Result<()>,
    ) -> Result<()> {
        let is_linear = op.is_none_or(|op| op == Op::Add);
        let old = if is_linear { self.hollow() } else { self.clone() };
        *self = self.detached();
        let outcome = scatter(self, values.detached());
        if outcome.is_err() || indices.len() == 0 || self.len() == 0 {
            *self = self.clone().with_gradient_of(&old);
            return outcome;
        }
        let shape = self.shape().with(axis, indices.len());
        let at =
            move |whole: &Self, indices: &Self| whole.pick(axis, indices.clone().cast(DType::U64), shape);
        if !is_linear {
            // Ties share equally.
            *self = self.clone().with_rule(
                [old, values, indices.clone()],
                move |n, [old, values, indices], y, dy| {
                    let wins = [old.is_same_as(y), values.is_same_as(&at(y, indices))];
                    let mut counts = wins[0].clone().cast(DType::U32);
                    counts.scatter_along(axis, Some(Op::Add), indices, wins[1].clone().cast(DType::U32))?;
                    let shares = &dy / counts.cast(dy.dtype());
                    Ok(if n == 0 { shares } else { at(&shares, indices) }.only_where(wins[n].clone()))
                },
            );
            return outcome;
        }
        *self = self.clone().with_linear_rule([&old, &values, indices], move |n, [_, _, indices], dy| {
            let gradient = if n == 0 { dy.clone() } else { at(&dy, indices) };
            if op.is_some() {
                return Ok(gradient);
            }
            let mut writers = Self::full(dy.ctx(), dy.shape()[axis], NOWHERE.into());
            writers.scatter(indices, indices.positions())?;
            let lasts = match n {
                0 => writers.with(Op::Equal, NOWHERE),
                _ => writers
                    .gather_or_zero(indices.clone().cast(DType::U64))
                    .binary(Op::Equal, indices.positions()),
            };
            Ok(gradient.only_where(lasts.along(axis, dy.rank())))
        });
        outcome
    }

    pub fn scatter(&mut self, indices: &Self, values: Self) -> Result<()> {
        if self.is_tracked() || values.is_tracked() {
            return self.scatter_tracked(0, None, indices, values, |x, values| x.scatter(indices, values));
        }
        let largest = indices.check_indices(self.len())?;
        if indices.len() == 0 {
            return self.ctx().check_not_lost();
        }
        if values.is_scalar() || self.ctx().device().kind() == DeviceKind::Host {
            return self.write_at(indices.clone().cast(DType::U64), values);
        }
        let [indices, values, is_last] = indices.clone().with_lasts(values, largest)?;
        self.write_at(
            is_last.select(indices.cast(DType::U64), Self::scalar(self.ctx(), NOWHERE.into())),
            values,
        )
    }

    /// These indices and their values, in any order, and for each whether it was the last for its place.
    fn with_lasts(self, values: Self, largest: u64) -> Result<[Self; 3]> {
        let len = self.len() as u64;
        if len > 1 << 32 || largest >= (len + len / 2).max(self.ctx().limits().busy_items as u64) {
            // A number for each place would take more memory than a sort, which puts duplicates side by side.
            let (indices, values) = Sort::by_indices(self, largest).pairs(values)?;
            let is_last = indices.differs_from_neighbour(1);
            return Ok([indices, values, is_last]);
        }
        let (indices, values) = if largest < CACHED_PLACES {
            (self, values)
        } else {
            Sort::by_top_byte(self, largest).pairs(values)?
        };
        // Both kernels must see the same indices.
        indices.eval()?;
        let (places, positions) =
            (indices.clone().cast(DType::U64).into_generator(), indices.positions_as(DType::U32)?);
        let lasts = Self::full(indices.ctx(), largest as usize + 1, Scalar::zero(DType::U32));
        let lasts = lasts.written(Sink::Raise, [places.clone(), positions.clone()]).evaluated(Pass::Later)?;
        Ok([indices, values, lasts.gather_or_zero(places).binary(Op::Equal, positions)])
    }

    /// Each element gets the segment sum of its values, in their given order, added to it.
    pub fn scatter_add(&mut self, indices: &Self, values: Self) -> Result<()> {
        if self.is_tracked() || values.is_tracked() {
            return self.scatter_tracked(0, Some(Op::Add), indices, values, |x, values| {
                x.scatter_add(indices, values)
            });
        }
        let (largest, len) = (indices.check_indices(self.len())?, indices.len());
        if len == 0 {
            return self.ctx().check_not_lost();
        }
        let (sort, values) =
            (Sort::by_indices(indices.clone(), largest), values.repeated(Shape::vector(len)));
        // Indices that are the same in every iteration are sorted once.
        let (indices, values) = if values.is_traced() && !indices.is_traced() {
            let (indices, order) = sort.pairs(indices.positions_as(DType::index_for(len as u64))?)?;
            (indices, values.gather_or_zero(order.cast(DType::U64)))
        } else {
            sort.pairs(values)?
        };
        Tracing::unnoticed(|| self.add_sorted(indices, values))
    }

    fn add_sorted(&mut self, indices: Self, values: Self) -> Result<()> {
        let len = indices.len();
        let (starts, lens, places) = indices.runs()?;
        if indices.is_traced() {
            return self.add_at(places, Segments::new(starts, lens, len, len as u64)?.sums(values));
        }
        // The kernel that has counted the runs can tell that none is long.
        let are_short =
            indices.differs_from_neighbour(-(LONGEST as i64)).counts_up_to_tiles()?.pop() == Some(len as u64);
        let longest =
            if are_short { LONGEST } else { lens.clone().cast(DType::index_for(len as u64)).largest()? };
        if are_short || starts.len() <= len / 16 {
            let sums = Segments::new(starts, lens, len, longest)?.sums(values);
            return self.add_at(places, sums);
        }
        // The pieces of a few long runs would otherwise need bounds for all the short ones too.
        let is_long = || lens.clone().with(Op::LessEqual, LONGEST).unary(Op::Not).into_generator();
        let short = is_long().select(Self::scalar(self.ctx(), 0u64.into()), lens.clone());
        let mut sums = Segments::new(starts.clone(), short, len, LONGEST)?.sums(values.clone());
        let long = is_long().true_positions(DType::U64)?;
        let segments =
            Segments::new(starts.filter(is_long())?, lens.clone().filter(is_long())?, len, longest)?;
        sums.write_at(long, segments.sums(values))?;
        self.add_at(places, sums)
    }

    /// The start, the length and the value of each run of equal integers, which are sorted, as `u64`s.
    ///
    /// A trace cannot count them. There each element that is not the first of its run gives an empty one, whose
    /// value is beyond any array.
    fn runs(&self) -> Result<(Self, Self, Self)> {
        if self.is_traced() {
            let (values, is_first) = (self.clone().cast(DType::U64), self.differs_from_neighbour(-1));
            let ends = values.clone().binary(Op::Search, values.clone().with(Op::Add, 1u64));
            let starts = is_first.clone().select(self.positions(), ends.clone());
            let nowhere = Self::scalar(self.ctx(), NOWHERE.into());
            return Ok((starts.clone(), ends.binary(Op::Sub, starts), is_first.select(values, nowhere)));
        }
        let [starts, lens] = self.run_bounds()?;
        Ok((starts.clone(), lens, self.gather_or_zero(starts).cast(DType::U64).into_generator()))
    }

    /// The start and the length of each run of elements that sort alike, as `u64`s. The host waits.
    pub(super) fn run_bounds(&self) -> Result<[Self; 2]> {
        let index = DType::index_for(self.len() as u64);
        let firsts = self.differs_from_neighbour(-1).true_positions(index)?;
        let end = Self::scalar(self.ctx(), Scalar::from_bits(index, self.len() as u64));
        // As generators, these are computed again wherever they are used, and take no memory.
        let ends = firsts.gather_or(Self::sequence(self.ctx(), firsts.len(), 1, 1), end).into_generator();
        let wide = |numbers: Self| numbers.cast(DType::U64).into_generator();
        let lens = wide(ends.binary(Op::Sub, firsts.clone()).into_generator());
        Ok([wide(firsts), lens])
    }

    /// Adds sums, in the type that the elements are computed in, at `u64` places that all differ.
    fn add_at(&mut self, places: Self, sums: Self) -> Result<()> {
        self.eval()?;
        let totals = self.gather_or_zero(places.clone()).widened().binary(Op::Add, sums).cast(self.dtype());
        totals.eval()?;
        self.write_at(places, totals)
    }
}

impl Expr {
    /// Each element at an index becomes its minimum or maximum with all the values for that index.
    pub fn scatter_extreme(&mut self, op: Op, indices: &Self, values: Self) -> Result<()> {
        if self.is_tracked() || values.is_tracked() {
            return self.scatter_tracked(0, Some(op), indices, values, |x, values| {
                x.scatter_extreme(op, indices, values)
            });
        }
        let (ctx, largest) = (self.ctx().clone(), indices.check_indices(self.len())?);
        if indices.len() == 0 {
            return ctx.check_not_lost();
        }
        // All kernels must see the same values.
        let values = values.repeated(*indices.shape());
        eval_together([indices, &values])?;
        let places = indices.clone().cast(DType::U64).into_generator();
        // Each different index gets a slot: itself, or in a far longer target its place among the sorted ones.
        let (slots, count) = if largest / 4 < (indices.len() as u64).max(ctx.limits().busy_items as u64) {
            (places.clone(), largest as usize + 1)
        } else {
            let sorted = Sort::by_indices(indices.clone(), largest).keys()?.cast(DType::U64);
            (sorted.search(places.clone(), DType::U64)?.evaluated(Pass::Later)?, indices.len())
        };

        // The highest rank wins, which is a NaN's in either order. Atomics take 32 bits of it at a time.
        let ranks = values.ranks(if op == Op::Maximum { Order::Ascending } else { Order::Descending });
        let (nowhere, mut contenders) = (Self::scalar(&ctx, NOWHERE.into()), slots);
        for shift in (0..ranks.dtype().size().div_ceil(4) as u64).rev().map(|word| 32 * word) {
            let words = ranks.clone().cast(DType::U64).with(Op::Shr, shift).cast(DType::U32);
            let tops = Self::full(&ctx, count, Scalar::zero(DType::U32));
            let tops =
                tops.written(Sink::Raise, [contenders.clone(), words.clone()]).evaluated(Pass::Later)?;
            let is_top = tops.gather_or_zero(contenders.clone()).binary(Op::Equal, words);
            contenders = is_top.select(contenders, nowhere.clone());
        }
        self.eval()?;
        let results = self.gather_or_zero(places.clone()).binary(op, values).evaluated(Pass::Later)?;
        self.write_at(contenders.with(Op::Equal, NOWHERE).select(nowhere, places), results)
    }

    /// Changes the elements as a vector in row-major order, in place if nothing else sees them.
    pub fn change_flattened(&mut self, change: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.rank() == 1 {
            return change(self);
        }
        let (shape, mut flat) = (*self.shape(), self.flatten().evaluated(Pass::First)?);
        // Its only reference, so that it is written in place.
        *self = self.zeros_like(shape);
        let outcome = change(&mut flat);
        *self = flat.reshape(&shape);
        outcome
    }

    /// In row-major order, the position of each element of the slices at some `u64`s along an axis.
    fn positions_of_slices(&self, axis: usize, indices: Self) -> Self {
        let (indices, nowhere) = (indices.along(1, 3), Self::scalar(self.ctx(), NOWHERE.into()));
        let positions = self.positions_in_lanes(axis, indices.clone());
        indices.with(Op::Less, self.shape()[axis]).select(positions, nowhere).flatten()
    }

    /// Writes or combines each slice of `values` along an axis at its index, as the call on each lane would.
    pub fn scatter_along(&mut self, axis: usize, op: Option<Op>, indices: &Self, values: Self) -> Result<()> {
        if self.is_tracked() || values.is_tracked() {
            return self.scatter_tracked(axis, op, indices, values, |x, values| {
                x.scatter_along(axis, op, indices, values)
            });
        }
        let (largest, shape) = (indices.check_indices(self.shape()[axis])?, *values.shape());
        if shape.count() == 0 {
            return self.ctx().check_not_lost();
        }
        self.check_len()?;
        if let Some(op @ (Op::Minimum | Op::Maximum)) = op {
            let positions = self.positions_of_slices(axis, indices.clone().cast(DType::U64));
            let positions = positions.cast(DType::index_for(self.len() as u64));
            return self.change_flattened(|flat| flat.scatter_extreme(op, &positions, values.flatten()));
        }
        let (places, slices) = if op.is_some() {
            let order = indices.positions_as(DType::index_for(indices.len() as u64))?;
            let (sorted, order) = Sort::by_indices(indices.clone(), largest).pairs(order)?;
            let (starts, lens, places) = Tracing::unnoticed(|| sorted.runs())?;
            let longest = lens.largest_up_to(indices.len())?;
            let values = values.pick(axis, order.cast(DType::U64), shape).move_axis(axis, 0);
            let sums = Segments::new(starts, lens, indices.len(), longest)?.sums(values).move_axis(0, axis);
            let totals = self.pick(axis, places.clone(), *sums.shape()).widened().binary(Op::Add, sums);
            (places, totals.cast(self.dtype()).evaluated(Pass::First)?)
        } else {
            let [indices, order, is_last] = indices.clone().with_lasts(indices.positions(), largest)?;
            let places = is_last.select(indices.cast(DType::U64), Self::scalar(self.ctx(), NOWHERE.into()));
            (places.evaluated(Pass::Later)?, { values }.pick(axis, order, shape))
        };
        let positions = self.positions_of_slices(axis, places);
        self.change_flattened(|flat| flat.write_at(positions, slices.flatten()))
    }
}
