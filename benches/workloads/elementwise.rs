//! Element-wise work and reductions.

use gpuvec::{GpuVec, Number, Rng};

use crate::Result;
use crate::check::is_near;
use crate::timer::Timer;

pub fn arithmetic(timer: &Timer<'_>) -> Result {
    if !timer.wants(&["add", "saxpy", "polynomial", "chain"]) {
        return Ok(());
    }
    let [a, b, c, mut d] = timer.inputs::<f32, 4>()?;
    let at = |i| -> Result<_> { Ok([a.get(i)?, b.get(i)?, c.get(i)?, d.get(i)?]) };
    timer.vector("add", 12, || Ok(&a + &b), |i| at(i).map(|[a, b, ..]| a + b))?;
    timer.vector("polynomial", 8, || Ok(&a * &a + &a + 2.0), |i| at(i).map(|[a, ..]| a * a + a + 2.0))?;
    let chain = || Ok((&a * &b + &c) * (&a - &d) + 2.5 * &b);
    timer.vector("chain", 20, chain, |i| at(i).map(|[a, b, c, d]| (a * b + c) * (a - d) + 2.5 * b))?;

    let (last, mut calls) = (timer.len() - 1, 0);
    let [x, .., y] = at(last)?;
    timer.time("saxpy", 12, || d.try_saxpy(0.4, &a).and_then(|()| d.eval()).inspect(|()| calls += 1))?;
    assert_eq!(d.get(last)?, (0..calls).fold(y, |y, _| 0.4 * x + y), "saxpy");
    Ok(())
}

pub fn reductions(timer: &Timer<'_>) -> Result {
    if !timer.wants(&["sum", "dot", "squared distance", "min", "max", "argmax", "norm"]) {
        return Ok(());
    }
    let [a, b] = timer.inputs::<f32, 2>()?;
    let (xs, ys) = (a.to_vec()?, b.to_vec()?);
    let sum =
        |term: fn(f64, f64) -> f64| xs.iter().zip(&ys).map(|(&x, &y)| term(x.into(), y.into())).sum::<f64>();
    timer.checked("sum", 4, || a.sum(), |got| Ok(is_near(got, sum(|x, _| x))))?;
    timer.checked("dot", 8, || a.dot(&b), |got| Ok(is_near(got, sum(|x, y| x * y))))?;
    let distance = || {
        let difference = &a - &b;
        (&difference * &difference).sum()
    };
    timer.checked("squared distance", 8, distance, |got| Ok(is_near(got, sum(|x, y| (x - y).powi(2)))))?;
    let extreme = |pick: fn(f32, f32) -> f32| xs.iter().copied().reduce(pick);
    timer.checked("min", 4, || a.min(), |got| Ok(got == extreme(f32::min)))?;
    timer.checked("max", 4, || a.max(), |got| Ok(got == extreme(f32::max)))?;
    timer.checked("argmax", 4, || a.argmax(), |got| Ok(got.map(|i| xs[i]) == extreme(f32::max)))?;
    timer.checked("norm", 4, || a.norm(), |got| Ok(is_near(got, sum(|x, _| x * x).sqrt())))
}

pub fn statistics(timer: &Timer<'_>) -> Result {
    if !timer.wants(&["mean", "var", "mean_var", "product", "cumprod", "sum, min and max"]) {
        return Ok(());
    }
    let [a] = timer.inputs::<f32, 1>()?;
    let (xs, len) = (a.to_vec()?, a.len() as f64);
    let wide = || xs.iter().map(|&x| f64::from(x));
    let mean = wide().sum::<f64>() / len;
    let variance = wide().map(|x| (x - mean).powi(2)).sum::<f64>() / len;
    timer.checked("mean", 4, || a.mean(), |got| Ok(is_near(got, mean)))?;
    timer.checked("var", 4, || a.var(0), |got| Ok(is_near(got, variance)))?;
    timer.checked("mean_var", 4, || a.mean_var(0), |got| Ok(is_near(got.1, variance)))?;
    timer.checked("product", 4, || a.product(), |got| Ok(got == f32::INFINITY))?;
    timer.checked(
        "cumprod",
        8,
        || a.cumprod(),
        |got| Ok(is_near(got.get(99)?, wide().take(100).product())),
    )?;
    let three = || {
        let (sum, _min, _max) = (a.sum_on_device()?, a.min_on_device()?, a.max_on_device()?);
        sum.get()
    };
    timer.checked("sum, min and max", 4, three, |got| Ok(is_near(got, mean * len)))
}

