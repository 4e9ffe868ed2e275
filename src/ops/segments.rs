//! Sums over segments, in an order that depends only on each segment's length.
//!
//! Long segments are cut into pieces, whose sums are segments in turn. So a few long rows hold nothing up.

use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::ir::order::PIECE;
use crate::ir::{Contraction, Op};
use crate::runtime::{Expr, eval_together};

/// One work-item sums a segment up to this long. If any is longer, all are cut into pieces first.
pub(super) const LONGEST: u64 = 4 * PIECE as u64;

/// Ranges that are in order and do not overlap.
#[derive(Clone)]
pub(super) struct Segments {
    /// The starts and the ends in each pass, whose sums are the elements for the next.
    levels: Vec<[Expr; 2]>,
}

impl Segments {
    /// Ranges of `u64`s within `len` elements. None is longer than `longest`.
    pub fn new(mut starts: Expr, mut lens: Expr, mut len: usize, mut longest: u64) -> Result<Self> {
        let divided = |numbers: Expr| numbers.with(Op::Shr, u64::from(PIECE.ilog2()));
        let mut levels = Vec::new();
        while longest > LONGEST {
            // From this slot on there is room for a range's pieces, without a scan to count them.
            let first_slots = divided(starts.clone()).binary(Op::Add, starts.positions());
            let ends = starts.clone().binary(Op::Add, lens.clone());
            eval_together([&first_slots, &starts, &ends])?;

            len = len / PIECE + starts.len();
            let slots = Expr::sequence(starts.ctx(), len, 0, 1);
            let owners =
                first_slots.clone().binary(Op::Search, slots.clone().with(Op::Add, 1u64)).with(Op::Sub, 1u64);
            let pieces = slots.binary(Op::Sub, first_slots.gather_or_zero(owners.clone()));
            let from = pieces.with(Op::Mul, PIECE).binary(Op::Add, starts.gather_or_zero(owners.clone()));
            let end = ends.gather_or_zero(owners);
            levels.push(
                [from.clone(), from.with(Op::Add, PIECE)].map(|bound| bound.binary(Op::Minimum, end.clone())),
            );

            (starts, lens) = (first_slots, divided(lens.with(Op::Add, PIECE - 1)));
            longest = longest.div_ceil(PIECE as u64);
        }
        levels.push([starts.clone(), starts.binary(Op::Add, lens)]);
        Ok(Self { levels })
    }

    /// The ranges between neighbouring offsets into `len` elements, which are checked.
    pub fn between(offsets: &Expr, len: usize) -> Result<Self> {
        ensure!(offsets.len() > 0, InvalidInput, "segments need at least one offset, and got none");
        let largest = offsets.check_range("offset", len, len.saturating_add(1))?;
        let part = |start| offsets.part(start, 1, offsets.len() - 1).cast(DType::U64);
        let lens = || part(1).binary(Op::Sub, part(0));
        if offsets.is_traced() && part(1).binary(Op::Less, part(0)).passes() {
            // Until the check is made, even wrong offsets must give ranges that a kernel can take.
            let clamped = offsets.clone().cast(DType::U64).with(Op::Minimum, len).scan(Op::Maximum, 0)?;
            let [starts, ends] = [0, 1].map(|start| clamped.part(start, 1, offsets.len() - 1));
            return Self::new(starts.clone(), ends.binary(Op::Sub, starts), len, len as u64);
        }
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
        if longest <= LONGEST {
            return Ok(Self { levels: vec![[0, 1].map(|start| offsets.part(start, 1, offsets.len() - 1))] });
        }
        Self::new(part(0), lens(), largest as usize, longest)
    }

    /// With the bounds in memory, as `index`, for many sums.
    pub fn stored(self, index: DType) -> Result<Self> {
        let levels: Vec<_> =
            self.levels.into_iter().map(|bounds| bounds.map(|bound| bound.cast(index))).collect();
        levels.iter().try_for_each(eval_together)?;
        Ok(Self { levels })
    }

    /// The sums along the first axis, in the type that the elements are computed in.
    pub fn sums(&self, values: Expr) -> Expr {
        self.levels.iter().fold(values.widened(), |values, bounds| {
            let [starts, ends] = bounds.clone().map(|bound| bound.cast(DType::U64));
            values.contracted(Contraction::SegmentedSum, starts, ends)
        })
    }
}

impl Expr {
    /// The sum of `self[offsets[k]..offsets[k + 1]]` for each `k`.
    pub fn segment_sums(&self, offsets: &Self) -> Result<Self> {
        self.check_len()?;
        Ok(Segments::between(offsets, self.len())?.sums(self.clone()).cast(self.dtype()))
    }
}
