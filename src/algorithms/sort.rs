//! A stable radix sort, lowest byte first, and what is built on it.

use std::ops::Range;

use super::Along;
use crate::backend::Targets;
use crate::device::DeviceKind;
use crate::dtype::{DType, Scalar};
use crate::error::{Result, ensure};
use crate::graph::{Expr, Pass};
use crate::program::Op;
use crate::program::order::{BUCKETS, FEW_SPANS, SPAN};
use crate::shape::Shape;

#[derive(Clone, Copy)]
pub(crate) enum Order {
    Ascending,
    Descending,
}

/// The `bits` in which ranks can differ, once the `lowest` is taken off them.
struct Digits {
    lowest: u64,
    bits: Range<u32>,
}

impl Digits {
    fn up_to(largest: u64) -> Self {
        Self { lowest: 0, bits: 0..u64::BITS - largest.leading_zeros() }
    }

    /// Those of some keys, from one pass that the host waits for.
    fn of(keys: &Expr, order: Order) -> Result<Self> {
        // A part of the ranks themselves would have them stored.
        let (ranks, first) = (keys.ranks(order), keys.part(0, 1, 1).reshape(&Shape::SCALAR).ranks(order));
        let steps = ranks.clone().binary(Op::Sub, first);
        let one = Scalar::from_bits(ranks.dtype(), 1);
        let trailing = steps.clone().with(Op::Sub, one).binary(Op::And, steps.unary(Op::Not));
        let folds = 0.folds([(Op::Minimum, ranks.clone()), (Op::Maximum, ranks), (Op::Minimum, trailing)]);
        let [lowest, highest, trailing] = Expr::read_together(folds)?.map(Scalar::to_bits);
        Ok(Self { lowest, bits: trailing.count_ones()..Self::up_to(highest - lowest).bits.end })
    }

    fn passes(&self) -> usize {
        self.bits.len().div_ceil(8)
    }
}

/// One sort: keys, and the vectors to put in their order.
pub(crate) struct Sort {
    keys: Expr,
    order: Order,
    digits: Option<Digits>,
}

impl Sort {
    pub fn by(keys: Expr, order: Order) -> Self {
        Self { keys, order, digits: None }
    }

    /// By integers that are known to lie in `0..=largest`.
    pub fn by_indices(indices: Expr, largest: u64) -> Self {
        let is_wide = indices.dtype().size() > DType::index_for(largest).size();
        let keys = if is_wide { indices.cast(DType::U32) } else { indices };
        Self { keys, order: Order::Ascending, digits: Some(Digits::up_to(largest)) }
    }

    pub fn keys(self) -> Result<Expr> {
        Ok(self.run(true, None, |payload| payload)?.remove(0))
    }

    pub fn pairs(self, payload: Expr) -> Result<(Expr, Expr)> {
        let mut sorted = self.run(true, Some(payload), |payload| payload)?;
        Ok((sorted.remove(0), sorted.remove(0)))
    }

    /// The position that each sorted key comes from.
    pub fn positions(self, index: DType) -> Result<Expr> {
        Expr::check_index_type(index, self.keys.len().saturating_sub(1))?;
        let carried = if index.size() == 8 { DType::index_for(self.keys.len() as u64) } else { index };
        let positions = self.keys.positions_as(carried)?;
        Ok(self.run(false, Some(positions), |positions| positions.cast(index))?.remove(0))
    }

    /// The sorted keys if they are wanted, then any payload. The last pass makes its `outcome` of that.
    fn run(
        self,
        wants_keys: bool,
        payload: Option<Expr>,
        outcome: impl Fn(Expr) -> Expr,
    ) -> Result<Vec<Expr>> {
        let Self { keys, order, digits } = self;
        let (len, skipped) = (keys.len(), usize::from(!wants_keys));
        keys.check_len()?;
        keys.ctx().check_not_lost()?;
        let finished = |mut columns: Vec<Expr>| {
            let payload = columns.split_off(1);
            columns.into_iter().chain(payload.into_iter().map(&outcome)).collect::<Vec<_>>()
        };
        let mut columns: Vec<_> = [keys].into_iter().chain(payload).collect();
        if len < 2 {
            return Ok(finished(columns).split_off(skipped));
        }
        if columns[0].sorts_by_pairs(len) {
            let places = columns[0].places_by_pairs(len, order)?;
            return finished(columns)
                .drain(skipped..)
                .map(|column| column.moved_to(places.clone()))
                .collect();
        }
        // Places are counted in one kernel and filled in another, and both must see the same keys.
        columns[0].eval()?;
        let digits = digits.map_or_else(|| columns[0].digits(order), Ok)?;
        let mut shifts = digits.bits.step_by(8);
        let Some(last) = shifts.next_back() else { return Ok(finished(columns).split_off(skipped)) };
        for shift in shifts {
            columns = sort_by_byte(columns, order, digits.lowest, shift, 0)?;
        }
        sort_by_byte(finished(columns), order, digits.lowest, last, skipped)
    }
}

