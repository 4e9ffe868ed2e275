//! A strategy for shapes.

use std::ops::RangeInclusive;

use proptest::prelude::{Just, Strategy, prop_oneof};

use crate::shape::MAX_RANK;

/// A shape with a number of axes in `ranks`, and at most `max_len` elements, even without its empty
/// axes. Extents are 0, 1, small, or next to a power of two. It shrinks to fewer and shorter axes.
///
/// # Panics
///
/// If `ranks` is empty or goes past 8, or `max_len` is 0.
pub fn shape(ranks: RangeInclusive<usize>, max_len: usize) -> impl Strategy<Value = Vec<usize>> + Clone {
    assert!(
        !ranks.is_empty() && *ranks.end() <= MAX_RANK,
        "cannot draw a rank from {ranks:?}: an array has 0 to {MAX_RANK} axes"
    );
    assert!(max_len > 0, "cannot draw shapes of at most 0 elements");
    let near_a_power = (0..=max_len.ilog2(), 0..3usize).prop_map(|(power, past)| (1 << power) + past - 1);
    let extent = prop_oneof![4 => Just(1), 12 => 2..=5usize, 1 => Just(0), 7 => near_a_power];
    let cut_to_fit = move |extents: Vec<usize>| {
        let mut room = max_len;
        let fit = |extent: usize| {
            let extent = extent.min(room);
            room /= extent.max(1);
            extent
        };
        extents.into_iter().map(fit).collect::<Vec<_>>()
    };
    // The first axes take the room, so without the shuffle the last would seldom be long.
    proptest::collection::vec(extent, ranks).prop_map(cut_to_fit).prop_shuffle()
}

/// The index of the element at a position in row-major order.
pub(super) fn index_at(shape: &[usize], mut position: usize) -> Vec<usize> {
    let mut index = shape.to_vec();
    for (index, extent) in index.iter_mut().zip(shape).rev() {
        (*index, position) = (position % extent, position / extent);
    }
    index
}
