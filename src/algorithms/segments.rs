//! Sums over segments, in an order that depends only on each segment's length.

use crate::dtype::{DType, Scalar};
use crate::error::{Result, ensure, error};
use crate::graph::{Expr, eval_together};
use crate::program::Op;

/// Elements that one work-item adds from left to right. A longer segment is cut into such pieces,
/// and their sums are a segment in turn.
const PIECE: u64 = 32;

impl Expr {
    /// The sum of `self[offsets[k]..offsets[k + 1]]` for each `k`.
    pub fn segment_sums(&self, offsets: &Self) -> Result<Self> {
        ensure!(offsets.len() > 0, InvalidInput, "segments need at least one offset, and got none");
        let largest = offsets.check_range("offset", self.len(), self.len().saturating_add(1))?;
        let part = |start| offsets.part(start, 1, offsets.len() - 1).cast(DType::U64);
        let lens = || part(1).binary(Op::Sub, part(0));
        let longest = offsets.facts().largest_step.get().copied().map_or_else(|| lens().largest(), Ok)?;
        if longest > largest {
            let position = part(1).binary(Op::Less, part(0)).first_true()?;
            let [first, next] = [offsets.integer_at(position)?, offsets.integer_at(position + 1)?];
            return Err(error!(
                InvalidInput,
                "offsets must not decrease, but {next} follows {first} at position {position}"
            ));
        }
        offsets.facts().largest_step.get_or_init(|| longest);
        Ok(self.clone().sum_ranges(part(0), lens(), longest)?.cast(self.dtype()))
    }

    /// The sums of ranges that are in order and do not overlap, in the type that the elements are
    /// computed in. None is longer than `longest`.
    pub(super) fn sum_ranges(self, mut starts: Self, mut lens: Self, mut longest: u64) -> Result<Self> {
        let mut values = self.widened();
        if longest == 0 {
            return Ok(Self::full(values.ctx(), starts.len(), Scalar::zero(values.dtype())));
        }
        let divided = |numbers: Self| numbers.with(Op::Shr, u64::from(PIECE.ilog2()));
        while longest > PIECE {
            // From this slot on there is room for a range's pieces, without a scan to count them.
            let first_slots = divided(starts.clone()).binary(Op::Add, starts.positions());
            let ends = starts.clone().binary(Op::Add, lens.clone());
            eval_together([&first_slots, &starts, &ends])?;
            values.eval()?;

            let slots = Self::sequence(values.ctx(), values.len() / PIECE as usize + starts.len(), 0, 1);
            let owners =
                first_slots.clone().binary(Op::Search, slots.clone().with(Op::Add, 1u64)).with(Op::Sub, 1u64);
            let pieces = slots.binary(Op::Sub, first_slots.gather_or_zero(owners.clone()));
            let from = pieces.with(Op::Mul, PIECE).binary(Op::Add, starts.gather_or_zero(owners.clone()));
            let to = from.clone().with(Op::Add, PIECE).binary(Op::Minimum, ends.gather_or_zero(owners));

            values = Self::apply(Op::SumRange, [values, from, to]);
            (starts, lens) = (first_slots, divided(lens.with(Op::Add, PIECE - 1)));
            longest = longest.div_ceil(PIECE);
        }
        values.eval()?;
        Ok(Self::apply(Op::SumRange, [values, starts.clone(), starts.binary(Op::Add, lens)]))
    }
}
