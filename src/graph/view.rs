//! Other arrangements of a value's elements. None of them copies.

use std::sync::atomic::Ordering;

use super::node::Recipe;
use super::snapshot::Budget;
use super::{Expr, Pass};
use crate::backend::Region;
use crate::dtype::Scalar;
use crate::program::Op;
use crate::shape::{Affine, Map, Shape, Span, Term};

impl Expr {
    /// The elements at the indices that `map` gives, all of which exist.
    pub(super) fn viewed(&self, shape: Shape, map: Map, is_bijection: bool) -> Self {
        if shape.count() == 0 || self.len() == 0 {
            return self.zeros_like(shape);
        }
        if shape == *self.shape() && map == Map::identity(shape.rank()) {
            return self.clone();
        }
        self.node.keep_spare();
        if let Some(region) = self.node.region() {
            return self.moved(shape, region, region.positions.through(&map));
        }
        if let Some(Recipe::View { map: inner, is_bijection: was_bijection }) = &self.node.recipe
            && let Some(input) = self.input()
        {
            let is_bijection = is_bijection && *was_bijection;
            return input.rearranged(Recipe::View { map: inner.through(&map), is_bijection }, shape);
        }
        self.clone().rearranged(Recipe::View { map, is_bijection }, shape)
    }

    /// What a pending view is of, unless a kernel may be overwriting what that is computed from.
    pub(super) fn input(&self) -> Option<Self> {
        let _lock = self.ctx.lock();
        let node = self.node.inputs().pop().filter(|_| self.node.claimant.load(Ordering::Relaxed) == 0)?;
        Some(Self { ctx: self.ctx.clone(), node })
    }

    fn moved(&self, shape: Shape, region: &Region, mut positions: Affine) -> Self {
        if let [1] = *shape {
            positions.steps[0] = 1;
        }
        Self::from_region(&self.ctx, self.dtype(), shape, Region { buffer: region.buffer.clone(), positions })
    }

    fn rearranged(self, recipe: Recipe, shape: Shape) -> Self {
        let is_generator = self.node.is_generator() || self.node.is_pending() && !self.node.is_work();
        let view = Self::derive(recipe, self.dtype(), shape, [self]);
        if is_generator { view.into_generator() } else { view }
    }

    /// Evaluates, before a view that leaves out or repeats elements: fusing through those would make
    /// a stencil loop's graph grow exponentially. Generators and broadcasts stay as they are.
    fn settle_for_part(&self) {
        let summary = self.node.summary();
        if (summary.reads_memory || summary.depth > Budget::MAX_NODES / 2) && !self.node.is_oversized() {
            self.settle();
        }
    }

    /// One span along each axis.
    pub fn region_of(&self, spans: &[Span]) -> Self {
        let (shape, map) = Span::region(spans);
        if (1..self.len()).contains(&shape.count()) {
            self.settle_for_part();
        }
        self.viewed(shape, map, shape == *self.shape())
    }

    /// A span along one axis, of a value that stays pending.
    #[cfg(feature = "complex")]
    pub fn fused_part(&self, axis: usize, span: Span) -> Self {
        let (shape, map) = Span::region(&self.spans_with(axis, span));
        self.viewed(shape, map, shape == *self.shape())
    }

    /// One span along each axis for a user, who may keep it. A small part of a buffer that is being
    /// assigned to moves to its own, or the next assignment would copy the whole.
    pub fn slice(&self, spans: &[Span]) -> Self {
        let part = self.region_of(spans);
        if part.node.region().is_some_and(|region| region.buffer.is_worth_leaving(part.node.bytes())) {
            let apart = part.clone().copied();
            if apart.eval_in(Pass::Later).is_ok() {
                return apart;
            }
        }
        part
    }

    /// The spans of all elements, with another along one axis.
    pub fn spans_with(&self, axis: usize, span: Span) -> Vec<Span> {
        let mut spans: Vec<_> = self.shape().iter().map(|&extent| Span::of(0..extent)).collect();
        spans[axis] = span;
        spans
    }

    /// `len` elements of a vector from `start`, `step` apart, all of which exist.
    pub fn part(&self, start: usize, step: isize, len: usize) -> Self {
        self.region_of(&[Span { start, step, len }])
    }

    pub fn flip(&self, axis: usize) -> Self {
        let len = self.shape()[axis];
        self.region_of(&self.spans_with(axis, Span { start: len.saturating_sub(1), step: -1, len }))
    }

    /// Each run of `len` neighbours in a vector, which has that many.
    pub fn windows(&self, shape: Shape) -> Self {
        self.settle_for_part();
        self.viewed(shape, Map::new([Term::follows(0, 0), Term::follows(0, 1)]), false)
    }

    /// The elements whose last two indices are equal, along one axis in place of those two.
    pub fn diagonal(&self) -> Self {
        let last = self.rank() - 1;
        let shape = Shape::of(
            self.shape()[..last - 1].iter().copied().chain([self.shape()[last - 1].min(self.shape()[last])]),
        );
        self.viewed(shape, Map::new((0..=last).map(|axis| Term::follows(axis, axis.min(last - 1)))), false)
    }

