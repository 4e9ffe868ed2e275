//! Complex division by the school formula, with exponents that cannot overflow. Scaling by powers of two is
//! exact, so it has the bits of `/` wherever all of that one's steps stay normal.

use crate::dtype::DType;
use crate::ir::Op;
use crate::runtime::Expr;

/// A float as `mantissa` times 2^`exponent`.
#[derive(Clone)]
struct Unbounded {
    mantissa: Expr,
    exponent: Expr,
}

impl Unbounded {
    fn new(value: Expr) -> Self {
        let exponent = value.clone().unary(Op::Exponent);
        Self { mantissa: value.binary(Op::Ldexp, exponent.clone().unary(Op::Neg)), exponent }
    }

    fn times(&self, other: &Self) -> Self {
        Self {
            mantissa: self.mantissa.clone().binary(Op::Mul, other.mantissa.clone()),
            exponent: self.exponent.clone().binary(Op::Add, other.exponent.clone()),
        }
    }

    /// The sum or the difference.
    fn joined(self, op: Op, other: Self) -> Self {
        let exponent = self.exponent.clone().binary(Op::Maximum, other.exponent.clone());
        let [left, right] = [self, other]
            .map(|term| term.mantissa.binary(Op::Ldexp, term.exponent.binary(Op::Sub, exponent.clone())));
        Self { mantissa: left.binary(op, right), exponent }
    }
}

/// Whether a number is an infinity, and its parts. An infinity's are only its direction: ±1 or ±0.
fn finite_stand_in(number: Expr) -> (Expr, [Expr; 2]) {
    let parts = number.parts();
    let [re, im] = parts.clone().map(|part| part.unary(Op::IsInfinite));
    let is_infinite = re.binary(Op::Or, im);
    let parts = parts.map(|part| {
        let direction =
            part.clone().unary(Op::IsInfinite).cast(part.dtype()).binary(Op::Copysign, part.clone());
        is_infinite.clone().select(direction, part)
    });
    (is_infinite, parts)
}

impl Expr {
    /// As in C99's annex G, an infinity over a finite number and a number over zero are infinities, and a
    /// finite number over an infinity is zero. Each is a quotient of directions, times that size.
    pub fn scaled_quotient(self, divisor: Self) -> Self {
        if self.is_tracked() || divisor.is_tracked() {
            let quotient = self.detached().scaled_quotient(divisor.detached());
            return quotient.with_rule([self.hollow(), divisor], |n, [_, divisor], y, dy| {
                let above = if n == 0 { y.constant_like(1.0) } else { -y.clone() };
                Ok(dy.times_or_zero(above.scaled_quotient(divisor.clone()).conjugated()))
            });
        }
        let is_by_zero = divisor.clone().cast(DType::Bool).unary(Op::Not);
        let ((is_infinite, [a, b]), (is_by_infinity, [c, d])) =
            (finite_stand_in(self), finite_stand_in(divisor));
        let [zero, one, infinity] = [0.0, 1.0, f64::INFINITY].map(|value| a.float_like(value));
        let c = is_by_zero.clone().select(one.clone().binary(Op::Copysign, c.clone()), c);
        let growth = is_infinite.binary(Op::Or, is_by_zero).select(infinity, one.clone());
        let size = growth.binary(Op::Mul, is_by_infinity.select(zero, one));

        let [a, b, c, d] = [a, b, c, d].map(Unbounded::new);
        let below = c.times(&c).joined(Op::Add, d.times(&d));
        let above = [a.times(&c).joined(Op::Add, b.times(&d)), b.times(&c).joined(Op::Sub, a.times(&d))];
        Self::of_parts(above.map(|above| {
            let mantissa =
                above.mantissa.binary(Op::Div, below.mantissa.clone()).binary(Op::Mul, size.clone());
            mantissa.binary(Op::Ldexp, above.exponent.binary(Op::Sub, below.exponent.clone()))
        }))
    }
}
