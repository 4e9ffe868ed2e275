//! A stable radix sort, lowest byte first, and what is built on it.
//!
//! A short sort counts the keys that come before each, and one scatter moves them. A long one skips the bytes
//! that all keys share. With wide keys, only as many leading bytes are sorted as leave short runs, and one scatter
//! mends those. If a long run may be out of order, all the passes follow.

use super::digits::Digits;
use crate::backend::device::DeviceKind;
use crate::dtype::{DType, Scalar};
use crate::error::{Result, ensure};
use crate::graph::Recipe;
use crate::ir::order::{BUCKETS, FEW_PARTITIONS, PARTITION, POSTED_PARTITIONS, REACH, UNTALLIED_PARTITIONS};
use crate::ir::{Counts, Op, Sink};
use crate::runtime::{Expr, Pass, eval_together_in};
use crate::shape::Shape;

/// Up to these lengths, comparing every pair beats a radix sort, with its many launches.
const SHORT: usize = 64;
const SHORT_ON_A_GPU: usize = 11_585;

#[derive(Clone, Copy)]
pub(crate) enum Order {
    Ascending,
    Descending,
}

/// One sort: keys, and the vectors to put in their order.
pub(crate) struct Sort {
    /// The keys, and any payload.
    columns: Vec<Expr>,
    order: Order,
    digits: Option<Digits>,
    /// Whether the payload is the keys' positions, and all that is wanted.
    is_for_positions: bool,
    has_passed: bool,
}

impl Sort {
    pub fn by(keys: Expr, order: Order) -> Self {
        Self { columns: vec![keys], order, digits: None, is_for_positions: false, has_passed: false }
    }

    /// By integers that are known to lie in `0..=largest`.
    pub fn by_indices(indices: Expr, largest: u64) -> Self {
        let is_wide = indices.dtype().size() > DType::index_for(largest).size();
        let keys = if is_wide { indices.cast(DType::U32) } else { indices };
        Self { digits: Some(Digits::up_to(largest)), ..Self::by(keys, Order::Ascending) }
    }

    /// The same, but by no more than their highest eight bits.
    pub fn by_top_byte(indices: Expr, largest: u64) -> Self {
        let Digits { lowest, bits } = Digits::up_to(largest);
        let digits = Some(Digits { lowest, bits: bits.end.saturating_sub(8)..bits.end });
        Self { digits, ..Self::by_indices(indices, largest) }
    }

    pub fn keys(self) -> Result<Expr> {
        Ok(self.run()?.remove(0))
    }

    pub fn pairs(mut self, payload: Expr) -> Result<(Expr, Expr)> {
        self.columns.push(payload);
        let mut sorted = self.run()?;
        Ok((sorted.remove(0), sorted.remove(0)))
    }

    /// The position that each sorted key comes from.
    pub fn positions(self, index: DType) -> Result<Expr> {
        let keys = &self.columns[0];
        Expr::check_index_type(index, keys.len().saturating_sub(1))?;
        let positions =
            keys.positions_as(if index.size() == 8 { DType::index_for(keys.len() as u64) } else { index })?;
        Ok(Self { is_for_positions: true, ..self }.pairs(positions)?.1.cast(index))
    }

    /// The columns in order. Unwanted keys may be anything.
    fn run(mut self) -> Result<Vec<Expr>> {
        if self.is_for_positions {
            self.columns[0] = self.columns[0].detached();
        } else if self.columns.iter().any(Expr::is_tracked) {
            let keys = vec![self.columns[0].clone()];
            let columns = std::mem::replace(&mut self.columns, keys);
            let positions = self.positions(DType::U64)?;
            return Ok(columns.iter().map(|column| column.pick_distinct(0, positions.clone())).collect());
        }
        let (keys, order) = (&self.columns[0], self.order);
        keys.check_len()?;
        keys.ctx().check_not_lost()?;
        if keys.len() < 2 {
            return Ok(self.columns);
        }
        if keys.len() <= if keys.ctx().device().kind() == DeviceKind::Gpu { SHORT_ON_A_GPU } else { SHORT } {
            let places = keys.places_by_pairs(order)?;
            return self.moved_to(|| places.clone());
        }
        // Places are counted in one kernel and filled in another, and both must see the same keys.
        keys.eval()?;
        let (digits, leading) =
            self.digits.take().map_or_else(|| Digits::of(&self.columns, order), |known| Ok((known, None)))?;
        if let Some(leading) = leading {
            self.pass_over(&leading, true)?;
            let (keys, mask) = (self.columns[0].clone(), (1u64 << leading.bits.start) - 1);
            // A sample can mislead.
            if !keys.has_disorder_in_long_runs(order, mask)? {
                let mask = if matches!(order, Order::Ascending) { mask } else { !mask };
                let mask = Expr::scalar(keys.ctx(), Scalar::from_bits(DType::I64, mask));
                return self
                    .moved_to(|| Expr::apply(Op::Nudge, [keys.clone(), keys.positions(), mask.clone()]));
            }
        }
        self.pass_over(&digits, !self.is_for_positions)?;
        Ok(self.columns)
    }

