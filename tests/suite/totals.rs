//! Products, means and deviations are right wherever the result fits, however they are asked for.

use gpuvec::{Context, Device, Float, GpuArray, GpuVec, Number};

use crate::frozen::{assert_frozen, digest, mixed};
use crate::support::*;

/// The same lane twice, as rows and as columns. Each shape costs a kernel, so only the host takes all.
fn as_lanes<T: Float>(xs: &[T]) -> Vec<(GpuArray<T>, usize)> {
    let rows = upload(&xs.repeat(2)).reshape([2, xs.len()]);
    let columns = upload(&xs.iter().flat_map(|&x| [x; 2]).collect::<Vec<_>>()).reshape([xs.len(), 2]);
    match xs.len() {
        _ if on_host() => vec![(rows, 1), (columns, 0)],
        256 => vec![(rows, 1)],
        _ => Vec::new(),
    }
}

/// Checks a vector's call, its twin on the device, and the call along an axis.
macro_rules! assert_total {
    ($xs:expr, $name:ident $on_device:ident $along:ident($($ddof:expr)?), $expected:expr) => {{
        let (xs, expected): (&[_], _) = (&$xs, $expected);
        let v = upload(xs);
        let mut got = vec![v.$name($($ddof)?).unwrap(), v.$on_device($($ddof)?).unwrap().get().unwrap()];
        for (lanes, axis) in as_lanes(xs) {
            got.extend(lanes.$along(axis $(, $ddof)?).to_vec().unwrap());
        }
        if let Err(mismatch) = gpuvec::testing::compare(&got, &vec![expected; got.len()], 0) {
            panic!("{} of {} from {:?}: {mismatch}", stringify!($name), xs.len(), xs.first());
        }
    }};
}

fn assert_product<T: Float>(xs: &[T], expected: T) {
    assert_total!(*xs, product product_on_device product_axis(), expected);
}

fn assert_mean<T: Float>(xs: &[T], expected: T) {
    assert_total!(*xs, mean mean_on_device mean_axis(), expected);
}

fn assert_std<T: Float>(xs: &[T], expected: T) {
    assert_total!(*xs, std std_on_device std_axis(0), expected);
}

fn assert_var<T: Float>(xs: &[T], expected: T) {
    assert_total!(*xs, var var_on_device var_axis(0), expected);
}

for_types!(a_zero_wins_over_factors_that_would_overflow: f32 f64 => for len in [100, 256, TILE + 9] {
    let xs: Vec<_> = (0..len).map(|i| i as T).collect();
    assert_product(&xs, 0.0);
    assert_same_bits(&upload(&xs).cumprod().unwrap(), &vec![0.0; len]);
    assert_product(&xs.iter().rev().copied().collect::<Vec<_>>(), 0.0);
});

for_types!(a_product_that_fits_shows_no_overflow_of_its_parts: f32 f64 => {
    for factor in [2.0, T::MIN_POSITIVE, T::MIN_POSITIVE / 2.0] {
        for pairs in [128, TILE + 3] {
            let xs = [factor, 1.0 / factor].repeat(pairs);
            assert_product(&xs, 1.0);
            assert_same_bits(&upload(&xs).cumprod().unwrap(), &[factor, 1.0].repeat(pairs));
        }
    }
});

for_types!(a_product_that_does_not_fit_is_zero_or_infinite: f32 f64 => {
    let (tiny, huge) = (T::from_bits(1), T::MAX);
    assert_product(&vec![huge; 2 * TILE], T::INFINITY);
    assert_product(&vec![-tiny; 2 * TILE + 1], -0.0);
    assert_product(&[tiny, 3.0], 3.0 * tiny);
    assert_product(&[huge, -1.0], -huge);
    assert_product(&[tiny, tiny, tiny, -T::INFINITY], -T::INFINITY);
    assert_product(&[0.0, T::INFINITY], T::NAN);
    assert_product(&[T::NAN, 0.0], T::NAN);
    assert_product::<T>(&[], 1.0);
});

for_types!(a_mean_that_fits_does_not_overflow: f32 f64 => {
    let large = T::MAX / 1.125;
    assert_mean(&[large; 2], large);
    assert_mean(&[-T::MAX; 256], -T::MAX);
    assert_mean(&[large, -large].repeat(128), 0.0);
    assert_mean(&vec![1.0 / T::MIN_POSITIVE; TILE + 1], 1.0 / T::MIN_POSITIVE);
    assert_mean(&[T::from_bits(3); 5], T::from_bits(3));
    assert_mean(&[T::INFINITY, -large, -large], T::INFINITY);
    assert_mean(&[T::INFINITY, -T::INFINITY], T::NAN);
    assert_mean::<T>(&[], T::NAN);
    for len in 1..200 {
        approx::assert_relative_eq!(upload(&vec![T::MAX; len]).mean().unwrap(), T::MAX, max_relative = 4.0 * T::EPSILON);
    }
});

for_types!(deviations_neither_overflow_nor_underflow: f32 f64 => {
    let mut unit = T::from_bits(1);
    while (7.0 * unit).is_finite() {
        let xs = [unit, 7.0 * unit].repeat(128);
        assert_std(&xs, 3.0 * unit);
        assert_var(&xs, 9.0 * unit * unit);
        unit *= 32.0;
    }
    for x in [1e20, 1e-30, T::MAX] {
        assert_std::<T>(&[x, -x], x);
    }
    assert_std(&[1.0, T::INFINITY], T::NAN);
    assert_std::<T>(&[], T::NAN);
});

