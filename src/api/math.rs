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

use crate::Float;
use crate::backend::host;
use crate::dtype::DType;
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
    erf(x) Erf;      erfc(x) Erfc;
}

/// The [`sin`] and the [`cos`].
pub fn sin_cos<T: Float>(x: T) -> (T, T) {
    (sin(x), cos(x))
}
