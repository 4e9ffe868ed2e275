//! Other arrangements of a value's elements. None of them copies.

use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::graph::Recipe;
use crate::ir::{Op, Sink};
use crate::runtime::Expr;
use crate::shape::{Affine, Map, Shape, Span, Term};

impl Expr {
    /// The elements at the indices that `map` gives, all of which exist.
    pub fn viewed(&self, shape: Shape, map: Map, is_bijection: bool) -> Self {
        if shape.count() == 0 || self.len() == 0 {
            return self.zeros_like(shape);
        }
        if shape == *self.shape() && map == Map::identity(shape.rank()) {
            return self.clone();
        }
        if self.is_tracked() {
            let view = self.detached().viewed(shape, map.clone(), is_bijection);
            return view
                .with_rule_of_primitive(Recipe::View { map, is_bijection }, std::slice::from_ref(self));
        }
        if let Some(view) = self.strided(shape, |positions| Some(positions.through(&map))) {
            return view;
        }
        if let Recipe::View { map: inner, is_bijection: was_bijection } = &self.node().recipe
            && let Some(input) = self.input(0)
        {
            let is_bijection = is_bijection && *was_bijection;
            return input.rearranged(Recipe::View { map: inner.through(&map), is_bijection }, shape);
        }
        self.clone().rearranged(Recipe::View { map, is_bijection }, shape)
    }

    /// A view of a stored value is other positions in the same buffer, however many views led to it.
    #[inline]
    fn strided(&self, shape: Shape, moved: impl FnOnce(Affine) -> Option<Affine>) -> Option<Self> {
        let (base, positions) = self.place()?;
        let mut positions = moved(positions)?;
        if let [1] = *shape {
            positions.steps[0] = 1;
        }
        Some(Self::derive(Recipe::Strided(positions), self.dtype(), shape, [Self::new(self.ctx(), base)]))
    }

    fn rearranged(self, recipe: Recipe, shape: Shape) -> Self {
        let is_generator =
            self.node().is_generator() || self.node().serial == 0 && !self.node().has_changed();
        let view = Self::derive(recipe, self.dtype(), shape, [self]);
        if is_generator { view.into_generator() } else { view }
    }

    /// One span along each axis.
    pub fn slice(&self, spans: &[Span]) -> Self {
        let shape = Span::shape(spans);
        let is_part = (1..self.len()).contains(&shape.count()) && !self.is_tracked();
        let stored = is_part.then(|| self.strided(shape, |positions| Some(positions.part(spans)))).flatten();
        stored.unwrap_or_else(|| self.viewed(shape, Span::map(spans), shape == *self.shape()))
    }

    /// A span along one axis.
    pub fn part_along(&self, axis: usize, span: Span) -> Self {
        self.slice(&self.spans_with(axis, span))
    }

    /// The element at an index that is in range.
    pub fn element(&self, index: &[usize]) -> Result<Scalar> {
        self.slice(&index.iter().map(|&i| Span::of(i..i + 1)).collect::<Vec<_>>()).read_one()
    }

    /// Element `i` of a vector.
    pub fn get(&self, i: usize) -> Result<Scalar> {
        self.element(&[i])
    }

    /// The same bytes in row-major order, as elements of another type, and detached. It evaluates.
    #[cfg_attr(not(feature = "complex"), allow(dead_code))]
    pub fn reinterpreted(self, dtype: DType, shape: Shape) -> Result<Self> {
        self.eval()?;
        let base = self.place().filter(|(_, positions)| positions.is_row_major(self.shape()));
        let base = base.map_or_else(|| self.clone().copied(), |(base, _)| Self::new(self.ctx(), base));
        base.eval()?;
        Ok(Self::derive(Recipe::Strided(Affine::row_major(&shape)), dtype, shape, [base]))
    }

    /// Whether it is a pending broadcast, larger than anything that it is computed from.
    fn is_broadcast(&self) -> bool {
        self.len() > self.node().footprint() && self.is_pending()
    }

    /// The spans of all elements, with another along one axis.
    pub fn spans_with(&self, axis: usize, span: Span) -> Vec<Span> {
        let mut spans: Vec<_> = self.shape().iter().map(|&extent| Span::of(0..extent)).collect();
        spans[axis] = span;
        spans
    }

    /// `len` elements of a vector from `start`, `step` apart, all of which exist.
    pub fn part(&self, start: usize, step: isize, len: usize) -> Self {
        self.slice(&[Span { start, step, len }])
    }

    pub fn flip(&self, axis: usize) -> Self {
        let len = self.shape()[axis];
        self.part_along(axis, Span { start: len.saturating_sub(1), step: -1, len })
    }

    /// Each run of `len` neighbours along an axis, which has that many, as a new last axis.
    pub fn windows(&self, axis: usize, len: usize) -> Result<Self> {
        let (rank, starts) = (self.rank(), self.shape().with(axis, self.shape()[axis] - len + 1));
        let map = Map::new(Map::identity(rank).0.into_iter().chain([Term::follows(axis, rank)]));
        Ok(self.viewed(starts.spliced(rank..rank, &[len])?, map, false))
    }

    /// Each element less the one before it along an axis.
    pub fn diff(&self, axis: usize) -> Self {
        let len = self.shape()[axis].saturating_sub(1);
        let [later, earlier] = [1, 0].map(|start| self.part_along(axis, Span::of(start..start + len)));
        later.binary(Op::Sub, earlier)
    }