for_types!(equal_elements_do_not_deviate: f32 f64 => {
    for x in tame::<T>(12, 1).into_iter().chain([0.3, 0.0, 1e-40, T::MAX, T::MIN_POSITIVE * 1.1]) {
        for len in [1, 3, 256, 1001, 3 * TILE + 11] {
            assert_std(&vec![x; len], 0.0);
        }
    }
});

for_types!(neighbouring_floats_deviate_by_half_their_gap: f32 f64 => for x in [0.3 as T, 1e30, 1e-20] {
    assert_std(&[x, x.next_up()].repeat(128), (x.next_up() - x) / 2.0);
});

for_types!(a_norm_that_fits_is_right_in_each_lane: f32 f64 => for unit in [T::from_bits(1), 1.0, 0.5 / T::MIN_POSITIVE] {
    assert_total!([3.0 * unit, -4.0 * unit], norm norm_on_device norm_axis(), 5.0 * unit);
});

#[cfg(feature = "half")]
#[test]
fn halves_with_the_range_of_f32_do_not_overflow_either() {
    use half::bf16;
    assert_product(&[2.0, 0.5].map(bf16::from_f32).repeat(130), bf16::ONE);
    assert_mean(&[bf16::MAX; 2], bf16::MAX);
    assert_std(&[bf16::MAX, bf16::MIN], bf16::MAX);
}

/// The variance of the elements as they are, from two passes with Kahan's sums in `f64`.
fn exact_variance(xs: &[f64]) -> f64 {
    let mean_of = |term: &dyn Fn(f64) -> f64| {
        let add = |(sum, lost): (f64, f64), &x| {
            let term = term(x) - lost;
            (sum + term, sum + term - sum - term)
        };
        xs.iter().fold((0.0, 0.0), add).0 / xs.len() as f64
    };
    let rough = mean_of(&|x| x);
    let drift = mean_of(&|x| x - rough);
    mean_of(&|x| (x - rough - drift).powi(2))
}

for_types!(mean_var_is_exact_whatever_its_sample_shows: f32 f64 => for len in [2, 1000, 4 * TILE] {
    let noise = tame::<T>(len, 1);
    let kinds: [&dyn Fn(usize) -> T; 6] = [
        &|i| noise[i],
        &|i| noise[i] + 1e6,
        &|i| i as T,
        &|i| if i == 0 { 1e7 } else { noise[i] },
        // All that a sample sees is far from the rest.
        &|i| noise[i] + if i % 64 == 0 { 1e5 } else { 0.0 },
        &|i| noise[i] * T::MAX.sqrt() / 300.0,
    ];
    for (kind, element) in kinds.into_iter().enumerate() {
        let xs: Vec<_> = (0..len).map(element).collect();
        let (mean, variance) = upload(&xs).mean_var(1).unwrap();
        assert_same_value(mean, tree_reduce(&xs, T::plus) / len as T);
        // Scaled, so that the reference's own sum fits.
        let scaled: Vec<_> = xs.iter().map(|&x| wide(x) / 1024.0).collect();
        let expected = exact_variance(&scaled) * (len as f64 / (len - 1) as f64) * 1024.0 * 1024.0;
        let error = (wide(variance) / expected - 1.0).abs() / wide(T::EPSILON);
        assert!(error <= 4.0, "{error} epsilons for kind {kind} and length {len}");
    }
});

for_types!(mean_var_has_its_frozen_bits: f32 f64 => {
    let of = |offset: f64| {
        let xs: Vec<_> = (0..3 * TILE as u64 + 7).map(|i| T::of((mixed(i) >> 40) as f64 / 4096.0 + offset)).collect();
        <[T; 2]>::from(upload(&xs).mean_var(1).unwrap())
    };
    let line = (std::any::type_name::<T>(), digest([0.0, 1e7].map(of).as_flattened()));
    assert_frozen(std::iter::once(line), "mean_var");
});

#[test]
fn mean_var_reads_ordinary_and_equal_elements_once() {
    let ctx = Context::on(&Device::host()).unwrap();
    for xs in [tame::<f32>(2 * TILE, 1), vec![0.1; 2 * TILE]] {
        let (x, before) = (GpuVec::from_slice(&ctx, &xs).unwrap(), ctx.stats().launches);
        let (_, variance) = x.mean_var(0).unwrap();
        assert_eq!(variance == 0.0, xs[0] == xs[1]);
        // The sample and the tiles, whose totals the host reduces.
        assert_eq!(ctx.stats().launches - before, 2);
    }
    let of = |xs: &[f32], ddof| GpuVec::from_slice(&ctx, xs).unwrap().mean_var(ddof).unwrap();
    assert_eq!((of(&[0.0; 9], 0), of(&[f32::MAX; 8], 0)), ((0.0, 0.0), (f32::MAX, 0.0)));
    assert_eq!(of(&[0.0, 2f32.powi(-70)], 0), (2f32.powi(-71), 2f64.powi(-142) as f32));
    assert!(of(&[], 0).0.is_nan() && of(&[1.0], 1).1.is_nan() && of(&[1.0, f32::NAN], 0).1.is_nan());
}
