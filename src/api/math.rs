//! The [inexact functions](crate::manual::semantics#inexact-functions) on plain numbers, with the bits
//! that every device gives. A test can therefore ask for equality.
//!
//! ```
//! use gpuvec::{Context, GpuVec, math};
//!
//! let xs = [0.5f32, 3.0, 1e30];
//! let on_device = GpuVec::from_slice(&Context::new()?, &xs)?.sin().exp();
//! assert_eq!(on_device.to_vec()?, xs.map(|x| math::exp(math::sin(x))));
//! # Ok::<(), gpuvec::Error>(())
//! ```

use std::cmp::Ordering;

use crate::Float;
use crate::backend::host;
use crate::dtype::{DType, Scalar};
use crate::ir::Op;

fn apply<T: Float, const N: usize>(op: Op, operands: [T; N]) -> T {
    if T::DTYPE == DType::F64 {
        T::of(host::apply(op, DType::F64, operands.map(|x| x.to_f64().unwrap_or(f64::NAN))))
    } else {
        T::of(host::apply(op, DType::F32, operands.map(|x| x.to_f32().unwrap_or(f32::NAN))).into())
    }
}

macro_rules! twins {
    ($($name:ident($($operand:ident),*) $op:ident;)*) => {$(
        #[doc = concat!("What [`GpuVec::", stringify!($name), "`](crate::GpuVec::", stringify!($name), ") gives for one element.")]
        pub fn $name<T: Float>($($operand: T),*) -> T {
            apply(Op::$op, [$($operand),*])
        }
    )*};
}
twins! {
    cbrt(x) Cbrt;    hypot(x, y) Hypot;  powf(x, exponent) Powf;
    exp(x) Exp;      exp2(x) Exp2;       exp_m1(x) ExpM1;
    ln(x) Ln;        log2(x) Log2;       log10(x) Log10;  ln_1p(x) Ln1p;  log(x, base) Log;
    sin(x) Sin;      cos(x) Cos;         tan(x) Tan;
    asin(x) Asin;    acos(x) Acos;       atan(x) Atan;    atan2(y, x) Atan2;
    sinh(x) Sinh;    cosh(x) Cosh;       tanh(x) Tanh;
    asinh(x) Asinh;  acosh(x) Acosh;     atanh(x) Atanh;
    erf(x) Erf;      erfc(x) Erfc;       erf_inv(x) ErfInv;
    gamma(x) Gamma;  ln_gamma(x) LnGamma;  digamma(x) Digamma;
}

/// The [`sin`] and the [`cos`].
pub fn sin_cos<T: Float>(x: T) -> (T, T) {
    (sin(x), cos(x))
}

/// Runs a formula in `f64`, or for any other type in `f32`.
macro_rules! widened {
    (|$($operand:ident),*| $formula:expr) => {
        if T::DTYPE == DType::F64 {
            $(let $operand = $operand.to_f64().unwrap_or(f64::NAN);)*
            T::of($formula)
        } else {
            $(let $operand = $operand.to_f32().unwrap_or(f32::NAN);)*
            T::of(f64::from($formula))
        }
    };
}

/// What [`GpuVec::square`](crate::GpuVec::square) gives for one element.
pub fn square<T: Float>(x: T) -> T {
    x * x
}

/// What [`GpuVec::fmin`](crate::GpuVec::fmin) gives for one element.
pub fn fmin<T: Float>(x: T, y: T) -> T {
    apply(Op::Minimum, [if x.is_nan() { y } else { x }, if y.is_nan() { x } else { y }])
}

/// What [`GpuVec::fmax`](crate::GpuVec::fmax) gives for one element.
pub fn fmax<T: Float>(x: T, y: T) -> T {
    -fmin(-x, -y)
}

/// What [`GpuVec::logaddexp`](crate::GpuVec::logaddexp) gives for one element.
pub fn logaddexp<T: Float>(x: T, y: T) -> T {
    widened!(|x, y| apply(Op::Maximum, [x, y]) + ln_1p(exp(if x == y { 0.0 } else { -(x - y).abs() })))
}

/// What [`GpuVec::xlogy`](crate::GpuVec::xlogy) gives for one element.
pub fn xlogy<T: Float>(x: T, y: T) -> T {
    widened!(|x, y| if x == 0.0 && !y.is_nan() { 0.0 } else { x * ln(y) })
}

/// What [`GpuVec::is_close`](crate::GpuVec::is_close) gives for one element.
pub fn is_close<T: Float>(x: T, y: T, relative: T, absolute: T) -> bool {
    let is_near = widened!(|x, y, relative, absolute| if (x - y).abs() <= absolute + relative * y.abs() {
        1.0
    } else {
        0.0
    });
    x == y || x.is_finite() && y.is_finite() && is_near == T::one()
}

/// What [`GpuVec::nextafter`](crate::GpuVec::nextafter) gives for one element.
pub fn nextafter<T: Float>(x: T, target: T) -> T {
    let with_bits = |bits| T::from_scalar(Scalar::from_bits(T::DTYPE, bits));
    match x.partial_cmp(&target) {
        None => T::nan(),
        Some(Ordering::Equal) => target,
        _ if x.is_zero() => with_bits(1).copysign(target),
        Some(order) if order.is_lt() == (x < T::zero()) => with_bits(x.to_scalar().to_bits() - 1),
        Some(_) => with_bits(x.to_scalar().to_bits() + 1),
    }
}