/// `a + b` on vectors with as many bytes as those of `f32`.
fn add<T: Number>(timer: &Timer<'_>, name: &str) -> Result {
    if !timer.wants(&[name]) {
        return Ok(());
    }
    let mut rng = Rng::new(1);
    let [a, b] =
        [(); 2].map(|()| (rng.bits::<u8>(&timer.ctx, 4 * timer.len() / size_of::<T>()) >> 1).cast::<T>());
    gpuvec::eval_together(&[&a, &b])?;
    timer.vector(name, 12, || Ok(&a + &b), |i| Ok(a.get(i)? + b.get(i)?))
}

pub fn types_and_views(timer: &Timer<'_>) -> Result {
    add::<u8>(timer, "add u8")?;
    add::<i16>(timer, "add i16")?;
    add::<i32>(timer, "add i32")?;
    add::<i64>(timer, "add i64")?;
    add::<f64>(timer, "add f64")?;
    #[cfg(feature = "half")]
    add::<half::f16>(timer, "add f16").and_then(|()| add::<half::bf16>(timer, "add bf16"))?;
    #[cfg(feature = "complex")]
    add::<num_complex::Complex32>(timer, "add complex f32")
        .and_then(|()| add::<num_complex::Complex64>(timer, "add complex f64"))?;

    if !timer.wants(&[
        "stencil",
        "stencil assigned",
        "stencil of shifts",
        "add reversed",
        "add u8 unaligned",
        "count",
        "divide",
        "sqrt",
    ]) {
        return Ok(());
    }
    let ([a, mut b], n) = (timer.inputs::<f32, 2>()?, timer.len());
    let stencil = || a.slice(..n - 2) - a.slice(1..n - 1) * 2.0 + a.slice(2..);
    let at = |i: usize| -> Result<_> { Ok(if i < n { a.get(i)? } else { 0.0 }) };
    let around = |i: usize| Ok(at(i.wrapping_sub(1))? - at(i)? * 2.0 + at(i + 1)?);
    timer.vector("stencil", 8, || Ok(stencil()), |i| around(i + 1))?;
    timer.time("stencil assigned", 8, || b.try_assign(1..n - 1, stencil()))?;
    assert!(!timer.wants(&["stencil assigned"]) || b.get(n - 2)? == around(n - 2)?);
    timer.vector("stencil of shifts", 8, || Ok(a.shift(1, 0.0) - &a * 2.0 + a.shift(-1, 0.0)), around)?;
    timer.vector("add reversed", 12, || Ok(&a + b.rev()), |i| Ok(at(i)? + b.get(n - 1 - i)?))?;
    timer.vector("divide", 12, || Ok(&a / &b), |i| Ok(at(i)? / b.get(i)?))?;
    timer.vector("sqrt", 8, || Ok(a.sqrt()), |i| Ok(at(i)?.sqrt()))?;
    let is_count = |got| Ok(got == a.to_vec()?.iter().filter(|&&x| x < 1.5).count());
    timer.checked("count", 4, || a.less(1.5).count(), is_count)?;
    let [x, y]: [GpuVec<u8>; 2] = [1, 2].map(|seed| Rng::new(seed).bits(&timer.ctx, 4 * n + 1));
    gpuvec::eval_together(&[&x, &y])?;
    let unaligned = || Ok(x.slice(1..) + y.slice(..4 * n));
    timer.vector("add u8 unaligned", 12, unaligned, |i| Ok(x.get(i + 1)?.wrapping_add(y.get(i)?)))
}
