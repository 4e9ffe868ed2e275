//! A stable radix sort, lowest byte first, and what is built on it.

use crate::backend::View;
use crate::dtype::{DType, Scalar};
use crate::error::{Result, ensure};
use crate::graph::{Array, Task};
use crate::program::order::{BUCKETS, CHUNK};
use crate::program::{Ending, Op};

/// Enough to keep a large GPU busy to the end, and few enough that their counts are small.
const MOST_SPANS: usize = 1 << 14;

#[derive(Clone, Copy)]
pub(crate) enum Order {
    Ascending,
    Descending,
}

impl Array {
    /// Sorts these keys, and moves `payload` with them.
    pub(crate) fn sort(&self, order: Order, payload: Option<Self>) -> Result<(Self, Option<Self>)> {
        let keys = self.clone().widened();
        let bytes = keys.dtype().size();
        let (keys, payload) = keys.sort_low_bytes(bytes, order, payload)?;
        Ok((keys.cast(self.dtype()), payload))
    }

    /// Sorts by that many of the low bytes of each key's rank.
    pub(super) fn sort_low_bytes(
        self,
        bytes: usize,
        order: Order,
        payload: Option<Self>,
    ) -> Result<(Self, Option<Self>)> {
        self.check_len()?;
        self.ctx().check_not_lost()?;
        let mut columns: Vec<_> = [self].into_iter().chain(payload).collect();
        for byte in 0..if columns[0].len() > 1 { bytes } else { 0 } {
            columns = sort_by_byte(columns, byte, order)?;
        }
        let keys = columns.remove(0);
        Ok((keys, columns.pop()))
    }

    /// Checks that `index` can hold every number up to `largest`.
    pub(super) fn check_index_type(index: DType, largest: usize) -> Result<()> {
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

    /// The sorted elements, and the position that each came from.
    pub(crate) fn sort_with_positions(&self, order: Order, index: DType) -> Result<(Self, Self)> {
        self.sort_pairs(order, self.positions_as(index)?)
    }

    pub(crate) fn sort_pairs(&self, order: Order, payload: Self) -> Result<(Self, Self)> {
        let (keys, payload) = self.sort(order, Some(payload))?;
        Ok((keys, payload.expect("a payload comes back")))
    }

    /// For each element, whether its neighbour `offset` away sorts differently or is missing.
    pub(super) fn differs_from_neighbour(&self, offset: i64) -> Self {
        let places = Self::sequence(self.ctx(), self.len(), offset as u64, 1);
        let rank = |elements: Self| elements.widened().unary(Op::Rank);
        let is_same = rank(self.gather_or_zero(places.clone())).binary(Op::Equal, rank(self.clone()));
        is_same.binary(Op::And, places.with(Op::Less, self.len())).unary(Op::Not)
    }

    pub(crate) fn unique(&self) -> Result<Self> {
        let (sorted, _) = self.sort(Order::Ascending, None)?;
        let is_first = sorted.differs_from_neighbour(-1);
        sorted.filter(is_first)
    }

    /// How many of these sorted elements sort before each needle.
    pub(crate) fn search(&self, needles: Self, index: DType) -> Result<Self> {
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

/// One pass: the keys and any payload, in the order of one byte of the keys' ranks.
fn sort_by_byte(columns: Vec<Array>, byte: usize, order: Order) -> Result<Vec<Array>> {
    let (ctx, len) = (columns[0].ctx().clone(), columns[0].len());
    let span = len.div_ceil(crate::opencl::tune("T_SPANS", MOST_SPANS)).next_multiple_of(CHUNK);
    let buckets = || {
        let ranks = columns[0].clone().unary(match order {
            Order::Ascending => Op::Rank,
            Order::Descending => Op::RankDescending,
        });
        let shift = Scalar::from_bits(ranks.dtype(), 8 * byte as u64);
        ranks.with(Op::Shr, shift).cast(DType::U8)
    };

    let tally = [ctx.uninitialised(DType::U32, BUCKETS * len.div_ceil(span))?];
    Task::new(Ending::Tally, len, [buckets()], &tally).setting(span).run()?;
    let [tally] = tally;
    let mut targets = vec![
        Array::from_view(&ctx, DType::U32, tally).cast(DType::U64).into_generator().scan(Op::Add)?.view()?,
    ];

    let dtypes: Vec<_> = columns.iter().map(Array::dtype).collect();
    targets.extend(dtypes.iter().map(|&dtype| ctx.uninitialised(dtype, len)).collect::<Result<Vec<View>>>()?);
    let values = [buckets()].into_iter().chain(columns);
    Task::new(Ending::Distribute, len, values, &targets).setting(span).later_pass(true).run()?;
    Ok(dtypes
        .into_iter()
        .zip(targets.drain(1..))
        .map(|(dtype, view)| Array::from_view(&ctx, dtype, view))
        .collect())
}
