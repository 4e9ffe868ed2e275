//! Element-wise methods, for vectors, arrays, scalars on the device and sharded vectors alike.

use super::{
    ArrayOperand, Element, Float, FloatOrComplex, GpuScalar, GpuVec, Handle, Integer, Number, Operand,
    ScalarOperand, operands,
};
use crate::api::array::GpuArray;
use crate::api::sharded::{ShardedVec, of_the_part};
use crate::error::or_panic;
use crate::ir::Op;
use crate::ops::formulas;
use crate::runtime::Expr;

macro_rules! element_type {
    (Real) => {
        T::Real
    };
    ($other:ident) => {
        $other
    };
}

macro_rules! methods {
    ($(impl $bound:ident $($ordered:ident)? { $($rows:tt)* })*) => {$(
        methods!(@impl GpuVec Operand $bound [$($ordered)?] $($rows)*);
        methods!(@impl GpuArray ArrayOperand $bound [$($ordered)?] $($rows)*);
        methods!(@impl GpuScalar ScalarOperand $bound [$($ordered)?] $($rows)*);
        methods!(@sharded $bound $($rows)*);
    )*};
    (@sharded $bound:ident $(
        $(#[$doc:meta])* $name:ident($($other:ident),* $(; $($plain:ident: $kind:ty),*)?) -> $result:ident = $formula:expr;
    )*) => {
        impl<T: $bound> ShardedVec<T> {
            of_the_part!($($name($($other: T),* $(; $($plain: $kind),*)?) -> element_type!($result);)*);
        }
    };
    (@impl $handle:ident $operand:ident $bound:ident $ordered:tt $(
        $(#[$doc:meta])* $name:ident($($other:ident),* $(; $($plain:ident: $kind:ty),*)?) -> $result:ident = $formula:expr;
    )*) => {
        impl<T: $bound> $handle<T> {$(
            $(#[$doc])*
            #[doc = methods!(@panics $($other)*)]
            #[track_caller]
            pub fn $name(&self $(, $other: impl $operand<T>)* $($(, $plain: $kind)*)?) -> $handle<element_type!($result)> {
                methods!(@check $ordered);
                let action = concat!("apply ", stringify!($name), " to");
                $($(let $plain = GpuScalar::new(self.context(), $plain);)*)?
                let operands = operands!(Self, action, self.expr.clone() $(, $other)* $($(, $plain)*)?);
                Handle::wrap(Formula::of($formula, or_panic(operands)))
            }
        )*}
    };
    (@panics) => { "" };
    (@panics $($other:ident)+) => { "\n# Panics\n\nIf the operands' shapes or contexts do not fit." };
    (@check []) => {};
    (@check [ordered]) => { let () = T::IS_ORDERED; };
}

trait Formula<const N: usize> {
    fn of(self, operands: [Expr; N]) -> Expr;
}

impl<const N: usize> Formula<N> for Op {
    fn of(self, operands: [Expr; N]) -> Expr {
        Expr::apply(self, operands)
    }
}

impl<const N: usize, F: FnOnce([Expr; N]) -> Expr> Formula<N> for F {
    fn of(self, operands: [Expr; N]) -> Expr {
        self(operands)
    }
}

/// Passes the table of methods to the macro `$consumer`. A row has a method's docs, its name, its further operands,
/// after a semicolon any plain numbers, its result's element type, and either a row of the operation table or a
/// function of all those. `ordered` rules out complex numbers.
macro_rules! method_table {
    ($consumer:ident) => { $consumer! {
        impl Element {
            /// Whether each element equals the other's. A NaN equals nothing, and the zeros are equal.
            equal(other) -> bool = Op::Equal;
            /// Whether each element differs from the other's. A NaN differs from everything.
            not_equal(other) -> bool = |[x, y]: [Expr; 2]| x.binary(Op::Equal, y).unary(Op::Not);
        }
        impl Element ordered {
            /// `self < other` for each element.
            less(other) -> bool = Op::Less;
            /// `self <= other` for each element.
            less_equal(other) -> bool = Op::LessEqual;
            /// `self > other` for each element.
            greater(other) -> bool = |[x, y]: [Expr; 2]| y.binary(Op::Less, x);
            /// `self >= other` for each element.
            greater_equal(other) -> bool = |[x, y]: [Expr; 2]| y.binary(Op::LessEqual, x);
            /// The smaller of each pair: NaN if either is, and `-0.0` before `0.0`.
            minimum(other) -> T = Op::Minimum;
            /// The larger of each pair: NaN if either is, and `0.0` before `-0.0`.
            maximum(other) -> T = Op::Maximum;
            /// Each element, raised to `low` and then lowered to `high`. It is NaN if any of the three
            /// is. Unlike Rust's, it does not check the bounds: if they are crossed, `high` wins.
            #[doc(alias = "clip")]
            clamp(low, high) -> T = formulas::clamp;
        }
        impl Number {
            /// `self * factor + addend`. Floats are rounded once.
            #[doc(alias = "fma")]
            mul_add(factor, addend) -> T = Op::MulAdd;
            /// `self * self`.
            square() -> T = |[x]: [Expr; 1]| x.squared();
        }
        impl Number ordered {
            /// The absolute value. An integer's `MIN` stays `MIN`.
            abs() -> T = Op::Abs;
            /// 1 or -1, by the sign. An integer 0 gives 0, and NaN gives NaN.
            #[doc(alias = "sign")]
            signum() -> T = Op::Signum;
            /// The remainder that is never negative, as Rust's. A float's can round up to `divisor.abs()`.
            rem_euclid(divisor) -> T = formulas::rem_euclid;
            /// The Euclidean quotient, as Rust's. For integers it goes with [`rem_euclid`](Self::rem_euclid).
            /// For floats it need not, as `self / divisor` is rounded first: 11 by 2.2 gives 5, though the
            /// remainder is 2.1999….
            div_euclid(divisor) -> T = formulas::div_euclid;
        }
        impl Integer {
            /// `self` to a power, as Rust's `wrapping_pow`.
            pow(; exponent: u32) -> T = Op::Pow;
            /// The number of bits that are set.
            #[doc(alias = "popcount")]
            count_ones() -> u32 = Op::CountOnes;
            /// The number of bits that are clear.
            count_zeros() -> u32 = |[x]: [Expr; 1]| x.unary(Op::Not).unary(Op::CountOnes);
            /// The number of clear bits above the highest that is set.
            leading_zeros() -> u32 = Op::LeadingZeros;
            /// The number of clear bits below the lowest that is set.
            trailing_zeros() -> u32 = Op::TrailingZeros;
            /// The bits, rotated towards the high end.
            rotate_left(bits) -> T = Op::RotateLeft;
            /// The bits, rotated towards the low end.
            rotate_right(bits) -> T = |[x, bits]: [Expr; 2]| x.binary(Op::RotateLeft, bits.unary(Op::Neg));
        }
        impl FloatOrComplex {
            /// The square root. A complex one has no negative real part.
            sqrt() -> T = |[x]: [Expr; 1]| x.sqrt();
            /// `e` to the power of `self`. It is [inexact](crate::manual::semantics#inexact-functions).
            exp() -> T = |[x]: [Expr; 1]| x.exp();
            /// The natural logarithm, which is inexact too. A complex one has an imaginary part from -π to π.
            ln() -> T = |[x]: [Expr; 1]| x.ln();
            /// `self` to an integer power, by repeated squaring from the exponent's lowest bit. A real
            /// negative power is the reciprocal of the positive one. A complex power has `num-complex`'s bits.
            powi(; exponent: i32) -> T = Op::Powi;
            /// The conjugate. A real number is its own.
            conj() -> T = |[x]: [Expr; 1]| x.conjugated();
            /// The real part.
            #[doc(alias = "real")]
            re() -> Real = |[x]: [Expr; 1]| x.re();
            /// The imaginary part, which is 0 for a real number.
            #[doc(alias = "imag")]
            im() -> Real = |[x]: [Expr; 1]| x.im();
            /// The distance from zero: by [`hypot`](GpuVec::hypot), or a real number's absolute value.
            modulus() -> Real = |[x]: [Expr; 1]| x.modulus();
            /// The square of the modulus: `re * re + im * im`.
            norm_sqr() -> Real = |[x]: [Expr; 1]| x.norm_sqr();
            /// Whether each element, or either of its parts, is NaN.
            #[doc(alias = "isnan")]
            is_nan() -> bool = |[x]: [Expr; 1]| formulas::in_either_part(Op::IsNan, x);
            /// Whether each element, or either of its parts, is an infinity.
            #[doc(alias = "isinf")]
            is_infinite() -> bool = |[x]: [Expr; 1]| formulas::in_either_part(Op::IsInfinite, x);
            /// Whether each element has neither an infinity nor a NaN.
            #[doc(alias = "isfinite")]
            is_finite() -> bool = |[x]: [Expr; 1]| x.finite_mask();
            /// Whether each element equals the other's, or both are finite and `|self - other|` is at most
            /// `absolute + relative * |other|`. NumPy's defaults are 1e-5 and 1e-8.
            ///
            /// ```
            /// # use gpuvec::*;
            /// # let ctx = Context::new()?;
            /// let x = GpuVec::from_slice(&ctx, &[1000.001f64, 1000.1])?;
            /// assert_eq!(x.is_close(1000.0, 1e-5, 1e-8).to_vec()?, [true, false]);
            /// # Ok::<(), Error>(())
            /// ```
            #[doc(alias = "isclose", alias = "allclose")]
            is_close(other; relative: T::Real, absolute: T::Real) -> bool = formulas::is_close;
        }
        impl Float {
            /// `1 / self`.
            #[doc(alias = "reciprocal")]
            recip() -> T = |[x]: [Expr; 1]| x.float_like(1.0).binary(Op::Div, x);
            /// Rounded down.
            floor() -> T = Op::Floor;
            /// Rounded up.
            ceil() -> T = Op::Ceil;
            /// Rounded towards zero.
            trunc() -> T = Op::Trunc;
            /// Rounded to the nearest integer, halves away from zero.
            round() -> T = Op::Round;
            /// Rounded to the nearest integer, halves to the even one.
            #[doc(alias = "rint")]
            round_ties_even() -> T = Op::RoundTiesEven;
            /// `self - self.trunc()`.
            fract() -> T = |[x]: [Expr; 1]| x.clone().binary(Op::Sub, x.unary(Op::Trunc));
            /// The magnitude of `self` with the sign of `sign`. Every NaN counts as positive.
            copysign(sign) -> T = Op::Copysign;
            /// The [`minimum`](Self::minimum), but NaN only if both are.
            fmin(other) -> T = |operands: [Expr; 2]| formulas::unless_nan(Op::Minimum, operands);
            /// The [`maximum`](Self::maximum), but NaN only if both are.
            fmax(other) -> T = |operands: [Expr; 2]| formulas::unless_nan(Op::Maximum, operands);
            /// The next value of the type in the direction of `target`, or `target` if the two are equal.
            nextafter(target) -> T = formulas::nextafter;
            /// Radians as degrees.
            #[doc(alias = "degrees")]
            to_degrees() -> T = |[x]: [Expr; 1]| x.with_float(Op::Mul, 1f64.to_degrees());
            /// Degrees as radians.
            #[doc(alias = "radians")]
            to_radians() -> T = |[x]: [Expr; 1]| x.with_float(Op::Mul, 1f64.to_radians());
            /// Whether each element is finite, and neither zero nor subnormal.
            is_normal() -> bool = formulas::is_normal;
            /// Whether each element lies strictly between zero and the smallest normal number.
            is_subnormal() -> bool = formulas::is_subnormal;
            /// Whether each element is below zero or is `-0.0`. Unlike in Rust, every NaN counts as positive.
            #[doc(alias = "signbit")]
            is_sign_negative() -> bool = Op::IsSignNegative;
            /// Whether each element is above zero, `0.0` or NaN. Unlike in Rust, every NaN counts as positive.
            is_sign_positive() -> bool = |[x]: [Expr; 1]| x.unary(Op::IsSignNegative).unary(Op::Not);

            /// The cube root. This and the functions below are [inexact](crate::manual::semantics#inexact-functions),
            /// but have the bits of [`math`](crate::math) on every device.
            cbrt() -> T = Op::Cbrt;
            /// `sqrt(self² + other²)`, without overflow on the way.
            hypot(other) -> T = Op::Hypot;
            /// `self` to the power of `exponent`.
            #[doc(alias = "power")]
            powf(exponent) -> T = Op::Powf;
            /// 2 to the power of `self`.
            exp2() -> T = Op::Exp2;
            /// `exp(self) - 1`, accurate near 0.
            #[doc(alias = "expm1")]
            exp_m1() -> T = Op::ExpM1;
            /// `ln(1 + self)`, accurate near 0.
            #[doc(alias = "log1p")]
            ln_1p() -> T = Op::Ln1p;
            /// The logarithm to any base.
            log(base) -> T = Op::Log;
            /// The logarithm to base 2.
            log2() -> T = Op::Log2;
            /// The logarithm to base 10.
            log10() -> T = Op::Log10;
            /// The sine, of radians.
            sin() -> T = Op::Sin;
            /// The cosine, of radians.
            cos() -> T = Op::Cos;
            /// The tangent, of radians.
            tan() -> T = Op::Tan;
            /// The inverse sine.
            #[doc(alias = "arcsin")]
            asin() -> T = Op::Asin;
            /// The inverse cosine.
            #[doc(alias = "arccos")]
            acos() -> T = Op::Acos;
            /// The inverse tangent.
            #[doc(alias = "arctan")]
            atan() -> T = Op::Atan;
            /// The angle of the point `(x, self)`.
            #[doc(alias = "arctan2")]
            atan2(x) -> T = Op::Atan2;
            /// The hyperbolic sine.
            sinh() -> T = Op::Sinh;
            /// The hyperbolic cosine.
            cosh() -> T = Op::Cosh;
            /// The hyperbolic tangent.
            tanh() -> T = Op::Tanh;
            /// The inverse hyperbolic sine.
            #[doc(alias = "arcsinh")]
            asinh() -> T = Op::Asinh;
            /// The inverse hyperbolic cosine.
            #[doc(alias = "arccosh")]
            acosh() -> T = Op::Acosh;
            /// The inverse hyperbolic tangent.
            #[doc(alias = "arctanh")]
            atanh() -> T = Op::Atanh;
            /// The error function.
            erf() -> T = Op::Erf;
            /// `1 - erf(self)`, accurate for large arguments.
            erfc() -> T = Op::Erfc;
            /// The inverse of [`erf`](Self::erf).
            #[doc(alias = "erfinv")]
            erf_inv() -> T = Op::ErfInv;
            /// The gamma function, which is `(self - 1)!` for an integer. It is NaN at the negative integers.
            #[doc(alias = "tgamma", alias = "factorial")]
            gamma() -> T = Op::Gamma;
            /// The logarithm of the gamma function's magnitude.
            #[doc(alias = "lgamma", alias = "gammaln")]
            ln_gamma() -> T = Op::LnGamma;
            /// The derivative of [`ln_gamma`](Self::ln_gamma). It is NaN at the negative integers.
            #[doc(alias = "psi")]
            digamma() -> T = Op::Digamma;
            /// `ln(exp(self) + exp(other))`, without overflow on the way.
            logaddexp(other) -> T = formulas::logaddexp;
            /// `self * y.ln()`, but 0 where `self` is 0 and `y` is not NaN.
            xlogy(y) -> T = formulas::xlogy;
        }
    }};
}
pub(super) use method_table;
method_table!(methods);

macro_rules! cast {
    ($($handle:ident),*) => {$(
        impl<T: Element> $handle<T> {
            /// Each element `as U`. A `bool` becomes 0 or 1, and a number becomes `x != 0`.
            ///
            /// Halves convert by way of `f32`. A complex number gives its real part to a real type.
            #[doc(alias = "astype")]
            pub fn cast<U: Element>(&self) -> $handle<U> {
                Handle::wrap(self.expr.clone().cast(U::DTYPE))
            }
        }
    )*};
}
cast!(GpuVec, GpuArray, GpuScalar);

macro_rules! sin_cos {
    ($($handle:ident),*) => {$(
        impl<T: Float> $handle<T> {
            /// The sine and the cosine.
            pub fn sin_cos(&self) -> (Self, Self) {
                (self.sin(), self.cos())
            }
        }
    )*};
}
sin_cos!(GpuVec, GpuArray, GpuScalar, ShardedVec);

macro_rules! select {
    ($($handle:ident $operand:ident),*) => {$(
        impl $handle<bool> {
            /// `if_true` where the mask holds, and `if_false` elsewhere.
            ///
            /// ```
            /// # use gpuvec::*;
            /// # let ctx = Context::new()?;
            /// let x = GpuVec::from_slice(&ctx, &[-2, 5])?;
            /// assert_eq!(x.less(0).select(0, &x).to_vec()?, [0, 5]);
            /// # Ok::<(), Error>(())
            /// ```
            ///
            /// # Panics
            ///
            /// If the operands' shapes or contexts do not fit.
            #[doc(alias = "where")]
            #[track_caller]
            pub fn select<T: Element>(&self, if_true: impl $operand<T>, if_false: impl $operand<T>) -> $handle<T> {
                let [mask, if_true, if_false] = or_panic(operands!(Self, "select among", self.expr.clone(), if_true, if_false));
                Handle::wrap(mask.select(if_true, if_false))
            }
        }
    )*};
}
select!(GpuVec Operand, GpuArray ArrayOperand, GpuScalar ScalarOperand);

impl GpuScalar<bool> {
    /// One of two vectors or arrays as a whole. The host does not wait for the mask.
    ///
    /// # Panics
    ///
    /// If their shapes or the contexts do not fit.
    #[track_caller]
    pub fn select_between<H: super::Lazy>(&self, if_true: &H, if_false: &H) -> H {
        let all = [&self.expr, if_true.untyped(), if_false.untyped()].map(Expr::clone);
        or_panic(H::check("select between", &all));
        let [mask, if_true, if_false] = all;
        H::wrap(mask.select(if_true, if_false))
    }
}
