//! Functions of complex numbers, from those of their parts. No step overflows where the result fits.

use crate::dtype::{Class, DType};
use crate::ir::Op;
use crate::runtime::Expr;

impl Expr {
    pub fn is_complex(&self) -> bool {
        self.dtype().class() == Class::Complex
    }

    pub fn parts(self) -> [Self; 2] {
        [Op::Re, Op::Im].map(|part| self.clone().unary(part))
    }

    pub fn of_parts([re, im]: [Self; 2]) -> Self {
        re.binary(Op::FromParts, im)
    }

    /// A function of each part, or of a real number itself.
    pub fn map_parts(self, function: impl Fn(Self) -> Self) -> Self {
        if self.is_complex() { Self::of_parts(self.parts().map(function)) } else { function(self) }
    }

    pub fn re(self) -> Self {
        if self.is_complex() { self.unary(Op::Re) } else { self }
    }

    pub fn im(self) -> Self {
        if self.is_complex() { self.unary(Op::Im) } else { self.zeros_like(*self.shape()) }
    }

    pub fn modulus(self) -> Self {
        if self.is_complex() { Self::apply(Op::Hypot, self.parts()) } else { self.unary(Op::Abs) }
    }

    pub fn norm_sqr(self) -> Self {
        if self.is_complex() { Self::apply(Op::Add, self.parts().map(Self::squared)) } else { self.squared() }
    }

    /// A real number is its own conjugate.
    pub fn conjugated(self) -> Self {
        if !self.is_complex() {
            return self;
        }
        let [re, im] = self.parts();
        Self::of_parts([re, im.unary(Op::Neg)])
    }

    /// This holomorphic function of `x`, whose formula has cases that must not be differentiated.
    fn with_derivative(self, x: Self, derivative: fn(&Self, &Self) -> Self) -> Self {
        self.with_rule([x], move |_, [x], y, dy| Ok(dy.times_or_zero(derivative(x, y).conjugated())))
    }

    pub fn exp(self) -> Self {
        if !self.is_complex() {
            return self.unary(Op::Exp);
        }
        if self.is_tracked() {
            return self.detached().exp().with_derivative(self, |_, y| y.clone());
        }
        let [x, y] = self.parts();
        let (size, one) = (x.clone().unary(Op::Exp), x.float_like(1.0));
        let overflows = size.clone().unary(Op::IsInfinite);
        let root = x.clone().with_float(Op::Mul, 0.5).unary(Op::Exp);
        let factors = [size, one].map(|factor| overflows.clone().select(root.clone(), factor));
        // Zero and infinity keep their size in any direction.
        let is_aimless =
            x.unary(Op::IsInfinite).binary(Op::And, y.clone().unary(Op::IsFinite).unary(Op::Not));
        let angle = is_aimless.select(y.float_like(0.0), y.clone());
        let [re, im] = [Op::Cos, Op::Sin].map(|op| factors.iter().fold(angle.clone().unary(op), times));
        Self::of_parts([re, y.clone().with_float(Op::Equal, 0.0).select(y, im)])
    }

    pub fn ln(self) -> Self {
        if !self.is_complex() {
            return self.unary(Op::Ln);
        }
        if self.is_tracked() {
            return self
                .detached()
                .ln()
                .with_derivative(self, |x, _| x.constant_like(1.0).scaled_quotient(x.clone()));
        }
        let [x, y] = self.parts();
        Self::of_parts([x.clone().binary(Op::LnHypot, y.clone()), y.binary(Op::Atan2, x)])
    }

    pub fn sqrt(self) -> Self {
        if !self.is_complex() {
            return self.unary(Op::Sqrt);
        }
        if self.is_tracked() {
            return self
                .detached()
                .sqrt()
                .with_derivative(self, |_, y| y.constant_like(0.5).scaled_quotient(y.clone()));
        }
        let [x, y] = self.parts();
        let [width, height] = [&x, &y].map(|part| part.clone().unary(Op::Abs));
        let is_small = width.clone().binary(Op::Maximum, height.clone()).with_float(Op::Less, 1.0);
        let either =
            |small: f64, large: f64| is_small.clone().select(x.float_like(small), x.float_like(large));
        let shift = if x.dtype() == DType::F32 { 2f64.powi(16) } else { 2f64.powi(32) };
        let scale = either(shift * shift / 2.0, 1.0 / 8.0);
        let [across, up] = [&width, &height].map(|part| times(part.clone(), &scale));
        let larger = across.clone().binary(Op::Hypot, up).binary(Op::Add, across).unary(Op::Sqrt);
        let is_infinite = height.clone().unary(Op::IsInfinite);
        let larger = is_infinite.clone().select(height.clone(), times(larger, &either(1.0 / shift, 2.0)));
        let smaller = height.binary(Op::Div, larger.clone().binary(Op::Add, larger.clone()));
        let is_extreme = larger.clone().with_float(Op::Equal, 0.0).binary(Op::Or, is_infinite);
        let smaller = is_extreme.select(larger.clone(), smaller);
        let is_left = x.clone().with_float(Op::Less, 0.0);
        let im = is_left.clone().select(larger.clone(), smaller.clone()).binary(Op::Copysign, y);
        Self::of_parts([is_left.select(smaller, larger), im])
    }
}

fn times(value: Expr, factor: &Expr) -> Expr {
    value.binary(Op::Mul, factor.clone())
}
