//! The order in which an einsum's operands are contracted. It depends on their shapes alone.

use crate::shape::MAX_RANK;

/// Up to so many operands, every order is tried. More are first reduced to that by taking the cheapest pair.
const SEARCHED: usize = 8;

/// A set of labels.
pub(super) type Labels = u64;

pub(super) struct Costs<'a> {
    pub extents: &'a [usize; Labels::BITS as usize],
    pub output: Labels,
}

impl Costs<'_> {
    /// The terms of a product of two operands, of whose labels it keeps these.
    fn of(&self, [a, b]: [Labels; 2], kept: Labels) -> f64 {
        let own = self.extents.iter().enumerate().filter(|&(label, _)| (a | b) >> label & 1 == 1);
        let fits = kept.count_ones() as usize <= MAX_RANK;
        if fits { own.map(|(_, &extent)| extent as f64).product() } else { f64::INFINITY }
    }

    /// The labels of the operands that a test picks, if the result or another operand has them too.
    pub fn kept(&self, operands: &[Labels], is_picked: impl Fn(usize) -> bool) -> Labels {
        let union = |side: bool| {
            let own = operands.iter().enumerate().filter(|&(n, _)| is_picked(n) == side);
            own.fold(0, |all, (_, labels)| all | labels)
        };
        union(true) & (union(false) | self.output)
    }

    /// The two operands to contract first, in their order.
    pub fn first_pair(&self, operands: &[Labels]) -> [usize; 2] {
        if operands.len() > SEARCHED {
            let pairs = (0..operands.len()).flat_map(|b| (0..b).map(move |a| [a, b]));
            let cost = |pair: &[usize; 2]| {
                let cost = self.of(pair.map(|n| operands[n]), self.kept(operands, |n| pair.contains(&n)));
                // An outer product only makes work for later.
                (operands[pair[0]] & operands[pair[1]] == 0, cost.to_bits())
            };
            return pairs.min_by_key(cost).expect("there are two operands");
        }
        // For each subset of the operands: its labels, the least work for it, and the half with its first operand.
        let mut best: Vec<(Labels, f64, usize)> = Vec::new();
        for set in 0..1usize << operands.len() {
            let kept = self.kept(operands, |n| set >> n & 1 == 1);
            let halves =
                (1..set).rev().filter(|half| half & !set == 0 && half & set & set.wrapping_neg() != 0);
            let costs = halves.map(|half| {
                let [a, b] = [best[half], best[set - half]];
                (a.1 + b.1 + self.of([a.0, b.0], kept), half)
            });
            // Among equals, the written order wins.
            let rank =
                |&(cost, half): &(f64, usize)| (cost.to_bits(), half.leading_zeros() <= set.leading_zeros());
            let (cost, half) = costs.min_by_key(rank).unwrap_or((0.0, 0));
            best.push((kept, cost, half));
        }
        let mut set = best.len() - 1;
        while set.count_ones() > 2 {
            let half = best[set].2;
            set = if half.count_ones() > 1 { half } else { set - half };
        }
        [set.trailing_zeros(), set.ilog2()].map(|n| n as usize)
    }
}
