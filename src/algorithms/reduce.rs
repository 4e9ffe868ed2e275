//! Reductions. Each gives a scalar that stays on the device.

use crate::backend::View;
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::graph::{Array, Task};
use crate::program::order::TILE;
use crate::program::{Ending, Op};

impl Array {
    /// The fold of each tile of a vector that is not empty.
    pub(super) fn fold_tiles(self, op: Op, is_later_pass: bool) -> Result<View> {
        self.check_len()?;
        let (dtype, len) = (self.dtype(), self.len());
        let totals = [self.ctx().uninitialised(dtype, len.div_ceil(TILE))?];
        Task::new(Ending::Reduce(op), len, [self], &totals)
            .setting(op.identity(dtype))
            .later_pass(is_later_pass)
            .run()?;
        let [totals] = totals;
        Ok(totals)
    }

    /// The fold of all elements, in the type that they are computed in.
    fn fold(self, op: Op, is_later_pass: bool) -> Result<Self> {
        let (ctx, dtype) = (self.ctx().clone(), self.dtype().computed_as());
        if self.len() == 0 {
            ctx.check_not_lost()?;
            return Ok(Self::scalar(
                &ctx,
                if op == Op::Add { Scalar::zero(dtype) } else { op.identity(dtype) },
            ));
        }
        let mut totals = self.widened().fold_tiles(op, is_later_pass)?;
        while totals.len > 1 {
            totals = Self::from_view(&ctx, dtype, totals).fold_tiles(op, false)?;
        }
        Ok(Self::scalar_from_view(&ctx, dtype, totals))
    }

    pub(crate) fn reduce(self, op: Op) -> Result<Self> {
        let dtype = self.dtype();
        Ok(self.fold(op, false)?.cast(dtype))
    }

    pub(crate) fn dot(self, other: Self) -> Result<Self> {
        let dtype = self.dtype();
        Ok(self.widened().binary(Op::Mul, other.widened()).fold(Op::Add, false)?.cast(dtype))
    }

    /// The largest of these integers, as `u64`s. It waits, once for each value of the vector.
    pub(super) fn largest(&self) -> Result<u64> {
        if let Some(&known) = self.facts().largest.get() {
            return Ok(known);
        }
        let found = self.clone().cast(DType::U64).fold(Op::Maximum, false)?.read_one()?.get();
        Ok(*self.facts().largest.get_or_init(|| found))
    }

    /// The first position of the element with the highest `rank`, which is `Rank` or `RankDescending`.
    pub(crate) fn position_of_highest(self, rank: Op) -> Result<Option<usize>> {
        if self.len() == 0 {
            return self.ctx().check_not_lost().map(|()| None);
        }
        let (len, dtype) = (self.len() as u64, self.dtype());
        // Counting down, so that the first position is the largest.
        let countdown = Self::sequence(self.ctx(), self.len(), len - 1, -1);
        let ranks = self.widened().unary(rank);
        let highest = |join, half| {
            ranks.cast(half).binary(join, countdown.cast(half)).fold(Op::Maximum, false)?.read_one()
        };
        let from_end = if dtype.size() <= 4 && len <= 1 << 32 {
            highest(Op::Join, DType::U32)?.get::<u64>() & u64::from(u32::MAX)
        } else {
            highest(Op::Pair, DType::U64)?.get::<[u64; 2]>()[1]
        };
        Ok(Some((len - 1 - from_end) as usize))
    }

    fn wide_mean(self) -> Result<Self> {
        let len = self.len();
        Ok(self.fold(Op::Add, false)?.with_float(Op::Div, len as f64))
    }

    pub(crate) fn mean(self) -> Result<Self> {
        let dtype = self.dtype();
        Ok(self.wide_mean()?.cast(dtype))
    }

    /// In the type that the elements are computed in.
    pub(crate) fn wide_variance(&self, ddof: usize) -> Result<Self> {
        let deviations = self.clone().widened().binary(Op::Sub, self.clone().wide_mean()?);
        let divisor =
            self.len().checked_sub(ddof).filter(|&count| count > 0).map_or(f64::NAN, |count| count as f64);
        Ok(deviations.squared().fold(Op::Add, true)?.with_float(Op::Div, divisor))
    }

    fn squared(self) -> Self {
        self.clone().binary(Op::Mul, self)
    }

    /// The Euclidean norm. If the plain sum of squares is out of its safe range, a second pass
    /// scales the elements by a power of two. Without `may_wait`, that pass always runs.
    pub(crate) fn norm(&self, may_wait: bool) -> Result<Self> {
        let (ctx, wide) = (self.ctx(), self.dtype().computed_as());
        // Below `smallest`, squares that underflowed could matter. `scale` lifts the smallest
        // subnormal's square to a normal number, and its inverse keeps the largest sum finite.
        let (smallest, scale) = if wide == DType::F32 {
            (2f64.powi(-60), 2f64.powi(90))
        } else {
            (2f64.powi(-900), 2f64.powi(600))
        };
        let squares = self.clone().widened().squared().fold(Op::Add, false)?;
        if may_wait {
            let sum = squares.read_one()?.to_f64();
            if (smallest..f64::INFINITY).contains(&sum) {
                // Rounding this root to `f32` gives the correctly rounded root.
                return Ok(Self::scalar(ctx, Scalar::float(wide, sum.sqrt())).cast(self.dtype()));
            }
        }
        let constant = |value| Self::scalar(ctx, Scalar::float(wide, value));
        let unless_small = squares.clone().unary(Op::IsInfinite).select(constant(1.0 / scale), constant(1.0));
        let factor = squares.with_float(Op::Less, smallest).select(constant(scale), unless_small);
        let scaled = self.clone().widened().binary(Op::Mul, factor.clone()).squared().fold(Op::Add, true)?;
        Ok(scaled.unary(Op::Sqrt).binary(Op::Div, factor).cast(self.dtype()))
    }
}
