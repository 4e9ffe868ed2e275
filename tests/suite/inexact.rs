//! The functions that may differ between devices stay within their documented ulps.
//!
//! With `--nocapture`, this prints the largest error that it found for each.

use gpuvec::{Float, GpuVec, Lazy};

use crate::support::*;

// SAFETY: these are C99's signatures.
unsafe extern "C" {
    safe fn asinh(x: f64) -> f64;
    safe fn acosh(x: f64) -> f64;
    safe fn atanh(x: f64) -> f64;
    safe fn erf(x: f64) -> f64;
    safe fn erfc(x: f64) -> f64;
}

struct Row<T: Float> {
    name: &'static str,
    ulps: f64,
    on_device: fn(&GpuVec<T>, &GpuVec<T>) -> GpuVec<T>,
    /// The reference for `f32`, and for the special values of `f64`.
    in_f64: fn(f64, f64) -> f64,
}

macro_rules! rows {
    ($($name:ident($($y:ident)?) $ulps:literal $reference:path;)*) => {
        fn rows<T: Float>() -> Vec<Row<T>> {
            vec![$(Row {
                name: stringify!($name),
                ulps: $ulps.into(),
                on_device: |x, _second| { $(let $y = _second;)? x.$name($($y)?) },
                in_f64: |x, _second| { $(let $y = _second;)? $reference(x $(, $y)?) },
            }),*]
        }
    };
}
rows! {
    cbrt() 2 f64::cbrt;   hypot(y) 4 f64::hypot; powf(y) 16 f64::powf;
    exp() 3 f64::exp;     exp2() 3 f64::exp2;    exp_m1() 3 f64::exp_m1;
    ln() 3 f64::ln;       log2() 3 f64::log2;    log10() 3 f64::log10;  ln_1p() 2 f64::ln_1p; log(y) 13 f64::log;
    sin() 4 f64::sin;     cos() 4 f64::cos;      tan() 5 f64::tan;
    asin() 4 f64::asin;   acos() 4 f64::acos;    atan() 5 f64::atan;    atan2(y) 6 f64::atan2;
    sinh() 4 f64::sinh;   cosh() 4 f64::cosh;    tanh() 5 f64::tanh;
    asinh() 4 asinh;      acosh() 4 acosh;       atanh() 5 atanh;
    erf() 16 erf;         erfc() 16 erfc;
}

/// Every function of these arguments, computed in a few kernels.
fn results<T: Float>(xs: &[T], ys: &[T]) -> Vec<(Row<T>, Vec<T>)> {
    let (x, y) = (upload(xs), upload(ys));
    let results: Vec<_> = rows().iter().map(|row| (row.on_device)(&x, &y)).collect();
    gpuvec::eval_together(&results.iter().map(|result| result as &dyn Lazy).collect::<Vec<_>>()).unwrap();
    rows().into_iter().zip(results.iter().map(|result| result.to_vec().unwrap())).collect()
}

/// How many ulps `got` is from `exact + rest` ulps. An infinity counts as the number after `MAX`.
fn error<T: Float>(got: T, exact: f64, rest: f64) -> f64 {
    let wide = |value: T| value.to_f64().unwrap();
    if is_nan(got) || exact.is_nan() {
        return if is_nan(got) == exact.is_nan() { 0.0 } else { f64::INFINITY };
    }
    let bounded = |value: f64| value.clamp(-wide(T::max_value()), wide(T::max_value()));
    let size = bounded(exact).abs().max(wide(T::min_positive_value()));
    let ulp = f64::from_bits(size.to_bits() >> 52 << 52) * wide(T::epsilon());
    ((bounded(wide(got)) - bounded(exact)) / ulp - rest).abs()
        + f64::from(got.is_infinite() != T::of(exact).is_infinite())
}

/// Asserts the bound on each function's samples, which are an error and the arguments.
fn assert_within_bounds<T: Float>(errors: impl Iterator<Item = (Row<T>, Vec<(f64, T, T)>)>, label: &str) {
    let mut failures = Vec::new();
    for (row, samples) in errors {
        let (worst, x, y) = samples.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        println!("ulps {label} {} {worst:.1}", row.name);
        if worst > row.ulps {
            failures.push(format!("{} is {worst} ulps off at ({x:?}, {y:?})", row.name));
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

fn check_against_f64<T: Float>(xs: &[T], ys: &[T], label: &str) {
    let errors = results(xs, ys).into_iter().map(|(row, got)| {
        let exact = |i: usize| (row.in_f64)(xs[i].to_f64().unwrap(), ys[i].to_f64().unwrap());
        let samples = (0..xs.len()).map(|i| (error(got[i], exact(i), 0.0), xs[i], ys[i])).collect();
        (row, samples)
    });
    assert_within_bounds(errors, label);
}

/// Every pair of edge values, then wild and tame ones.
fn arguments<T: Float>(count: usize) -> [Vec<T>; 2] {
    let edges = gpuvec::testing::edge_values::<T>();
    [1, edges.len()].map(|period| {
        let pairs = (0..edges.len().pow(2)).map(|i| edges[i / period % edges.len()]);
        let random = (0..4).flat_map(|seed| wild(count / 4, seed + period as u64 * 10));
        // `pow(1, NaN)` is 1 only for a quiet NaN, and Rust does not say which kind a NaN stays.
        let quiet = |x: T| if x.is_nan() { T::nan() } else { x };
        pairs.chain(random).chain(tame(count / 4, period as u64)).map(quiet).collect()
    })
}

#[test]
fn f32_against_f64() {
    let [xs, ys] = arguments::<f32>(200_000);
    check_against_f64(&xs, &ys, "f32");
}

#[test]
fn f64_against_the_c_library() {
    let [xs, ys] = arguments::<f64>(20_000);
    check_against_f64(&xs, &ys, "f64-vs-libm");
}

#[test]
fn f64_against_mpmath() {
    let lines: Vec<Vec<_>> =
        include_str!("../data/f64_references.txt").lines().map(|line| line.split(' ').collect()).collect();
    let [xs, ys, nearest, rest] =
        [1, 2, 3, 4].map(|n| lines.iter().map(|line| line[n].parse().unwrap()).collect::<Vec<f64>>());
    let errors = results(&xs, &ys).into_iter().map(|(row, got)| {
        let own = (0..lines.len()).filter(|&i| lines[i][0] == row.name);
        let samples = own.map(|i| (error(got[i], nearest[i], rest[i]), xs[i], ys[i])).collect();
        (row, samples)
    });
    assert_within_bounds(errors, "f64");
}

for_types!(a_value_does_not_depend_on_its_position: f32 f64 => {
    let xs: Vec<T> = tame::<T>(53, 1).iter().map(|x| x / 90.0).cycle().take(53 * 41).collect();
    let ys: Vec<T> = xs.iter().map(|x| x * 3.0 + 1.0).collect();
    // The last 13 of each run are past the last whole pack.
    for (row, got) in results(&xs, &ys) {
        gpuvec::testing::compare(&got[53..], &got[..53 * 40], 0).unwrap_or_else(|mismatch| panic!("{}: {mismatch}", row.name));
    }
});

#[test]
fn fusion_does_not_change_an_inexact_result() {
    let x = upload(&tame::<f32>(5000, 1)) / 10.0;
    x.eval().unwrap();
    let stored = x.exp().to_vec().unwrap();
    assert_same_value(x.exp().sum().unwrap(), tree_fold(&stored, |a, b| a + b));
    assert_same_bits(&x.rev().exp().rev(), &stored);
}
