//! The testing kit, on which the other tests rest, can fail.

use gpuvec::testing::{
    assert_array_same_bits, assert_array_within_ulps, assert_within_ulps, compare, edge_values, element,
    shape, view,
};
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

#[test]
fn an_arrays_mismatch_names_the_index_or_both_shapes() {
    let (got, mut expected) = (upload(&[1.0f32; 24]).reshape([2, 3, 4]), [1.0f32; 24]);
    expected[14] = 1.0f32.next_up();
    assert_array_within_ulps(&got, [2, 3, 4], &expected, 1);
    let message = panic_message(|| assert_array_same_bits(&got, [2, 3, 4], &expected));
    let ending = "[2, 3, 4], 1 of 24 elements differ, first at index [1, 0, 2]: got 1.0, expected 1.0000001";
    assert!(message.ends_with(ending), "{message}");
    let message = panic_message(|| assert_array_same_bits(&got, [6, 4], &[1.0; 24]));
    assert_eq!(message, "got the shape [2, 3, 4], expected [6, 4]");
}

fn draws<S: Strategy>(count: usize, strategy: S) -> Vec<S::Value> {
    let runner = &mut TestRunner::deterministic();
    (0..count).map(|_| strategy.new_tree(runner).unwrap().current()).collect()
}

#[test]
fn shapes_reach_the_edges_and_keep_their_limits() {
    let shapes = draws(2000, shape(0..=8, 300));
    assert!((0..=8).all(|rank| shapes.iter().any(|shape| shape.len() == rank)));
    for extent in [0, 1, 255, 256, 257] {
        assert!(shapes.iter().any(|shape| shape.len() > 1 && shape.last() == Some(&extent)), "{extent}");
    }
    assert!(shapes.iter().all(|shape| shape.iter().filter(|&&extent| extent > 0).product::<usize>() <= 300));
    assert!(panic_message(|| shape(0..=9, 1)).contains("0..=9"));
}

#[test]
fn views_are_awkward_in_every_way() {
    let views = draws(300, view(vec![3, 5]));
    let strides = views.iter().map(|view| {
        let origins = view.of_slice(&(0..).take(view.source_shape().iter().product()).collect::<Vec<i32>>());
        [origins[0], origins[5] - origins[0], origins[1] - origins[0]]
    });
    let strides: Vec<_> = strides.collect();
    // The start and the strides: plain, transposed, flipped and broadcast.
    for wanted in [[0, 5, 1], [0, 1, 3], [4, 5, -1], [0, 0, 1]] {
        assert!(strides.contains(&wanted), "{wanted:?}");
    }
    assert!(strides.iter().any(|&[start, down, across]| start > 0 && down >= 10 && across == 2));
    assert!(panic_message(|| views[0].of_slice(&[0; 1000])).contains("length 1000"));
    assert!(panic_message(|| views[0].of_array(&upload(&[0]).reshape([1]))).contains("shape [1]"));
}

#[test]
fn a_view_means_the_same_for_an_array_and_a_slice() {
    check(affordable(6), shape(0..=8, 200).prop_flat_map(view), |view| {
        let xs: Vec<i32> = (0..).take(view.source_shape().iter().product()).collect();
        let source = upload(&xs).reshape(view.source_shape());
        assert_array_same_bits(&view.of_array(&source), view.shape(), &view.of_slice(&xs));
    });
}
