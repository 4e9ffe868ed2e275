//! Prices an Asian call by Monte Carlo. Each path lives in registers, with its random numbers.
//!
//! The call on the geometric mean has a closed form (Kemna and Vorst, 1990). It checks the paths, and
//! takes most of the noise out of the price of the call on the arithmetic mean.

use gpuvec::{Context, DeviceKind, GpuVec, Rng, iterate, math};

const DAYS: usize = 252;
const SPOT: f32 = 100.0;
const STRIKE: f32 = 100.0;
const RATE: f32 = 0.05;
const VOLATILITY: f32 = 0.2;

/// The logarithm of the geometric mean is normal, so Black's formula holds for it.
fn geometric_price() -> f32 {
    let days = DAYS as f32;
    let mean = SPOT.ln() + (RATE - VOLATILITY.powi(2) / 2.0) * (days + 1.0) / (2.0 * days);
    let variance = VOLATILITY.powi(2) * (days + 1.0) * (2.0 * days + 1.0) / (6.0 * days * days);
    let normal_cdf = |x: f32| math::erfc(-x / 2f32.sqrt()) / 2.0;
    let low = (mean - STRIKE.ln()) / variance.sqrt();
    let forward = (mean + variance / 2.0).exp();
    (-RATE).exp() * (forward * normal_cdf(low + variance.sqrt()) - STRIKE * normal_cdf(low))
}

fn main() -> gpuvec::Result<()> {
    let ctx = Context::new()?;
    println!("device: {}", ctx.device());
    let paths = if ctx.device().kind() == DeviceKind::Gpu { 1 << 24 } else { 1 << 16 };

    let day = 1.0 / DAYS as f32;
    let (drift, spread) = ((RATE - VOLATILITY.powi(2) / 2.0) * day, VOLATILITY * day.sqrt());
    let zeros = GpuVec::<f32>::zeros(&ctx, paths);
    let first = (zeros.clone(), zeros.clone(), zeros, Rng::new(7));
    let (_, prices, growths, _) = iterate(DAYS, first, |(growth, prices, growths, mut rng)| {
        let growth = growth + rng.normal::<f32>(&ctx, paths) * spread + drift;
        (growth.clone(), prices + growth.exp(), growths + growth, rng)
    });

    let payoff = |mean: GpuVec<f32>| (mean * SPOT - STRIKE).maximum(0.0) * (-RATE).exp();
    let (arithmetic, geometric) = (payoff(prices * day), payoff((growths * day).exp()));
    let estimate =
        |x: &GpuVec<f32>| -> gpuvec::Result<_> { Ok((x.mean()?, x.std(1)? / (paths as f32).sqrt())) };
    let (exact, (simulated, error)) = (geometric_price(), estimate(&geometric)?);
    println!("geometric mean:  {simulated:.4} ± {error:.4} from {paths} paths, and {exact:.4} exactly");
    assert!((simulated - exact).abs() < 4.0 * error);

    let (excess, error) = estimate(&(arithmetic - geometric))?;
    println!("arithmetic mean: {:.4} ± {error:.4}", exact + excess);
    assert!(excess > 0.0, "an arithmetic mean is never the smaller");
    Ok(())
}
