//! Assertions that check every element.

use std::fmt;

use super::format::{Format, to_parts};
use super::shapes::index_at;
use crate::error::or_panic;
use crate::{Element, GpuArray, GpuVec};

/// How two sequences differ. It displays the first differing index, both values there, and how many
/// elements differ.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mismatch(String);

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Mismatch {}

/// Compares every element. Finite floats may be up to `ulps` apart; with 0, their bits must be the
/// same, the sign of zero too. Any NaN matches any NaN. Integers must be equal.
///
/// # Errors
///
/// If the lengths or any elements differ.
pub fn compare<T: Element>(got: &[T], expected: &[T], ulps: u64) -> Result<(), Mismatch> {
    compare_naming(got, expected, ulps, |position| position)
}

fn compare_naming<T: Element, I: fmt::Debug>(
    got: &[T],
    expected: &[T],
    ulps: u64,
    index_at: impl Fn(usize) -> I,
) -> Result<(), Mismatch> {
    let (len, format) = (got.len(), Format::of::<T>());
    if len != expected.len() {
        return Err(Mismatch(format!("got {len} elements, expected {}", expected.len())));
    }
    let is_close = |i: usize| {
        to_parts(got[i])
            .into_iter()
            .zip(to_parts(expected[i]))
            .all(|(got, expected)| format.are_close(got, expected, ulps))
    };
    let mut differing = (0..len).filter(|&i| !is_close(i));
    let Some(first) = differing.next() else { return Ok(()) };
    let tolerance = if ulps == 0 { String::new() } else { format!(" by more than {ulps} ulps") };
    Err(Mismatch(format!(
        "{} of {len} elements differ{tolerance}, first at index {:?}: got {:?}, expected {:?}",
        1 + differing.count(),
        index_at(first),
        got[first],
        expected[first]
    )))
}

/// Asserts that the vector has the bits of `expected`. Any NaN matches any NaN.
///
/// # Panics
///
/// With the [`Mismatch`], or if [evaluation fails](GpuVec#errors).
#[track_caller]
pub fn assert_same_bits<T: Element>(got: &GpuVec<T>, expected: &[T]) {
    assert_within_ulps(got, expected, 0);
}

/// Asserts that each element is within `ulps` of `expected`'s, as in [`compare`].
///
/// # Panics
///
/// With the [`Mismatch`], or if [evaluation fails](GpuVec#errors).
#[track_caller]
pub fn assert_within_ulps<T: Element>(got: &GpuVec<T>, expected: &[T], ulps: u64) {
    if let Err(mismatch) = compare(&or_panic(got.to_vec()), expected, ulps) {
        panic!("on {}, {mismatch}", got.context().device().name());
    }
}

/// Asserts that the array has this shape, and the bits of `expected`, which is in row-major order.
/// Any NaN matches any NaN.
///
/// # Panics
///
/// With both shapes, with the [`Mismatch`] at an index such as `[1, 0, 2]`, or if
/// [evaluation fails](GpuVec#errors).
#[track_caller]
pub fn assert_array_same_bits<T: Element>(got: &GpuArray<T>, shape: impl AsRef<[usize]>, expected: &[T]) {
    assert_array_within_ulps(got, shape, expected, 0);
}

/// Asserts that the array has this shape, and each element is within `ulps` of `expected`'s, as in
/// [`compare`].
///
/// # Panics
///
/// As [`assert_array_same_bits`] does.
#[track_caller]
pub fn assert_array_within_ulps<T: Element>(
    got: &GpuArray<T>,
    shape: impl AsRef<[usize]>,
    expected: &[T],
    ulps: u64,
) {
    let shape = shape.as_ref();
    assert!(got.shape() == shape, "got the shape {:?}, expected {shape:?}", got.shape());
    if let Err(mismatch) =
        compare_naming(&or_panic(got.to_vec()), expected, ulps, |position| index_at(shape, position))
    {
        panic!("on {}, in the shape {shape:?}, {mismatch}", got.context().device().name());
    }
}
