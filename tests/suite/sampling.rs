//! `integers`, `choice` and `permutation` have their documented values and distributions.

use std::collections::BTreeMap;
use std::ops::Bound;

use gpuvec::{ErrorKind, GpuVec, Number, Rng};

use crate::sorting::positions;
use crate::support::*;

const LEN: usize = 20_000;

/// The definition in `docs/random.md`, for `count` values from 0.
fn below(count: u128, len: usize) -> Vec<u128> {
    let wide = Rng::new(1).bits::<u64>(ctx(), len).to_vec().unwrap();
    let narrow = Rng::new(1).bits::<u32>(ctx(), len).to_vec().unwrap();
    let further = |word: u32| if count > 1 << 32 { (u128::from(word) * count) >> 32 } else { 0 };
    wide.into_iter().zip(narrow).map(|(a, b)| (u128::from(a) * count + further(b)) >> 64).collect()
}

/// Checks each count to five standard deviations.
#[track_caller]
fn assert_shares(counts: &[u64], shares: &[f64]) {
    let (draws, whole) = (counts.iter().sum::<u64>() as f64, shares.iter().sum::<f64>());
    assert_eq!(counts.len(), shares.len());
    for (&count, share) in counts.iter().zip(shares) {
        let expected = draws * share / whole;
        assert!((count as f64 - expected).abs() <= 5.0 * expected.sqrt(), "{counts:?} for {shares:?}");
    }
}

for_types!(integers_have_their_documented_values: i8 u32 i64 u64 => {
    let (min, max) = (T::MIN, T::MAX);
    let ranges = [(min, max), (min + 1, max), (min, max / 4 * 3), (5, 5), (1, 6), (min / 3, max / 100)];
    for (low, high) in ranges {
        let offsets = below((i128::from(high) - i128::from(low) + 1) as u128, LEN);
        let expected: Vec<_> = offsets.iter().map(|&x| (i128::from(low) + x as i128) as T).collect();
        assert_same_bits(&Rng::new(1).integers(ctx(), LEN, low..=high), &expected);
    }
});

#[test]
fn every_kind_of_range_gives_all_its_integers() {
    let values = |range: (Bound<i8>, Bound<i8>)| {
        let drawn = Rng::new(1).integers::<i8>(ctx(), LEN, range).to_vec().unwrap();
        std::collections::BTreeSet::from_iter(drawn)
    };
    assert!(values((Bound::Unbounded, Bound::Unbounded)).into_iter().eq(-128..=127));
    assert!(values((Bound::Excluded(-3), Bound::Excluded(2))).into_iter().eq(-2..2));
    assert!(values((Bound::Included(120), Bound::Unbounded)).into_iter().eq(120..=127));
    assert!(values((Bound::Unbounded, Bound::Included(-128))).into_iter().eq([-128]));
    let message = panic_message(|| Rng::new(1).integers::<u8>(ctx(), 1, ..0));
    assert!(message.contains("empty range 0..0"), "{message}");
}

#[test]
fn ranges_near_a_words_size_have_no_bias() {
    // One word would favour a third of these values by two to one: the lowest, or every third.
    for count in [3u64 << 30, 3 << 62] {
        let (mut thirds, mut remainders) = ([0; 3], [0; 3]);
        for x in Rng::new(1).integers(ctx(), LEN, ..count).to_vec().unwrap() {
            thirds[(x / (count / 3)) as usize] += 1;
            remainders[(x % 3) as usize] += 1;
        }
        assert_shares(&thirds, &[1.0; 3]);
        assert_shares(&remainders, &[1.0; 3]);
    }
}

#[test]
fn integers_are_lazy_and_continue_the_stream() {
    let (ctx, mut rng) = (fresh_context(), Rng::new(1));
    let vast = rng.integers::<u64>(&ctx, 1 << 40, ..u64::MAX);
    assert_eq!((rng.position(), ctx.stats().launches), (1 << 40, 0));
    rng.set_position((1 << 40) - 5);
    assert_same_bits(&rng.integers(&ctx, 5, ..u64::MAX), &vast.slice((1 << 40) - 5..).to_vec().unwrap());
}

/// The definition in `docs/random.md`.
fn choice(weights: &[f64], len: usize) -> Vec<u32> {
    let tickets = |power: i32| {
        weights.iter().map(move |w| (w * 2f64.powi(power / 2) * 2f64.powi(power - power / 2)) as u64)
    };
    let limit = 1 << (62 - weights.len().ilog2());
    let safe_power =
        (-1100..1200).take_while(|&power| tickets(power).all(|count| count < limit)).last().unwrap();
    let bound = tickets(safe_power).sum::<u64>() + weights.len() as u64;
    let mut total = 0;
    let totals: Vec<_> = tickets(safe_power + bound.leading_zeros() as i32)
        .map(|count| {
            total += u128::from(count);
            total
        })
        .collect();
    below(total, len).iter().map(|ticket| totals.partition_point(|total| total <= ticket) as u32).collect()
}

