//! The errors stay within their bounds. `scripts/prove-inexact` runs the ignored tests.

use std::io::Write;

use gpuvec::{Float, math};
use rayon::prelude::*;

use super::arguments::arguments;
use super::{Row, results, rows, wide};
use crate::support::*;

/// How many ulps `got` is from `exact` plus `rest` ulps. Below a power of two, the smaller ulp counts.
/// An infinity is the number after the largest.
pub fn error<T: Float>(got: T, exact: f64, rest: f64) -> f64 {
    let (largest, got) = (wide(T::max_value()), wide(got));
    let is_special = !exact.is_finite() || exact == 0.0 || got.is_nan();
    if got.to_bits() == wide(T::of(exact)).to_bits() && (is_special || got.is_infinite())
        || got.is_nan() && exact.is_nan()
    {
        return 0.0;
    }
    if got.is_nan() || exact.is_nan() || got.is_sign_negative() != exact.is_sign_negative() {
        return f64::INFINITY;
    }
    let size = exact.abs().min(got.abs()).clamp(wide(T::min_positive_value()), largest);
    let ulp = f64::from_bits(size.to_bits() >> 52 << 52) * wide(T::epsilon());
    let beyond = f64::from(got.is_infinite()) - f64::from(exact.is_infinite());
    ((got.abs().min(largest) - exact.abs().min(f64::MAX)) / ulp + beyond - rest * exact.signum()).abs()
}

/// The largest error, and its arguments.
type Worst<T> = (f64, T, T);

fn worse<T>(a: Worst<T>, b: Worst<T>) -> Worst<T> {
    if b.0 > a.0 { b } else { a }
}

/// A result that is the reference, rounded, counts as no error.
fn worst_of<T: Float>(row: &Row<T>, got: &[T], [xs, ys]: [&[T]; 2]) -> Worst<T> {
    let mut worst = (0.0, T::nan(), T::nan());
    for ((&got, &x), &y) in got.iter().zip(xs).zip(ys) {
        let exact = (row.reference)(wide(x), wide(y));
        if wide(got).to_bits() != wide(T::of(exact)).to_bits() && !(got.is_nan() && exact.is_nan()) {
            worst = worse(worst, (error(got, exact, 0.0), x, y));
        }
    }
    worst
}

