//! Masks, indices, bins and segments.

use gpuvec::{ErrorKind, GpuVec};

use crate::support::*;

fn indices(count: usize, below: usize, seed: u64) -> Vec<u32> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| rng.usize(..below) as u32).collect()
}

for_types!(filter_keeps_order: u8 f32 i64 => for len in awkward_lengths() {
    let xs = wild::<T>(len, 1);
    for percent in [0, 3, 50, 100] {
        let bits: Vec<_> = indices(len, 100, 2).into_iter().map(|draw| draw < percent).collect();
        let kept: Vec<_> = (0..len).filter(|&i| bits[i]).map(|i| xs[i]).collect();
        assert_same_bits(&upload(&xs).filter(&upload(&bits)).unwrap(), &kept);
    }
});

#[test]
fn the_positions_of_a_mask() {
    let xs = tame::<f32>(2 * TILE + 3, 1);
    let expected: Vec<_> = (0..xs.len() as i32).filter(|&i| xs[i as usize] > 10.0).collect();
    assert_same_bits(&upload(&xs).greater(10.0).nonzero::<i32>().unwrap(), &expected);

    let iota = GpuVec::<u32>::iota(ctx(), 1000);
    assert_same_bits(&iota.equal(255).nonzero::<u8>().unwrap(), &[255]);
    assert_error(iota.equal(256).nonzero::<u8>(), ErrorKind::IndexOutOfRange, &["256", "u8"]);
}

for_types!(gather_picks_elements: bool i16 f64 => for len in [1, 1000, TILE + 1] {
    let (xs, picks) = (wild::<T>(len, 1), indices(3001, len, 2));
    let expected: Vec<_> = picks.iter().map(|&i| xs[len - 1 - i as usize]).collect();
    assert_same_bits(&upload(&xs).rev().gather(&upload(&picks)).unwrap(), &expected);
});

#[test]
fn an_index_out_of_range_is_named_and_changes_nothing() {
    let mut v = upload(&[1, 2, 3]);
    assert_error(v.gather(&upload(&[3u32])), ErrorKind::IndexOutOfRange, &["index 3", "length 3"]);
    assert_error(v.gather(&upload(&[0i8, -1])), ErrorKind::IndexOutOfRange, &["index -1", "position 1"]);
    assert_error(v.scatter(&upload(&[0u32, 7]), 9), ErrorKind::IndexOutOfRange, &["index 7"]);
    assert_error(v.scatter_add(&upload(&[0u32, 7]), 9), ErrorKind::IndexOutOfRange, &["index 7"]);
    assert_error(v.bincount(3), ErrorKind::IndexOutOfRange, &["index 3", "length 3"]);
    assert_error(v.scatter(&upload(&[0u32]), upload(&[1, 2])), ErrorKind::InvalidInput, &["1 and 2"]);
    assert_error(upload::<i32>(&[]).gather(&upload(&[0u32])), ErrorKind::IndexOutOfRange, &["length 0"]);
    assert_same_bits(&v, &[1, 2, 3]);
}

#[test]
fn in_a_scatter_the_last_duplicate_wins() {
    let small = [(1, 1), (1, 50), (200, 5000), (50_000, 40_000), (70_000, 40_000)];
    let (sparse, past_the_cache) = ((200_000, 40_000), (4_500_000, 3_100_000));
    for (len, count) in small.into_iter().chain([sparse, past_the_cache]) {
        let (mut expected, places, values) =
            (tame::<f32>(len, 1), indices(count, len, 2), wild::<f32>(count, 3));
        let mut v = upload(&expected);
        let clone = v.clone();
        v.scatter(&upload(&places), upload(&values)).unwrap();
        assert_same_bits(&clone, &expected);
        places.iter().zip(&values).for_each(|(&i, &value)| expected[i as usize] = value);
        assert_same_bits(&v, &expected);

        v.scatter(&upload(&places[..count / 2]), 0.5).unwrap();
        places[..count / 2].iter().for_each(|&i| expected[i as usize] = 0.5);
        assert_same_bits(&v, &expected);
    }
}

#[test]
fn a_scatter_may_read_its_target() {
    let mut v = upload(&[2u32, 0, 1]);
    v.scatter(&v.clone(), v.rev() * 10).unwrap();
    assert_same_bits(&v, &[0, 20, 10]);
}