    /// Axis `n` of the result is axis `axes[n]` of this.
    pub fn permute(&self, axes: &[usize]) -> Self {
        let map = Map::new(axes.iter().enumerate().map(|(n, &axis)| Term::follows(axis, n)));
        self.viewed(Shape::of(axes.iter().map(|&axis| self.shape()[axis])), map, true)
    }

    /// With one axis moved to another place, and the others in their order.
    pub fn move_axis(&self, from: usize, to: usize) -> Self {
        let mut axes: Vec<_> = (0..self.rank()).filter(|&axis| axis != from).collect();
        axes.insert(to, from);
        self.permute(&axes)
    }

    /// To a shape that this one broadcasts to.
    pub fn broadcast_to(&self, shape: &Shape) -> Self {
        if self.shape() == shape {
            return self.clone();
        }
        let added = shape.rank() - self.rank();
        let moving = (0..self.rank()).filter(|&axis| self.shape()[axis] > 1);
        self.viewed(
            *shape,
            Map::new(moving.map(|axis| Term::follows(axis, added + axis))),
            shape.count() == self.len(),
        )
    }

    /// A vector as one axis among `rank`, the others of extent 1.
    pub fn along(&self, axis: usize, rank: usize) -> Self {
        self.reshape(&Shape::of((0..rank).map(|other| if other == axis { self.len() } else { 1 })))
    }

    /// With an axis of extent 1, which there is room for.
    pub fn insert_axis(&self, axis: usize) -> Self {
        self.reshape(&self.shape().spliced(axis..axis, &[1]).expect("there is room for an axis"))
    }

    /// The same elements in row-major order, in a shape with as many.
    pub fn reshape(&self, shape: &Shape) -> Self {
        if self.shape() == shape {
            return self.clone();
        }
        if shape.count() == 0 {
            return self.zeros_like(*shape);
        }
        if let Some(region) = self.node.region()
            && let Some(positions) = region.positions.reshaped(self.shape(), shape)
        {
            return self.moved(*shape, region, positions);
        }
        match matches!(self.node.recipe, Some(Recipe::Reshape)).then(|| self.input()).flatten() {
            Some(input) => input.reshape(shape),
            None => self.clone().rearranged(Recipe::Reshape, *shape),
        }
    }

    pub fn flatten(&self) -> Self {
        self.reshape(&Shape::vector(self.len()))
    }

    /// Along an axis that is not empty, the element at each of a vector of `u64`s. The last element
    /// stands in for any that is out of range.
    pub fn pick(&self, axis: usize, indices: Self, shape: Shape) -> Self {
        if shape.count() == 0 {
            return self.zeros_like(shape);
        }
        self.settle_for_part();
        self.fused_pick(axis, indices, shape)
    }

    /// The same, of a value that stays pending.
    pub fn fused_pick(&self, axis: usize, indices: Self, shape: Shape) -> Self {
        let indices = indices.with(Op::Minimum, self.shape()[axis] - 1);
        Self::derive(Recipe::Pick { axis }, self.dtype(), shape, [self.clone(), indices])
    }

    /// The elements moved `offset` places along an axis. The places left empty take `fill`.
    pub fn shift(&self, axis: usize, offset: isize, fill: Self) -> Self {
        let len = self.shape()[axis];
        let origins = Self::sequence(&self.ctx, len, (offset as u64).wrapping_neg(), 1);
        if self.rank() == 1 && !self.node.is_oversized() {
            return self.gather_or(origins, fill);
        }
        let exists = origins.clone().with(Op::Less, len).along(axis, self.rank());
        exists.select(self.pick(axis, origins, *self.shape()), fill)
    }

    /// The elements moved `offset` places along an axis, coming back in at the other end.
    pub fn roll(&self, axis: usize, offset: isize) -> Self {
        let len = self.shape()[axis];
        let offset = (offset as i128).rem_euclid(len.max(1) as i128) as u64;
        let from = |start| Self::sequence(&self.ctx, len, start, 1);
        // Where the first has wrapped below zero, the second is the smaller.
        let origins = from(offset.wrapping_neg()).binary(Op::Minimum, from(len as u64 - offset));
        if self.rank() == 1 && !self.node.is_oversized() {
            self.gather_or_zero(origins)
        } else {
            self.pick(axis, origins, *self.shape())
        }
    }

    /// A vector's element at each `u64` index, or `otherwise` where there is none.
    pub fn gather_or(&self, indices: Self, otherwise: Self) -> Self {
        if self.len() == 0 {
            return otherwise.repeated(*indices.shape()).broadcast_to(indices.shape());
        }
        Self::apply(Op::Gather, [self.clone(), indices, otherwise])
    }

    pub fn gather_or_zero(&self, indices: Self) -> Self {
        self.gather_or(indices, Self::scalar(&self.ctx, Scalar::zero(self.dtype())))
    }
}
