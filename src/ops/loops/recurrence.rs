//! `y[i] = a[i] * y[i - 1] + b[i]`, in parallel.
//!
//! A lane is cut into chunks. Each chunk's steps come to one step, with the product of its factors. Those steps are a
//! shorter recurrence, whose results the chunks then start from.

use super::Part;
use super::carry::Role;
use super::scan::ScanKernel;
use super::trace::Trace;
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::ir::Op;
use crate::runtime::{Expr, Pass};
use crate::shape::{Affine, MAX_RANK, Shape, Span};

/// The steps in a chunk, which fixes the bits. At a power of two, chunks would compete for the same places in a cache.
const CHUNK: usize = 160;

/// Some elements of each lane, as whole chunks: an axis that counts those stands in place of the lane's.
#[derive(Clone, Copy)]
struct Chunks {
    axis: usize,
    start: usize,
    count: usize,
    len: usize,
}

impl Chunks {
    /// With the steps of a chunk as a last axis.
    fn of(self, value: &Expr) -> Expr {
        let part = value.part_along(self.axis, Span::of(self.start..self.start + self.count * self.len));
        let shape = part.shape().spliced(self.axis..self.axis + 1, &[self.count, self.len]);
        part.reshape(&shape.expect("there is room for an axis")).move_axis(self.axis + 1, value.rank())
    }

    /// Runs through each chunk from `first`, which counts only where the lane `has_begun`. With no shape for all
    /// the results, it gives each chunk's last one and the product of its factors.
    fn run(self, [a, b]: [&Expr; 2], first: Expr, has_begun: Expr, results: Option<Shape>) -> Vec<Expr> {
        let inputs: Vec<_> =
            [b, a].into_iter().filter(|value| !value.is_scalar()).map(|value| self.of(value)).collect();
        let slice = |input: &Expr| Part::Elements(input.zeros_like(input.shape().without(input.rank() - 1)));
        let trace = Trace::new(&inputs.iter().map(slice).collect::<Vec<_>>(), false);
        let slices = Part::cloned_values(&trace.stand_ins);
        let (term, factor, yes) = (&slices[0], slices.get(1).unwrap_or(a), Scalar::from_bits(DType::Bool, 1));

        let has_begun =
            trace.carry(has_begun, Role::Other, |flags| Expr::filled(b.ctx(), *flags.shape(), yes));
        let y = trace.carry(first.broadcast_to(term.shape()), Role::Other, |y| {
            has_begun
                .stand_in
                .clone()
                .select(factor.clone().binary(Op::Mul, y).binary(Op::Add, term.clone()), term.clone())
        });
        let (mut carries, outputs) = (vec![y.clone(), has_begun], results.map(|_| y.next));
        if results.is_none() {
            let one = Expr::scalar(b.ctx(), yes).cast(a.dtype()).broadcast_to(factor.shape());
            carries
                .insert(1, trace.carry(one, Role::Other, |product| factor.clone().binary(Op::Mul, product)));
        }
        let kernel =
            ScanKernel::new(&trace, &carries, &slices, outputs.as_slice()).expect("the step is element-wise");
        drop(trace);

        let shape = results.unwrap_or(Shape::SCALAR);
        let mut positions = Affine::row_major(&shape);
        positions.steps[b.rank()] = positions.steps[self.axis];
        positions.steps[self.axis] *= self.len as i64;
        let firsts = carries.into_iter().map(|carry| carry.first).collect();
        let (mut lasts, outputs) = kernel.after(self.len, firsts, inputs, shape, positions);
        lasts.truncate(2);
        if results.is_some() { outputs } else { lasts }
    }
}

impl Expr {
    /// Along an axis of this `b`, with factors that are a scalar or have its shape.
    pub fn linear_recurrence(self, factors: Self, axis: usize) -> Result<Self> {
        if self.is_tracked() || factors.is_tracked() {
            let y = self.detached().linear_recurrence(factors.detached(), axis)?;
            let [y] = Self::with_joint_rule([y], vec![self.hollow(), factors], move |mut step| {
                let (dy, y) = (step.gradients.remove(0).expect("it has one output"), &step.outputs[0]);
                let db = dy.adjoint_recurrence(step.inputs[1].clone(), axis)?;
                let earlier = y.shift(axis, 1, y.constant_like(0.0)).conjugated();
                Ok(vec![Some(db.clone()), Some(db.times_or_zero(earlier))])
            });
            return Ok(y);
        }
        let (dtype, shape) = (self.dtype(), *self.shape());
        self.check_len()?;
        if self.len() == 0 || [&self, &factors].iter().any(|value| value.node().loss().is_some()) {
            return self.binary(Op::Add, factors).evaluated(Pass::First);
        }
        let (inner, axis) = if shape.rank() == MAX_RANK { (shape.around(axis), 1) } else { (shape, axis) };
        let [a, b] = [factors, self]
            .map(|value| if value.is_scalar() { value } else { value.reshape(&inner) }.widened());
        Ok(b.recurrence(a, axis)?.reshape(&shape).cast(dtype))
    }

    /// Takes this gradient back through a recurrence with these factors.
    pub fn adjoint_recurrence(self, factors: Self, axis: usize) -> Result<Self> {
        let a = factors.conjugated();
        let later = if a.is_scalar() { a } else { a.shift(axis, -1, a.constant_like(0.0)).flip(axis) };
        Ok(self.flip(axis).linear_recurrence(later, axis)?.flip(axis))
    }

    fn recurrence(self, a: Self, axis: usize) -> Result<Self> {
        let (ctx, shape, len) = (self.ctx().clone(), *self.shape(), self.shape()[axis]);
        let (zero, flag) = (self.zeros_like(Shape::SCALAR), |is_set: u64| {
            Self::scalar(&ctx, Scalar::from_bits(DType::Bool, is_set))
        });
        if len <= CHUNK {
            let only = Chunks { axis, start: 0, count: 1, len };
            return only.run([&a, &self], zero, flag(0), Some(shape)).remove(0).evaluated(Pass::First);
        }
        let (count, rest) = (len / CHUNK, len % CHUNK);
        let whole = Chunks { axis, start: 0, count, len: CHUNK };
        let mut totals = whole.run([&a, &self], zero.clone(), flag(0), None);
        crate::runtime::eval_together(&totals)?;
        let ends = totals.remove(0).recurrence(totals.remove(0), axis)?;

        let is_later =
            Self::sequence(&ctx, count, 0, 1).with(Op::Equal, 0u64).unary(Op::Not).along(axis, shape.rank());
        let (starts, is_later) = (ends.shift(axis, 1, zero), is_later.broadcast_to(ends.shape()));
        let tail = (rest > 0).then(|| {
            let (tail, span) =
                (Chunks { axis, start: len - rest, count: 1, len: rest }, Span::of(len - rest..len));
            let (spans, start) =
                (self.spans_with(axis, span), ends.part_along(axis, Span::of(count - 1..count)));
            let results = tail.run([&a, &self], start, flag(1), Some(Span::shape(&spans))).remove(0);
            results.evaluated(Pass::Later).map(|results| (spans, results))
        });
        let (tail, results) =
            (tail.transpose()?, whole.run([&a, &self], starts, is_later, Some(shape)).remove(0));
        // The results may take over the buffer of either.
        drop((a, self));
        let results = results.evaluated(Pass::Later)?;
        tail.into_iter().try_fold(results, |results, (spans, tail)| results.with_region(&spans, tail))
    }
}