/// `slack` is for a reference that is itself rounded.
fn assert_within_bounds<T: Float>(errors: impl Iterator<Item = (Row<T>, Worst<T>)>, slack: f64) {
    let mut failures = Vec::new();
    for (row, (worst, x, y)) in errors {
        let line = format!(
            "{} {}: {worst:.3} ulps at {x:e}, {y:e}",
            row.name,
            std::any::type_name::<T>(),
            x = wide(x),
            y = wide(y)
        );
        println!("{line}");
        failures.extend((worst >= row.bound() + slack).then_some(line));
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

fn check_sample<T: Float>(count: usize, slack: f64) {
    let [xs, ys] = arguments::<T>(count, 1).map(|data| normal(&data));
    let errors = results(&xs, &ys).into_par_iter().map(|(row, got)| {
        let worst = worst_of(&row, &got, [&xs, &ys]);
        (row, worst)
    });
    assert_within_bounds(errors.collect::<Vec<_>>().into_iter(), slack);
}

#[test]
fn f32_against_correctly_rounded_f64() {
    check_sample::<f32>(50_000, 0.0);
}

#[test]
fn f64_is_the_correctly_rounded_value_or_its_neighbour() {
    if !has::<f64>() {
        return;
    }
    check_sample::<f64>(50_000, 0.5);
}

#[test]
fn f64_against_mpmath() {
    if !has::<f64>() {
        return;
    }
    let lines: Vec<Vec<_>> =
        include_str!("../../data/f64_references.txt").lines().map(|line| line.split(' ').collect()).collect();
    let [xs, ys, nearest, rest] =
        [1, 2, 3, 4].map(|n| lines.iter().map(|line| line[n].parse().unwrap()).collect::<Vec<f64>>());
    let errors = results(&xs, &ys).into_iter().map(|(row, got)| {
        let own = (0..lines.len()).filter(|&i| lines[i][0] == row.name);
        let worst = own.map(|i| (error(got[i], nearest[i], rest[i]), xs[i], ys[i])).reduce(worse).unwrap();
        (row, worst)
    });
    assert_within_bounds(errors, 0.0);
}

/// Each is the float that lies closest to a multiple of π / 2 (Muller, "Elementary Functions").
#[test]
fn the_hardest_angles_keep_their_digits() {
    fn check<T: Float>(x: f64) {
        let xs = [T::of(x), T::of(2.0 * x)];
        let errors =
            results(&xs, &xs).into_iter().filter(|(row, _)| ["sin", "cos", "tan"].contains(&row.name));
        errors.for_each(|(row, got)| assert!(worst_of(&row, &got, [&xs, &xs]).0 <= 1.0, "{}", row.name));
    }
    check::<f32>(16_367_173.0 * 2f64.powi(72));
    if has::<f64>() {
        check::<f64>(6_381_956_970_095_103.0 * 2f64.powi(797));
    }
}

for_types!(exact_results_are_exact: f32 f64 => {
    let (fits, least) = (|value: u128| value < 1 << T::MANTISSA_DIGITS, T::MIN_EXP - T::MANTISSA_DIGITS as i32);
    for exponent in least..T::MAX_EXP {
        let (n, power) = (exponent as T, (0..exponent.abs()).fold(1.0, |x: T, _| if exponent < 0 { x / 2.0 } else { x * 2.0 }));
        assert_eq!([math::exp2(n), math::powf(2.0, n), math::powf(0.5, -n)], [power; 3]);
        assert_eq!([math::log2(power), math::log(power, 2.0), 2.0 * math::log(power, 4.0)], [n; 3]);
        assert!(exponent > T::MAX_EXP - 4 || math::hypot(3.0 * power, 4.0 * power) == 5.0 * power);
        assert!(exponent % 3 != 0 || math::cbrt(power) == math::exp2(n / 3.0));
    }
    for base in 2..5000u128 {
        for (exponent, power) in (0..).map(|n| (n as T, base.pow(n))).take_while(|&(_, power)| fits(power)) {
            let (base, power) = (base as T, power as T);
            assert_eq!([math::powf(base, exponent), math::log(power, base)], [power, exponent]);
            assert!(base != 10.0 || math::log10(power) == exponent);
            assert!(exponent != 2.0 || math::powf(power, 0.5) == base);
            assert!(exponent != 3.0 || math::cbrt(-power) == -base && math::powf(-base, 3.0) == -power);
        }
        let [a, b, c] = [base * base - 1, 2 * base, base * base + 1];
        assert!(!fits(c) || math::hypot(a as T, b as T) == c as T);
    }
    let of_zero: [fn(T) -> T; 4] = [math::exp, math::cos, math::cosh, math::erfc];
    assert_eq!(of_zero.map(|function| function(0.0)), [1.0; 4]);
    let limits = [math::tanh(T::INFINITY), math::erf(T::INFINITY), -math::exp_m1(-T::INFINITY), math::erfc(-T::INFINITY) / 2.0];
    assert_eq!(limits, [1.0; 4]);
});

#[test]
#[ignore = "a long proof"]
fn proof_for_every_f32() {
    const CHUNK: u32 = 1 << 16;
    let errors = rows::<f32>().into_iter().filter(|row| !row.is_binary).map(|row| {
        let worst_in = |chunk: u32| {
            let xs: Vec<_> = (0..CHUNK).map(|i| f32::from_bits(chunk * CHUNK + i)).collect();
            let x = upload(&xs);
            worst_of(&row, &(row.on_device)(&x, &x).to_vec().unwrap(), [&xs, &xs])
        };
        let worst = (0..=u32::MAX / CHUNK).into_par_iter().map(worst_in).reduce_with(worse).unwrap();
        (row, worst)
    });
    assert_within_bounds(errors, 0.0);
}

/// At least half of them lie in any function's domain.
const MANY: usize = 20_000_000;

#[test]
#[ignore = "a long proof"]
fn proof_for_f32_pairs() {
    let [xs, ys] = arguments::<f32>(MANY, 2);
    let errors = rows().into_iter().filter(|row| row.is_binary).map(|row| {
        let worst =
            worst_of(&row, &(row.on_device)(&upload(&xs), &upload(&ys)).to_vec().unwrap(), [&xs, &ys]);
        (row, worst)
    });
    assert_within_bounds(errors, 0.0);
}

/// Writes each case that may be over half an ulp off, for `scripts/measure_ulps.py`.
#[test]
#[ignore = "a long proof"]
fn proof_for_f64() {
    let folder =
        std::path::PathBuf::from(std::env::var_os("GPUVEC_TEST_CASES").expect("a folder for the cases"));
    let [xs, ys] = arguments::<f64>(MANY, 2);
    let (x, y) = (upload(&xs), upload(&ys));
    rows().into_par_iter().for_each(|row| {
        let mut file = std::io::BufWriter::new(std::fs::File::create(folder.join(row.name)).unwrap());
        for (i, got) in (row.on_device)(&x, &y).to_vec().unwrap().into_iter().enumerate() {
            if error(got, (row.reference)(xs[i], ys[i]), 0.0) > 0.0 || row.name == "log" && got.is_normal() {
                file.write_all([xs[i], ys[i], got].map(f64::to_le_bytes).as_flattened()).unwrap();
            }
        }
        file.flush().unwrap();
    });
}
