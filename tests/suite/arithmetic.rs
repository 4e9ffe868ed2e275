//! Exact element-wise operations give Rust's bits.

use gpuvec::{Float, GpuScalar, GpuVec, Integer, Number};

use crate::support::*;

for_types!(integer_operations: integers => check_columns::<T>(|columns| {
    assert_elementwise!(columns, |a, b, c|
        a + b => a.wrapping_add(b);
        a - b => a.wrapping_sub(b);
        a * b => a.wrapping_mul(b);
        a / b => if b == 0 { 0 } else { a.wrapping_div(b) };
        a % b => if b == 0 { 0 } else { a.wrapping_rem(b) };
        a.div_euclid(b) => if b == 0 { 0 } else { a.wrapping_div_euclid(b) };
        a.rem_euclid(b) => if b == 0 { 0 } else { a.wrapping_rem_euclid(b) };
        -a => a.wrapping_neg();
        a.mul_add(b, c) => a.wrapping_mul(b).wrapping_add(c);
        a.abs() => i128::from(a).unsigned_abs() as T;
        a.signum() => i128::from(a).signum() as T;
        a & b => a & b;
        a | b => a | b;
        a ^ b => a ^ b;
        !a => !a;
        a << b => a.wrapping_shl(i128::from(b) as u32);
        a >> b => a.wrapping_shr(i128::from(b) as u32);
        a.rotate_left(b) => a.rotate_left(i128::from(b) as u32);
        a.rotate_right(b) => a.rotate_right(i128::from(b) as u32);
        a.count_ones() => a.count_ones();
        a.count_zeros() => a.count_zeros();
        a.leading_zeros() => a.leading_zeros();
        a.trailing_zeros() => a.trailing_zeros();
        a.minimum(b) => a.min(b);
        a.maximum(b) => a.max(b);
        a.clamp(b, c) => a.max(b).min(c);
        a.less(b) => a < b;
        a.less_equal(b) => a <= b;
        a.greater(b) => a > b;
        a.greater_equal(b) => a >= b;
        a.equal(b) => a == b;
        a.not_equal(b) => a != b;
        // A compiler that takes overflow as undefined folds this to `true`.
        (a + a / a).greater_equal(a) => a.wrapping_add(T::from(a != 0)) >= a;
    );
}));

for_types!(float_operations: f32 f64 => check_columns::<T>(|columns| {
    assert_elementwise!(columns, |a, b, c|
        a + b => a + b;
        a - b => a - b;
        a * b => a * b;
        a / b => a / b;
        a % b => a % b;
        -a => -a;
        a * b + c => a * b + c;
        a.mul_add(b, c) => a.mul_add(b, c);
        a.div_euclid(b) => a.div_euclid(b);
        a.rem_euclid(b) => a.rem_euclid(b);
        a.sqrt() => a.sqrt();
        a.recip() => a.recip();
        a.abs() => a.abs();
        a.signum() => a.signum();
        a.copysign(b) => a.copysign(if b.is_nan() { 1.0 } else { b });
        a.floor() => a.floor();
        a.ceil() => a.ceil();
        a.trunc() => a.trunc();
        a.round() => a.round();
        a.round_ties_even() => a.round_ties_even();
        a.fract() => a.fract();
        a.to_degrees() => a.to_degrees();
        a.to_radians() => a.to_radians();
        a.powi(0) => T::of(1.0);
        a.powi(5) => a * ((a * a) * (a * a));
        a.powi(-3) => 1.0 / (a * (a * a));
        a.powi(i32::MIN) => 1.0 / (0..31).fold(a, |x, _| x * x);
        a.minimum(b) => minimum(a, b);
        a.maximum(b) => maximum(a, b);
        a.clamp(-1.0, 2.0) => a.clamp(-1.0, 2.0);
        a.clamp(b, c) => if b <= c { a.clamp(b, c) } else { minimum(maximum(a, b), c) };
        a.is_nan() => a.is_nan();
        a.is_finite() => a.is_finite();
        a.is_infinite() => a.is_infinite();
        a.is_normal() => a.is_normal();
        a.is_subnormal() => a.is_subnormal();
        a.is_sign_negative() => a.is_sign_negative() && !a.is_nan();
        a.is_sign_positive() => a.is_sign_positive() || a.is_nan();
        a.less(b) => a < b;
        a.less_equal(b) => a <= b;
        a.greater(b) => a > b;
        a.greater_equal(b) => a >= b;
        a.equal(b) => a == b;
        a.not_equal(b) => a != b;
        a.less(b).select(b, c) => if a < b { b } else { c };
    );
}));

