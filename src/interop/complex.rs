//! `Complex<f32>` and `Complex<f64>` as elements.

use num_complex::Complex;

use crate::error::or_panic;
use crate::graph::Expr;
use crate::program::Op;
use crate::vec::{Handle, Storable, elements, numbers, operands, scalar_on_the_left};
use crate::{ArrayOperand, Element, Float, GpuArray, GpuScalar, GpuVec, Operand};

numbers!(Complex<f32> => C32, Complex<f64> => C64; |value| Complex::new(num_traits::AsPrimitive::as_(value), 0.0));

macro_rules! complex_methods {
    ($($handle:ident),*) => {$(
        /// With the `complex` feature. Arithmetic gives `num-complex`'s bits.
        impl<R: Float> $handle<Complex<R>>
        where
            Complex<R>: Element,
        {
            /// The real part.
            #[doc(alias = "real")]
            pub fn re(&self) -> $handle<R> {
                Handle::wrap(self.expr.clone().unary(Op::Re))
            }

            /// The imaginary part.
            #[doc(alias = "imag")]
            pub fn im(&self) -> $handle<R> {
                Handle::wrap(self.expr.clone().unary(Op::Im))
            }

            /// The conjugate.
            pub fn conj(&self) -> Self {
                Self::wrap(self.re().expr.binary(Op::FromParts, (-self.im()).expr))
            }

            /// The distance from zero, by [`hypot`](GpuVec::hypot).
            pub fn modulus(&self) -> $handle<R> {
                self.re().hypot(self.im())
            }

            /// The square of the modulus: `re * re + im * im`.
            pub fn norm_sqr(&self) -> $handle<R> {
                let (re, im) = (self.re(), self.im());
                &re * &re + &im * &im
            }

            /// The angle from the positive real axis, by [`atan2`](GpuVec::atan2).
            #[doc(alias = "angle")]
            pub fn arg(&self) -> $handle<R> {
                self.im().atan2(self.re())
            }
        }
    )*};
}
complex_methods!(GpuVec, GpuArray, GpuScalar);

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
