//! Quantiles, evenly spaced values and histograms, at the limits of their types.

use gpuvec::{Context, Device, ErrorKind, Float, GpuVec};
#[cfg(feature = "half")]
use half::{bf16, f16};

use crate::support::*;

/// The gap from `x` to a close neighbour.
fn gap<T: Float>(x: T) -> T {
    x.abs().max(T::min_positive_value()) * T::epsilon()
}

/// Ascending pairs: ordinary, huge, subnormal, and only a few values apart.
fn ranges<T: Float>() -> Vec<(T, T)> {
    let (tiny, near) = (gap(T::zero()), T::of(3.3));
    let ordinary = [(0.0, 1.0), (-1.0, 1.0), (0.1, 0.7), (-7.3, -0.0), (1000.0, 1100.0), (-1e-3, 5001.0)];
    let mut ranges = ordinary.map(|(low, high)| (T::of(low), T::of(high))).to_vec();
    ranges.extend([(T::zero(), T::max_value()), (T::min_value(), T::of(-1.0))]);
    ranges.extend([1.0, 5.0, 700.0].map(|count| (near, near + gap(near) * T::of(count))));
    ranges.extend([1.0, 5.0, 700.0].map(|count| (-tiny, tiny * T::of(count))));
    ranges
}

#[test]
fn quantiles_lie_within_the_data() {
    if !has::<f64>() {
        return;
    }
    assert_eq!(upload(&[3.3, 3.3f64.next_up()]).quantile(0.07).unwrap(), 3.3);
    let infinity = f64::INFINITY;
    let quartiles = |data: &[f64]| upload(data).quantiles(&[0.25, 0.75]).unwrap();
    assert_eq!(quartiles(&[f64::MIN, f64::MAX]), [f64::MIN / 2.0, f64::MAX / 2.0]);
    assert_eq!(quartiles(&[-infinity, 1.0, infinity]), [-infinity, infinity]);
    assert_eq!(quartiles(&[-infinity, infinity]), [-infinity, infinity]);
}

// The host interpolates for every device, and reads single elements much faster from itself.
for_types!(quantiles_never_fall: f32 f64 => {
    let (host, mut rng) = (Context::on(&Device::host()).unwrap(), fastrand::Rng::with_seed(1));
    let neighbours = |first: f64| std::iter::successors(Some(first), |x| Some(x.next_up())).take(20);
    let mut fractions = vec![0.0, 1e-300, 1.0];
    fractions.extend((0..50).flat_map(|_| neighbours(rng.f64())));
    fractions.sort_by(f64::total_cmp);
    let numbers: Vec<_> = wild::<T>(200, 1).into_iter().chain(tame(200, 1)).filter(|x| !x.is_nan()).collect();
    for (a, b) in ranges().into_iter().chain(numbers.windows(2).map(|pair| (pair[0], pair[1]))) {
        let found = GpuVec::from_slice(&host, &[a, b]).unwrap().quantiles(&fractions).unwrap();
        assert!(found.is_sorted(), "between {a:e} and {b:e}");
        assert_eq!((found[0], found[found.len() - 1]), (a.min(b), a.max(b)));
    }
});

#[test]
fn quantiles_are_correctly_rounded() {
    let (host, mut rng) = (Context::on(&Device::host()).unwrap(), fastrand::Rng::with_seed(1));
    for _ in 0..5000 {
        // Whole numbers, and a fraction with a denominator of 2^53, so that `i128` is exact.
        let mut ends = [(); 2].map(|()| (rng.i64(..) >> rng.u32(..20)) as f64);
        ends.sort_by(f64::total_cmp);
        let ([low, high], numerator) = (ends.map(|end| end as i128), rng.i128(0..1 << 53));
        let [exact, fraction] =
            [(low << 53) + (high - low) * numerator, numerator].map(|x| x as f64 / 2f64.powi(53));
        assert_eq!(GpuVec::from_slice(&host, &ends).unwrap().quantile(fraction).unwrap(), exact);
    }
}