#[test]
fn mask_logic() {
    check_columns::<bool>(|columns| {
        assert_elementwise!(columns, |a, b, c|
            a & b => a & b;
            a | b => a | b;
            a ^ b => a ^ b;
            true ^ a => !a;
            !a => !a;
            a.equal(b) => a == b;
            a.less(b) => !a & b;
            a.minimum(b) => a.min(b);
            a.maximum(b) => a.max(b);
            a.select(b, c) => if a { b } else { c };
            a.select(1.5f32, -2.0) => if a { 1.5f32 } else { -2.0 };
        );
    });
}

for_types!(saxpy_is_right_at_every_awkward_length: u8 i32 f32 f64 => for len in awkward_lengths() {
    let (xs, ys, alpha) = (wild::<T>(len, 1), wild::<T>(len, 2), T::of(3.3));
    let mut y = upload(&ys);
    y.saxpy(alpha, upload(&xs));
    assert_same_bits(&y, &xs.iter().zip(&ys).map(|(&x, &y)| alpha.times(x).plus(y)).collect::<Vec<_>>());
});

#[test]
fn a_chain_and_saxpy_are_one_kernel() {
    let ctx = fresh_context();
    let a = GpuVec::from_slice(&ctx, &[1.0f32, 2.0, 3.0]).unwrap();
    let b = GpuVec::full(&ctx, 3, 0.5);
    let c = &a + &b;
    let mut y = &c * &a - 1.0;
    y.saxpy(2.0, &a);
    assert_eq!(y.to_vec().unwrap(), [2.5, 8.0, 15.5]);
    assert_eq!(ctx.stats().launches, 1);
}

#[test]
fn cases_that_other_libraries_got_wrong() {
    assert_same_bits(&(upload(&[0.0f32, 1.0, 2.0, 5.0]) % 3.0), &[0.0, 1.0, 2.0, 2.0]);
    let (dividends, divisors) = (upload(&[i32::MIN, 7]), upload(&[-1, 0]));
    assert_same_bits(&(&dividends / &divisors), &[i32::MIN, 0]);
    assert_same_bits(&(&dividends % &divisors), &[0, 0]);
    assert_same_bits(&(upload(&[255u8, 255]) >> upload(&[8, 33])), &[255, 127]);
    assert_same_bits(&upload(&[1.0f32]).clamp(f32::NAN, 2.0), &[f32::NAN]);
    if has::<f64>() {
        let eleven = upload(&[11.0f64]);
        assert_same_bits(&eleven.div_euclid(2.2), &[5.0]);
        assert_same_bits(&eleven.rem_euclid(2.2), &[2.1999999999999993]);
    }
    let floats = upload(&[f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 3e9]);
    assert_same_bits(&floats.cast::<i32>(), &[0, i32::MAX, i32::MIN, i32::MAX]);
}

#[test]
fn every_operand_form_keeps_its_order() {
    let (a, b, s) = (upload(&[10, 20]), upload(&[1, 2]), stored_scalar(ctx(), 3));
    for difference in [&a - &b, &a - b.clone(), a.clone() - &b, a.clone() - b.clone(), a.try_sub(&b).unwrap()]
    {
        assert_same_bits(&difference, &[9, 18]);
    }
    for difference in [&a - 3, a.clone() - 3, &a - &s, &a - s.clone()] {
        assert_same_bits(&difference, &[7, 17]);
    }
    for difference in [3 - &a, 3 - a.clone(), &s - &a, s.clone() - a.clone()] {
        assert_same_bits(&difference, &[-7, -17]);
    }
    assert_eq!([&s - 1, 5 - &s, 5 - s.clone(), &s + &s - 4, -&s + 5].map(|two| two.get().unwrap()), [2; 5]);
}

#[test]
fn every_compound_assignment() {
    let (mut v, mut x) = (upload(&[1000]), 1000);
    let (mut s, mut known) = (stored_scalar(ctx(), x), GpuScalar::new(ctx(), x));
    macro_rules! each {
        ($($operator:tt $value:literal)*) => {$(
            v $operator $value;
            s $operator $value;
            known $operator $value;
            x $operator $value;
            assert_same_bits(&v, &[x]);
        )*};
    }
    each!(+= 7 -= 2 *= 3 /= 4 %= 500 &= 0xf7 |= 0x108 ^= 0x55 <<= 3 >>= 1);
    assert_eq!((s.get().unwrap(), known.get().unwrap()), (x, x));
}

