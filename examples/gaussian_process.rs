//! Gaussian-process regression of a noisy wave, with a Cholesky factor: the mean, its uncertainty, and the evidence for
//! several length scales.

use std::f64::consts::TAU;

use gpuvec::{Context, GpuArray, GpuVec, Result, Rng, Triangle};

const POINTS: usize = 500;
const NOISE: f64 = 0.1;

fn covariance(a: &GpuVec<f64>, b: &GpuVec<f64>, scale: f64) -> GpuArray<f64> {
    (((a.reshape([a.len(), 1]) - b) / scale).square() * -0.5).exp()
}

fn main() -> Result<()> {
    let (ctx, mut rng) = (Context::new()?, Rng::new(1));
    println!("device: {}", ctx.device());
    let x = rng.uniform::<f64>(&ctx, POINTS) * 10.0;
    let y = x.sin() + rng.normal::<f64>(&ctx, POINTS) * NOISE;
    let factor = |scale| (covariance(&x, &x, scale) + GpuArray::eye(&ctx, POINTS) * NOISE.powi(2)).cholesky();

    let mut best = (f64::NEG_INFINITY, 0.0);
    for scale in [0.1, 0.5, 2.0, 10.0] {
        let l = factor(scale)?;
        let misfit = l.solve_triangular(&y, Triangle::Lower)?.square().sum()?;
        let evidence = -0.5 * (misfit + POINTS as f64 * TAU.ln()) - l.diagonal().ln().sum()?;
        println!("length scale {scale:4}: log likelihood {evidence:.1}");
        if evidence > best.0 {
            best = (evidence, scale);
        }
    }
    assert_eq!(best.1, 2.0);

    let (l, grid) = (factor(best.1)?, GpuVec::linspace(&ctx, 0.0, 10.0, 101));
    let cross = covariance(&x, &grid, best.1);
    let mean = cross.t().matvec(&l.cholesky_solve(&y)?);
    let spread = (1.0 - l.solve_triangular(&cross, Triangle::Lower)?.square().sum_axis(0)).sqrt();
    for ((at, mean), spread) in grid.to_vec()?.into_iter().zip(mean.to_vec()?).zip(spread.to_vec()?) {
        assert!((mean - at.sin()).abs() < 4.0 * spread && spread < NOISE / 2.0, "{mean} ± {spread} at {at}");
    }
    println!("the wave lies within four standard deviations of the mean everywhere");
    Ok(())
}
