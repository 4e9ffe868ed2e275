//! Scans, sorts, selection and random numbers.

use gpuvec::{Context, Device, GpuVec, Number, Rng};

use crate::Result;
use crate::check::{counts, is_argsort, is_cumsum, is_near, is_sort, stored};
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
    drawn(timer, "uniform", |rng, ctx, len| rng.uniform::<f32>(ctx, len))?;
    drawn(timer, "normal", |rng, ctx, len| rng.normal::<f32>(ctx, len))?;

    let a = rng.normal::<f32>(ctx, len);
    let mask = rng.uniform::<f32>(ctx, len).less(0.5);
    gpuvec::eval_together(&[&a, &mask])?;
    let xs = a.to_vec()?;
    timer.checked("cumsum", 8, || a.cumsum(), |got| is_cumsum(&got, &xs))?;
    timer.checked("sort", 8, || a.sorted(), |got| Ok(is_sort(&got.to_vec()?, &xs)))?;
    timer.checked("argsort", 8, || a.argsort::<u32>(), |got| is_argsort(&got, &xs))?;
    timer.checked(
        "filter",
        7,
        || a.filter(&mask),
        |got| {
            let kept = xs.iter().zip(mask.to_vec()?).filter(|pair| pair.1).map(|pair| pair.0);
            Ok(got.to_vec()?.iter().eq(kept))
        },
    )?;

    let (places, mut bins) = (indices(timer, len)?, indices(timer, 256)?);
    timer.vector("gather", 12, || a.gather(&places), |i| Ok(xs[places.get(i)? as usize]))?;
    // A write makes it check the range again, as the peers do each time.
    let values = bins.set(0, 0).and_then(|()| bins.to_vec())?;
    let count = || bins.set(0, 0).and_then(|()| bins.bincount(256));
    timer.checked("bincount", 4, count, |got| {
        Ok(got.to_vec()? == counts(256, values.iter().map(|&i| i as usize)))
    })
}

/// Random numbers, whose first ones must be those that the host draws.
fn drawn<T: Number>(
    timer: &Timer<'_>,
    name: &str,
    draw: fn(&mut Rng, &Context, usize) -> GpuVec<T>,
) -> Result {
    let call = || stored(draw(&mut Rng::new(1), &timer.ctx, timer.len()));
    timer.checked(name, 4, call, |got| {
        Ok(got.slice(..1000).to_vec()?
            == draw(&mut Rng::new(1), &Context::on(&Device::host())?, 1000).to_vec()?)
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
    let (xs, is, len) = (a.to_vec()?, places.to_vec()?, timer.len());
    let sent = || is.iter().zip(&xs).filter(|pair| *pair.0 == is[0]).map(|pair| *pair.1);
    timer.time("scatter", 12, || target.scatter(&places, &a))?;
    let before = target.get(is[0] as usize)?;
    assert!(!timer.wants(&["scatter"]) || Some(before) == sent().next_back());
    let mut calls = 0.0;
    timer.time("scatter_add", 12, || target.scatter_add(&places, &a).inspect(|()| calls += 1.0))?;
    assert!(is_near(target.get(is[0] as usize)?, f64::from(before + calls * sent().sum::<f32>())));

    let offsets = places.slice(..len / 16).sorted()?;
    timer.checked(
        "segment sums",
        4,
        || stored(a.segment_sums(&offsets)?),
        |got| {
            let segment = &xs[offsets.get(7)? as usize..offsets.get(8)? as usize];
            Ok(is_near(got.get(7)?, segment.iter().sum::<f32>().into()))
        },
    )?;
    let sorted = a.sorted()?;
    let ascending = sorted.to_vec()?;
    assert!(is_sort(&ascending, &xs));
    let search = |i: usize| Ok(ascending.partition_point(|&x| x < xs[i]) as i32);
    timer.vector("searchsorted", 8, || sorted.searchsorted::<i32>(&a), search)?;
    timer.vector("top_k", 4, || Ok(a.top_k::<u32>(100)?.0), |i| Ok(ascending[len - 1 - i]))?;
    timer.checked(
        "median",
        4,
        || a.median(),
        |got| Ok((ascending[len / 2 - 1]..=ascending[len / 2]).contains(&got)),
    )?;
    timer.checked(
        "unique",
        4,
        || a.unique(),
        |got| Ok(got.to_vec()?.iter().eq(ascending.chunk_by(f32::eq).map(|run| &run[0]))),
    )?;
    let bins = xs.iter().map(|x| (((x - 1.0) * 256.0) as usize).min(255));
    timer.checked(
        "histogram",
        4,
        || a.histogram(256, 1.0, 2.0),
        |got| Ok(got.to_vec()? == counts(256, bins)),
    )?;

    let (weights, mut rng) = (a.slice(..len / 64), Rng::new(1));
    drawn(timer, "integers", |rng, ctx, len| rng.integers::<i32>(ctx, len, 0..1000))?;
    timer.checked(
        "choice",
        4,
        || stored(rng.choice::<i32, _>(&weights, len)?),
        |got| {
            // Weights that are uniform in [1, 2) draw themselves with this mean.
            let mean = got.to_vec()?.iter().map(|&i| f64::from(xs[i as usize])).sum::<f64>() / len as f64;
            Ok((mean - 14.0 / 9.0).abs() < 0.01)
        },
    )?;
    timer.checked(
        "permutation",
        4,
        || rng.permutation::<i32>(&timer.ctx, len),
        |got| {
            let got = got.to_vec()?;
            Ok(!got.is_sorted()
                && counts(len, got.iter().map(|&i| i as usize)).iter().all(|&count| count == 1))
        },
    )
}
