//! Arithmetic operators on untyped values, for formulas that should read as such. A plain number takes the other
//! operand's type, which is a float or a complex one.

use std::ops::{Add, Div, Mul, Neg, Sub};

use crate::dtype::Scalar;
use crate::ir::Op;
use crate::runtime::Expr;

impl Expr {
    pub fn constant_like(&self, value: f64) -> Self {
        Self::scalar(self.ctx(), Scalar::float(self.dtype().real().computed_as(), value)).cast(self.dtype())
    }

    pub fn reciprocal(self) -> Self {
        self.constant_like(1.0) / self
    }

    /// The product, or zero if either factor is, even by an infinity or a NaN.
    pub fn times_or_zero(self, factor: Self) -> Self {
        self.binary(Op::MulOrZero, factor)
    }

    /// The quotient by a real number, or zero where that is.
    pub fn over_or_zero(&self, divisor: &Self) -> Self {
        let is_zero = divisor.clone().with_float(Op::Equal, 0.0);
        is_zero.select(self.constant_like(0.0), self.clone().by_real(Op::Div, divisor))
    }

    /// Each part with a real operand.
    pub fn by_real(self, op: Op, real: &Self) -> Self {
        self.map_parts(|part| part.binary(op, real.clone()))
    }

    /// Zero where a mask fails.
    pub fn only_where(self, mask: Self) -> Self {
        let zero = self.constant_like(0.0);
        mask.select(self, zero)
    }
}

macro_rules! operators {
    ($($op:ident $method:ident),*) => {$(
        operators!(@impl $op $method, Expr, Expr, |a, b| [a, b]);
        operators!(@impl $op $method, Expr, &Expr, |a, b| [a, b.clone()]);
        operators!(@impl $op $method, &Expr, Expr, |a, b| [a.clone(), b]);
        operators!(@impl $op $method, &Expr, &Expr, |a, b| [a.clone(), b.clone()]);
        operators!(@impl $op $method, Expr, f64, |a, b| [a.clone(), a.constant_like(b)]);
        operators!(@impl $op $method, &Expr, f64, |a, b| [a.clone(), a.constant_like(b)]);
    )*};
    (@impl $op:ident $method:ident, $left:ty, $right:ty, |$a:ident, $b:ident| $operands:expr) => {
        impl $op<$right> for $left {
            type Output = Expr;

            #[inline(never)]
            fn $method(self, $b: $right) -> Expr {
                let $a = self;
                Expr::apply(Op::$op, $operands)
            }
        }
    };
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl Neg for Expr {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Op::Neg)
    }
}
