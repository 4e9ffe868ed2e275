//! Rows that hold their results against plain Rust, or against the peers' checksums.

use gpuvec::{Context, Float, GpuArray, GpuVec, Number};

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

/// Stored numbers in [0, 1), which `benches/peer_inputs.py` makes too.
pub fn pattern<T: Float>(ctx: &Context, shape: &[usize], seed: usize) -> gpuvec::Result<GpuArray<T>> {
    let i = GpuVec::<u64>::iota(ctx, shape.iter().product());
    let numbers = (i.square() % 10_007 * (seed as u64 + 1) + i * 31) % 1009;
    Ok(stored(numbers.cast::<T>() / T::of(1009.0))?.reshape(shape))
}

impl Timer<'_> {
    /// Times a call with its evaluation, and prints a checksum that `compare.py` holds against the peers'.
    pub fn with_checksum<T: Float>(
        &self,
        name: &str,
        call: impl Fn() -> gpuvec::Result<Vec<GpuArray<T>>>,
    ) -> Result {
        if !self.wants(&[name]) {
            return Ok(());
        }
        let evaluated = || {
            let results = call()?;
            gpuvec::eval_together(&results.iter().map(|result| result as _).collect::<Vec<_>>())?;
            Ok(results)
        };
        let (start, compiles) = (std::time::Instant::now(), self.ctx.stats().compiles);
        let results = evaluated()?;
        self.ctx.finish()?;
        self.report("first call", name, start.elapsed(), 0, (self.ctx.stats().compiles - compiles) as f64);
        let own = |x: GpuArray<T>| {
            (x.cast::<f64>().abs() * (pattern::<f64>(&self.ctx, x.shape(), 0)? + 1.0)).mean()
        };
        let sums: Vec<_> = results.into_iter().map(own).collect::<gpuvec::Result<_>>()?;
        let sums: Vec<_> = sums.iter().map(|sum| format!("{sum:e}")).collect();
        println!("checksum\t{}\t{}", self.row(name), sums.join("\t"));
        self.time(name, 0, evaluated)
    }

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
