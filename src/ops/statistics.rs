//! Evenly spaced values, and counts between them.

use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::ir::Op;
use crate::runtime::Expr;
use crate::shape::Shape;

/// The points that divide a range into equal steps. `linspace` gives them, and `histogram` counts
/// between them.
pub(crate) struct Grid {
    dtype: DType,
    start: f64,
    end: f64,
    steps: usize,
    /// A power of two that keeps the step from overflowing or losing digits. It is nearly always 1.
    scale: f64,
    scaled_step: f64,
}

impl Grid {
    /// `start` and `end` are values of the float type `dtype`.
    pub fn new(dtype: DType, start: f64, end: f64, steps: usize) -> Self {
        let wide = dtype.computed_as();
        let rounded = |value| Scalar::float(wide, value).to_f64();
        let step = |scale: f64| rounded(rounded(end * scale - start * scale) / rounded(steps as f64));
        let scale = match step(1.0).abs() {
            f64::INFINITY => 0.5,
            size if size < wide.smallest_normal() && start != end => 2f64.powi(64),
            _ => 1.0,
        };
        Self { dtype, start, end, steps, scale, scaled_step: step(scale) }
    }

    /// The point after each `u64` number of steps.
    pub fn points(&self, steps: Expr) -> Expr {
        let constant = |value| Expr::scalar(steps.ctx(), Scalar::float(self.dtype.computed_as(), value));
        let (mut points, end) = (self.unbounded_points(steps.clone()), constant(self.end));
        if !self.scaled_step.is_finite() {
            // Zero times such a step is NaN.
            points = steps.clone().with(Op::Equal, 0u64).select(constant(self.start), points);
        }
        // Rounding can carry the last few past the end.
        let (lower, upper) = if self.start < self.end { (&points, &end) } else { (&end, &points) };
        let is_past = upper.clone().binary(Op::Less, lower.clone());
        steps.with(Op::Equal, self.steps).binary(Op::Or, is_past).select(end, points).cast(self.dtype)
    }

    fn unbounded_points(&self, steps: Expr) -> Expr {
        let offsets = steps.cast(self.dtype.computed_as()).with_float(Op::Mul, self.scaled_step);
        let points = offsets.with_float(Op::Add, self.start * self.scale);
        if self.scale == 1.0 { points } else { points.with_float(Op::Mul, self.scale.recip()) }
    }

    /// How many of `values` are in each bin.
    pub fn histogram(&self, values: Expr) -> Result<Expr> {
        self.bins(values)?.count_bins(self.steps)
    }

    /// The sum of the weights of the values in each bin.
    pub fn weighted_histogram(&self, values: Expr, weights: Expr) -> Result<Expr> {
        // One more bin takes all that are outside.
        let mut sums = weights.zeros_like(Shape::vector(self.steps.saturating_add(1)));
        sums.scatter_add(&self.bins(values)?.with(Op::Minimum, self.steps), weights)?;
        Ok(sums.part(0, 1, self.steps))
    }

    /// Each value's bin as a `u64`, or a larger number. A bin goes from one point up to the next, and the last
    /// includes the end. The grid ascends, and is finite.
    fn bins(&self, values: Expr) -> Result<Expr> {
        if self.steps == 0 {
            return Ok(values.cast(DType::U64));
        }
        let x = values.widened();
        let start = Expr::scalar(x.ctx(), Scalar::float(x.dtype(), self.start));
        let is_inside = start
            .binary(Op::LessEqual, x.clone())
            .binary(Op::And, x.clone().with_float(Op::LessEqual, self.end));
        let bins = if self.is_coarse() { self.bins_by_rounding(x) } else { self.bins_by_search(x)? };
        let nowhere = Expr::scalar(bins.ctx(), Scalar::from_bits(bins.dtype(), u64::MAX));
        Ok(is_inside.select(bins, nowhere).cast(DType::U64))
    }

    /// Whether all the roundings in a point and in `bins_by_rounding` add up to under half a step.
    fn is_coarse(&self) -> bool {
        let largest = self.start.abs().max(self.end.abs()).max(self.dtype.smallest_normal());
        // They are at most 4.5 epsilons of the arithmetic, and half an epsilon of the element type.
        let twice_the_error = (10.0 * self.dtype.computed_as().epsilon() + self.dtype.epsilon()) * largest;
        self.scale == 1.0 && self.scaled_step > twice_the_error && self.steps < u32::MAX as usize
    }

    /// The bin either starts or ends at the nearest point, so one comparison settles it.
    fn bins_by_rounding(&self, x: Expr) -> Expr {
        let steps = x.clone().with_float(Op::Sub, self.start).with_float(Op::Mul, self.scaled_step.recip());
        let nearest = steps.unary(Op::RoundTiesEven).with_float(Op::Minimum, (self.steps - 1) as f64);
        let point = self.unbounded_points(nearest.clone()).cast(self.dtype).widened();
        nearest.cast(DType::U32).binary(Op::Sub, x.binary(Op::Less, point).cast(DType::U32))
    }

    /// Right for any grid, even one whose points coincide.
    fn bins_by_search(&self, x: Expr) -> Result<Expr> {
        let (ctx, last) = (x.ctx().clone(), self.steps - 1);
        // A search counts what is below, so mirror both sides. Unlike `-x`, this makes the zeros alike.
        let mirrored = |x: Expr| Expr::scalar(&ctx, Scalar::zero(x.dtype())).binary(Op::Sub, x);
        let starts = self.points(Expr::sequence(&ctx, self.steps, last as u64, -1)).widened();
        let starts_above = mirrored(starts).search(mirrored(x), DType::U64)?;
        Ok(Expr::scalar(&ctx, last.into()).binary(Op::Sub, starts_above))
    }
}