    fn moved_to(mut self, places: impl Fn() -> Expr) -> Result<Vec<Expr>> {
        for column in &mut self.columns[usize::from(self.is_for_positions)..] {
            *column = column.clone().moved_to(places())?;
        }
        Ok(self.columns)
    }

    fn pass_over(&mut self, Digits { lowest, bits }: &Digits, keeps_keys: bool) -> Result<()> {
        bits.clone()
            .step_by(8)
            .try_for_each(|shift| self.pass(*lowest, shift, keeps_keys || shift + 8 < bits.end))
    }

    /// Puts the columns in the order of one byte of the keys' ranks. All passes share their kernels.
    fn pass(&mut self, lowest: u64, shift: u32, keeps_keys: bool) -> Result<()> {
        let mut columns = std::mem::take(&mut self.columns);
        let (ctx, len) = (columns[0].ctx().clone(), columns[0].len());
        // As a generator, it is not stored to free the keys.
        let buckets =
            columns[0].ranks(self.order).digits_above(lowest, shift).cast(DType::U8).into_generator();
        let (counts, tally) = if ctx.limits().can_wait && len <= POSTED_PARTITIONS * PARTITION {
            (Counts::Posted, Expr::empty(&ctx, DType::U32))
        } else {
            buckets.tally()?
        };

        let dtypes: Vec<_> = columns.iter().map(Expr::dtype).collect();
        if self.is_for_positions {
            // The first pass finds none of them stored, and still runs the same kernel.
            let (places, known) = (columns[0].positions(), columns.remove(1));
            let known = if self.has_passed { known } else { Expr::empty(&ctx, dtypes[1]) };
            columns.push(
                Expr::apply(Op::Gather, [known, places.clone(), places.cast(dtypes[1])]).into_generator(),
            );
        }
        let (values, shape) = ([buckets].into_iter().chain(columns), Shape::vector(len));
        let moved = tally.sink(Sink::Distribute(counts), values, DType::U8, shape);
        let column = |(n, dtype)| match n {
            0 if !keeps_keys => Expr::empty(&ctx, dtype),
            _ => Expr::derive(Recipe::Outcome(n), dtype, shape, [moved.clone()]),
        };
        self.columns = dtypes.into_iter().enumerate().map(column).collect();
        drop(moved);
        self.has_passed = true;
        eval_together_in(&self.columns, Pass::Later)
    }
}

impl Expr {
    pub(super) fn ranks(&self, order: Order) -> Self {
        self.clone().widened().unary(match order {
            Order::Ascending => Op::Rank,
            Order::Descending => Op::RankDescending,
        })
    }

    /// Where each element of a vector goes in a stable sort. It is a reduction, whose reducers fill the device.
    fn places_by_pairs(&self, order: Order) -> Result<Self> {
        let (ranks, positions) = (self.ranks(order), self.positions().cast(DType::U32));
        let both = |values: &Self| [values.along(0, 2), values.clone()];
        let is_before = if ranks.dtype().size() <= 4 {
            let [own, other] = both(&ranks.cast(DType::U32).binary(Op::Join, positions));
            other.binary(Op::Less, own)
        } else {
            let ([own, other], [here, there]) = (both(&ranks), both(&positions));
            let is_earlier = there.binary(Op::Less, here);
            is_earlier.select(other.clone().binary(Op::LessEqual, own.clone()), other.binary(Op::Less, own))
        };
        Ok(is_before.cast(DType::U32).reduce_axis(Op::Add, 1).evaluated(Pass::First)?.cast(DType::U64))
    }

    /// A new vector with each element at its place. The places are a permutation, and are computed
    /// from what is stored by integers alone.
    pub(super) fn moved_to(self, places: Self) -> Result<Self> {
        Self::blank(self.ctx(), self.dtype(), *self.shape())
            .written(Sink::Scatter, [places, self])
            .evaluated(Pass::Later)
    }

