//! Sorts agree with `std`'s stable sort.

use std::cmp::Ordering;

use gpuvec::{Element, ErrorKind, GpuVec};

use crate::support::*;

/// The positions that sort `xs`, with ties in their order.
pub fn positions<T: Copy>(xs: &[T], order: fn(T, T) -> Ordering) -> Vec<u32> {
    let mut positions: Vec<_> = (0..xs.len() as u32).collect();
    positions.sort_by(|&i, &j| order(xs[i as usize], xs[j as usize]));
    positions
}

pub fn picked<T: Copy>(xs: &[T], positions: &[u32]) -> Vec<T> {
    positions.iter().map(|&i| xs[i as usize]).collect()
}

/// Random, sorted, reversed, constant and few-valued elements.
fn patterns<T: Element + PartialOrd>(len: usize) -> [Vec<T>; 5] {
    let random = wild::<T>(len, len as u64);
    let [sorted, reversed] =
        [sort_order, reverse_order].map(|order| picked(&random, &positions(&random, order)));
    let [constant, few] = [1, 5].map(|kinds| (0..len).map(|i| random[i * i % 97 % kinds.min(len)]).collect());
    [random, sorted, reversed, constant, few]
}

for_types!(every_type_sorts: bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 => check(10, vector::<T>(0..=TILE + 2), |xs| {
    assert_same_bits(&upload(&xs).sorted().unwrap(), &picked(&xs, &positions(&xs, sort_order)));
}));

for_types!(argsort_is_stable_for_every_pattern_and_length: u8 f32 => for len in awkward_lengths() {
    for xs in patterns::<T>(len) {
        assert_same_bits(&upload(&xs).argsort::<u32>().unwrap(), &positions(&xs, sort_order));
    }
});

#[test]
fn a_sort_is_stable_on_both_sides_of_where_it_counts_in_another_way() {
    for len in [15, 20, 22].into_iter().flat_map(|bits| [1 << bits, (1 << bits) + 1]) {
        let mut rng = fastrand::Rng::with_seed(1);
        let xs: Vec<_> = (0..len).map(|_| rng.u16(..)).collect();
        assert_same_bits(&upload(&xs).argsort::<u32>().unwrap(), &positions(&xs, sort_order));
    }
}

for_types!(descending_keeps_nan_last_and_ties_in_order: i16 f64 => for xs in patterns::<T>(5000) {
    let (x, expected) = (upload(&xs), positions(&xs, reverse_order));
    assert_same_bits(&x.sorted_descending().unwrap(), &picked(&xs, &expected));
    assert_same_bits(&x.argsort_descending::<u32>().unwrap(), &expected);
    let (largest, places) = x.top_k::<u32>(7).unwrap();
    assert_same_bits(&largest, &picked(&xs, &expected[..7]));
    assert_same_bits(&places, &expected[..7]);
});

for_types!(top_k_finds_the_first_of_many_ties: u8 f32 i64 => for xs in patterns::<T>(40_000) {
    let (x, expected) = (upload(&xs), positions(&xs, reverse_order));
    for k in [0, 3, 9000, 39_999, 50_000] {
        let (largest, places) = x.top_k::<u32>(k).unwrap();
        assert_same_bits(&places, &expected[..k.min(xs.len())]);
        assert_same_bits(&largest, &picked(&xs, &expected[..k.min(xs.len())]));
    }
});

#[test]
fn a_long_sort_leaves_out_the_bytes_that_all_keys_share() {
    let (ctx, len) = (fresh_context(), if on_host() { 5000 } else { 1 << 23 });
    let launches = |low: i64, step: i64, outlier: i64| {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut xs: Vec<_> = (0..len).map(|_| low + step * rng.i64(0..10)).collect();
        // No sample has it.
        xs[1] += outlier;
        let (x, before) = (GpuVec::from_slice(&ctx, &xs).unwrap(), ctx.stats().launches);
        let got = x.argsort::<i64>().unwrap();
        let launches = ctx.stats().launches - before;
        let expected: Vec<_> = positions(&xs, sort_order).into_iter().map(i64::from).collect();
        assert_same_bits(&got, &expected);
        launches
    };
    let one_pass = launches(-5, 1, 0);
    assert_eq!(launches(i64::MIN + 77, 1 << 40, 0), one_pass);
    assert!(launches(3, 0, 0) < one_pass && launches(-5, 1, -300) > one_pass);
    if on_host() {
        // Four passes of two launches cover the top 24 bits with a margin. Two find that enough, and one mends.
        assert_eq!(launches(i64::MIN, 1 << 40, i64::MAX), one_pass + 3 * 2 + 2 + 1);
    }
}

/// From this length on, a sort of 64-bit keys looks at a sample first.
fn sampled_len() -> usize {
    gpuvec::seams::sampled_bytes(ctx()).max(1 << 22) / 64
}

