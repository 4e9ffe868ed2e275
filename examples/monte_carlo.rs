//! Estimates π from random points that are never in memory.

use std::f64::consts::PI;
use std::time::Instant;

use gpuvec::{Context, DeviceKind, Rng};

fn main() -> gpuvec::Result<()> {
    let ctx = Context::new()?;
    println!("device: {}", ctx.device());
    let samples: usize = if ctx.device().kind() == DeviceKind::Gpu { 10_000_000_000 } else { 20_000_000 };

    let (mut rng, start) = (Rng::new(2026), Instant::now());
    let (x, y) = (rng.uniform::<f32>(&ctx, samples), rng.uniform::<f32>(&ctx, samples));
    let inside = (&x * &x + &y * &y).less(1.0).count()?;
    let (estimate, bytes) = (4.0 * inside as f64 / samples as f64, ctx.stats().bytes_peak);
    println!("π ≈ {estimate} from {samples} samples, in {:.2?} and {bytes} bytes", start.elapsed());

    let standard_error = (PI * (4.0 - PI) / samples as f64).sqrt();
    assert!((estimate - PI).abs() < 4.0 * standard_error);
    assert!(bytes < samples as u64 / 1000);
    Ok(())
}
