//! `exp`, `sin` and their kin: their accuracy, and their frozen bits.

mod accuracy;
mod arguments;
mod bits;
#[cfg(feature = "complex")]
mod complex;
mod special;

use gpuvec::{Float, GpuVec, Lazy, math};

use crate::support::*;

struct Row<T: Float> {
    name: &'static str,
    is_binary: bool,
    on_device: fn(&GpuVec<T>, &GpuVec<T>) -> GpuVec<T>,
    twin: fn(T, T) -> T,
    /// Correctly rounded, but for `log`.
    reference: fn(f64, f64) -> f64,
}

impl<T: Float> Row<T> {
    /// The error is below this many ulps.
    fn bound(&self) -> f64 {
        if matches!(self.name, "erfc" | "log") { 2.0 } else { 1.0 }
    }
}

macro_rules! rows {
    ($($name:ident($($y:ident)?) $reference:path;)*) => {
        fn rows<T: Float>() -> Vec<Row<T>> {
            use pxfm::*;
            vec![$(Row {
                name: stringify!($name),
                is_binary: !stringify!($($y)?).is_empty(),
                on_device: |x, _second| { $(let $y = _second;)? x.$name($($y)?) },
                twin: |x, _second| { $(let $y = _second;)? math::$name(x $(, $y)?) },
                reference: |x, _second| { $(let $y = _second;)? $reference(x $(, $y)?) },
            }),*]
        }
    };
}
rows! {
    cbrt() f_cbrt;    hypot(y) f_hypot; powf(y) f_pow;
    exp() f_exp;      exp2() f_exp2;    exp_m1() f_expm1;
    ln() f_log;       log2() f_log2;    log10() f_log10;  ln_1p() f_log1p;  log(y) quotient_of_logarithms;
    sin() f_sin;      cos() f_cos;      tan() f_tan;
    asin() f_asin;    acos() f_acos;    atan() f_atan;    atan2(y) f_atan2;
    sinh() f_sinh;    cosh() f_cosh;    tanh() f_tanh;
    asinh() f_asinh;  acosh() f_acosh;  atanh() f_atanh;
    erf() f_erf;      erfc() f_erfc;
}

fn quotient_of_logarithms(x: f64, base: f64) -> f64 {
    pxfm::f_log(x) / pxfm::f_log(base)
}

/// Every function of these arguments, from one kernel that serves any length.
fn results<T: Float>(xs: &[T], ys: &[T]) -> Vec<(Row<T>, Vec<T>)> {
    let (x, y) = (upload(xs), upload(ys));
    let results: Vec<_> = rows().iter().map(|row| (row.on_device)(&x, &y)).collect();
    gpuvec::eval_together(&results.iter().map(|result| result as &dyn Lazy).collect::<Vec<_>>()).unwrap();
    rows().into_iter().zip(results.iter().map(|result| result.to_vec().unwrap())).collect()
}
