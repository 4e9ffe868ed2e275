//! Dense products and sums of segments: their nodes, and their place in a kernel.

use super::Expr;
use super::lower::{Cursor, Lowering};
use super::node::Recipe;
use super::snapshot::{Member, TooLarge};
use crate::dtype::Scalar;
use crate::program::order::PRODUCT_RUN;
use crate::program::{Code, Id, Op, Role, Sweep};
use crate::shape::{Few, MAX_AXES, MAX_RANK, Map, Shape, Span, Term};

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
            let term = |side: usize, k| {
                factors[side].region_of(&factors[side].spans_with(last - side, Span::of(k..k + 1)))
            };
            return (0..terms)
                .fold(zeros, |sum, k| Self::apply(Op::MulAdd, [term(0, k), term(1, k), sum]))
                .cast(dtype);
        }
        let (runs, stored) =
            (terms / PRODUCT_RUN, factors.iter().map(|factor| factor.node.summary().footprint));
        let is_split = runs > 1
            && shape.rank() < MAX_RANK
            && shape.count() <= factors[0].ctx.limits().busy_outputs()
            && shape.count().saturating_mul(runs) <= stored.fold(STORED_RUNS, usize::max);
        if !is_split {
            return Self::derive(Recipe::Sweep(Sweep::Product), zeros.dtype(), shape, factors).cast(dtype);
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
            Self::derive(Recipe::Sweep(Sweep::Product), zeros.dtype(), shape, [0, 1].map(part))
        };
        let [first, end] = [0, runs].map(|bound| Self::scalar(&zeros.ctx, Scalar::from(bound)));
        let total = batch(runs, 0, PRODUCT_RUN).swept(Sweep::Range, first, end);
        let total = match terms % PRODUCT_RUN {
            0 => total,
            rest => total.binary(Op::Add, batch(1, terms - rest, rest)),
        };
        total.reshape(&shape).cast(dtype)
    }

    /// The sums along the first axis from each start to its end, which are in order and do not overlap.
    pub fn swept(self, sweep: Sweep, starts: Self, ends: Self) -> Self {
        let shape =
            self.shape().spliced(0..1, &[starts.len()]).expect("callers know that the result has a shape");
        if self.len() == 0 {
            return self.zeros_like(shape);
        }
        Self::derive(Recipe::Sweep(sweep), self.dtype(), shape, [self, starts, ends])
    }
}

impl Lowering<'_> {
    /// A sweep joins only a plain map that comes to each of its elements once.
    pub(super) fn sweep(&mut self, sweep: Sweep, member: &Member, cursor: usize) -> Result<Id, TooLarge> {
        let (Cursor { map, covers, .. }, program) = (&self.cursors[cursor], &self.space.program);
        let is_map = program.ending.is_none()
            && self.own_loop.is_none()
            && program.axes.iter().all(|&role| role == Role::Parallel);
        if !(is_map && *covers && map.0.iter().all(|term| term.by < Some(MAX_AXES))) {
            return self.need(member);
        }
        if let Sweep::Fourier(passes) = sweep {
            return self.passes(passes, member, cursor);
        }
        let (map, last) = (map.clone(), member.node.shape.rank() - 1);
        let along = if sweep == Sweep::Product { last } else { 0 };
        let own = self.space.add_axis(Role::Swept, self.members[member.input(0)].node.shape[along])?;
        let swept = |axis: usize| {
            Map::new(map.0.iter().copied().filter(|term| term.axis != axis).chain([Term::follows(axis, own)]))
        };
        let maps = if sweep == Sweep::Product {
            vec![swept(last), swept(last - 1)]
        } else {
            let segment = Map::new(map.moved(0, 0, 1));
            self.segment_axes = self.axes_of(&segment);
            vec![swept(0), segment.clone(), segment]
        };
        self.push_sweep(sweep, member, maps)
    }

    /// With a map for each of the member's inputs.
    pub(super) fn push_sweep(
        &mut self,
        sweep: Sweep,
        member: &Member,
        maps: Vec<Map>,
    ) -> Result<Id, TooLarge> {
        let operands = member.inputs().zip(maps).map(|(input, map)| {
            let cursor = self.cursor(map, false)?;
            self.visit(input, cursor)
        });
        let operands = operands.collect::<Result<Few<_, 3>, _>>()?;
        self.push(Code::Sweep(sweep), member.node.dtype, &operands)
    }
}