#[test]
fn generic_code_needs_one_bound() {
    fn number<T: Number>(a: &GpuVec<T>) -> T {
        let mut y = T::of(2.0) * a + a.clone() * T::one();
        y.saxpy(T::of(1.0), a);
        y += a;
        y.mul_add(T::one(), -a).dot(a).unwrap()
    }
    fn float<T: Float>(a: &GpuVec<T>) -> T {
        let k = T::PI() / T::PI();
        (k / (k * a).sqrt() * (k / a.sum_on_device().unwrap())).max().unwrap().unwrap()
    }
    fn integer<T: Integer>(a: &GpuVec<T>) -> T {
        ((T::one() << a) | a).sum().unwrap()
    }
    assert_eq!(number(&upload(&[1, 2])), 20);
    assert_eq!(float(&upload(&[4.0f32, 12.0])), 1.0 / 32.0);
    assert_eq!(integer(&upload(&[1u8, 2])), 9);
}

#[test]
fn generators_give_their_values() {
    assert_same_bits(&GpuVec::<u8>::iota(ctx(), 300), &(0..300).map(|i| i as u8).collect::<Vec<_>>());
    assert_same_bits(
        &GpuVec::<f32>::iota(ctx(), 1 << 26).slice((1 << 26) - 3..),
        &[3, 2, 1].map(|back| ((1 << 26) - back) as f32),
    );
    assert_same_bits(&GpuVec::<bool>::zeros(ctx(), 2), &[false; 2]);
    with_widest!(assert_same_bits(&GpuVec::<T>::full(ctx(), 2, -0.0), &[-0.0; 2]));
    for len in [0, 1, 2, 50] {
        let step = (0.7f32 - 0.1) / (len as f32 - 1.0);
        let expected = |i| {
            if i == 0 {
                0.1
            } else if i == len - 1 {
                0.7
            } else {
                i as f32 * step + 0.1
            }
        };
        assert_same_bits(
            &GpuVec::linspace(ctx(), 0.1f32, 0.7, len),
            &(0..len).map(expected).collect::<Vec<_>>(),
        );
    }
}

#[test]
fn rot_is_one_kernel_in_place() {
    let ctx = fresh_context();
    let (xs, ys) = (tame::<f32>(100, 1), tame::<f32>(100, 2));
    let [mut x, mut y] = [&xs, &ys].map(|data| GpuVec::from_slice(&ctx, data).unwrap());
    x.rot(&mut y, 0.6, 0.8);
    assert_eq!((ctx.stats().launches, ctx.stats().allocations), (1, 2));
    assert_same_bits(&x, &(0..100).map(|i| 0.6 * xs[i] + 0.8 * ys[i]).collect::<Vec<_>>());
    assert_same_bits(&y, &(0..100).map(|i| 0.6 * ys[i] - 0.8 * xs[i]).collect::<Vec<_>>());
}

#[test]
fn every_operation_on_an_empty_vector() {
    let ctx = fresh_context();
    let mut e = GpuVec::<f32>::from_slice(&ctx, &[]).unwrap();
    let (none, mask) = (e.cast::<u32>(), e.less(1.0));
    e += 1.0;
    e.saxpy(2.0, e.clone());
    e.assign(.., 1.0);
    e.write(&[]).unwrap();
    e.scatter(&none, 1.0).unwrap();
    e.scatter_add(&none, e.clone()).unwrap();
    e.shrink_to_fit().unwrap();
    let lazy = [
        &e + &e,
        e.exp(),
        e.slice(..),
        e.rev(),
        e.step_by(2),
        e.roll(1),
        e.shift(1, 0.0),
        mask.select(&e, 0.0),
    ];
    let eager = [
        e.cumsum(),
        e.exclusive_cumsum(),
        e.cummax(),
        e.sorted(),
        e.unique(),
        e.filter(&mask),
        e.gather(&none),
    ];
    for vector in
        lazy.into_iter().chain(eager.map(Result::unwrap)).chain([GpuVec::concat(&[&e, &e]).unwrap()])
    {
        assert_same_bits(&vector, &[]);
    }
    for indices in [e.argsort::<u32>(), mask.nonzero(), e.searchsorted(&e), e.top_k(3).map(|top| top.1)] {
        assert_same_bits(&indices.unwrap(), &[]);
    }
    assert_eq!(
        [e.sum(), e.dot(&e), e.norm(), e.product()].map(|total| total.unwrap().to_bits()),
        [0.0f32, 0.0, 0.0, 1.0].map(f32::to_bits)
    );
    assert!([e.mean(), e.var(0), e.std(1), e.median()].into_iter().all(|value| value.unwrap().is_nan()));
    assert_eq!((e.min().unwrap(), e.argmax().unwrap(), e.iamax().unwrap()), (None, None, None));
    assert_eq!((mask.count().unwrap(), mask.any().unwrap(), mask.all().unwrap()), (0, false, true));
    assert_same_bits(&none.bincount(2).unwrap(), &[0, 0]);
    assert_eq!(e.to_string(), "[]");
}
