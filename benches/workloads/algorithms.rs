//! Scans, sorts, selection and random numbers.

use gpuvec::{GpuVec, Rng};

use crate::Result;
use crate::timer::Timer;

/// Stored random numbers below `limit`, which is a power of two.
fn indices(timer: &Timer<'_>, limit: usize) -> Result<GpuVec<i32>> {
    let indices = Rng::new(2).bits::<i32>(&timer.ctx, timer.len()) & (limit - 1) as i32;
    indices.eval()?;
    Ok(indices)
}

pub fn run(timer: &Timer<'_>) -> Result {
    if !timer.wants(&["uniform", "normal", "cumsum", "sort", "argsort", "filter", "gather", "bincount"]) {
        return Ok(());
    }
    let (ctx, len, mut rng) = (&timer.ctx, timer.len(), Rng::new(1));
    timer.time("uniform", 4, || rng.uniform::<f32>(ctx, len).eval())?;
    timer.time("normal", 4, || rng.normal::<f32>(ctx, len).eval())?;

    let a = rng.normal::<f32>(ctx, len);
    let mask = rng.uniform::<f32>(ctx, len).less(0.5);
    gpuvec::eval_together(&[&a, &mask])?;
    timer.time("cumsum", 8, || a.cumsum())?;
    timer.time("sort", 8, || a.sorted())?;
    timer.time("argsort", 8, || a.argsort::<u32>())?;
    timer.time("filter", 7, || a.filter(&mask))?;

    let (places, mut bins) = (indices(timer, len)?, indices(timer, 256)?);
    timer.time("gather", 12, || a.gather(&places)?.eval())?;
    timer.time("bincount", 4, || {
        // A write makes it check the range again, as the peers do each time.
        bins.set(0, 0)?;
        bins.bincount(256)
    })
}

pub fn without_targets(timer: &Timer<'_>) -> Result {
    if !timer.wants(&[
        "scatter",
        "scatter_add",
        "segment sums",
        "searchsorted",
        "top_k",
        "median",
        "unique",
        "histogram",
        "integers",
        "choice",
        "permutation",
    ]) {
        return Ok(());
    }
    let ([a, mut target], places) = (timer.inputs::<f32, 2>()?, indices(timer, timer.len())?);
    timer.time("scatter", 12, || target.scatter(&places, &a))?;
    timer.time("scatter_add", 12, || target.scatter_add(&places, &a))?;
    let offsets = places.slice(..timer.len() / 16).sorted()?;
    timer.time("segment sums", 4, || a.segment_sums(&offsets)?.eval())?;
    let sorted = a.sorted()?;
    timer.time("searchsorted", 8, || sorted.searchsorted::<i32>(&a)?.eval())?;
    timer.time("top_k", 4, || a.top_k::<u32>(100))?;
    timer.time("median", 4, || a.median())?;
    timer.time("unique", 4, || a.unique())?;
    timer.time("histogram", 4, || a.histogram(256, 1.0, 2.0))?;

    let (ctx, len, mut rng) = (&timer.ctx, timer.len(), Rng::new(1));
    let weights = a.slice(..len / 64);
    timer.time("integers", 4, || rng.integers::<i32>(ctx, len, 0..1000).eval())?;
    timer.time("choice", 4, || rng.choice::<i32, _>(&weights, len)?.eval())?;
    timer.time("permutation", 4, || rng.permutation::<i32>(ctx, len))
}
