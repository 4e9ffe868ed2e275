//! The gamma function and its kin, `erf_inv`, and the functions that are composed of others.

use gpuvec::{Float, GpuVec, math};
use rayon::prelude::*;

use super::accuracy::error;
use super::arguments::arguments;
use crate::frozen::{assert_frozen, digest};
use crate::support::*;

/// A name, the call, its twin, and a correctly rounded reference.
type Row<T> = (&'static str, fn(&GpuVec<T>) -> GpuVec<T>, fn(T) -> T, fn(f64) -> f64);

fn rows<T: Float>() -> [Row<T>; 4] {
    [
        ("gamma", GpuVec::gamma, math::gamma, pxfm::f_tgamma),
        ("ln_gamma", GpuVec::ln_gamma, math::ln_gamma, ln_gamma),
        ("digamma", GpuVec::digamma, math::digamma, pxfm::f_digamma),
        ("erf_inv", GpuVec::erf_inv, math::erf_inv, pxfm::f_erfinv),
    ]
}

/// `pxfm`'s overflows on the way for huge arguments, where the first term of Stirling's series is enough.
fn ln_gamma(x: f64) -> f64 {
    if x > 1e300 { x * (pxfm::f_log(x) - 1.0) } else { pxfm::f_lgamma(x) }
}

/// In ulps, or next to a zero in epsilons.
fn special_error<T: Float>(name: &str, got: T, exact: f64, rest: f64) -> f64 {
    let has_zeros = matches!(name, "ln_gamma" | "digamma") && exact.abs() < 0.25;
    if has_zeros { (wide(got) - exact).abs() / wide(T::epsilon()) } else { error(got, exact, rest) }
}

fn check_errors<T: Float>(xs: &[T]) -> [f64; 4] {
    let x = upload(xs);
    rows::<T>().map(|(name, on_device, _, reference)| {
        let pairs = on_device(&x).to_vec().unwrap().into_iter().zip(xs);
        let errors =
            pairs.map(|(got, &x)| (special_error(name, got, reference(wide(x)), 0.0), wide(x), wide(got)));
        let (worst, x, got) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        assert!(worst <= 4.0, "{name}({x:e}) is {got:e}, not {:e}", reference(x));
        worst
    })
}

for_types!(errors_are_within_four_ulps: f32 f64 => if device().is_reproducible() {
    let spread = tame::<T>(30_000, 1).into_iter().zip([0.1, 0.4, 2.0].into_iter().cycle()).map(|(x, scale)| x * scale);
    let [mut xs, _] = arguments::<T>(50_000, 1);
    xs.extend(spread);
    println!("{:?}", check_errors(&xs));
});

#[test]
#[ignore = "a long proof"]
fn proof_for_every_f32() {
    let chunk = |high: u32| {
        check_errors(&(0..1 << 16).map(|low| f32::from_bits(high << 16 | low)).collect::<Vec<_>>())
    };
    let worse = |a: [f64; 4], b: [f64; 4]| std::array::from_fn(|n| a[n].max(b[n]));
    println!("{:?}", (0..1 << 16).into_par_iter().map(chunk).reduce(|| [0.0; 4], worse));
}

#[test]
fn f64_against_mpmath() {
    let lines =
        include_str!("../../data/f64_references.txt").lines().map(|line| line.split(' ').collect::<Vec<_>>());
    let mut checked = 0;
    for (line, (name, _, twin, _)) in
        lines.filter_map(|line| Some((line.clone(), rows().into_iter().find(|row| row.0 == line[0])?)))
    {
        let [x, nearest, rest] = [1, 3, 4].map(|n| line[n].parse::<f64>().unwrap());
        assert!(special_error(name, twin(x), nearest, rest) <= 4.0, "{name}({x:e})");
        checked += 1;
    }
    assert_eq!(checked, 4 * 64);
}

for_types!(factorials_and_zeros_are_exact: f32 f64 => {
    let mut factorial = 1u128;
    for n in (1..30u128).take_while(|&n| ((1..n).product::<u128>() as T) as u128 == (1..n).product()) {
        assert_eq!(math::gamma(n as T), factorial as T, "{n}");
        factorial *= n;
    }
    assert_eq!([math::ln_gamma::<T>(1.0), math::ln_gamma(2.0), math::erf_inv(0.0)], [0.0; 3]);
});

for_types!(plain_numbers_and_a_sample_have_the_frozen_bits: f32 f64 => if device().is_reproducible() {
    let [xs, _] = arguments::<T>(20_001, 3);
    let results = rows::<T>().map(|(name, on_device, twin, _)| {
        let got = on_device(&upload(&xs));
        assert_same_bits(&got, &xs.iter().copied().map(twin).collect::<Vec<_>>());
        (name, digest(&got.to_vec().unwrap()))
    });
    assert_frozen(results.into_iter(), std::any::type_name::<T>());
});

fn check_composed<T: Float>() {
    let tolerance = T::of(0.125);
    check_columns::<T>(|columns| {
        assert_elementwise!(columns, |x, y|
            x.square() => math::square(x);
            x.fmin(y) => math::fmin(x, y);
            x.fmax(y) => math::fmax(x, y);
            x.logaddexp(y) => math::logaddexp(x, y);
            x.xlogy(y) => math::xlogy(x, y);
            x.nextafter(y) => math::nextafter(x, y);
            x.is_close(y, tolerance, tolerance) => math::is_close(x, y, tolerance, tolerance);
        )
    });
}

#[cfg(feature = "half")]
use half::{bf16, f16};
for_types!(composed_functions_have_the_bits_of_their_twins: f32 f64 => check_composed::<T>());
#[cfg(feature = "half")]
for_types!(composed_functions_of_halves: f16 bf16 => check_composed::<T>());

for_types!(nextafter_is_rusts_next_up_and_next_down: f32 f64 => {
    let xs = wild::<T>(500, 1);
    for (target, next) in [(T::INFINITY, T::next_up as fn(T) -> T), (-T::INFINITY, T::next_down)] {
        let got: Vec<_> = xs.iter().map(|&x| math::nextafter(x, target)).collect();
        gpuvec::testing::compare(&got, &xs.iter().copied().map(next).collect::<Vec<_>>(), 0).unwrap();
    }
    assert!(math::nextafter::<T>(0.0, -0.0).is_sign_negative() && math::nextafter(1.0, T::NAN).is_nan());
});