fn check_choice<W: Number>(weights: &[W]) {
    let rounded = |w: &W| {
        if size_of::<W>() == 8 && W::of(0.5) != W::zero() { w.to_f64() } else { w.to_f32().map(f64::from) }
    };
    let floats: Vec<_> = weights.iter().map(|w| rounded(w).unwrap()).collect();
    let mut rng = Rng::new(1);
    let picks = rng.choice::<u32, _>(&upload(weights), LEN).unwrap();
    assert_same_bits(&picks, &choice(&floats, LEN));
    assert_eq!(rng.position(), LEN as u64);

    let mut counts = vec![0; weights.len()];
    picks.to_vec().unwrap().into_iter().for_each(|pick| counts[pick as usize] += 1);
    let largest = floats.iter().copied().fold(0.0, f64::max);
    assert_shares(&counts, &floats.iter().map(|w| w / largest).collect::<Vec<_>>());
}

for_types!(choice_follows_weights_of_any_size: f32 f64 => {
    for unit in [1.0, 0.1, T::from_bits(1), T::MIN_POSITIVE, T::MAX / 4.0] {
        check_choice(&[0.0, 1.0, -0.0, 4.0, 4.0, 0.0, 2.0, 0.0].map(|weight| weight * unit));
    }
    check_choice(&[T::from_bits(1), T::MAX, 0.0]);
    check_choice::<T>(&[0.3]);
});

#[test]
fn choice_takes_integers_and_halves() {
    check_choice(&[0, u64::MAX, u64::MAX / 3, 0, u64::MAX]);
    check_choice(&[3i8, 0, 127, 50]);
    #[cfg(feature = "half")]
    check_choice(&[65504.0, 0.0, 65504.0, 1000.0].map(half::f16::from_f32));
}

#[test]
fn choice_never_picks_a_weight_of_zero() {
    let weights: Vec<_> = tame::<f32>(1 << 20, 1).iter().map(|w| w.max(0.0)).collect();
    let picks = Rng::new(1).choice::<u32, _>(&upload(&weights), 1 << 20).unwrap().to_vec().unwrap();
    assert!(picks.iter().all(|&pick| weights[pick as usize] > 0.0));
}

#[test]
fn many_light_items_keep_their_share_beside_a_heavy_one() {
    let mut weights = vec![2f32.powi(-24); 1 << 20];
    weights[0] = 1.0;
    let picks = Rng::new(1).choice::<u32, _>(&upload(&weights), LEN).unwrap().to_vec().unwrap();
    let heavy = picks.iter().filter(|&&pick| pick == 0).count() as u64;
    assert_shares(&[heavy, LEN as u64 - heavy], &[16.0, 1.0]);
}

#[test]
fn a_refused_draw_names_its_cause_and_leaves_the_stream() {
    let mut rng = Rng::new(1);
    let mut refuse =
        |weights: &[f32], kind, part| assert_error(rng.choice::<u8, _>(&upload(weights), 5), kind, &[part]);
    refuse(&[1.0, -0.1, -2.0], ErrorKind::InvalidInput, "position 1 is -0.1");
    refuse(&[1.0, 2.0, f32::NAN], ErrorKind::InvalidInput, "position 2 is NaN");
    refuse(&[f32::INFINITY, 1.0], ErrorKind::InvalidInput, "position 0 is inf");
    refuse(&[0.0, -0.0], ErrorKind::InvalidInput, "2 weights that are all 0");
    refuse(&[], ErrorKind::InvalidInput, "empty");
    refuse(&[1.0; 257], ErrorKind::IndexOutOfRange, "256 is too large for u8");
    assert_error(rng.choice::<u8, _>(&upload(&[2i8, -3]), 5), ErrorKind::InvalidInput, &["position 1 is -3"]);
    assert_error(rng.permutation::<i8>(ctx(), 129), ErrorKind::IndexOutOfRange, &["128 is too large for i8"]);
    assert_eq!(rng.position(), 0);

    let last_of_256 = GpuVec::<u8>::iota(ctx(), 256).equal(255).cast::<f32>();
    assert_same_bits(&rng.choice::<u8, _>(&last_of_256, 2).unwrap(), &[255; 2]);
    assert_same_bits(&rng.choice::<u8, _>(&last_of_256, 0).unwrap(), &[]);
}

#[test]
fn a_permutation_is_the_order_of_random_keys() {
    let mut rng = Rng::new(1);
    for len in [0, 1, 2, 50, LEN] {
        let mut beside = rng.clone();
        let keys = beside.bits::<u64>(ctx(), len).to_vec().unwrap();
        assert_eq!(keys.len(), len);
        assert_same_bits(&rng.permutation(ctx(), len).unwrap(), &positions(&keys, sort_order));
        assert_eq!(rng, beside);
    }
}

#[test]
fn every_order_is_equally_likely() {
    let (mut rng, mut counts) = (Rng::new(1), BTreeMap::new());
    for _ in 0..1200 {
        *counts.entry(rng.permutation::<u32>(ctx(), 3).unwrap().to_vec().unwrap()).or_insert(0) += 1;
    }
    assert_shares(&counts.into_values().collect::<Vec<_>>(), &[1.0; 6]);
}
