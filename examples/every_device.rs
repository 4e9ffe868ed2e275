//! `x * x + x + 2` on every device: in three steps, and fused into one.

use gpuvec::{Context, Device, GpuVec};

fn main() -> gpuvec::Result<()> {
    let xs: Vec<f32> = (0..1024).map(|i| i as f32 / 7.0).collect();
    let expected: Vec<_> = xs.iter().map(|x| x * x + x + 2.0).collect();

    for device in Device::all()? {
        let ctx = Context::on(&device)?;
        let (x, mut stepwise) = (GpuVec::from_slice(&ctx, &xs)?, GpuVec::from_slice(&ctx, &xs)?);
        stepwise *= &x;
        stepwise.eval()?;
        stepwise += &x;
        stepwise.eval()?;
        stepwise += 2.0;
        assert_eq!(stepwise.to_vec()?, expected);
        let steps = ctx.stats().launches;

        assert_eq!((&x * &x + &x + 2.0).to_vec()?, expected);
        println!(
            "{device}: Rust's bits, from {steps} kernels in place and {} fused",
            ctx.stats().launches - steps
        );
    }
    Ok(())
}
