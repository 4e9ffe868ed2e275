//! Element-wise work and reductions.

use gpuvec::{GpuVec, Number, Rng};

use crate::Result;
use crate::timer::Timer;

pub fn arithmetic(timer: &Timer<'_>) -> Result {
    if !timer.wants(&["add", "saxpy", "polynomial", "chain"]) {
        return Ok(());
    }
    let [a, b, c, mut d] = timer.inputs::<f32, 4>()?;
    timer.time("add", 12, || (&a + &b).eval())?;
    timer.time("polynomial", 8, || (&a * &a + &a + 2.0).eval())?;
    timer.time("chain", 20, || ((&a * &b + &c) * (&a - &d) + 2.5 * &b).eval())?;
    timer.time("saxpy", 12, || d.try_saxpy(0.4, &a))
}

pub fn reductions(timer: &Timer<'_>) -> Result {
    if !timer.wants(&["sum", "dot", "squared distance", "min", "max", "argmax", "norm"]) {
        return Ok(());
    }
    let [a, b] = timer.inputs::<f32, 2>()?;
    timer.time("sum", 4, || a.sum())?;
    timer.time("dot", 8, || a.dot(&b))?;
    timer.time("squared distance", 8, || {
        let difference = &a - &b;
        (&difference * &difference).sum()
    })?;
    timer.time("min", 4, || a.min())?;
    timer.time("max", 4, || a.max())?;
    timer.time("argmax", 4, || a.argmax())?;
    timer.time("norm", 4, || a.norm())
}

pub fn statistics(timer: &Timer<'_>) -> Result {
    if !timer.wants(&["mean", "var", "product", "cumprod", "sum, min and max"]) {
        return Ok(());
    }
    let [a] = timer.inputs::<f32, 1>()?;
    timer.time("mean", 4, || a.mean())?;
    timer.time("var", 4, || a.var(0))?;
    timer.time("product", 4, || a.product())?;
    timer.time("cumprod", 8, || a.cumprod())?;
    timer.time("sum, min and max", 4, || {
        let (sum, _min, _max) = (a.sum_on_device()?, a.min_on_device()?, a.max_on_device()?);
        sum.get()
    })
}

/// `a + b` on vectors with as many bytes as those of `f32`.
fn add<T: Number>(timer: &Timer<'_>, name: &str) -> Result {
    if !timer.wants(&[name]) {
        return Ok(());
    }
    let mut rng = Rng::new(1);
    let [a, b] = [(); 2].map(|()| rng.bits::<i8>(&timer.ctx, 4 * timer.len() / size_of::<T>()).cast::<T>());
    gpuvec::eval_together(&[&a, &b])?;
    timer.time(name, 12, || (&a + &b).eval())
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
    ]) {
        return Ok(());
    }
    let ([a, mut b], n) = (timer.inputs::<f32, 2>()?, timer.len());
    let stencil = || a.slice(..n - 2) - a.slice(1..n - 1) * 2.0 + a.slice(2..);
    timer.time("stencil", 8, || stencil().eval())?;
    timer.time("stencil assigned", 8, || b.try_assign(1..n - 1, stencil()))?;
    timer.time("stencil of shifts", 8, || (a.shift(1, 0.0) - &a * 2.0 + a.shift(-1, 0.0)).eval())?;
    timer.time("add reversed", 12, || (&a + b.rev()).eval())?;
    timer.time("count", 4, || a.less(1.5).count())?;
    let [x, y]: [GpuVec<u8>; 2] = [1, 2].map(|seed| Rng::new(seed).bits(&timer.ctx, 4 * n + 1));
    gpuvec::eval_together(&[&x, &y])?;
    timer.time("add u8 unaligned", 12, || (x.slice(1..) + y.slice(..4 * n)).eval())
}
