//! What follows from a sorted vector: its different elements, membership and interpolation.

use super::{Order, Sort};
use crate::dtype::{DType, Scalar};
use crate::error::{Result, ensure};
use crate::ir::Op;
use crate::runtime::{Expr, Pass};
use crate::shape::Shape;

/// Up to this size, comparing with all of a set beats sorting it.
const SMALL_SET: usize = 64;

/// A vector's elements in sorted order, and for each whether it is the first of those that are alike.
pub(crate) struct Runs {
    sorted: Expr,
    is_first: Expr,
    /// Where each comes from, if that was asked for.
    origins: Option<Expr>,
}

impl Runs {
    pub fn of(vector: Expr, index: Option<DType>) -> Result<Self> {
        let positions = index.map(|index| vector.positions_as(index)).transpose()?;
        let sort = Sort::by(vector, Order::Ascending);
        let (sorted, origins) = match positions {
            Some(positions) => sort.pairs(positions).map(|(sorted, origins)| (sorted, Some(origins)))?,
            None => (sort.keys()?, None),
        };
        Ok(Self { is_first: sorted.differs_from_neighbour(-1), sorted, origins })
    }

    pub fn values(&self) -> Result<Expr> {
        self.sorted.clone().filter(self.is_first.clone())
    }

    pub fn counts(&self) -> Result<Expr> {
        self.sorted.run_bounds().and_then(|[_, lens]| lens.evaluated(Pass::Later))
    }

    fn origins(&self) -> Expr {
        self.origins.clone().expect("they were asked for")
    }

    /// Where each value first occurs.
    pub fn firsts(&self) -> Result<Expr> {
        self.origins().filter(self.is_first.clone())
    }

    /// For each element, the position of its value.
    pub fn inverse(&self) -> Result<Expr> {
        let origins = self.origins();
        if origins.len() == 0 {
            return Ok(origins);
        }
        let index = origins.dtype();
        let numbers = self.is_first.clone().cast(index).scan(Op::Add, 0)?;
        numbers.with(Op::Sub, Scalar::from_bits(index, 1)).moved_to(origins.cast(DType::U64))
    }
}

impl Expr {
    /// Whether each element equals one of a vector's.
    pub fn is_in(&self, set: &Self) -> Result<Self> {
        let needles = self.flatten();
        let found = if set.len() <= SMALL_SET || set.is_complex() {
            Shape::new(&[needles.len(), set.len()])?;
            needles.along(0, 2).binary(Op::Equal, set.clone()).reduce_axis(Op::Maximum, 1)
        } else {
            let sorted = Sort::by(set.clone(), Order::Ascending).keys()?;
            let places = sorted.search(needles.clone(), DType::U64)?;
            // The other zero sorts just before.
            let [before, at] = [places.clone().with(Op::Sub, 1u64), places]
                .map(|places| sorted.pick(0, places, *needles.shape()).binary(Op::Equal, needles.clone()));
            before.binary(Op::Or, at)
        };
        Ok(found.reshape(self.shape()))
    }

    /// At each element, the function that is linear between the points of two vectors, and constant beyond them.
    pub fn interp(&self, xs: &Self, ys: &Self) -> Result<Self> {
        let len = xs.len();
        ensure!(len > 0, InvalidInput, "cannot interpolate between no points");
        let is_out_of_order = || xs.shift(0, 1, xs.clone()).binary(Op::LessEqual, xs.clone()).unary(Op::Not);
        if !is_out_of_order().passes() {
            let position = is_out_of_order().first_true()?;
            return Err(crate::error::error!(
                InvalidInput,
                "cannot interpolate: xs must not decrease or be NaN, but does at position {position}"
            ));
        }
        let (x, xs, ys) = (self.flatten().widened(), xs.clone().widened(), ys.clone().widened());
        // A search counts what is below, so mirror both sides. Unlike `-x`, this makes the zeros alike.
        let mirrored = |values: Self| values.zeros_like(Shape::SCALAR).binary(Op::Sub, values);
        let above = mirrored(xs.flip(0)).search(mirrored(x.clone()), DType::U64)?;
        let reached = Self::scalar(x.ctx(), len.into()).binary(Op::Sub, above);
        let places = [reached.clone().with(Op::Maximum, 1u64).with(Op::Sub, 1u64), reached];
        let [[x0, x1], [y0, y1]] =
            [xs, ys].map(|knots| places.clone().map(|places| knots.pick(0, places, *x.shape())));

        let is_level =
            [(&x, &x0), (&x0, &x1), (&y0, &y1)].map(|(a, b)| a.clone().binary(Op::Equal, b.clone()));
        let slope = y1.binary(Op::Sub, y0.clone()).binary(Op::Div, x1.binary(Op::Sub, x0.clone()));
        let between = slope.binary(Op::Mul, x.clone().binary(Op::Sub, x0)).binary(Op::Add, y0.clone());
        let [at_knot, outside, flat] = is_level;
        let sloped = outside.clone().select(y0.clone(), between.clone());
        let value = at_knot
            .binary(Op::Or, outside)
            .binary(Op::Or, flat)
            .select(y0, between)
            .with_gradient_of(&sloped);
        Ok(x.clone().unary(Op::IsNan).select(x, value).cast(self.dtype()).reshape(self.shape()))
    }
}