/// The documented order of a segment's sum.
pub fn segment_sum<T: Reference>(data: &[T]) -> T {
    let pieces: Vec<_> =
        data.chunks(32).map(|piece| piece.iter().copied().reduce(T::plus).unwrap()).collect();
    if pieces.len() > 1 { segment_sum(&pieces) } else { pieces.first().copied().unwrap_or(T::zero()) }
}

for_types!(scatter_add_is_reproducible: i32 f32 => for (len, count, heavy) in [(1, 1, 0), (3, 5000, 0), (3000, 5000, 0), (3000, 9000, 5000)] {
    let (start, mut places, values) = (tame::<T>(len, 1), indices(count, len, 2), tame::<T>(count, 3));
    places[..heavy].iter_mut().enumerate().for_each(|(n, place)| *place = if n % 30 == 0 { 7 } else { 2000 });
    let mut groups = vec![Vec::new(); len];
    places.iter().zip(&values).for_each(|(&i, &value)| groups[i as usize].push(value));
    let expected: Vec<_> = start.iter().zip(&groups).map(|(x, group)| x.plus(segment_sum(group))).collect();
    let mut v = upload(&start);
    v.scatter_add(&upload(&places), upload(&values)).unwrap();
    assert_same_bits(&v, &expected);
});

#[test]
fn scatter_add_of_a_scalar_counts() {
    let mut v = upload(&[10, 20, 30]);
    v.scatter_add(&upload(&[2u32, 0, 2]), 1).unwrap();
    assert_same_bits(&v, &[11, 20, 32]);
}

for_types!(segment_sums_depend_only_on_their_segment: u8 f32 => {
    let all_lens: [&[usize]; 5] = [&[], &[0, 0], &[3, 0, 32, 1], &[33, 0, 0, 31, 64, 65, 1], &[5, 1024, 1025, 0, 40_000, 2, 0]];
    for (lens, first) in all_lens.into_iter().flat_map(|lens| [(lens, 0), (lens, 45)]) {
        let offsets: Vec<_> = (0..=lens.len()).map(|k| first + lens[..k].iter().sum::<usize>() as i32).collect();
        let xs = tame::<T>(offsets[lens.len()] as usize + first as usize, 1);
        let expected: Vec<_> = offsets.windows(2).map(|ends| segment_sum(&xs[ends[0] as usize..ends[1] as usize])).collect();
        assert_same_bits(&upload(&xs).segment_sums(&upload(&offsets)).unwrap(), &expected);
    }
});

#[test]
fn bad_offsets_are_named() {
    let sums = |offsets: &[i32]| upload(&[1.0f32; 5]).segment_sums(&upload(offsets));
    assert_error(sums(&[]), ErrorKind::InvalidInput, &["at least one offset"]);
    assert_error(sums(&[0, 6]), ErrorKind::IndexOutOfRange, &["offset 6", "length 5"]);
    assert_error(sums(&[-1, 2]), ErrorKind::IndexOutOfRange, &["offset -1"]);
    assert_error(sums(&[0, 4, 2, 5]), ErrorKind::InvalidInput, &["2 follows 4"]);
}

#[test]
fn bins_are_counted() {
    for (bins, count) in [(1, 70_000), (256, 1), (256, 200_003), (4097, 70_000), (100_000, 70_000)] {
        let values = indices(count, bins, 1);
        let mut expected = vec![0; bins];
        values.iter().for_each(|&bin| expected[bin as usize] += 1);
        assert_same_bits(&upload(&values).bincount(bins).unwrap(), &expected);
    }
    assert_same_bits(&upload(&[1u8; 5000]).bincount(3).unwrap(), &[0, 5000, 0]);
}

#[test]
fn a_histogram_has_closed_ends() {
    let x = upload(&[-0.1f32, 0.0, 0.99, 1.0, 2.5, 3.0, 3.01, f32::NAN, f32::INFINITY]);
    assert_same_bits(&x.histogram(3, 0.0, 3.0).unwrap(), &[2, 1, 2]);
    assert_same_bits(&x.histogram(0, 0.0, 3.0).unwrap(), &[]);
    assert_error(x.histogram(3, 1.0, 1.0), ErrorKind::InvalidInput, &["1..=1"]);
    assert_error(x.histogram(3, f32::MIN, f32::MAX), ErrorKind::InvalidInput, &["3 bins"]);
}