#[test]
fn linspace_spans_any_range() {
    let (max, infinity, tiny) = (f32::MAX, f32::INFINITY, f32::from_bits(1));
    assert_same_bits(&GpuVec::linspace(ctx(), -max, max, 3), &[-max, 0.0, max]);
    with_widest!(assert_same_bits(&GpuVec::linspace(ctx(), T::MAX, T::MIN, 3), &[T::MAX, 0.0, T::MIN]));
    assert_same_bits(&GpuVec::linspace(ctx(), 1.0, infinity, 3), &[1.0, infinity, infinity]);
    compare(
        &GpuVec::linspace(ctx(), 0.0, 2.0 * tiny, 6).to_vec().unwrap(),
        &[0, 0, 1, 1, 2, 2].map(f32::from_bits),
    )
    .unwrap();
    // The last positions round to the same `f32`, which times the step is past the end.
    for len in (0..20).map(|i| (1 << 30) + 128 * 12345 * i) {
        for end in [0.7, max] {
            let last = GpuVec::linspace(ctx(), 0.0, end, len).get(len - 2).unwrap();
            assert!((end * 0.999..=end).contains(&last), "{last} of {len}");
        }
    }
}

fn check_linspace<T: Float>() {
    for (low, high) in ranges::<T>().into_iter().chain([(T::min_value(), T::max_value())]) {
        for (start, end, len) in [(low, high, 9), (high, low, 1000)] {
            let points = GpuVec::linspace(ctx(), start, end, len).to_vec().unwrap();
            assert_eq!((points[0], points[len - 1]), (start, end));
            assert!(
                points.is_sorted_by(|a, b| if start < end { a <= b } else { a >= b }),
                "{start} to {end}"
            );
            for (i, &point) in points.iter().enumerate() {
                let share = i as f64 / (len - 1) as f64;
                let error = wide(point) - (wide(start) * (1.0 - share) + wide(end) * share);
                assert!(error.abs() <= 3.0 * wide(gap(start).max(gap(end))), "point {i} of {start} to {end}");
            }
        }
    }
}

for_types!(linspace_is_even_and_in_order: f32 f64 => check_linspace::<T>());

#[test]
fn each_whole_number_has_its_own_bin() {
    assert_same_bits(&GpuVec::<f32>::iota(ctx(), 5001).histogram(5001, 0.0, 5001.0).unwrap(), &[1; 5001]);
}

fn check_histogram<T: Float>(low: T, high: T, bins: usize) {
    let edges = GpuVec::linspace(ctx(), low, high, bins + 1).to_vec().unwrap();
    let around = |&x: &T| [-1.0, -0.5, 0.0, 0.5, 1.0].map(|gaps| x + gap(x) * T::of(gaps));
    let mut values: Vec<_> = edges.iter().step_by(1 + bins / 5000).chain([&high]).flat_map(around).collect();
    values.extend(gpuvec::testing::edge_values::<T>());
    let mut expected = vec![0; bins];
    for &x in values.iter().filter(|&&x| low <= x && x <= high) {
        expected[edges[..bins].partition_point(|&edge| edge <= x) - 1] += 1;
    }
    let found = upload(&values).histogram(bins, low, high).unwrap().to_vec().unwrap();
    gpuvec::testing::compare(&found, &expected, 0).unwrap_or_else(|why| panic!("{low}..={high}: {why}"));
}

fn check_histograms<T: Float>() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (low, high) in ranges::<T>() {
        // Every order of magnitude, so that some bins are barely wider than the rounding errors.
        (0..13).for_each(|power| check_histogram(low, high, rng.usize(1 << power..2 << power)));
    }
    for bins in [800_000, 3_000_000] {
        check_histogram(T::of(-0.7), T::of(0.1), bins);
    }
}

for_types!(bins_agree_with_linspace: f32 f64 => check_histograms::<T>());

#[cfg(feature = "half")]
for_types!(halves_have_even_points_and_bins_between_them: f16 bf16 => {
    check_linspace::<T>();
    check_histograms::<T>();
});

#[test]
fn an_ordinary_histogram_is_one_pass() {
    let ctx = fresh_context();
    let x = GpuVec::from_slice(&ctx, &tame::<f32>(100_000, 1)).unwrap();
    x.histogram(256, -100.0, 100.0).unwrap().eval().unwrap();
    // The other launch clears the counts.
    assert_eq!((ctx.stats().launches, ctx.stats().allocations), (2, 2));
}

#[test]
fn impossible_histograms_are_errors() {
    let x = upload(&[1.0f32]);
    assert_error(x.histogram(3, 0.0, f32::NAN), ErrorKind::InvalidInput, &["0..=NaN"]);
    assert_error(x.histogram(3, 0.0, f32::INFINITY), ErrorKind::InvalidInput, &["0..=inf"]);
    assert_error(x.histogram(usize::MAX, 0.0, 1.0), ErrorKind::OutOfMemory, &[]);
}
