//! Gradients against finite differences.

use crate::error::{Result, or_panic};
use crate::ir::Op;
use crate::ops::Stream;
use crate::runtime::Expr;
use crate::{Float, GpuScalar, LoopState, grad};

/// The random directions that are tried for each part of the argument.
const DIRECTIONS: usize = 3;

/// Asserts that the [gradient](grad) of `f` at `x` agrees with central differences, along some seeded directions in each
/// part of `x`. Use `f64` where you can, and keep away from kinks: each element moves by about ε^⅓ of its size, or of 1.
///
/// ```
/// let x = gpuvec::GpuVec::from_slice(&gpuvec::Context::new()?, &[0.5f32, 2.0])?;
/// gpuvec::testing::assert_gradient(x, |x| (x.sin() * x.rev()).sum_on_device());
/// # Ok::<(), gpuvec::Error>(())
/// ```
///
/// # Panics
///
/// If they differ by more than the differences' own error explains, or if `f` or its gradient fails.
#[track_caller]
pub fn assert_gradient<S: LoopState, T: Float>(x: S, f: impl Fn(S) -> Result<GpuScalar<T>>) {
    let x = x.into_parts();
    let gradient = or_panic(grad(S::from_parts(x.clone()), &f)).into_parts();
    let mut stream = Stream::at(1, 0);
    for (n, (part, gradient)) in x.iter().zip(&gradient).enumerate() {
        let Some((value, gradient)) = part.value().zip(gradient.value()) else { continue };
        let epsilon = value.dtype().epsilon().max(T::DTYPE.epsilon());
        let (step, float) = (epsilon.cbrt(), value.dtype().real().computed_as());
        for _ in 0..if value.dtype().is_inexact() { DIRECTIONS } else { 0 } {
            let mut draw = || stream.draw(value.ctx(), float, value.len()).reshape(value.shape());
            let draws = if value.is_complex() { Expr::of_parts([draw(), draw()]) } else { draw() };
            let direction = draws.cast(value.dtype()).by_real(Op::Mul, &(value.clone().modulus() + 1.0));
            let at = |distance: f64| {
                let mut moved = x.clone();
                moved[n] = part.map(|value| value + &direction * distance);
                or_panic(f(S::from_parts(moved)).and_then(|y| y.get())).to_f64().unwrap_or(f64::NAN)
            };
            let [near, far] = [step, 2.0 * step].map(|step| (at(step) - at(-step)) / (2.0 * step));
            let terms = (gradient.clone().conjugated() * &direction).re().cast(float).flatten();
            let [found, size] =
                [terms.clone(), terms.unary(Op::Abs)].map(|terms| or_panic(terms.total(Op::Add)).to_f64());
            // The two steps show the error of truncation, and the value's size bounds that of rounding.
            let bound =
                2.0 * (near - far).abs().min(size / 16.0) + 32.0 * step * step * (size + at(0.0).abs());
            assert!(
                (found - near).abs() <= bound,
                "the gradient of part {n} has the slope {found} along a direction, but differences give {near}"
            );
        }
    }
}
