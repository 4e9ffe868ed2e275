//! Writes to parts of a value.

use crate::error::Result;
use crate::graph::Recipe;
use crate::ir::Op;
use crate::runtime::{Expr, try_eval_together};
use crate::shape::{Shape, Span};

impl Expr {
    /// This value, with another in the region that has these spans, which ascend. The other broadcasts to it.
    fn updated(self, spans: &[Span], value: Self) -> Self {
        let value = if value.is_scalar() { value } else { value.broadcast_to(&Span::shape(spans)) };
        Self::derive(Recipe::Update(spans.into()), self.dtype(), *self.shape(), [self, value])
    }

    /// Replaces a region now.
    pub fn assign(&mut self, spans: &[Span], value: Self) {
        let shape = Span::shape(spans);
        if shape == *self.shape() {
            *self = value.repeated(shape).broadcast_to(&shape);
        } else if shape.count() > 0 {
            *self = self.clone().updated(spans, value);
            if !try_eval_together([&*self])
                && let [Some(target), Some(value)] = [0, 1].map(|n| self.input(n))
            {
                // As an expression, the assignment needs no buffer for a part of it to be read.
                *self = target.selected(spans, &shape, value).with_gradient_of(self);
            }
        }
    }

    /// The same for a region that is not empty, with an error in place of waiting for a read.
    pub fn with_region(self, spans: &[Span], value: Self) -> Result<Self> {
        let updated = self.updated(spans, value);
        updated.eval().map(|()| updated)
    }

    /// The parts end to end along an axis, in one new buffer of this shape.
    pub fn concat(parts: &[&Self], axis: usize, shape: Shape) -> Result<Self> {
        let (ctx, mut start) = (parts[0].ctx(), 0);
        if shape.count() == 0 {
            return ctx.check_not_lost().map(|()| parts[0].zeros_like(shape));
        }
        if parts.iter().any(|part| part.is_tracked()) {
            let detached: Vec<_> = parts.iter().map(|part| part.detached()).collect();
            let whole = Self::concat(&detached.iter().collect::<Vec<_>>(), axis, shape)?;
            let inputs = parts.iter().map(|part| part.hollow()).collect();
            let [hollow] = Self::with_joint_rule([whole.hollow()], inputs, move |step| {
                let (dy, mut start) = (step.gradients[0].as_ref(), 0);
                let part = |input: &Self| {
                    start += input.shape()[axis];
                    dy.map(|dy| dy.part_along(axis, Span::of(start - input.shape()[axis]..start)))
                };
                Ok(step.inputs.iter().map(part).collect())
            });
            return Ok(whole.with_gradient_of(&hollow));
        }
        let placed = parts.iter().filter(|part| part.len() > 0).map(|&part| {
            let end = part.shape()[axis].saturating_add(start);
            (Span::of(std::mem::replace(&mut start, end)..end), part)
        });
        // What a trace defers comes first, or its function would capture a buffer that is only partly written.
        let mut placed: Vec<_> = placed.collect();
        let first = (0..placed.len()).rev().max_by_key(|&n| placed[n].1.node().trace).unwrap_or(0);
        placed[..=first].rotate_right(1);
        placed.into_iter().try_fold(Self::blank(ctx, parts[0].dtype(), shape), |whole, (span, part)| {
            let spans = whole.spans_with(axis, span);
            whole.with_region(&spans, part.clone())
        })
    }

    /// The result of an assignment, which stores nothing on its way.
    fn selected(&self, spans: &[Span], shape: &Shape, mut value: Self) -> Self {
        let mut inside = None;
        for (axis, span) in spans.iter().enumerate().filter(|&(axis, span)| span.len < self.shape()[axis]) {
            let (len, step) = (self.shape()[axis], span.step as usize);
            let mut indices = Self::sequence(self.ctx(), len, (span.start as u64).wrapping_neg(), 1);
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
}
