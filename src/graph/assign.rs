//! Writes to parts of a value.

use std::sync::Arc;

use super::Expr;
use super::job::{Goal, Job, Pass};
use super::journal;
use crate::backend::Region;
use crate::error::Result;
use crate::program::Op;
use crate::shape::{Shape, Span};

impl Expr {
    /// Takes a new value, and evaluates it now or with what follows. The old one is gone by then, so
    /// its buffer can be reused.
    pub fn update(&mut self, value: Self) {
        let old = Arc::as_ptr(&std::mem::replace(self, value).node).addr();
        journal::evaluate_update(self, old);
    }

    /// Evaluates new values, except in a loop's body. After a failure they stay pending, and a read reports it.
    pub fn settle_together<const N: usize>(values: [&Self; N]) {
        if !journal::is_paused() {
            let _ = super::eval_together(values);
        }
    }

    /// Replaces the part that has these spans, which ascend, with a value that broadcasts to it.
    pub fn assign(&mut self, spans: &[Span], value: Self) {
        let (shape, map) = Span::region(spans);
        if shape == *self.shape() {
            *self = value.repeated(shape).broadcast_to(&shape);
            return;
        }
        let mut value = value;
        if shape.count() > 0 {
            self.settle();
            let target = (!self.is_pending()).then(|| self.target_for([&mut value]).ok()).flatten();
            let part = target.map(|whole| Region { positions: whole.positions.through(&map), ..whole });
            if part.is_none_or(|part| value.write_to(&part, &shape).is_err()) {
                // As an expression, the assignment waits for a read, which tries again.
                *self = self.patched(spans, &shape, value);
            }
        }
    }

    /// Writes this value, broadcast to `shape`, to a region that nothing else reads.
    pub fn write_to(&mut self, target: &Region, shape: &Shape) -> Result<()> {
        if !self.is_scalar() {
            *self = self.broadcast_to(shape);
        }
        Job::new(&self.ctx, std::slice::from_ref(&self.node), Goal::Assign(target, shape), Pass::First).run()
    }

    /// The result of an assignment, which stores nothing on its way.
    fn patched(&self, spans: &[Span], shape: &Shape, mut value: Self) -> Self {
        let mut inside = None;
        for (axis, span) in spans.iter().enumerate().filter(|&(axis, span)| span.len < self.shape()[axis]) {
            let (len, step) = (self.shape()[axis], span.step as usize);
            let mut indices = Self::sequence(&self.ctx, len, (span.start as u64).wrapping_neg(), 1);
            let mut is_inside = indices.clone().with(Op::Less, (span.len - 1) * step + 1);
            if step > 1 {
                is_inside =
                    is_inside.binary(Op::And, indices.clone().with(Op::Rem, step).with(Op::Equal, 0u64));
                indices = indices.with(Op::Div, step);
            }
            if !value.is_scalar() {
                let done = Shape::of(self.shape()[..axis].iter().chain(&shape[axis..]).copied());
                let next = done.spliced(axis..axis + 1, &[len]).expect("it is no larger than the whole");
                value = value.broadcast_to(&done).pick(axis, indices, next);
            }
            let is_inside = is_inside.along(axis, self.rank());
            inside =
                Some(inside.into_iter().fold(is_inside, |own, others: Self| own.binary(Op::And, others)));
        }
        inside.expect("a part is shorter along some axis").select(value, self.clone())
    }

    /// A region through which `operands` can be written into this value. If they are what shares
    /// its buffer, they move to buffers of their own, which costs less than copying the value.
    pub fn target_for<const N: usize>(&mut self, operands: [&mut Self; N]) -> Result<Region> {
        self.eval()?;
        if self.exclusive_region().is_none() {
            let own = self.region()?;
            for operand in
                operands.into_iter().filter(|operand| !(operand.is_scalar() && operand.is_pending()))
            {
                let apart = operand.region_that(|region| !Arc::ptr_eq(&region.buffer, &own.buffer))?;
                *operand = Self::from_region(&self.ctx, operand.dtype(), *operand.shape(), apart);
            }
        }
        let has_views = |region: &Region| Arc::strong_count(&region.buffer) > 1;
        let flees_views = Arc::strong_count(&self.node) == 1 && self.node.region().is_some_and(has_views);
        self.writable_region(|_| true).inspect(|region| region.buffer.note_assignment(flees_views))
    }
}
