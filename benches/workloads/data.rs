//! Other types and other data, at a length that is no power of two. A row is "call type data".

use gpuvec::{GpuVec, Number, Rng};

use crate::Result;
use crate::check::{counts, is_argsort, is_cumsum, is_near, is_sort, stored, wide};
use crate::timer::Timer;

pub fn run(timer: &Timer<'_>) -> Result {
    let (ctx, len) = (&timer.ctx, timer.len());
    let uniform = || Rng::new(1).uniform::<f32>(ctx, len);
    let integers = |limit| Rng::new(1).integers::<i64>(ctx, len, 0..limit);
    floats(timer, Rng::new(1).normal(ctx, len))?;
    rows(timer, "f64 normal", Rng::new(1).normal::<f64>(ctx, len), "add, cumsum, sort, argsort")?;
    rows(timer, "i64 random", integers(1 << 36), "sum, cumsum, sort")?;
    rows(timer, "i64 few", integers(10), "sort, unique")?;
    rows(timer, "f32 sorted", GpuVec::<f32>::iota(ctx, len), "sort, top_k")?;
    rows(timer, "f32 constant", GpuVec::full(ctx, len, 1.5f32), "sort, top_k")?;
    skewed(timer, (uniform().powi(8) * 1000.0).cast())
}

fn floats(timer: &Timer<'_>, x: GpuVec<f64>) -> Result {
    if !timer.wants(&["mean_var f64 normal"]) {
        return Ok(());
    }
    let xs = x.to_vec()?;
    let mean = xs.iter().sum::<f64>() / xs.len() as f64;
    let variance = xs.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / xs.len() as f64;
    timer.checked("var f64 normal", 8, || x.var(0), |got| Ok(is_near(got, variance)))?;
    timer.checked("mean_var f64 normal", 8, || x.mean_var(0), |got| Ok(is_near(got.1, variance)))
}

fn rows<T: Number + PartialOrd>(timer: &Timer<'_>, data: &str, x: GpuVec<T>, calls: &str) -> Result {
    let names = calls.split(", ").map(|call| (call, format!("{call} {data}")));
    let names: Vec<_> = names.filter(|(_, name)| timer.wants(&[name])).collect();
    let (xs, size) = (if names.is_empty() { Vec::new() } else { x.to_vec()? }, size_of::<T>());
    for (call, name) in &names {
        match *call {
            "add" => {
                let y = stored(&x + T::one())?;
                timer.vector(name, 3 * size, || Ok(&x + &y), |i| Ok(xs[i] + (xs[i] + T::one())))
            }
            "sum" => timer.checked(
                name,
                size,
                || x.sum(),
                |got| Ok(is_near(got, xs.iter().map(|&x| wide(x)).sum())),
            ),
            "cumsum" => timer.checked(name, 2 * size, || x.cumsum(), |got| is_cumsum(&got, &xs)),
            "sort" => timer.checked(name, 2 * size, || x.sorted(), |got| Ok(is_sort(&got.to_vec()?, &xs))),
            "argsort" => timer.checked(name, size + 4, || x.argsort(), |got| is_argsort(&got, &xs)),
            "unique" => timer.checked(
                name,
                size,
                || x.unique(),
                |got| Ok(got.to_vec()?.into_iter().map(wide).eq((0..10).map(f64::from))),
            ),
            "top_k" => timer.vector(name, size, || Ok(x.top_k::<u32>(3)?.0), |i| Ok(xs[xs.len() - 1 - i])),
            _ => Err(format!("there is no workload {call:?}").into()),
        }?;
    }
    Ok(())
}

/// Indices below 1,000, of which two in five are 0.
fn skewed(timer: &Timer<'_>, mut indices: GpuVec<i32>) -> Result {
    if !timer.wants(&["bincount i32 skewed", "scatter_add i32 skewed"]) {
        return Ok(());
    }
    indices.set(0, 0)?;
    let expected = counts(1000, indices.to_vec()?.into_iter().map(|i| i as usize));
    let ones = stored(GpuVec::full(&timer.ctx, indices.len(), 1i32))?;
    let added = || {
        let mut sums = GpuVec::zeros(&timer.ctx, 1000);
        sums.scatter_add(&indices, &ones).map(|()| sums)
    };
    timer.vector("scatter_add i32 skewed", 8, added, |i| Ok(expected[i] as i32))?;
    // A write makes it check the range again, as the peers do each time.
    let count = || indices.set(0, 0).and_then(|()| indices.bincount(1000));
    timer.checked("bincount i32 skewed", 4, count, |got| Ok(got.to_vec()? == expected))
}
