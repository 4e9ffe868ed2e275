//! Which bits of its keys' ranks a radix sort has to pass over.
//!
//! A small sample shows whether all keys may share some bytes. The host waits for that, and for the pass that
//! makes sure.

use std::ops::Range;

use super::{Along, Order};
use crate::backend::device::DeviceKind;
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::ir::Op;
use crate::runtime::Context;
use crate::runtime::{Expr, Pass};
use crate::shape::Shape;
use crate::sorting::sort_by_number;

/// The `bits` in which ranks can differ, once the `lowest` is taken off them.
#[derive(Clone)]
pub(super) struct Digits {
    pub lowest: u64,
    pub bits: Range<u32>,
}

impl Digits {
    pub fn up_to(largest: u64) -> Self {
        Self::between(0, largest, 0)
    }

    fn between(lowest: u64, highest: u64, shared_low_bits: u32) -> Self {
        Self { lowest, bits: shared_low_bits..u64::BITS - (highest - lowest).leading_zeros() }
    }

    /// Those of the keys in the first of some columns. And if fewer would leave only short runs to put in order, those too.
    ///
    /// A long sort looks for passes to save, where a sample promises some.
    pub fn of(columns: &[Expr], order: Order) -> Result<(Self, Option<Self>)> {
        let keys = &columns[0];
        let size = keys.dtype().computed_as().size();
        let (mut highest, width) = (u64::MAX >> (64 - 8 * size), 8 * size as u32);
        let mut all = Self::up_to(highest);
        if size == 1
            || keys.len() * size * size < sampled_bytes(keys.ctx())
            || columns.iter().any(Expr::is_traced)
        {
            return Ok((all, None));
        }
        let drawn = keys.len().isqrt() / 2;
        let sample = distinct_ranks(keys, order, drawn)?;
        let steps = sample.iter().fold(0, |steps, rank| steps | (rank - sample[0]));
        if Self::between(sample[0], sample[sample.len() - 1], steps.trailing_zeros()).passes() < all.passes()
        {
            let [lowest, found, shared_low_bits] = extent(keys, order)?;
            (all, highest) = (Self::between(lowest, found, shared_low_bits.count_ones()), found);
        }

        // The smallest gap among √n random keys is about the usual gap among all n.
        let closest = sample.windows(2).map(|pair| (pair[0] ^ pair[1]).ilog2()).min().unwrap_or(0);
        let crowding = (keys.len() / (drawn * sample.len())).ilog2();
        // Two bytes keep NaNs out of other keys' runs.
        let start = closest.saturating_sub(crowding).min(width - 16);
        let passes = all.bits.end.saturating_sub(start).div_ceil(8);
        let start = all.bits.end.saturating_sub(8 * passes);
        let leading = Self::between(all.lowest >> start << start, highest, start);
        // Checking and mending the runs costs about a pass.
        let pays = passes > 0 && leading.passes() + 2 <= all.passes();
        Ok((all, pays.then_some(leading)))
    }

    fn passes(&self) -> usize {
        self.bits.len().div_ceil(8)
    }
}

/// Below this many bytes in all passes, a wait for the device would cost too much of their time.
pub fn sampled_bytes(ctx: &Context) -> usize {
    if ctx.device().kind() == DeviceKind::Host {
        1 << 16
    } else {
        (ctx.limits().busy_items << 12).max(1 << 22)
    }
}

/// Those of so many keys from scattered places, ascending. Even spacing would miss sorted keys' small gaps.
fn distinct_ranks(keys: &Expr, order: Order, count: usize) -> Result<Vec<u64>> {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let numbers = Expr::sequence(keys.ctx(), count, 0, 1);
    let places =
        numbers.clone().binary(Op::Mul, numbers).with(Op::Mul, GOLDEN_RATIO).with(Op::MulHigh, keys.len());
    let bytes = keys.gather_or_zero(places).ranks(order).cast(DType::U64).to_bytes()?;
    let mut ranks: Vec<u64> = bytes.chunks_exact(8).map(bytemuck::pod_read_unaligned).collect();
    sort_by_number(&mut ranks, |&rank| rank.into());
    ranks.dedup();
    Ok(ranks)
}

/// The lowest rank, the highest, and a mask of the low bits that all share. The host waits for the pass.
fn extent(keys: &Expr, order: Order) -> Result<[u64; 3]> {
    // A part of the ranks themselves would have them stored.
    let (ranks, first) = (keys.ranks(order), keys.part(0, 1, 1).reshape(&Shape::SCALAR).ranks(order));
    let steps = ranks.clone().binary(Op::Sub, first);
    let one = Scalar::from_bits(ranks.dtype(), 1);
    let trailing = steps.clone().with(Op::Sub, one).binary(Op::And, steps.unary(Op::Not));
    let reductions =
        0.reductions([(Op::Minimum, ranks.clone()), (Op::Maximum, ranks), (Op::Minimum, trailing)]);
    Ok(Expr::read_together(reductions.each_ref(), Pass::First)?.map(Scalar::to_bits))
}
