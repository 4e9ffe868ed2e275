//! Reductions have the bits of their documented order, and so the same on every device.

use gpuvec::{Float, GpuScalar, GpuVec, Number};

use crate::support::*;

for_types!(sums_follow_the_fixed_order: numbers => for len in awkward_lengths().into_iter().skip(1) {
    let xs = tame::<T>(len, 1);
    assert_same_value(upload(&xs).sum().unwrap(), tree_reduce(&xs, T::plus));
});

for_types!(dots_follow_it_too: i32 f32 f64 => check(30, vectors::<T, 2>(1..=2 * TILE + 2), |[xs, ys]| {
    let products: Vec<_> = xs.iter().zip(&ys).map(|(&x, &y)| x.times(y)).collect();
    let (x, y) = (upload(&xs), upload(&ys));
    assert_same_value(x.dot(&y).unwrap(), tree_reduce(&products, T::plus));
}));

#[test]
fn the_host_reduces_many_totals_as_a_device_does() {
    // More than two rows of totals, each of which is its tile's first element.
    let (totals, ctx) = (tame::<f32>(2 * ROW + 37, 1), fresh_context());
    let mut xs = vec![0.0; totals.len() * TILE];
    xs.iter_mut().step_by(TILE).zip(&totals).for_each(|(x, &total)| *x = total);
    let (x, expected) = (GpuVec::from_slice(&ctx, &xs).unwrap(), tree_reduce(&totals, f32::plus));
    assert_same_value(x.sum().unwrap(), expected);
    assert_eq!(ctx.stats().launches, 1);
    assert_same_value(x.sum_on_device().unwrap().get().unwrap(), expected);
    assert_eq!(ctx.stats().launches, 3);
}

#[test]
fn a_variance_takes_two_kernels_and_stores_no_pending_vector() {
    let (xs, ctx) = (tame::<f32>(3 * TILE + 5, 1), fresh_context());
    let x = GpuVec::from_slice(&ctx, &xs).unwrap();
    let (pending, count) = (&x * 0.5, xs.len() as f32);
    let mean = tree_reduce(&xs, f32::plus) * 0.5 / count;
    let squares: Vec<_> = xs.iter().map(|&x| (x * 0.5 - mean) * (x * 0.5 - mean)).collect();
    let before = ctx.stats().bytes_live;
    assert_same_value(pending.var(0).unwrap(), tree_reduce(&squares, f32::plus) / count);
    assert_eq!((ctx.stats().launches, ctx.stats().bytes_live), (2, before));
}

#[test]
fn arithmetic_on_constants_needs_no_kernel() {
    let ctx = fresh_context();
    let root = (GpuScalar::new(&ctx, 3.0f32) * 0.1 + 2.0).sqrt();
    assert_same_value(root.get().unwrap(), (3.0f32 * 0.1 + 2.0).sqrt());
    assert_eq!((GpuScalar::new(&ctx, 200u8) + 100).get().unwrap(), 44);
    assert_eq!((GpuScalar::new(&ctx, i64::MIN) / -1).cast::<f32>().cast::<i8>().get().unwrap(), i8::MIN);
    assert_eq!(root.less(2.0).select(root.powi(0), 7.0).get().unwrap(), 1.0);
    // A huge angle takes the rare path.
    approx::assert_ulps_eq!(GpuScalar::new(&ctx, 1e22f64).sin().get().unwrap(), 1e22f64.sin(), max_ulps = 2);
    assert_eq!(ctx.stats().launches, 0);
}

#[test]
fn an_integer_product_wraps() {
    let odd: Vec<_> = wild::<i32>(TILE + 5, 1).into_iter().map(|x| x | 1).collect();
    assert_eq!(upload(&odd).product().unwrap(), odd.iter().fold(1, |product, &x| product.times(x)));
}

for_types!(a_product_is_that_of_floats_with_unlimited_exponents: f32 f64 => check(30, vector::<T>(1..=2 * TILE + 2), |xs| {
    let split = |(mut mantissa, mut exponent): (T, i32)| {
        while mantissa.is_finite() && mantissa != 0.0 && !(1.0..2.0).contains(&mantissa.abs()) {
            (mantissa, exponent) = if mantissa.abs() < 1.0 { (mantissa * 2.0, exponent - 1) } else { (mantissa / 2.0, exponent + 1) };
        }
        (mantissa, exponent)
    };
    let parts: Vec<_> = xs.iter().map(|&x| split((x, 0))).collect();
    let (mantissa, exponent) = tree_reduce(&parts, |a, b| split((a.0 * b.0, a.1 + b.1)));
    let exponent = exponent.clamp(-T::MAX_EXP - 60, T::MAX_EXP + 60);
    let power = |exponent: i32| (0..exponent.abs()).fold(1.0, |power: T, _| if exponent < 0 { power / 2.0 } else { power * 2.0 });
    assert_same_value(upload(&xs).product().unwrap(), mantissa * power(exponent / 2) * power(exponent - exponent / 2));
}));

#[test]
fn a_long_product_rounds_in_the_fixed_order() {
    let xs: Vec<_> = tame::<f32>(3 * TILE + 7, 1).iter().map(|x| 1.0 + x / 1e4).collect();
    assert_same_value(upload(&xs).product().unwrap(), tree_reduce(&xs, f32::times));
}

