//! A first vector: an expression that becomes one kernel, and a reduction.

use gpuvec::{Context, Device, GpuVec};

fn main() -> gpuvec::Result<()> {
    let ctx = Context::new()?;
    println!("device: {}", ctx.device());
    if let Some(reason) = Device::why_no_opencl() {
        println!("note: {reason}");
    }

    let xs: Vec<f32> = (0..1_000_000).map(|i| i as f32 * 0.001).collect();
    let a = GpuVec::from_slice(&ctx, &xs)?;
    let b = GpuVec::full(&ctx, xs.len(), 0.5);
    let c = &a + &b; // nothing has run yet
    let mut y = &c * &a - 1.0;
    y.saxpy(2.0, &a);
    println!("y = {y}, from {} kernel", ctx.stats().launches);

    let in_rust: Vec<f32> = xs.iter().map(|a| 2.0 * a + ((a + 0.5) * a - 1.0)).collect();
    assert!(y.to_vec()? == in_rust);
    println!("all {} elements have the bits that Rust gives", y.len());

    let positive = y.greater(0.0).count()?;
    assert_eq!(positive, in_rust.iter().filter(|&&y| y > 0.0).count());
    println!("{positive} of them are positive");
    Ok(())
}
