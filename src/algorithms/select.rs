//! Selection by masks and indices.

use super::segments::LONGEST;
use super::{Segments, Sort};
use crate::backend::Targets;
use crate::dtype::{Class, DType, Scalar};
use crate::error::{Result, error};
use crate::graph::{Expr, Pass};
use crate::program::Op;
use crate::shape::Shape;

impl Expr {
    pub fn filter(self, mask: Self) -> Result<Self> {
        let (ctx, dtype, len) = (self.ctx().clone(), self.dtype(), self.len());
        if len == 0 {
            return ctx.check_not_lost().map(|()| self);
        }
        mask.check_len()?;
        let counts = mask.clone().cast(DType::U32).fold_tiles(Op::Add, 0);
        let counts =
            if counts.len() == 1 { counts.cast(DType::U64) } else { counts.running_counts()? }.view()?;
        let kept =
            Self::from_view(&ctx, DType::U64, counts.clone()).get(counts.len - 1)?.get::<u64>() as usize;
        if kept == 0 {
            return Ok(Self::empty(&ctx, dtype));
        }
        let out = ctx.uninitialised(dtype, kept)?;
        Self::feed([mask, self], Targets::Compact { out: &out, counts: &counts }, Pass::Later)?;
        Ok(Self::from_view(&ctx, dtype, out))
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
    pub(super) fn first_true(self) -> Result<usize> {
        Ok(self.position_of_highest(Op::Rank, 0)?.unwrap_or(0))
    }

    /// One of these integers, for an error message.
    pub(super) fn integer_at(&self, position: usize) -> Result<i128> {
        let bits = self.part(position, 1, 1).cast(DType::U64).read_one()?.get::<u64>();
        Ok(if self.dtype().class() == Class::Signed { (bits as i64).into() } else { bits.into() })
    }

    /// Checks that these integers, each a `noun` for a vector of `len`, are all in `0..limit`.
    /// Gives the largest.
    pub(super) fn check_range(&self, noun: &str, len: usize, limit: usize) -> Result<u64> {
        let largest = self.largest()?;
        if largest < limit as u64 || self.len() == 0 {
            return Ok(largest);
        }
        let position = self.clone().cast(DType::U64).with(Op::Less, limit).unary(Op::Not).first_true()?;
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

    /// Writes values at `u64` indices, skipping any out of range. This launch is the only change.
    fn write_at(&mut self, mut indices: Self, mut values: Self) -> Result<()> {
        let out =
            self.target_for([&mut indices, &mut values])?.line(self.shape()).expect("a vector is a line");
        Self::feed([indices, values], Targets::Scatter { out: &out }, Pass::First)
    }

    pub fn scatter(&mut self, indices: &Self, values: Self) -> Result<()> {
        let largest = indices.check_indices(self.len())?;
        if indices.len() == 0 {
            return self.ctx().check_not_lost();
        }
        if values.is_scalar() {
            return self.write_at(indices.clone().cast(DType::U64), values);
        }
        // Sorting puts duplicates side by side, and turns scattered writes into a sweep.
        let (indices, values) = Sort::by_indices(indices.clone(), largest).pairs(values)?;
        let is_last = indices.differs_from_neighbour(1);
        self.write_at(
            is_last.select(indices.cast(DType::U64), Self::scalar(self.ctx(), u64::MAX.into())),
            values,
        )
    }

    /// Each element gets the segment sum of its values, in their given order, added to it.
    pub fn scatter_add(&mut self, indices: &Self, values: Self) -> Result<()> {
        let (largest, len) = (indices.check_indices(self.len())?, indices.len());
        if len == 0 {
            return self.ctx().check_not_lost();
        }
        let (indices, values) =
            Sort::by_indices(indices.clone(), largest).pairs(values.repeated(Shape::vector(len)))?;
        let (starts, lens, places) = indices.runs()?;
        let (runs, longest) = (starts.len(), lens.clone().cast(DType::index_for(len as u64)).largest()?);
        if longest <= LONGEST || runs <= len / 16 {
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

    /// The start, the length and the value of each run of equal integers, as `u64`s.
    pub(super) fn runs(&self) -> Result<(Self, Self, Self)> {
        let index = DType::index_for(self.len() as u64);
        let firsts = self.differs_from_neighbour(-1).true_positions(index)?;
        let end = Self::scalar(self.ctx(), Scalar::from_bits(index, self.len() as u64));
        // As generators, these are computed again wherever they are used, and take no memory.
        let ends = firsts.gather_or(Self::sequence(self.ctx(), firsts.len(), 1, 1), end).into_generator();
        let wide = |numbers: Self| numbers.cast(DType::U64).into_generator();
        let (lens, starts) = (wide(ends.binary(Op::Sub, firsts.clone()).into_generator()), wide(firsts));
        Ok((starts.clone(), lens, wide(self.gather_or_zero(starts))))
    }

    /// Adds sums, in the type that the elements are computed in, at `u64` places that all differ.
    pub(super) fn add_at(&mut self, places: Self, sums: Self) -> Result<()> {
        self.eval()?;
        let totals = self.gather_or_zero(places.clone()).widened().binary(Op::Add, sums).cast(self.dtype());
        totals.eval()?;
        self.write_at(places, totals)
    }

    /// How often each of `0..bins` occurs among these `u64`s. Others are ignored.
    pub fn count_bins(self, bins: usize) -> Result<Self> {
        self.check_len()?;
        let counts = Self::full(self.ctx(), bins, 0u64.into());
        if bins > 0 && self.len() > 0 {
            Self::feed([self], Targets::Count { bins: &counts.view()? }, Pass::Later)?;
        }
        counts.ctx().check_not_lost().map(|()| counts)
    }

    pub fn bincount(&self, bins: usize) -> Result<Self> {
        self.check_indices(bins)?;
        self.clone().cast(DType::U64).count_bins(bins)
    }
}