    /// A reduction over several axes, as that along one axis: those moved last, in ascending order, and merged.
    pub fn over_axes(&self, axes: &[usize], reduce: impl FnOnce(Self, usize) -> Self) -> Self {
        let (kept, merged): (Vec<_>, Vec<_>) = (0..self.rank()).partition(|axis| !axes.contains(axis));
        let [shape, lane] =
            [&kept, &merged].map(|axes| Shape::of(axes.iter().map(|&axis| self.shape()[axis])));
        let lanes = match merged[..] {
            [] => Shape::of([shape.count(), 1]),
            [only] => return reduce(self.clone(), only),
            _ => Shape::of(shape.iter().copied().chain([lane.count()])),
        };
        reduce(self.permute(&[kept, merged].concat()).reshape(&lanes), lanes.rank() - 1).reshape(&shape)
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

    /// With the last two axes swapped, which it has.
    pub fn transposed(&self) -> Self {
        self.move_axis(self.rank() - 2, self.rank() - 1)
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
        if self.is_tracked() {
            let recipe = Recipe::Reshape { divides: false };
            return self.detached().reshape(shape).with_rule_of_primitive(recipe, std::slice::from_ref(self));
        }
        if let Some(view) = self.strided(*shape, |positions| positions.reshaped(self.shape(), shape)) {
            return view;
        }
        let (node, merges) = (self.node(), |[own, _]: &[Vec<usize>; 2]| own.len() > 1);
        match matches!(node.recipe, Recipe::Reshape { .. }).then(|| self.input(0)).flatten() {
            Some(input) => input.reshape(shape),
            None => {
                let divides = node.recipe.is_view() && self.shape().matching_runs(shape).iter().any(merges);
                self.clone().rearranged(Recipe::Reshape { divides }, *shape)
            }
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
        let indices = indices.with(Op::Minimum, self.shape()[axis] - 1);
        Self::derive(Recipe::Pick { axis }, self.dtype(), shape, [self.clone(), indices])
    }

    /// The same with an index for each element of the result, which has this one's other axes.
    pub fn pick_each(&self, axis: usize, indices: Self) -> Self {
        let shape = *indices.shape();
        self.pick(axis, indices, shape)
    }

    /// The same if no lane has an index twice, which spares the gradient a sort.
    pub fn pick_distinct(&self, axis: usize, indices: Self) -> Self {
        let picked = self.detached().pick_each(axis, indices.clone());
        picked.with_linear_rule([self, &indices], move |_, [x, indices], dy| {
            let values = [x.positions_along(axis, indices), dy].map(|values| values.flatten());
            Ok(x.zeros_like(Shape::vector(x.len())).written(Sink::Scatter, values).reshape(x.shape()))
        })
    }

    /// The position in row-major order of the element at each lane's own `u64`s along an axis.
    pub(super) fn positions_along(&self, axis: usize, indices: &Self) -> Self {
        self.positions_in_lanes(axis, indices.reshape(&indices.shape().around(axis)))
    }

    /// The same for indices that broadcast to three axes: those before this one, itself, and those after it.
    pub(super) fn positions_in_lanes(&self, axis: usize, indices: Self) -> Self {
        let (ctx, [outer, len, inner]) = (self.ctx(), [0, 1, 2].map(|n| self.shape().around(axis)[n]));
        let starts = Self::sequence(ctx, outer, 0, (len * inner) as i64).along(0, 3)
            + Self::sequence(ctx, inner, 0, 1);
        starts + indices.with(Op::Mul, inner)
    }

    /// The elements moved `offset` places along an axis. The places left empty take `fill`.
    pub fn shift(&self, axis: usize, offset: isize, fill: Self) -> Self {
        if self.is_tracked() && !fill.is_tracked() {
            let back =
                move |_, _: &_, dy: Self| Ok(dy.shift(axis, offset.saturating_neg(), dy.constant_like(0.0)));
            return self.detached().shift(axis, offset, fill).with_linear_rule([self], back);
        }
        let len = self.shape()[axis];
        let origins = Self::sequence(self.ctx(), len, (offset as u64).wrapping_neg(), 1);
        if self.rank() == 1 && !self.is_broadcast() {
            return self.gather_or(origins, fill);
        }
        let exists = origins.clone().with(Op::Less, len).along(axis, self.rank());
        exists.select(self.pick(axis, origins, *self.shape()), fill)
    }

    /// The elements moved `offset` places along an axis, coming back in at the other end.
    pub fn roll(&self, axis: usize, offset: isize) -> Self {
        let len = self.shape()[axis];
        let offset = (offset as i128).rem_euclid(len.max(1) as i128) as u64;
        if self.is_tracked() {
            let back = move |_, _: &_, dy: Self| Ok(dy.roll(axis, -(offset as isize)));
            return self.detached().roll(axis, offset as isize).with_linear_rule([self], back);
        }
        let from = |start| Self::sequence(self.ctx(), len, start, 1);
        // Where the first has wrapped below zero, the second is the smaller.
        let origins = from(offset.wrapping_neg()).binary(Op::Minimum, from(len as u64 - offset));
        if self.rank() == 1 && !self.is_broadcast() {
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
        self.gather_or(indices, Self::scalar(self.ctx(), Scalar::zero(self.dtype())))
    }
}