#[test]
fn a_view_sums_like_its_elements() {
    let xs = tame::<f32>(3 * TILE, 1);
    let x = upload(&xs);
    assert_same_value(x.slice(3..).sum().unwrap(), tree_reduce(&xs[3..], f32::plus));
    let stepped: Vec<_> = xs.iter().rev().step_by(2).copied().collect();
    assert_same_value(x.rev().step_by(2).sum().unwrap(), tree_reduce(&stepped, f32::plus));
}

#[test]
fn a_sum_keeps_the_sign_of_zero_and_does_not_stall() {
    assert_same_value(upload(&[-0.0f32; 3]).sum().unwrap(), -0.0);
    assert_eq!(GpuVec::full(ctx(), 1 << 25, 1.0f32).sum().unwrap(), (1 << 25) as f32);
}

for_types!(extremes: bool i8 u16 i32 u64 f32 f64 => check(30, vector::<T>(1..=2 * TILE + 2), |xs| {
    let x = upload(&xs);
    let [smallest, largest] = [minimum, maximum].map(|operation| xs.iter().copied().reduce(operation).unwrap());
    let position = |extreme| xs.iter().position(|&x| sort_order(x, extreme).is_eq());
    assert_same_value(x.min().unwrap().unwrap(), smallest);
    assert_same_value(x.max().unwrap().unwrap(), largest);
    assert_eq!((x.argmin().unwrap(), x.argmax().unwrap()), (position(smallest), position(largest)));
}));

#[test]
fn extremes_of_nan_zeros_and_limits() {
    let x = upload(&[3.0, f32::NAN, 1.0, 5.0]);
    assert!(x.max().unwrap().unwrap().is_nan());
    assert_eq!((x.argmax().unwrap(), x.argmin().unwrap()), (Some(1), Some(1)));
    let zeros = upload(&[0.0f32, -0.0, 0.0, -0.0]);
    assert_eq!((zeros.argmax().unwrap(), zeros.argmin().unwrap()), (Some(0), Some(1)));
    assert_eq!(
        (upload(&[i32::MAX]).min().unwrap(), upload(&[i32::MIN]).max().unwrap()),
        (Some(i32::MAX), Some(i32::MIN))
    );
    assert_eq!(
        (upload(&[0u64; 2]).argmax().unwrap(), upload(&[u64::MAX]).min().unwrap()),
        (Some(0), Some(u64::MAX))
    );
    assert_eq!(upload(&[f32::NEG_INFINITY]).max().unwrap(), Some(f32::NEG_INFINITY));
}

#[test]
fn masks_are_counted() {
    check(20, vector::<bool>(1..=2 * TILE + 2), |bits| {
        let mask = upload(&bits);
        assert_eq!(mask.count().unwrap(), bits.iter().filter(|&&bit| bit).count());
        assert_eq!(
            (mask.any().unwrap(), mask.all().unwrap()),
            (bits.contains(&true), !bits.contains(&false))
        );
    });
    assert_eq!((upload(&[false; 5]).any().unwrap(), upload(&[true; 5]).all().unwrap()), (false, true));
}

fn check_statistics<T: Float + Reference>() {
    // Far from zero, where a variance in one pass cancels.
    let xs: Vec<T> = tame::<T>(TILE + 77, 1).into_iter().map(|x| x + T::of(1e5)).collect();
    let (x, count) = (upload(&xs), T::of(xs.len() as f64));
    let mean = tree_reduce(&xs, T::plus) / count;
    let squares: Vec<_> = xs.iter().map(|&x| (x - mean) * (x - mean)).collect();
    assert_same_value(x.mean().unwrap(), mean);
    assert_same_value(x.var(0).unwrap(), tree_reduce(&squares, T::plus) / count);
    assert_same_value(x.std(1).unwrap(), (tree_reduce(&squares, T::plus) / (count - T::one())).sqrt());
    assert!(x.var(xs.len()).unwrap().is_nan() && x.var(usize::MAX).unwrap().is_nan());
}
for_types!(mean_and_variance: f32 f64 => check_statistics::<T>());

for_types!(norm_neither_overflows_nor_underflows: f32 f64 => {
    let mut unit = T::from_bits(1);
    while (unit * 5.0).is_finite() {
        let x = upload(&[3.0 * unit, 0.0, -4.0 * unit]);
        assert_eq!((x.norm().unwrap(), x.norm_on_device().unwrap().get().unwrap()), (5.0 * unit, 5.0 * unit));
        unit *= 8.0;
    }
    assert_eq!(upload(&[T::MAX]).norm().unwrap(), T::MAX);
    assert_eq!(upload(&[T::INFINITY, 1.0]).norm().unwrap(), T::INFINITY);
    assert!(upload(&[T::NAN, 1.0]).norm().unwrap().is_nan());

    let xs = tame::<T>(TILE + 5, 1);
    let expected = tree_reduce(&xs.iter().map(|x| x * x).collect::<Vec<_>>(), T::plus).sqrt();
    assert_eq!((upload(&xs).norm().unwrap(), upload(&xs).norm_on_device().unwrap().get().unwrap()), (expected, expected));
    let tiny = T::MIN_POSITIVE.sqrt() / T::of(3000.0);
    approx::assert_relative_eq!(upload(&[tiny; 10_000]).norm().unwrap(), tiny * 100.0, epsilon = 0.0, max_relative = 8.0 * T::EPSILON);
});

#[test]
fn the_rest_of_blas() {
    let x = upload(&[1.0f32, -7.0, 7.0, 2.0]);
    assert_eq!((x.asum().unwrap(), x.iamax().unwrap()), (17.0, Some(1)));
    assert_eq!(upload(&[i32::MAX, i32::MIN]).iamax().unwrap(), Some(1));
}
