//! The steps of a Fourier transform, which depend on its length alone.
//!
//! A length with small factors is one *stage*, or if it is long a few, with twiddles between them. A stage
//! is a list of Stockham passes. A kernel runs as many of one stage's passes as its device has room for.
//! The twiddles are an operand, so each kernel gets the same ones however the stage is cut. Only the passes
//! are a contraction: the rest is views and element-wise work, which fuse into it.

use crate::shape::Few;

/// Up to this length there is one stage.
const ONE_STAGE: usize = 4096;

/// The stages of a longer transform have about so many points at most, which leaves a group room for several.
const STAGE_BITS: u32 = 10;

const PRIMES: [usize; 6] = [13, 11, 7, 5, 3, 2];

/// Neighbouring passes of a stage, over each lane of an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Passes {
    /// Followed by ones.
    radices: [u8; 8],
    /// A node's axis, or the parallel one of a program that counts a lane's results.
    pub axis: u8,
    /// Whether they start their stage, whose first pass has no twiddles.
    pub are_first: bool,
    /// Whether the points are pairs of reals. The results, and one more, are then [untangled](super::Op::Untangle).
    pub are_paired: bool,
}

impl Passes {
    pub fn new(own: &[usize], axis: usize, are_first: bool) -> Self {
        let mut radices = [1; 8];
        own.iter().enumerate().for_each(|(n, &radix)| radices[n] = radix as u8);
        Self { radices, axis: axis as u8, are_first, are_paired: false }
    }

    /// Each pass's radix, and the product of those before it. Its twiddles start at one less than that
    /// product: a row of so many for each point of a butterfly but the first.
    pub fn each(self) -> impl Iterator<Item = (usize, usize)> {
        let radices = self.radices.into_iter().map(usize::from).take_while(|&radix| radix > 1);
        radices.scan(1, |done, radix| Some((radix, std::mem::replace(done, *done * radix))))
    }

    /// The length of a lane.
    pub fn points(self) -> usize {
        self.each().map(|(radix, _)| radix).product()
    }

    pub fn results(self) -> usize {
        self.points() + usize::from(self.are_paired)
    }
}

/// The product of the factors that are too large for a butterfly.
pub(crate) fn rough_part(len: usize) -> usize {
    len / small_factors(len).product::<usize>()
}

fn small_factors(len: usize) -> impl Iterator<Item = usize> {
    let first = |rest: usize| {
        PRIMES.into_iter().find(|&prime| rest.is_multiple_of(prime)).map(|prime| (prime, rest / prime))
    };
    std::iter::successors(first(len), move |&(_, rest)| first(rest)).map(|(prime, _)| prime)
}

/// The stages of a length with no rough part. Each factor, from the largest, goes to the shortest.
pub(crate) fn stages(len: usize) -> Few<usize, 4> {
    let count = if len <= ONE_STAGE { 1 } else { (len - 1).ilog2() / STAGE_BITS + 1 };
    let mut stages = Few::from_elem(1, count as usize);
    for prime in small_factors(len) {
        *stages.iter_mut().min().expect("there is a stage") *= prime;
    }
    stages
}

/// The radices of a stage's passes: powers of two, as few and as even as can be, and then the odd ones.
pub(crate) fn radices(stage: usize) -> Few<usize, 8> {
    let (twos, mut rest) = (stage.trailing_zeros(), stage >> stage.trailing_zeros());
    let passes = twos.div_ceil(4);
    let mut radices: Few<_, 8> = (0..passes).rev().map(|n| 1 << ((twos + n) / passes)).collect();
    for radix in [13, 11, 9, 7, 5, 3] {
        while rest.is_multiple_of(radix) {
            radices.push(radix);
            rest /= radix;
        }
    }
    radices
}

/// A length with few passes, for a signal that may be padded with zeros.
pub(crate) fn padded(least: usize) -> usize {
    let multiple_of = |odd: usize| odd * least.div_ceil(odd).next_power_of_two();
    multiple_of(1).min(multiple_of(3)).min(multiple_of(5))
}
