//! Scans have the bits of their documented order.

use crate::support::*;

/// `before` combined with each prefix of `data`, by the tree of runs of four. Also gives the total.
fn scan_chunk<T: Copy>(data: &[T], before: Option<T>, operation: impl Fn(T, T) -> T + Copy) -> (Vec<T>, T) {
    let after = |before: Option<T>, value| before.map_or(value, |before| operation(before, value));
    let total = |run: &[T]| run.iter().copied().reduce(operation).unwrap();
    let mut levels = vec![data.to_vec()];
    while levels.len() < 7 {
        levels.push(levels[levels.len() - 1].chunks(4).map(total).collect());
    }
    let mut befores = vec![before];
    for level in levels[1..6].iter().rev() {
        let before = |i: usize| {
            if i.is_multiple_of(4) {
                befores[i / 4]
            } else {
                Some(after(befores[i / 4], total(&level[i / 4 * 4..i])))
            }
        };
        befores = (0..level.len()).map(before).collect();
    }
    ((0..data.len()).map(|i| after(befores[i / 4], total(&data[i / 4 * 4..=i]))).collect(), levels[6][0])
}

pub fn tree_scan<T: Copy>(data: &[T], operation: impl Fn(T, T) -> T + Copy) -> Vec<T> {
    let totals: Vec<_> = data.chunks(TILE).map(|tile| tree_reduce(tile, operation)).collect();
    let carries = if totals.len() > 1 { tree_scan(&totals, operation) } else { Vec::new() };
    let mut scanned = Vec::new();
    for (number, tile) in data.chunks(TILE).enumerate() {
        let mut carry = number.checked_sub(1).map(|previous| carries[previous]);
        for chunk in tile.chunks(4096) {
            let (values, total) = scan_chunk(chunk, carry, operation);
            scanned.extend(values);
            carry = Some(carry.map_or(total, |carry| operation(carry, total)));
        }
    }
    scanned
}

fn running<T: Copy>(data: &[T], operation: impl Fn(T, T) -> T) -> Vec<T> {
    data.iter().scan(None, |last, &x| Some(*last.insert(last.map_or(x, |last| operation(last, x))))).collect()
}

for_types!(integer_sums_are_the_plain_loops: i8 u16 i32 u64 => for len in awkward_lengths() {
    let xs = wild::<T>(len, 1);
    assert_same_bits(&upload(&xs).cumsum().unwrap(), &running(&xs, T::plus));
});

for_types!(float_sums_follow_the_fixed_order: f32 f64 => for len in awkward_lengths().into_iter().skip(1) {
    let xs = tame::<T>(len, 1);
    let (x, expected) = (upload(&xs), tree_scan(&xs, T::plus));
    assert_same_bits(&x.cumsum().unwrap(), &expected);
    assert_same_bits(&x.exclusive_cumsum().unwrap(), &[&[0.0], &expected[..len - 1]].concat());
});

#[test]
fn the_order_holds_on_both_sides_of_where_the_carries_get_a_launch_of_their_own() {
    let xs = tame::<f32>(100_003, 1).repeat(168);
    // An element does not depend on those after it.
    let expected = tree_scan(&xs, f32::plus);
    for len in [1024 * TILE, 1024 * TILE + 1] {
        assert_same_bits(&upload(&xs[..len]).cumsum().unwrap(), &expected[..len]);
    }
}

#[test]
fn a_running_product_follows_it_too() {
    let xs: Vec<_> = tame::<f32>(2 * TILE + 7, 1).iter().map(|x| 1.0 + x / 1e4).collect();
    assert_same_bits(&upload(&xs).cumprod().unwrap(), &tree_scan(&xs, f32::times));
}

for_types!(running_extremes: bool i64 f32 => check(20, vector::<T>(0..=2 * TILE + 2), |xs| {
    assert_same_bits(&upload(&xs).cummin().unwrap(), &running(&xs, minimum));
    assert_same_bits(&upload(&xs).cummax().unwrap(), &running(&xs, maximum));
}));

#[test]
fn a_scan_of_an_expression_in_views() {
    let xs = tame::<f32>(3 * TILE + 5, 1);
    let (x, len) = (upload(&xs), xs.len() - 1);
    let products: Vec<_> = (0..len).map(|i| xs[i + 1] * xs[len - i]).collect();
    assert_same_bits(
        &(x.slice(1..) * x.rev().slice(..len)).cumsum().unwrap(),
        &tree_scan(&products, f32::plus),
    );
}

#[test]
#[ignore = "takes 66,000 launches, and checks only a device whose groups can wait"]
fn scans_and_sorts_outlast_a_status_array_and_its_epochs() {
    let (ctx, len) = (fresh_context(), 2 * TILE + 1);
    let inputs = [1, 2, 3].map(|seed| wild::<u8>(len + seed as usize * 5000, seed));
    let vectors = inputs.each_ref().map(|xs| gpuvec::GpuVec::from_slice(&ctx, xs).unwrap());
    for iteration in 0..33_000 {
        let (xs, x) = (&inputs[iteration % 3], &vectors[iteration % 3]);
        let (sums, sorted) = (x.cast::<u32>().cumsum().unwrap(), x.sorted().unwrap());
        if !(5..32_760).contains(&iteration) {
            assert_eq!(sums.get(xs.len() - 1).unwrap(), xs.iter().map(|&x| u32::from(x)).sum::<u32>());
            assert_same_bits(
                &sorted,
                &crate::sorting::picked(xs, &crate::sorting::positions(xs, sort_order)),
            );
        }
    }
}
