//! Dense products and sums of segments.

use crate::dtype::Scalar;
use crate::graph::Recipe;
use crate::ir::order::PRODUCT_RUN;
use crate::ir::{Contraction, Op};
use crate::runtime::Expr;
use crate::shape::{MAX_RANK, Map, Shape, Span, Term};

/// A batch of products with so few terms is element-wise work.
const FEW_TERMS: usize = 4;

/// So many totals of runs may be stored, even if that is more than the factors take.
const STORED_RUNS: usize = 1 << 24;

impl Expr {
    /// The product of matrices with the same batch axes, which has this shape.
    pub fn matmul(self, other: Self, shape: Shape) -> Self {
        let (dtype, last) = (self.dtype(), shape.rank() - 1);
        let (terms, factors) = (self.shape()[last], [self.widened(), other.widened()]);
        let zeros = factors[0].zeros_like(shape);
        if terms == 0 || shape.count() == 0 {
            return zeros.cast(dtype);
        }
        if terms <= FEW_TERMS && shape[..last - 1].iter().any(|&extent| extent > 1) {
            let term = |side: usize, k| factors[side].part_along(last - side, Span::of(k..k + 1));
            return (0..terms)
                .fold(zeros, |sum, k| Self::apply(Op::MulAdd, [term(0, k), term(1, k), sum]))
                .cast(dtype);
        }
        let (runs, stored) = (terms / PRODUCT_RUN, factors.iter().map(|factor| factor.node().footprint()));
        let is_split = runs > 1
            && shape.rank() < MAX_RANK
            && shape.count() <= factors[0].ctx().limits().busy_outputs()
            && shape.count().saturating_mul(runs) <= stored.fold(STORED_RUNS, usize::max);
        if !is_split {
            return Self::derive(Recipe::Contract(Contraction::Gemm), zeros.dtype(), shape, factors)
                .cast(dtype);
        }

        // Too few elements to fill the device: the runs become a batch, and their totals are added up.
        let batch = |runs: usize, start: usize, len: usize| {
            let part = |side: usize| {
                let (factor, axis) = (&factors[side], last - side);
                let extents = factor
                    .shape()
                    .iter()
                    .enumerate()
                    .map(|(n, &extent)| if n == axis { len } else { extent });
                let moves = [(None, start), (Some(0), PRODUCT_RUN)].map(|(by, step)| Term {
                    axis,
                    by,
                    step: step as i64,
                });
                let map = Map::new((0..=last).map(|axis| Term::follows(axis, axis + 1)).chain(moves));
                factor.viewed(Shape::of([runs].into_iter().chain(extents)), map, false)
            };
            let shape = Shape::of([runs].into_iter().chain(shape.iter().copied()));
            Self::derive(Recipe::Contract(Contraction::Gemm), zeros.dtype(), shape, [0, 1].map(part))
        };
        let [first, end] = [0, runs].map(|bound| Self::scalar(zeros.ctx(), Scalar::from(bound)));
        let total = batch(runs, 0, PRODUCT_RUN).contracted(Contraction::SerialSum, first, end);
        let total = match terms % PRODUCT_RUN {
            0 => total,
            rest => total.binary(Op::Add, batch(1, terms - rest, rest)),
        };
        total.reshape(&shape).cast(dtype)
    }

    /// The sums along the first axis from each start to its end, which are in order and do not overlap.
    pub fn contracted(self, contraction: Contraction, starts: Self, ends: Self) -> Self {
        let shape =
            self.shape().spliced(0..1, &[starts.len()]).expect("callers know that the result has a shape");
        if self.len() == 0 {
            return self.zeros_like(shape);
        }
        Self::derive(Recipe::Contract(contraction), self.dtype(), shape, [self, starts, ends])
    }
}
