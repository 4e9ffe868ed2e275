//! Every device gives the bits of `tests/data/digests.txt`, and so does `gpuvec::math`.

use gpuvec::{Float, Function, GpuVec};
use rayon::prelude::*;

use super::arguments::arguments;
use super::{Row, results, rows, wide};
use crate::frozen::{assert_frozen, digest};
use crate::support::*;

for_types!(a_sample_has_the_frozen_bits: f32 f64 => if device().is_reproducible() {
    let [xs, ys] = arguments::<T>(100_001, 3);
    assert_frozen(results(&xs, &ys).iter().map(|(row, got)| (row.name, digest(got))), std::any::type_name::<T>());
});

/// A device's own reciprocal is most likely to be off where a divisor's mantissa is all ones.
fn check_neighbours_of_one<T: Float>() {
    let steps = (-64..=64).map(|step| T::of(f64::from(step) / 2.0) * T::epsilon());
    let xs: Vec<_> = steps.flat_map(|step| [step, T::one() + step, T::of(2.0) + step]).collect();
    for (row, got) in results(&xs, &xs) {
        let expected: Vec<_> = xs.iter().map(|&x| (row.twin)(x, x)).collect();
        gpuvec::testing::compare(&got, &expected, 0).unwrap_or_else(|error| panic!("{}: {error}", row.name));
    }
}

for_types!(divisors_next_to_powers_of_two: f32 f64 => { check_neighbours_of_one::<T>(); });

fn check_twins<T: Float>() {
    let [xs, ys] = arguments::<T>(3001, 4);
    for (row, got) in results(&xs, &ys) {
        let expected: Vec<_> = xs.iter().zip(&ys).map(|(&x, &y)| (row.twin)(x, y)).collect();
        compare(&got, &expected).unwrap_or_else(|mismatch| panic!("{}: {mismatch}", row.name));
    }
}

for_types!(plain_numbers_have_the_same_bits: f32 f64 => { check_twins::<T>(); });

#[cfg(feature = "half")]
#[test]
fn halves_are_computed_in_f32_and_rounded() {
    use gpuvec::math;
    use half::{bf16, f16};

    fn check<T: Float>(xs: Vec<T>) {
        let expected: Vec<_> = xs.iter().map(|&x| T::of(math::sin(wide(x) as f32).into())).collect();
        compare(&upload(&xs).sin().to_vec().unwrap(), &expected).unwrap();
        gpuvec::testing::compare(&xs.into_iter().map(math::sin).collect::<Vec<_>>(), &expected, 0).unwrap();
    }
    check((0..=u16::MAX).map(f16::from_bits).collect());
    check((0..=u16::MAX).map(bf16::from_bits).collect());
}

#[test]
fn fusion_does_not_change_an_inexact_result() {
    let xs = tame::<f32>(5000, 1);
    let (x, expected) =
        (upload(&xs) / 10.0, xs.iter().map(|x| gpuvec::math::exp(x / 10.0)).collect::<Vec<_>>());
    assert_same_value(x.exp().sum().unwrap(), tree_reduce(&expected, |a, b| a + b));
    assert_same_bits(&x.rev().exp().rev(), &expected);
}

#[test]
fn an_f32_function_needs_no_f64_and_nothing_from_the_driver() {
    let x = upload(&[1.0f32]);
    for row in rows() {
        let Some(source) = (row.on_device)(&x, &x).opencl_source() else { continue };
        let names: Vec<_> = source.split(|letter: char| !letter.is_alphanumeric() && letter != '_').collect();
        assert!(
            !["double", row.name, "exp", "log", "pow"].iter().any(|name| names.contains(name)),
            "{}",
            row.name
        );
    }
}

/// The sum over all arguments of the result's bits times an odd weight, which any one wrong bit changes.
fn digest_of_every_f32(row: &Row<f32>) -> u64 {
    const FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;
    if on_host() {
        let chunk = |high: u64| {
            let places = high << 16..(high + 1) << 16;
            let x = upload(&places.clone().map(|place| f32::from_bits(place as u32)).collect::<Vec<_>>());
            let bits = (row.on_device)(&x, &x)
                .to_vec()
                .unwrap()
                .into_iter()
                .map(|y| if y.is_nan() { !0 } else { y.to_bits() });
            places.zip(bits).fold(0u64, |sum, (place, bits)| {
                sum.wrapping_add((place.wrapping_mul(FACTOR) | 1).wrapping_mul(bits.into()))
            })
        };
        return (0..1u32 << 16)
            .into_par_iter()
            .map(|high| chunk(high.into()))
            .reduce(|| 0, u64::wrapping_add);
    }
    // SAFETY: the bodies only compute with their parameters.
    let (joined, half) = unsafe {
        (
            Function::new("joined", ["high", "low"], "return as_float((uint)high << 16 | (uint)low);"),
            Function::new(
                "half_of",
                ["x", "shift"],
                "return (x == x ? as_uint(x) : ~0u) >> (uint)shift & 0xffff;",
            ),
        )
    };
    let places = GpuVec::<u64>::iota(ctx(), 1 << 32);
    let x = (&places >> 16).cast::<f32>().apply2(&joined, (&places & 0xffff).cast::<f32>());
    let y = (row.on_device)(&x, &x);
    let bits = y.apply2(&half, 16.0).cast::<u64>() << 16 | y.apply2(&half, 0.0).cast::<u64>();
    drop((x, y));
    bits.dot((places * FACTOR) | 1).unwrap()
}

#[test]
#[ignore = "a long proof"]
fn proof_of_the_frozen_bits_for_every_f32() {
    let unary = rows().into_iter().filter(|row| !row.is_binary);
    assert_frozen(unary.map(|row| (row.name, digest_of_every_f32(&row))), "every f32");
}
