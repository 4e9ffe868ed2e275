//! The testing kit, on which the other tests rest, can fail.

use gpuvec::testing::{assert_within_ulps, compare, edge_values, element};
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{TestError, TestRunner};

use crate::support::*;

#[test]
fn a_mismatch_names_the_first_index_both_values_and_the_count() {
    let message =
        panic_message(|| assert_same_bits(&upload(&[1.0f32, 0.0, 3.0, 5.0]), &[1.0, -0.0, 3.0, 4.0]));
    assert!(
        message.ends_with("2 of 4 elements differ, first at index 1: got 0.0, expected -0.0"),
        "{message}"
    );
    assert_eq!(compare(&[1], &[1, 2], 0).unwrap_err().to_string(), "got 1 elements, expected 2");
    assert!(compare(&[1u8], &[2], 5).is_err() && compare(&[true], &[false], 0).is_err());
}

for_types!(ulps_are_counted: f32 f64 => {
    let is_within = |got: T, expected: T, ulps| compare(&[got], &[expected], ulps).is_ok();
    let (tiny, two_below_one) = (T::from_bits(1), 1.0 - T::EPSILON);
    assert!(is_within(two_below_one, 1.0, 2) && !is_within(two_below_one, 1.0, 1));
    assert!(is_within(tiny, -tiny, 2) && !is_within(tiny, -tiny, 1) && is_within(0.0, -0.0, 1));
    assert!(is_within(T::NAN, -T::NAN, 0) && is_within(T::INFINITY, T::INFINITY, 0));
    for (got, expected) in [(T::NAN, 1.0), (T::NAN, T::INFINITY), (T::MAX, T::INFINITY), (T::INFINITY, T::NEG_INFINITY)] {
        assert!(!is_within(got, expected, u64::MAX));
    }
    assert_within_ulps(&upload(&[two_below_one]), &[1.0], 2);
});

#[test]
fn the_strategies_reach_the_edges() {
    let floats: Vec<_> = edge_values::<f32>().into_iter().map(f32::to_bits).collect();
    let wanted = [
        0.0,
        -0.0,
        1.0,
        0.5,
        2.5,
        1e-45,
        f32::MIN_POSITIVE,
        f32::MAX,
        f32::MIN,
        f32::INFINITY,
        f32::NAN,
        2147483648.0,
    ];
    assert!(wanted.iter().all(|edge| floats.contains(&edge.to_bits())));
    assert!([0, -1, i16::MIN, i16::MAX, 16].iter().all(|edge| edge_values().contains(edge)));

    let runner = &mut TestRunner::deterministic();
    let lens: Vec<_> =
        (0..500).map(|_| vector::<bool>(0..=300).new_tree(runner).unwrap().current().len()).collect();
    assert!(
        [0, 1, 255, 256, 257, 300].iter().all(|len| lens.contains(len)) && lens.iter().all(|&len| len <= 300)
    );
    assert!((0..2000).any(|_| element::<f64>().new_tree(runner).unwrap().current().is_nan()));
}

#[test]
fn a_long_failure_shrinks_to_its_cause() {
    let outcome = TestRunner::deterministic().run(&vectors::<i32, 2>(0..=20_000), |[xs, ys]| {
        proptest::prop_assert!(xs.len() < 3 || !ys.contains(&i32::MIN));
        Ok(())
    });
    let Err(TestError::Fail(_, [xs, mut ys])) = outcome else { panic!("{outcome:?}") };
    ys.sort();
    assert_eq!([xs, ys], [[0, 0, 0], [i32::MIN, 0, 0]]);
}
