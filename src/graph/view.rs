//! Parts of vectors: reading them in place, and assigning to them.

use std::ops::Range;
use std::sync::Arc;

use super::node::{Cost, Inputs, Node, Recipe, Sequence, Shape, State};
use super::snapshot::Budget;
use super::{Array, Task};
use crate::backend::View;
use crate::dtype::Scalar;
use crate::error::Result;
use crate::program::{Ending, Op};

impl Array {
    /// `len` elements from `start`, `step` apart, all of which exist.
    pub(crate) fn part(&self, start: usize, step: isize, len: usize) -> Self {
        if len == 0 {
            return Self::empty(&self.ctx, self.dtype());
        }
        if (start, step, len) == (0, 1, self.len()) {
            return self.clone();
        }
        let mut reindexer =
            Reindexer { part: Sequence { start: start as u64, step: step as u64 }, len, done: Vec::new() };
        let cost = self.node.cost();
        if cost.elements == 0
            && cost.depth <= Budget::MAX_INSTRS
            && let Some(node) = reindexer.visit(&self.node)
        {
            return Self { ctx: self.ctx.clone(), node };
        }
        // Fusing through a view would make a stencil loop's graph grow exponentially.
        self.settle();
        match self.node.view() {
            Some(view) => Self::from_view(&self.ctx, self.dtype(), view.part(start, step, len)),
            None => self.gather_or_zero(Self::sequence(&self.ctx, len, start as u64, step as i64)),
        }
    }

    /// The element at each `u64` index, or `otherwise` where there is none.
    pub(crate) fn gather_or(&self, indices: Self, otherwise: Self) -> Self {
        if self.len() == 0 {
            return otherwise.repeated(indices.len());
        }
        Self::apply(Op::Gather, [self.clone(), indices, otherwise])
    }

    pub(crate) fn gather_or_zero(&self, indices: Self) -> Self {
        self.gather_or(indices, Self::scalar(&self.ctx, Scalar::zero(self.dtype())))
    }

    /// Replaces a range, which exists, with a scalar or a vector of its length.
    pub(crate) fn assign(&mut self, range: Range<usize>, value: Self) {
        if range.len() == self.len() {
            *self = value.repeated(self.len());
        } else if !range.is_empty()
            && let Err(value) = self.assign_now(range.clone(), value)
        {
            // As an expression, the assignment waits for a read, which tries again.
            let indices = Self::sequence(&self.ctx, self.len(), (range.start as u64).wrapping_neg(), 1);
            *self = Self::apply(Op::Gather, [value.repeated(range.len()), indices, self.clone()]);
        }
    }

    /// Gives back the value if it cannot be written now.
    fn assign_now(&mut self, range: Range<usize>, mut value: Self) -> Result<(), Self> {
        self.settle();
        let Some(Ok(target)) = (!self.is_pending()).then(|| self.target_for([&mut value])) else {
            return Err(value);
        };
        let target = [target.part(range.start, 1, range.len())];
        Task::new(Ending::Assign, range.len(), [value], &target)
            .run_or_return()
            .map_err(|(_, mut values)| values.remove(0))
    }

    /// A view through which `operands` can be written into this vector. If they are what shares
    /// its buffer, they move to buffers of their own, which costs less than copying the vector.
    pub(crate) fn target_for<const N: usize>(&mut self, operands: [&mut Self; N]) -> Result<View> {
        self.eval()?;
        if self.exclusive_view().is_none() {
            let own = self.view()?;
            for operand in operands.into_iter().filter(|operand| !operand.is_scalar()) {
                let apart = operand.view_that(|view| !Arc::ptr_eq(&view.buffer, &own.buffer))?;
                *operand = Self::from_view(&self.ctx, operand.dtype(), apart);
            }
        }
        self.writable_view(|_| true)
    }
}

/// Rebuilds a graph of generators so that it gives a part of its elements.
struct Reindexer {
    part: Sequence,
    len: usize,
    done: Vec<(Arc<Node>, Arc<Node>)>,
}

impl Reindexer {
    /// `None` if the graph reads a vector's buffer.
    fn visit(&mut self, node: &Arc<Node>) -> Option<Arc<Node>> {
        if node.shape == Shape::Scalar {
            return Some(node.clone());
        }
        if let Some((_, rebuilt)) = self.done.iter().find(|(original, _)| Arc::ptr_eq(original, node)) {
            return Some(rebuilt.clone());
        }
        let State::Pending(recipe, originals) = node.state() else { return None };
        let part = self.part;
        let narrowed = |whole: Sequence| Sequence {
            start: whole.start.wrapping_add(part.start.wrapping_mul(whole.step)),
            step: whole.step.wrapping_mul(part.step),
        };
        let recipe = match recipe.clone() {
            recipe if recipe.looks_up() => return None,
            Recipe::Index(indices) => Recipe::Index(narrowed(indices)),
            Recipe::Random { positions, seed } => Recipe::Random { positions: narrowed(positions), seed },
            recipe => recipe,
        };
        let mut inputs = Inputs::default();
        for (rebuilt, input) in inputs.iter_mut().zip(originals.iter().flatten()) {
            *rebuilt = Some(self.visit(input)?);
        }
        let below = inputs.iter().flatten().fold(Cost::default(), |sum, input| sum.and(input.cost()));
        let mut rebuilt = Node::pending(node.dtype, Shape::Vector(self.len), recipe, inputs, below);
        Arc::get_mut(&mut rebuilt)?.is_generator = node.is_generator;
        self.done.push((node.clone(), rebuilt.clone()));
        Some(rebuilt)
    }
}