for_types!(short_runs_are_mended_after_the_leading_bytes: i64 f64 => {
    let (ctx, mut rng) = (fresh_context(), fastrand::Rng::with_seed(1));
    let of_bits = |bits: u64| bytemuck::cast::<u64, T>(bits);
    let mut launches = |cluster: u64| {
        let mut xs: Vec<_> = (0..sampled_len()).map(|_| of_bits(rng.u64(..))).collect();
        // No sample is likely to have two of these: a long run of equals, and close keys at both ends of the order.
        xs[..150].fill(of_bits(77 << 52));
        for (n, around) in [0, 1 << 63, i64::MAX as u64, f64::INFINITY.to_bits(), 1 << 62].into_iter().enumerate() {
            let near = (0..if n == 4 { cluster } else { 9 }).map(|i| of_bits(around.wrapping_add(i * 5 % 7).wrapping_sub(3)));
            xs.iter_mut().skip(200 + n).step_by(5).zip(near).for_each(|(x, near)| *x = near);
        }
        let x = GpuVec::from_slice(&ctx, &xs).unwrap();
        let (up, down) = (positions(&xs, sort_order), positions(&xs, reverse_order));
        assert_same_bits(&x.argsort::<u32>().unwrap(), &up);
        assert_same_bits(&x.argsort_descending::<u32>().unwrap(), &down);
        let before = ctx.stats().launches;
        let sorted = x.sorted().unwrap();
        let launches = ctx.stats().launches - before;
        assert_same_bits(&sorted, &picked(&xs, &up));
        launches
    };
    // A run that is mended, and one that needs every pass.
    let (mended, repeated) = (launches(60), launches(400));
    assert!(2 * mended < repeated, "{mended} and {repeated}");
});

#[test]
fn argsort_takes_no_more_launches_than_a_sort() {
    let ctx = fresh_context();
    let x = GpuVec::from_slice(&ctx, &tame::<f32>(1 << 17, 1)).unwrap();
    x.sorted().unwrap().eval().unwrap();
    let of_sort = ctx.stats().launches;
    x.argsort::<u32>().unwrap().eval().unwrap();
    assert_eq!(ctx.stats().launches, 2 * of_sort);
}

#[test]
fn nan_and_the_zeros() {
    assert_same_bits(&upload(&[1.0, f32::NAN, 2.0, 0.0]).sorted().unwrap(), &[0.0, 1.0, 2.0, f32::NAN]);
    assert_same_bits(&upload(&[0.0f32, -0.0, 0.0]).argsort::<u32>().unwrap(), &[1, 0, 2]);
    assert_same_bits(
        &upload(&[-f32::NAN, 1.0, f32::NAN, -f32::NAN]).argsort::<u32>().unwrap(),
        &[1, 0, 2, 3],
    );
}

#[test]
fn values_move_with_their_keys() {
    with_widest!({
        let (keys, values) = (wild::<i8>(9000, 1), wild::<T>(9000, 2));
        let sorts = [GpuVec::sorted_by_key, GpuVec::sorted_by_key_descending];
        for (sort, order) in sorts.into_iter().zip([sort_order, reverse_order]) {
            let (sorted_keys, sorted_values) = sort(&upload(&values), &upload(&keys)).unwrap();
            assert_same_bits(&sorted_keys, &picked(&keys, &positions(&keys, order)));
            assert_same_bits(&sorted_values, &picked(&values, &positions(&keys, order)));
        }
    });
}

#[test]
fn a_sort_needs_little_scratch_and_leaves_its_input() {
    let (ctx, xs) = (fresh_context(), wild::<u16>(1 << 21, 1));
    let x = GpuVec::from_slice(&ctx, &xs).unwrap();
    let sorted = x.rev().sorted().unwrap().to_vec().unwrap();
    assert!(sorted.is_sorted());
    assert_same_bits(&x, &xs);
    let input = size_of_val(&xs[..]) as f64;
    assert!(ctx.stats().bytes_peak as f64 <= (2.0 + 1.25) * input, "{:?}", ctx.stats());
}

#[test]
fn a_position_must_fit_its_type() {
    assert_eq!(upload(&[0u8; 256]).argsort::<u8>().unwrap().get(255).unwrap(), 255);
    assert_error(upload(&[0u8; 257]).argsort::<u8>(), ErrorKind::IndexOutOfRange, &["256", "u8"]);
    assert_error(upload(&[0u8; 129]).argsort::<i8>(), ErrorKind::IndexOutOfRange, &["128", "i8"]);
    let haystack = GpuVec::<i32>::iota(ctx(), 1000);
    assert_same_bits(&haystack.searchsorted::<u8>(&upload(&[255])).unwrap(), &[255]);
    assert_error(haystack.searchsorted::<u8>(&upload(&[256])), ErrorKind::IndexOutOfRange, &["256"]);
}

for_types!(unique_and_searchsorted: i8 f32 => check(10, vectors::<T, 2>(0..=5000), |[xs, needles]| {
    let mut sorted = picked(&xs, &positions(&xs, sort_order));
    let count_before = |&needle: &T| sorted.partition_point(|&x| sort_order(x, needle).is_lt()) as i64;
    let expected: Vec<_> = needles.iter().map(count_before).collect();
    assert_same_bits(&upload(&sorted).searchsorted::<i64>(&upload(&needles)).unwrap(), &expected);
    sorted.dedup_by(|a, b| sort_order(*a, *b).is_eq());
    assert_same_bits(&upload(&xs).unique().unwrap(), &sorted);
}));

#[test]
fn searching_an_empty_vector() {
    assert_same_bits(&upload::<i32>(&[]).searchsorted::<u32>(&upload(&[1, 2])).unwrap(), &[0, 0]);
}

#[test]
fn quantiles_interpolate() {
    let x = upload(&[10.0f32, 40.0, 20.0, 30.0]);
    assert_eq!(x.quantiles(&[0.0, 0.25, 0.5, 1.0]).unwrap(), [10.0, 17.5, 25.0, 40.0]);
    assert_eq!(upload(&[3.0f32, f32::INFINITY, 1.0]).median().unwrap(), 3.0);
    assert_eq!(upload(&[f32::MAX, f32::MIN]).median().unwrap(), 0.0);
    assert!(upload(&[1.0, f32::NAN, 2.0]).median().unwrap().is_nan());
    assert_error(x.quantile(1.5), ErrorKind::InvalidInput, &["1.5"]);
    assert_error(x.quantile(f64::NAN), ErrorKind::InvalidInput, &["NaN"]);
}