/// One pass: all but the first `skipped` columns, in the order of one byte of the first one's ranks.
fn sort_by_byte(
    mut columns: Vec<Expr>,
    order: Order,
    lowest: u64,
    shift: u32,
    skipped: usize,
) -> Result<Vec<Expr>> {
    let (ctx, len) = (columns[0].ctx().clone(), columns[0].len());
    let spans = len.div_ceil(SPAN);
    // As a generator, it is not stored to free the keys that the last pass drops.
    let buckets =
        |keys: &Expr| keys.ranks(order).digits_above(lowest, shift).cast(DType::U8).into_generator();

    let tally = ctx.uninitialised(DType::U32, BUCKETS * spans)?;
    Expr::feed([buckets(&columns[0])], Targets::Tally { counts: &tally }, Pass::First)?;
    let mut counts = Expr::from_view(&ctx, DType::U32, tally);
    if spans > FEW_SPANS {
        counts = counts.cast(DType::U64).into_generator().scan(Op::Add, 0)?;
    }

    let buckets = buckets(&columns[0]);
    columns.drain(..skipped);
    let dtypes: Vec<_> = columns.iter().map(Expr::dtype).collect();
    let outputs = dtypes.iter().map(|&dtype| ctx.uninitialised(dtype, len)).collect::<Result<Vec<_>>>()?;
    let targets = Targets::Distribute { tally: &counts.view()?, outputs: &outputs };
    Expr::feed([buckets].into_iter().chain(columns), targets, Pass::Later)?;
    Ok(dtypes.into_iter().zip(outputs).map(|(dtype, view)| Expr::from_view(&ctx, dtype, view)).collect())
}

impl Expr {
    pub(super) fn ranks(&self, order: Order) -> Self {
        self.clone().widened().unary(match order {
            Order::Ascending => Op::Rank,
            Order::Descending => Op::RankDescending,
        })
    }

    /// How far these unsigned integers are above `lowest`, without the last `shift` bits.
    pub(super) fn digits_above(self, lowest: u64, shift: u32) -> Self {
        let [lowest, shift] = [lowest, shift.into()].map(|number| Scalar::from_bits(self.dtype(), number));
        self.with(Op::Sub, lowest).with(Op::Shr, shift)
    }

    /// Those of these keys' ranks. A long sort looks for passes to save, if a sample promises some.
    fn digits(&self, order: Order) -> Result<Digits> {
        let size = self.dtype().computed_as().size();
        let all = Digits { lowest: 0, bits: 0..8 * size as u32 };
        // Below this many bytes in all passes, a wait for the device would cost too much of their time.
        let least = if self.ctx().device().kind() == DeviceKind::Host { 1 << 16 } else { 1 << 29 };
        if size == 1
            || self.len() * size * size < least
            || Digits::of(&self.sample(), order)?.passes() == all.passes()
        {
            return Ok(all);
        }
        Digits::of(self, order)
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
        let places = Self::sequence(self.ctx(), self.len(), offset as u64, 1);
        let neighbours = self.gather_or_zero(places.clone());
        let is_same = neighbours.ranks(Order::Ascending).binary(Op::Equal, self.ranks(Order::Ascending));
        is_same.binary(Op::And, places.with(Op::Less, self.len())).unary(Op::Not)
    }

    pub fn unique(self) -> Result<Self> {
        let sorted = Sort::by(self, Order::Ascending).keys()?;
        let is_first = sorted.differs_from_neighbour(-1);
        sorted.filter(is_first)
    }

    /// How many of these sorted elements sort before each needle.
    pub fn search(&self, needles: Self, index: DType) -> Result<Self> {
        self.eval()?;
        if self.len() == 0 {
            return Ok(Self::full(self.ctx(), needles.len(), Scalar::zero(index)));
        }
        let counts = self.clone().widened().binary(Op::Search, needles.widened());
        if Self::check_index_type(index, self.len()).is_err() {
            Self::check_index_type(index, counts.largest()? as usize)?;
        }
        Ok(counts.cast(index))
    }
}