    /// How far these unsigned integers are above `lowest`, without the last `shift` bits.
    pub(super) fn digits_above(self, lowest: u64, shift: u32) -> Self {
        let [lowest, shift] = [lowest, shift.into()].map(|number| Scalar::from_bits(self.dtype(), number));
        self.with(Op::Sub, lowest).with(Op::Shr, shift)
    }

    /// How many of these buckets each partition has, in the form that a pass wants.
    fn tally(&self) -> Result<(Counts, Self)> {
        let (ctx, partitions) = (self.ctx(), self.len().div_ceil(PARTITION));
        // A device's groups count so few partitions themselves, and read nothing. The host counts each
        // partition once.
        if partitions <= UNTALLIED_PARTITIONS && ctx.device().kind() != DeviceKind::Host {
            return Ok((Counts::Tallied, Self::empty(ctx, DType::U32)));
        }
        let counts = Self::blank(ctx, DType::U32, Shape::vector(BUCKETS * partitions))
            .written(Sink::Tally, [self.clone()]);
        Ok(match partitions {
            ..=FEW_PARTITIONS => (Counts::Tallied, counts),
            _ => (Counts::Scanned, counts.cast(DType::U64).into_generator().scan_after(Op::Add, None, 0, 0)),
        })
    }

    /// Of keys that are in order, but for the bits of their ranks in `mask`. The host waits.
    fn has_disorder_in_long_runs(&self, order: Order, mask: u64) -> Result<bool> {
        const HALF: usize = REACH / 2;
        let in_run = |keys: &Self, offset: i64| {
            let ranks = keys.ranks(order);
            let mask = Scalar::from_bits(ranks.dtype(), mask);
            keys.with_neighbour(offset, order, |other| other.binary(Op::Xor, ranks).with(Op::LessEqual, mask))
        };
        let any = |flags: Self| Ok(flags.cast(DType::U32).total(Op::Maximum)?.get::<u32>() != 0);
        // A long run holds two of these keys, and mostly there is none.
        if !any(in_run(&self.part(0, HALF as isize, self.len().div_ceil(HALF)), 1))? {
            return Ok(false);
        }
        let descends = self.with_neighbour(1, order, |next| next.binary(Op::Less, self.ranks(order)));
        any(in_run(self, HALF as i64).binary(Op::Or, in_run(self, -(HALF as i64))).binary(Op::And, descends))
    }

    /// For each element, whether it has a neighbour `offset` away whose rank passes a test.
    fn with_neighbour(&self, offset: i64, order: Order, test: impl FnOnce(Self) -> Self) -> Self {
        let places = Self::sequence(self.ctx(), self.len(), offset as u64, 1);
        test(self.gather_or_zero(places.clone()).ranks(order))
            .binary(Op::And, places.with(Op::Less, self.len()))
    }

    /// Checks that `index` can hold every number up to `largest`.
    pub fn check_index_type(index: DType, largest: usize) -> Result<()> {
        ensure!(
            largest as u64 <= Op::Minimum.identity(index).to_bits(),
            IndexOutOfRange,
            "the index {largest} is too large for {}; use a wider type",
            index.name()
        );
        Ok(())
    }

    /// The position of each element, as an `index`.
    pub(super) fn positions_as(&self, index: DType) -> Result<Self> {
        Self::check_index_type(index, self.len().saturating_sub(1))?;
        Ok(self.positions().cast(index).into_generator())
    }

    /// For each element, whether its neighbour `offset` away sorts differently or is missing.
    pub(super) fn differs_from_neighbour(&self, offset: i64) -> Self {
        let is_same = |other: Self| other.binary(Op::Equal, self.ranks(Order::Ascending));
        self.with_neighbour(offset, Order::Ascending, is_same).unary(Op::Not)
    }

    /// How many of these sorted elements sort before each needle.
    pub fn search(&self, needles: Self, index: DType) -> Result<Self> {
        self.eval()?;
        if self.len() == 0 {
            return Ok(Self::filled(self.ctx(), *needles.shape(), Scalar::zero(index)));
        }
        let counts = self.clone().widened().binary(Op::Search, needles.widened());
        let is_too_large = || {
            Self::scalar(self.ctx(), Op::Minimum.identity(index).to_bits().into())
                .binary(Op::Less, counts.clone())
        };
        if Self::check_index_type(index, self.len()).is_err()
            && !(counts.is_traced() && is_too_large().passes())
        {
            Self::check_index_type(index, counts.largest()? as usize)?;
        }
        Ok(counts.cast(index))
    }
}
