//! Quantiles, by linear interpolation between two neighbours in sorted order.

use super::Order;
use crate::backend::device::Device;
use crate::dtype::{DType, Scalar};
use crate::error::{Result, ensure};
use crate::ir::Op;
use crate::runtime::{Context, Expr, Pass};
use crate::shape::Span;

/// What a NaN in a lane does to a statistic.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Nans {
    Spread,
    Skip,
}

pub(crate) fn check_fraction(fraction: f64) -> Result<()> {
    ensure!((0.0..=1.0).contains(&fraction), InvalidInput, "the quantile {fraction} is not in 0..=1");
    Ok(())
}

impl Expr {
    /// The quantile of each lane along an axis. It is NaN for a lane with nothing to go by.
    pub fn quantile(&self, axis: usize, fraction: f64, nans: Nans) -> Result<Self> {
        check_fraction(fraction)?;
        let (len, shape) = (self.shape()[axis], self.shape().without(axis));
        if self.len() == 0 {
            return Ok(self.float_like(f64::NAN).broadcast_to(&shape));
        }
        let sorted = self.sort_lanes(axis, Order::Ascending, None)?;
        let at = |i: usize| sorted.part_along(axis, Span::of(i..i + 1)).reshape(&shape);
        let quantile = if nans == Nans::Spread {
            let place = fraction * (len - 1) as f64;
            let neighbours = [place.floor(), place.ceil()].map(|place| at(place as usize));
            let [value] =
                in_f64(neighbours, |[low, high]| [interpolate(low, high, place.fract()).cast(self.dtype())])?;
            at(len - 1).unary(Op::IsNan).select(at(len - 1), value)
        } else {
            let last = sorted.present(axis).1.cast(DType::U64).with(Op::Maximum, 1u64).with(Op::Sub, 1u64);
            let place = |last: Self| last.cast(DType::F64).with_float(Op::Mul, fraction);
            let places = in_f64([last.clone()], |[last]| {
                [Op::Floor, Op::Ceil].map(|rounding| place(last.clone()).unary(rounding).cast(DType::U64))
            })?;
            let [low, high] = places.map(|places| {
                sorted.pick_each(axis, places.reshape(&self.shape().with(axis, 1))).reshape(&shape)
            });
            let [value] = in_f64([low, high, last], |[low, high, last]| {
                let place = place(last);
                let fraction = place.clone().binary(Op::Sub, place.unary(Op::Floor));
                [interpolate_by(low, high, fraction).cast(self.dtype())]
            })?;
            value
        };
        quantile.evaluated(Pass::Later)
    }
}

/// Work that needs `f64`, though its operands and results do not. Where a device has none, the host does it.
fn in_f64<const N: usize, const M: usize>(
    operands: [Expr; N],
    work: impl FnOnce([Expr; N]) -> [Expr; M],
) -> Result<[Expr; M]> {
    fn sent<const N: usize>(mut values: [Expr; N], ctx: &Context) -> Result<[Expr; N]> {
        for value in &mut values {
            *value = value.sent_to(ctx)?.reshape(value.shape());
        }
        Ok(values)
    }
    let ctx = operands[0].ctx().clone();
    if ctx.device().has_f64() {
        return Ok(work(operands));
    }
    sent(work(sent(operands, &Context::builder().device(&Device::host()).profile(false).build()?)?), &ctx)
}

/// The `f64` that is `fraction` of the way from `low` up to `high`.
pub(crate) fn interpolate(low: Expr, high: Expr, fraction: f64) -> Expr {
    let fraction = Expr::scalar(low.ctx(), Scalar::float(DType::F64, fraction));
    interpolate_by(low, high, fraction)
}

/// It is computed in twice the precision, because each plain formula either leaves the range or can fall as the
/// fraction rises.
fn interpolate_by(low: Expr, high: Expr, fraction: Expr) -> Expr {
    let [low, high] = [low, high].map(|end| end.cast(DType::F64));
    let plain = (low.is_tracked() || high.is_tracked()).then(|| &low + (&high - &low) * &fraction);
    let [low, high] = [low, high].map(|end| end.detached());
    let [is_low_finite, is_high_finite] = [&low, &high].map(|end| end.clone().unary(Op::IsFinite));
    let overflows = high.clone().binary(Op::Sub, low.clone()).unary(Op::IsInfinite);
    let scaled = |value: &Expr, factor| {
        overflows.clone().select(value.clone().with_float(Op::Mul, factor), value.clone())
    };
    let fma = |a: &Expr, b: &Expr, c: Expr| Expr::apply(Op::MulAdd, [a.clone(), b.clone(), c]);

    let [gap, gap_error] = sum_and_error(scaled(&high, 0.5), scaled(&low, 0.5).unary(Op::Neg));
    let part = fraction.clone().binary(Op::Mul, gap.clone());
    let part_error = fma(&fraction, &gap_error, fma(&fraction, &gap, part.clone().unary(Op::Neg)));
    let [value, error] = sum_and_error(scaled(&low, 0.5), part);
    let value = scaled(&value.binary(Op::Add, error.binary(Op::Add, part_error)), 2.0);

    let nearer = fraction.with_float(Op::Less, 0.5).select(low.clone(), high.clone());
    let has_finite_end = is_low_finite.clone().binary(Op::Or, is_high_finite.clone());
    let unbounded = has_finite_end.select(low.clone().binary(Op::Add, high.clone()), nearer);
    let value = low
        .clone()
        .binary(Op::Equal, high)
        .select(low, is_low_finite.and(is_high_finite).select(value, unbounded));
    plain.iter().fold(value, Expr::with_gradient_of)
}

/// The rounded sum, and exactly what it lacks.
fn sum_and_error(a: Expr, b: Expr) -> [Expr; 2] {
    let is_smaller = a.clone().unary(Op::Abs).binary(Op::Less, b.clone().unary(Op::Abs));
    let [large, small] = [[&b, &a], [&a, &b]].map(|[x, y]| is_smaller.clone().select(x.clone(), y.clone()));
    let sum = a.binary(Op::Add, b);
    [sum.clone(), small.binary(Op::Sub, sum.binary(Op::Sub, large))]
}
