//! `Complex<f32>` and `Complex<f64>` as elements.

use num_complex::Complex;

use crate::api::vec::{Handle, Storable, elements, operands, scalar_on_the_left};
use crate::error::or_panic;
use crate::ir::Op;
use crate::runtime::Expr;
use crate::{
    ArrayOperand, Element, Field, Float, FloatOrComplex, GpuArray, GpuScalar, GpuVec, Number, Operand,
    ScalarOperand,
};

elements!(Complex<f32> => C32, Complex<f64> => C64);
// For any `R`, so that the bound `Complex<R>: Element` is all that generic code needs.
scalar_on_the_left!([R: Float] Complex<R>: Add add, Sub sub, Mul mul, Div div, Rem rem);

impl<R: Float> Number for Complex<R>
where
    Self: Element,
{
    fn of(value: f64) -> Self {
        R::of(value).into()
    }
}

impl<R: Float> FloatOrComplex for Complex<R>
where
    Self: Element,
{
    type Real = R;
}

impl<R: Float + Field> Field for Complex<R>
where
    Self: Element,
{
    fn conj(self) -> Self {
        Self::new(self.re, -self.im)
    }

    fn from_real(re: R) -> Self {
        re.into()
    }
}

macro_rules! complex_methods {
    ($($handle:ident $operand:ident),*) => {$(
        /// With the `complex` feature. Arithmetic gives `num-complex`'s bits.
        impl<R: Float> $handle<Complex<R>>
        where
            Complex<R>: Element,
        {
            /// The angle from the positive real axis, by [`atan2`](GpuVec::atan2).
            #[doc(alias = "angle")]
            pub fn arg(&self) -> $handle<R> {
                self.im().atan2(self.re())
            }

            /// Complex numbers from their distances from zero and their angles.
            ///
            /// # Panics
            ///
            /// If the operands' shapes or contexts do not fit, here and in the methods below.
            #[track_caller]
            pub fn from_polar(modulus: &$handle<R>, angle: impl $operand<R>) -> Self {
                let [modulus, angle] = or_panic(operands!(Self, "make complex numbers of", modulus.expr.clone(), angle));
                Self::wrap(Expr::of_parts([Op::Cos, Op::Sin].map(|op| modulus.clone().binary(Op::Mul, angle.clone().unary(op)))))
            }

            /// Both parts times a real factor.
            #[track_caller]
            pub fn scale(&self, factor: impl $operand<R>) -> Self {
                let [z, factor] = or_panic(operands!(Self, "scale", self.expr.clone(), factor));
                Self::wrap(Expr::of_parts(z.parts().map(|part| part.binary(Op::Mul, factor.clone()))))
            }

            /// Both parts over a real divisor.
            #[track_caller]
            pub fn unscale(&self, divisor: impl $operand<R>) -> Self {
                let [z, divisor] = or_panic(operands!(Self, "scale", self.expr.clone(), divisor));
                Self::wrap(Expr::of_parts(z.parts().map(|part| part.binary(Op::Div, divisor.clone()))))
            }

            /// The quotient. Unlike `/`, neither part overflows or underflows where it fits, and zeros
            /// and infinities follow C99's annex G.
            #[track_caller]
            pub fn fdiv(&self, divisor: impl $operand<Complex<R>>) -> Self {
                let [z, divisor] = or_panic(operands!(Self, "divide", self.expr.clone(), divisor));
                Self::wrap(z.scaled_quotient(divisor))
            }
        }
    )*};
}
complex_methods!(GpuVec Operand, GpuArray ArrayOperand, GpuScalar ScalarOperand);

impl<R: Float> crate::ShardedVec<Complex<R>>
where
    Complex<R>: Element,
{
    crate::api::sharded::of_the_part! {
        arg() -> R;
        scale(factor: R) -> Complex<R>;  unscale(divisor: R) -> Complex<R>;  fdiv(divisor: Complex<R>) -> Complex<R>;
    }
}

impl<R: Float> GpuVec<Complex<R>>
where
    Complex<R>: Element,
{
    /// Complex numbers from their parts.
    ///
    /// ```
    /// # use gpuvec::{Context, GpuVec};
    /// # let ctx = Context::new()?;
    /// use num_complex::Complex;
    ///
    /// let re = GpuVec::from_slice(&ctx, &[3.0f32, 0.0])?;
    /// let z = GpuVec::from_parts(&re, 4.0);
    /// assert_eq!(z.conj().dot(&z)?, Complex::new(41.0, 0.0));
    /// # Ok::<(), gpuvec::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If the lengths or contexts differ.
    #[track_caller]
    pub fn from_parts(re: &GpuVec<R>, im: impl Operand<R>) -> Self {
        Self::wrap(Expr::apply(
            Op::FromParts,
            or_panic(operands!(Self, "make complex numbers of", re.expr.clone(), im)),
        ))
    }
}

impl<R: Float> GpuArray<Complex<R>>
where
    Complex<R>: Element,
{
    /// Complex numbers from their parts, which are broadcast together.
    #[track_caller]
    pub fn from_parts(re: &GpuArray<R>, im: impl ArrayOperand<R>) -> Self {
        Self::wrap(Expr::apply(
            Op::FromParts,
            or_panic(operands!(Self, "make complex numbers of", re.expr.clone(), im)),
        ))
    }
}
