//! The largest few elements. Counts of their ranks' digits rule out nearly all others before a sort.

use super::{Order, Sort};
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::ir::Op;
use crate::runtime::Expr;

/// The bits that one pass counts.
const DIGIT_BITS: u32 = 12;

/// Finds a bound that lets the lowest numbers through.
struct Sieve {
    /// How many must pass, beside those that are known to.
    wanted: u64,
    /// How many more would pass as it stands.
    excess: u64,
    tolerated: u64,
}

impl Sieve {
    /// The last to pass of some unsigned numbers of this many bits. If the excess is still too large, it
    /// is all at that bound.
    fn bound(&mut self, numbers: impl Fn() -> Expr, mut bits: u32) -> Result<u64> {
        let mut lowest = 0;
        while bits > 0 && self.excess > self.tolerated {
            let digit_bits = bits.min(DIGIT_BITS);
            bits -= digit_bits;
            let counts = numbers().digits_above(lowest, bits).cast(DType::U64).count_bins(1 << digit_bits)?;
            for count in counts.to_bytes()?.chunks_exact(8).map(bytemuck::pod_read_unaligned::<u64>) {
                if count >= self.wanted {
                    self.excess = count - self.wanted;
                    break;
                }
                (self.wanted, lowest) = (self.wanted - count, lowest + (1 << bits));
            }
        }
        Ok(lowest + u64::MAX.unbounded_shr(u64::BITS - bits))
    }
}

impl Expr {
    /// At least the `k` largest elements, largest first, and their positions.
    pub fn at_least_top(&self, k: usize, index: DType) -> Result<(Self, Self)> {
        let (positions, len) = (self.positions_as(index)?, self.len() as u64);
        let wanted = len.min(k as u64);
        let mut sieve = Sieve { wanted, excess: len - wanted, tolerated: (len / 256).max(1024) };
        if sieve.excess <= sieve.tolerated || self.is_traced() {
            return Sort::by(self.clone(), Order::Descending).pairs(positions);
        }
        self.eval()?;
        let ranks = || self.ranks(Order::Descending);
        let dtype = ranks().dtype();
        let last = Scalar::from_bits(dtype, sieve.bound(ranks, 8 * dtype.size() as u32)?);

        // Of too many equal elements, the first ones pass.
        let nowhere = Self::scalar(self.ctx(), u64::MAX.into());
        let ties = || ranks().with(Op::Equal, last).select(self.positions(), nowhere.clone());
        let is_early = self.positions().with(Op::LessEqual, sieve.bound(ties, len.ilog2() + 1)?);
        let passes = is_early.select(ranks().with(Op::LessEqual, last), ranks().with(Op::Less, last));
        let candidates = positions.filter(passes.into_generator())?;
        Sort::by(self.gather_or_zero(candidates.clone().cast(DType::U64)), Order::Descending)
            .pairs(candidates)
    }
}
