//! The derivatives of the element-wise operations.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10, PI};

use crate::ir::Op;
use crate::runtime::Expr;

/// The derivative of the result `y` by operand `n`. There is none for the steps of other operations.
pub(super) fn partial(op: Op, n: usize, operands: &[Expr], y: &Expr) -> Option<Expr> {
    let (x, last) = (&operands[0], &operands[operands.len().min(2) - 1]);
    let (own, other) = if n == 0 { (x, last) } else { (last, x) };
    let (of, constant) =
        (|op: Op, value: &Expr| value.clone().unary(op), |value: f64| y.constant_like(value));
    let sign = |value: &Expr| {
        of(Op::Signum, value).only_where(value.clone().with_float(Op::Equal, 0.0).unary(Op::Not))
    };
    let below_one = || (constant(1.0) - x) * (x + 1.0);
    let bell = || (-(x * x)).unary(Op::Exp) * FRAC_2_SQRT_PI;
    Some(match (op, n) {
        (Op::Mul | Op::MulOrZero | Op::MulAdd, _) => other.clone(),
        (Op::Div, 0) => last.clone().reciprocal(),
        (Op::Div, _) => -(y / last),
        (Op::Rem, 0) => constant(1.0),
        (Op::Rem, _) => ((y - x) / last).map_parts(|part| part.unary(Op::Round)),
        (Op::Abs, _) => sign(x),
        (Op::Copysign, 0) => sign(x) * of(Op::Signum, y),
        (Op::Copysign, _) => constant(0.0),
        (Op::Minimum | Op::Maximum, _) => {
            let [is_below, is_above] =
                [[own, other], [other, own]].map(|[a, b]| a.clone().binary(Op::Less, b.clone()));
            let [loses, wins] = if op == Op::Maximum { [is_below, is_above] } else { [is_above, is_below] };
            loses.select(constant(0.0), wins.select(constant(1.0), constant(0.5)))
        }
        (Op::Sqrt, _) => constant(0.5) / y,
        (Op::Cbrt, _) => (y * y * 3.0).reciprocal(),
        (Op::Hypot, _) => own.over_or_zero(y),
        (Op::Powi, _) => {
            let less_one = last.clone().with(Op::Sub, crate::dtype::Scalar::from_bits(last.dtype(), 1));
            last.clone().cast(x.dtype()).times_or_zero(x.clone().binary(Op::Powi, less_one))
        }
        (Op::Powf, 0) => last.clone().times_or_zero(x.clone().binary(Op::Powf, last - 1.0)),
        (Op::Powf, _) => x.clone().with_float(Op::Equal, 0.0).select(constant(0.0), y * of(Op::Ln, x)),
        (Op::Exp, _) => y.clone(),
        (Op::Exp2, _) => y * LN_2,
        (Op::ExpM1, _) => of(Op::Exp, x),
        (Op::Ln, _) => x.clone().reciprocal(),
        (Op::Log2, _) => constant(LN_2.recip()) / x,
        (Op::Log10, _) => constant(LN_10.recip()) / x,
        (Op::Ln1p, _) => (x + 1.0).reciprocal(),
        (Op::Log, 0) => of(Op::Ln, last).reciprocal() / x,
        (Op::Log, _) => -(y / of(Op::Ln, last) / last),
        (Op::Sin, _) => of(Op::Cos, x),
        (Op::Cos, _) => -of(Op::Sin, x),
        (Op::Tan, _) => y * y + 1.0,
        (Op::Asin, _) => below_one().sqrt().reciprocal(),
        (Op::Acos, _) => -below_one().sqrt().reciprocal(),
        (Op::Atan, _) => (x * x + 1.0).reciprocal(),
        (Op::Atan2, _) => {
            let radius = x.clone().binary(Op::Hypot, last.clone());
            other.over_or_zero(&radius).over_or_zero(&radius) * [1.0, -1.0][n]
        }
        (Op::Sinh, _) => of(Op::Cosh, x),
        (Op::Cosh, _) => of(Op::Sinh, x),
        (Op::Tanh, _) => (constant(1.0) - y) * (y + 1.0),
        (Op::Asinh, _) => x.clone().binary(Op::Hypot, constant(1.0)).reciprocal(),
        (Op::Acosh, _) => ((x - 1.0).sqrt() * (x + 1.0).sqrt()).reciprocal(),
        (Op::Atanh, _) => below_one().reciprocal(),
        (Op::Erf, _) => bell(),
        (Op::Erfc, _) => -bell(),
        (Op::ErfInv, _) => (y * y).unary(Op::Exp) / FRAC_2_SQRT_PI,
        (Op::Gamma, _) => y * of(Op::Digamma, x),
        (Op::LnGamma, _) => of(Op::Digamma, x),
        (Op::Digamma, _) => trigamma(x),
        _ => return None,
    })
}

/// By reflection, ten steps of the recurrence, and the asymptotic series (Abramowitz and Stegun, 6.4).
fn trigamma(x: &Expr) -> Expr {
    const BERNOULLI: [f64; 7] =
        [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0];
    let is_reflected = x.clone().with_float(Op::Less, 0.5);
    let z = is_reflected.clone().select(x.constant_like(1.0) - x, x.clone());
    let step = (&z + 10.0).reciprocal();
    let square = step.clone().squared();
    let series = BERNOULLI.iter().rev().fold(x.constant_like(0.0), |sum, &number| (sum + number) * &square);
    let sum = (0..10).rev().fold((series + 1.0) * step + square * 0.5, |sum, k| {
        sum + (&z + f64::from(k)).squared().reciprocal()
    });
    let sine = ((x - x.clone().unary(Op::Round)) * PI).unary(Op::Sin);
    is_reflected.select((x.constant_like(PI) / sine).squared() - &sum, sum)
}
