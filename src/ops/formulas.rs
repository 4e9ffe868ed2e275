//! Element-wise functions that are composed of rows of the operation table.

use crate::dtype::{Class, Scalar};
use crate::ir::Op;
use crate::runtime::Expr;

fn is_negative(x: &Expr) -> Expr {
    x.clone().with(Op::Less, Scalar::zero(x.dtype()))
}

fn is_nan(x: &Expr) -> Expr {
    x.clone().unary(Op::IsNan)
}

pub(crate) fn clamp([x, low, high]: [Expr; 3]) -> Expr {
    // As in Rust, a zero keeps its sign at a bound that is the other zero.
    let bounded = |x: Expr, op, bound| {
        let moved = x.clone().binary(op, bound);
        moved.clone().binary(Op::Equal, x.clone()).select(x, moved)
    };
    let is_tracked = [&x, &low, &high].into_iter().any(Expr::is_tracked);
    let plain =
        is_tracked.then(|| x.clone().binary(Op::Maximum, low.clone()).binary(Op::Minimum, high.clone()));
    plain.iter().fold(bounded(bounded(x, Op::Maximum, low), Op::Minimum, high), Expr::with_gradient_of)
}

pub(crate) fn rem_euclid([x, divisor]: [Expr; 2]) -> Expr {
    let remainder = x.binary(Op::Rem, divisor.clone());
    is_negative(&remainder).select(remainder.clone().binary(Op::Add, divisor.unary(Op::Abs)), remainder)
}

pub(crate) fn div_euclid([x, divisor]: [Expr; 2]) -> Expr {
    let quotient = x.clone().binary(Op::Div, divisor.clone());
    let is_float = x.dtype().computed_as().class() == Class::Float;
    let quotient = if is_float { quotient.unary(Op::Trunc) } else { quotient };
    let stepped = quotient.clone().binary(Op::Sub, divisor.clone().unary(Op::Signum));
    is_negative(&x.binary(Op::Rem, divisor)).select(stepped, quotient)
}

/// The minimum or the maximum, or else the operand that is not NaN.
pub(crate) fn unless_nan(op: Op, [x, y]: [Expr; 2]) -> Expr {
    is_nan(&x).select(y.clone(), is_nan(&y).select(x.clone(), x.binary(op, y)))
}

pub(crate) fn logaddexp(operands: [Expr; 2]) -> Expr {
    if operands.iter().any(Expr::is_tracked) {
        return logaddexp(operands.each_ref().map(Expr::detached)).with_rule(operands, |n, x, _, dy| {
            let are_endless = x[0].is_same_as(&x[1]).and(x[0].clone().unary(Op::IsInfinite));
            let gap = (&x[1 - n] - &x[n]).only_where(are_endless.unary(Op::Not));
            Ok(dy.times_or_zero((gap.exp() + 1.0).reciprocal()))
        });
    }
    let (dtype, [x, y]) = (operands[0].dtype(), operands.map(Expr::widened));
    // Equal infinities have no difference.
    let gap = x.clone().binary(Op::Sub, y.clone()).unary(Op::Abs).unary(Op::Neg);
    let gap = x.clone().binary(Op::Equal, y.clone()).select(x.float_like(0.0), gap);
    x.binary(Op::Maximum, y).binary(Op::Add, gap.unary(Op::Exp).unary(Op::Ln1p)).cast(dtype)
}

pub(crate) fn xlogy(operands: [Expr; 2]) -> Expr {
    if operands.iter().any(Expr::is_tracked) {
        return xlogy(operands.each_ref().map(Expr::detached)).with_rule(operands, |n, [x, y], _, dy| {
            let is_flat = x.clone().with_float(Op::Equal, 0.0).and(y.clone().with_float(Op::LessEqual, 0.0));
            Ok(dy.times_or_zero(
                if n == 0 { y.clone().ln() } else { x / y }.only_where(is_flat.unary(Op::Not)),
            ))
        });
    }
    let (dtype, [x, y]) = (operands[0].dtype(), operands.map(Expr::widened));
    let is_zero = x.clone().with_float(Op::Equal, 0.0).and(is_nan(&y).unary(Op::Not));
    is_zero.select(x.float_like(0.0), x.binary(Op::Mul, y.unary(Op::Ln))).cast(dtype)
}

pub(crate) fn nextafter([x, target]: [Expr; 2]) -> Expr {
    let (dtype, word) = (x.dtype(), x.dtype().unsigned());
    let [one, sign] = [1, 1 << (8 * word.size() - 1)].map(|bits| Scalar::from_bits(word, bits));
    let bits = x.clone().bitcast(word);
    let shrinks = x.clone().binary(Op::Less, target.clone()).binary(Op::Equal, is_negative(&x));
    let stepped = shrinks.select(bits.clone().with(Op::Sub, one), bits.with(Op::Add, one));
    let smallest = target.clone().bitcast(word).with(Op::And, sign).with(Op::Or, one);
    let next = x.clone().with_float(Op::Equal, 0.0).select(smallest, stepped).bitcast(dtype);
    let takes_target = x.clone().binary(Op::Equal, target.clone()).binary(Op::Or, is_nan(&target));
    let next = is_nan(&x).select(x.clone(), takes_target.select(target, next));
    if x.is_tracked() {
        next.clone().with_gradient_of(&x.broadcast_to(next.shape()))
    } else {
        next.detached()
    }
}

pub(crate) fn is_close(operands: [Expr; 4]) -> Expr {
    let [x, y, relative, absolute] = operands.map(Expr::widened);
    let bound = absolute.binary(Op::Add, relative.binary(Op::Mul, y.clone().modulus()));
    let is_near = x.clone().binary(Op::Sub, y.clone()).modulus().binary(Op::LessEqual, bound);
    let are_finite = x.clone().finite_mask().and(y.clone().finite_mask());
    is_near.and(are_finite).binary(Op::Or, x.binary(Op::Equal, y))
}

/// Whether a test holds for a real number, or for either part of a complex one.
pub(crate) fn in_either_part(test: Op, x: Expr) -> Expr {
    if x.is_complex() { Expr::apply(Op::Or, x.parts().map(|part| part.unary(test))) } else { x.unary(test) }
}

pub(crate) fn is_normal([x]: [Expr; 1]) -> Expr {
    let is_large = x.float_like(x.dtype().smallest_normal()).binary(Op::LessEqual, x.clone().unary(Op::Abs));
    is_large.and(x.unary(Op::IsFinite))
}

pub(crate) fn is_subnormal([x]: [Expr; 1]) -> Expr {
    let (is_zero, smallest) = (x.clone().with_float(Op::Equal, 0.0), x.dtype().smallest_normal());
    x.unary(Op::Abs).with_float(Op::Less, smallest).binary(Op::Xor, is_zero)
}
