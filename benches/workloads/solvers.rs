//! Steps of real programs.

use std::time::Instant;

use gpuvec::{GpuVec, eval_together};

use crate::Result;
use crate::timer::{Timer, median};

pub fn fused_steps(timer: &Timer<'_>) -> Result {
    if !timer.wants(&["Black-Scholes", "Adam"]) {
        return Ok(());
    }
    let [spot, strike, years, mut weights, mut m, mut v] = timer.inputs::<f32, 6>()?;
    timer.time("Black-Scholes", 20, || {
        let normal_cdf = |x: &GpuVec<f32>| ((x * std::f32::consts::FRAC_1_SQRT_2).erf() + 1.0) * 0.5;
        let spread = years.sqrt() * 0.2;
        let d1 = ((&spot / &strike).ln() + &years * 0.07) / &spread;
        let discounted = &strike * (&years * -0.05).exp();
        let call = &spot * normal_cdf(&d1) - &discounted * normal_cdf(&(&d1 - &spread));
        eval_together(&[&call, &(&call - &spot + &discounted)])
    })?;
    let gradient = &spot;
    timer.time("Adam", 28, || {
        m = &m * 0.9 + gradient * 0.1;
        v = &v * 0.999 + gradient * gradient * 0.001;
        weights = &weights - (&m * 1.1) * 0.001 / ((&v * 1.01).sqrt() + 1e-8);
        eval_together(&[&m, &v, &weights])
    })
}

/// One iteration for the one-dimensional Poisson problem.
pub fn conjugate_gradient(timer: &Timer<'_>) -> Result {
    if !timer.wants(&["conjugate gradient"]) {
        return Ok(());
    }
    let [mut x, mut r, mut p] = timer.inputs::<f32, 3>()?;
    let mut squares = r.dot_on_device(&r)?;
    timer.time("conjugate gradient", 36, || {
        let ap = &p * 2.0 - p.shift(1, 0.0) - p.shift(-1, 0.0);
        let alpha = &squares / p.dot_on_device(&ap)?;
        x = &x + &p * &alpha;
        r = &r - ap * &alpha;
        let next = r.dot_on_device(&r)?;
        p = &r + &p * (&next / &squares);
        squares = next;
        eval_together(&[&x, &p])
    })
}

/// The time of one turn of `y = y + y * k`, in a loop and in one ten times as long.
pub fn long_loops(timer: &Timer<'_>) -> Result {
    for (who, turns) in
        [("short", 10_000), ("gpuvec", 100_000)].into_iter().filter(|_| timer.wants(&["long loop"]))
    {
        let sample = |_| {
            let ([mut y], start) = (timer.inputs::<f32, 1>()?, Instant::now());
            (0..turns).for_each(|_| y = &y + &y * 1e-6);
            y.get(0)?;
            Ok(start.elapsed() / turns)
        };
        timer.report(who, "long loop", median((0..7).map(sample).collect::<Result<_>>()?), 0, 0.0);
    }
    Ok(())
}
