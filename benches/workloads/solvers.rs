//! Steps of real programs.

use std::f32::consts::FRAC_1_SQRT_2;

use gpuvec::{GpuVec, eval_together, math};

use crate::Result;
use crate::timer::Timer;

pub fn fused_steps(timer: &Timer<'_>) -> Result {
    if !timer.wants(&["Black-Scholes", "Adam"]) {
        return Ok(());
    }
    let [spot, strike, years, mut weights, mut m, mut v] = timer.inputs::<f32, 6>()?;
    let prices = || {
        let normal_cdf = |x: &GpuVec<f32>| ((x * FRAC_1_SQRT_2).erf() + 1.0) * 0.5;
        let spread = years.sqrt() * 0.2;
        let d1 = ((&spot / &strike).ln() + &years * 0.07) / &spread;
        let discounted = &strike * (&years * -0.05).exp();
        let call = &spot * normal_cdf(&d1) - &discounted * normal_cdf(&(&d1 - &spread));
        let put = &call - &spot + &discounted;
        eval_together(&[&call, &put]).map(|()| put)
    };
    timer.vector("Black-Scholes", 20, prices, |i| {
        let (spot, strike, years) = (spot.get(i)?, strike.get(i)?, years.get(i)?);
        let normal_cdf = |x: f32| (math::erf(x * FRAC_1_SQRT_2) + 1.0) * 0.5;
        let (spread, discounted) = (years.sqrt() * 0.2, strike * math::exp(years * -0.05));
        let d1 = (math::ln(spot / strike) + years * 0.07) / spread;
        Ok(spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread) - spot + discounted)
    })?;

    let (gradient, last, mut steps) = (&spot, timer.len() - 1, 0);
    let (g, first) = (gradient.get(last)?, (m.get(last)?, v.get(last)?, weights.get(last)?));
    timer.time("Adam", 28, || {
        m = &m * 0.9 + gradient * 0.1;
        v = &v * 0.999 + gradient * gradient * 0.001;
        weights = &weights - (&m * 1.1) * 0.001 / ((&v * 1.01).sqrt() + 1e-8);
        steps += 1;
        eval_together(&[&m, &v, &weights])
    })?;
    let expected = (0..steps).fold(first, |(m, v, weight), _| {
        let (m, v) = (m * 0.9 + g * 0.1, v * 0.999 + g * g * 0.001);
        (m, v, weight - (m * 1.1) * 0.001 / ((v * 1.01).sqrt() + 1e-8))
    });
    assert_eq!(weights.get(last)?, expected.2, "Adam");
    Ok(())
}

/// One iteration for the one-dimensional Poisson problem.
pub fn conjugate_gradient(timer: &Timer<'_>) -> Result {
    if !timer.wants(&["conjugate gradient"]) {
        return Ok(());
    }
    let [mut x, mut r, mut p] = timer.inputs::<f32, 3>()?;
    let balance = |x: &GpuVec<f32>, r: &GpuVec<f32>| -> Result<_> {
        Ok((x.get(1)? * 2.0 - x.get(0)? - x.get(2)? + r.get(1)?, x.get(1)?.abs()))
    };
    let before = balance(&x, &r)?;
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
    })?;
    // Each step moves `x` and the residual so that `A x + r` stays as it was.
    let after = balance(&x, &r)?;
    assert!((after.0 - before.0).abs() <= 1e-3 * after.1, "conjugate gradient: {after:?} after {before:?}");
    Ok(())
}

/// The time of one iteration of `y = y + y * k`, in a loop and in one ten times as long.
pub fn long_loops(timer: &Timer<'_>) -> Result {
    for (who, iterations) in [("short", 10_000), ("gpuvec", 100_000)] {
        timer.once_each(
            who,
            "long loop",
            iterations,
            (0..7).map(|_| timer.inputs::<f32, 1>()),
            |[mut y]| {
                let first = y.get(0)?;
                (0..iterations).for_each(|_| y = &y + &y * 1e-6);
                assert!(y.get(0)? > first);
                Ok(())
            },
        )?;
    }
    Ok(())
}
