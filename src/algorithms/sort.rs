//! A stable radix sort, lowest byte first, and what is built on it.

use crate::backend::Targets;
use crate::dtype::{DType, Scalar};
use crate::error::{Result, ensure};
use crate::graph::{Expr, Pass};
use crate::program::Op;
use crate::program::order::{BUCKETS, FEW_SPANS, SPAN};

/// The top bits of a rank by which `top_k` rules out elements before it sorts.
const SIEVE_BITS: usize = 12;

#[derive(Clone, Copy)]
pub(crate) enum Order {
    Ascending,
    Descending,
}

/// One sort: keys, and the vectors to put in their order.
pub(crate) struct Sort {
    keys: Expr,
    order: Order,
    /// How many of the low bytes of the keys' ranks can differ.
    bytes: usize,
}

impl Sort {
    pub fn by(keys: Expr, order: Order) -> Self {
        Self { bytes: keys.dtype().computed_as().size(), keys, order }
    }

    /// By integers that are known to lie in `0..=largest`.
    pub fn by_indices(indices: Expr, largest: u64) -> Self {
        let bytes = (u64::BITS - largest.leading_zeros()).div_ceil(8) as usize;
        let keys = if bytes <= 4 && indices.dtype().size() > 4 { indices.cast(DType::U32) } else { indices };
        Self { keys, order: Order::Ascending, bytes }
    }

    pub fn keys(self) -> Result<Expr> {
        Ok(self.run(true, None)?.remove(0))
    }

    pub fn pairs(self, payload: Expr) -> Result<(Expr, Expr)> {
        let mut sorted = self.run(true, Some(payload))?;
        Ok((sorted.remove(0), sorted.remove(0)))
    }

    /// The position that each sorted key comes from.
    pub fn positions(self, index: DType) -> Result<Expr> {
        let positions = self.keys.positions_as(index)?;
        Ok(self.run(false, Some(positions))?.remove(0))
    }

    /// The sorted keys if they are wanted, then any payload.
    fn run(self, wants_keys: bool, payload: Option<Expr>) -> Result<Vec<Expr>> {
        let Self { keys, order, bytes } = self;
        let (ctx, len, skipped) = (keys.ctx().clone(), keys.len(), usize::from(!wants_keys));
        keys.check_len()?;
        ctx.check_not_lost()?;
        let mut columns: Vec<_> = [keys].into_iter().chain(payload).collect();
        if len < 2 || bytes == 0 {
            return Ok(columns.split_off(skipped));
        }
        if columns[0].sorts_by_pairs(len) {
            let places = columns[0].places_by_pairs(len, order)?;
            return columns.drain(skipped..).map(|column| column.moved_to(places.clone())).collect();
        }
        // Places are counted in one kernel and filled in another, and both must see the same keys.
        columns[0].eval()?;
        for byte in 0..bytes {
            columns = sort_by_byte(columns, byte, order, if byte + 1 == bytes { skipped } else { 0 })?;
        }
        Ok(columns)
    }
}

/// One pass: all but the first `skipped` columns, in the order of one byte of the first one's ranks.
fn sort_by_byte(mut columns: Vec<Expr>, byte: usize, order: Order, skipped: usize) -> Result<Vec<Expr>> {
    let (ctx, len) = (columns[0].ctx().clone(), columns[0].len());
    let spans = len.div_ceil(SPAN);
    let buckets = |keys: &Expr| keys.bits_of_rank(order, 8 * byte).cast(DType::U8);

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

    /// The ranks without their lowest `skipped` bits.
    fn bits_of_rank(&self, order: Order, skipped: usize) -> Self {
        let ranks = self.ranks(order);
        let shift = Scalar::from_bits(ranks.dtype(), skipped as u64);
        ranks.with(Op::Shr, shift)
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

    /// At least the `k` largest elements, largest first, and their positions.
    pub fn at_least_top(&self, k: usize, index: DType) -> Result<(Self, Self)> {
        let (positions, width) = (self.positions_as(index)?, 8 * self.dtype().computed_as().size());
        self.eval()?;
        let bins = || self.bits_of_rank(Order::Descending, width.saturating_sub(SIEVE_BITS)).cast(DType::U64);
        let reached = bins().count_bins(1 << SIEVE_BITS)?.scan(Op::Add, 0)?;
        let last_bin = reached.binary(Op::Search, Self::scalar(self.ctx(), k.into()));
        last_bin.eval()?;
        let candidates = positions.filter(bins().binary(Op::LessEqual, last_bin).into_generator())?;
        Sort::by(self.gather_or_zero(candidates.clone().cast(DType::U64)), Order::Descending)
            .pairs(candidates)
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
