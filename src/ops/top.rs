//! The largest few elements of each lane.
//!
//! A lane is cut into blocks. The `k` largest elements lie in the `k` blocks with the largest maxima, so one pass
//! over memory leaves two much shorter searches. Nothing depends on the data, and the host does not wait.

use super::Order;
use crate::dtype::DType;
use crate::error::Result;
use crate::ir::Op;
use crate::runtime::{Expr, Pass, eval_together_in};
use crate::shape::{Shape, Span};

/// Up to this length a lane is sorted whole, and so are lanes with up to so many elements in all.
const SORTED_LANE: usize = 512;
const SORTED_ELEMENTS: usize = 4096;

/// Shorter blocks would leave half the lane or more.
const SHORTEST_BLOCK: usize = 4;

impl Expr {
    /// The `count` largest elements along an axis, or all that there are, largest first, and their positions.
    pub fn top(&self, axis: usize, count: usize, index: DType) -> Result<[Self; 2]> {
        let len = self.shape()[axis];
        Self::check_index_type(index, len.saturating_sub(1))?;
        self.check_len()?;
        let shape = self.shape().with(axis, count.min(len));
        if shape.count() == 0 {
            return Ok([self.zeros_like(shape), self.zeros_like(shape).cast(index)]);
        }
        let rows = self.as_rows(axis);
        let positions = rows.detached().top_positions(Order::Descending, shape[axis])?;
        let results = [rows.pick_distinct(1, positions.clone()), positions.cast(index)];
        eval_together_in(&results, Pass::Later)?;
        Ok(results.map(|rows| self.with_rows(axis, &rows)))
    }

    /// Where the first `count` of each sorted row come from, as `u64`s.
    fn top_positions(&self, order: Order, count: usize) -> Result<Self> {
        let (ctx, [rows, len]) = (self.ctx(), [self.shape()[0], self.shape()[1]]);
        let block = 1 << ((len / count).ilog2() / 2);
        if len <= SORTED_LANE || self.len() <= SORTED_ELEMENTS || block < SHORTEST_BLOCK {
            return self.sorted_start(1, order, Some(DType::U64), count)?.evaluated(Pass::Later);
        }
        let (blocks, rest) = (len / block, len % block);
        let whole = self.part_along(1, Span::of(0..len - rest)).reshape(&Shape::of([rows, blocks, block]));
        let best = whole.ranks(order).reduce_axis(Op::Minimum, 2).evaluated(Pass::Later)?;
        // In ascending order, so that ties among their elements still go to the first.
        let chosen = best.top_positions(Order::Ascending, count)?.cast(DType::index_for(blocks as u64));
        let chosen = chosen.sorted_start(1, Order::Ascending, None, count)?.evaluated(Pass::Later)?;

        // An incomplete last block is always a candidate.
        let origins = |places: Self| {
            let numbers = places.clone().with(Op::Shr, u64::from(block.ilog2()));
            let is_chosen = numbers.clone().with(Op::Less, count);
            let numbers = chosen.pick_each(1, numbers).cast(DType::U64);
            let starts = is_chosen.select(numbers, Self::scalar(ctx, blocks.into())).with(Op::Mul, block);
            starts.binary(Op::Add, places.with(Op::And, block - 1))
        };
        let places = Self::sequence(ctx, count * block + rest, 0, 1);
        let places = places.broadcast_to(&Shape::of([rows, places.len()]));
        let candidates = self.pick_each(1, origins(places)).ranks(order).evaluated(Pass::Later)?;
        Ok(origins(candidates.top_positions(Order::Ascending, count)?))
    }
}
