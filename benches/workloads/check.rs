//! Rows that hold their results against plain Rust.

use gpuvec::{GpuVec, Number};

use crate::Result;
use crate::timer::Timer;

/// Some positions, the first and the last among them.
pub fn sample(len: usize) -> impl Iterator<Item = usize> {
    (0..16).map(move |n| ((len - 1) / 16 * n + n * n % 7) % len).chain([len - 1])
}

pub fn elements<T: Number>(name: &str, got: &GpuVec<T>, expected: impl Fn(usize) -> Result<T>) -> Result {
    got.eval()?;
    for i in sample(got.len()) {
        assert_eq!(got.get(i)?, expected(i)?, "{name} at {i}");
    }
    Ok(())
}

/// For totals, which plain Rust adds in another order.
pub fn is_near(got: impl Number, expected: f64) -> bool {
    (wide(got) - expected).abs() <= 1e-4 * expected.abs()
}

pub fn wide(value: impl Number) -> f64 {
    num_traits::cast(value).expect("it is a real number")
}

/// A float's error grows with the largest total on the way.
pub fn is_cumsum<T: Number>(got: &GpuVec<T>, xs: &[T]) -> Result<bool> {
    let add = |(sum, largest): (f64, f64), &x: &T| (sum + wide(x), largest.max(sum.abs()));
    let (sum, largest) = xs.iter().fold((0.0, 0.0), add);
    Ok((wide(got.get(xs.len() - 1)?) - sum).abs() <= 1e-4 * largest)
}

/// Whether they ascend, and a checksum finds the same elements.
pub fn is_sort<T: Number + PartialOrd>(got: &[T], xs: &[T]) -> bool {
    let checksum = |xs: &[T]| xs.iter().fold(0u64, |sum, &x| sum.wrapping_add(wide(x).to_bits()));
    got.is_sorted() && checksum(got) == checksum(xs)
}

/// Whether a sample of neighbours ascends, stably.
pub fn is_argsort<T: Number + PartialOrd>(got: &GpuVec<u32>, xs: &[T]) -> Result<bool> {
    let key = |i| got.get(i).map(|place| (xs[place as usize], place));
    sample(xs.len() - 1).try_fold(true, |ascends, i| Ok(ascends && key(i)? < key(i + 1)?))
}

pub fn counts(bins: usize, values: impl Iterator<Item = usize>) -> Vec<u64> {
    let mut counts = vec![0; bins];
    values.for_each(|value| counts[value] += 1);
    counts
}

pub fn stored<T: Number>(result: GpuVec<T>) -> gpuvec::Result<GpuVec<T>> {
    result.eval().map(|()| result)
}

impl Timer<'_> {
    /// Times a call, and then asks whether its result is right.
    pub fn checked<R>(
        &self,
        name: &str,
        bytes: usize,
        mut call: impl FnMut() -> gpuvec::Result<R>,
        is_right: impl FnOnce(R) -> Result<bool>,
    ) -> Result {
        self.time(name, bytes, &mut call)?;
        assert!(!self.wants(&[name]) || is_right(call()?)?, "{name} has a wrong result");
        Ok(())
    }

    /// Times a vector with its evaluation. A sample of its elements must be as expected.
    pub fn vector<T: Number>(
        &self,
        name: &str,
        bytes: usize,
        call: impl Fn() -> gpuvec::Result<GpuVec<T>>,
        expected: impl Fn(usize) -> Result<T>,
    ) -> Result {
        self.time(name, bytes, || call()?.eval())?;
        if self.wants(&[name]) { elements(name, &call()?, expected) } else { Ok(()) }
    }
}
