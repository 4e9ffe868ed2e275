//! Solves Poisson's equation `∇²u = f` in a periodic cube, where each wave is only divided by its
//! squared wavenumber. A smooth solution comes out right to nearly every digit.

use std::f64::consts::TAU;

use gpuvec::{Context, GpuArray, GpuVec};

const SIDE: usize = 32;

/// A vector along each of the three axes.
fn grid([x, y, z]: [&GpuVec<f64>; 3]) -> [GpuArray<f64>; 3] {
    [x.reshape([x.len(), 1, 1]), y.reshape([y.len(), 1]), z.reshape([z.len()])]
}

fn main() -> gpuvec::Result<()> {
    let ctx = Context::new()?;
    println!("device: {}", ctx.device());

    // The solution is `exp(sin x + sin y + sin z)`, less its mean, so its Laplacian is known.
    let line = GpuVec::<f64>::iota(&ctx, SIDE) * (TAU / SIDE as f64);
    let (sine, cosine) = (line.sin(), line.cos());
    let sum = |[x, y, z]: [GpuArray<f64>; 3]| x + y + z;
    let solution = sum(grid([&sine; 3])).exp();
    let source = &solution * sum(grid([&(&cosine * &cosine - &sine); 3]));
    source.eval()?;

    let spacing = 1.0 / SIDE as f64;
    let (all, half) = (GpuVec::fftfreq(&ctx, SIDE, spacing), GpuVec::rfftfreq(&ctx, SIDE, spacing));
    let squares = sum(grid([&all, &all, &half]).map(|k| &k * &k));
    let inverse = squares.equal(0.0).select(0.0, -1.0 / &squares);
    let spectrum = source.rfft_axis(2)?.fft_axis(1)?.fft_axis(0)?.scale(inverse);
    let found = spectrum.ifft_axis(0)?.ifft_axis(1)?.irfft_axis(2, SIDE)?;

    let error = (found - &solution + solution.mean()?).abs().max()?.unwrap_or(f64::NAN);
    println!("the largest error on {SIDE}³ points is {error:.1e}");
    assert!(error < 1e-13);
    Ok(())
}
