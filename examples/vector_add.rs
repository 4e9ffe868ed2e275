//! Adds two shuffled vectors on the device and on the CPU. Usage: `vector_add [LENGTH]`

use std::process::ExitCode;
use std::time::Instant;

use gpuvec::{Context, GpuVec};

fn main() -> gpuvec::Result<ExitCode> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let len = match &arguments[..] {
        [] => Some(1 << 20),
        [len] => len.to_str().and_then(|len| len.parse().ok()),
        _ => None,
    };
    let Some(len) = len else {
        eprintln!("usage: vector_add [LENGTH], with a whole number from 0, not {arguments:?}");
        return Ok(ExitCode::from(2));
    };
    let ctx = Context::new()?;
    println!("device: {}", ctx.device());

    // Made on the device, so that a length that is too large is an error and not an abort.
    let (mut xs, mut rng) = (GpuVec::<i32>::iota(&ctx, len).to_vec()?, fastrand::Rng::with_seed(1));
    let mut ys = xs.clone();
    rng.shuffle(&mut xs);
    rng.shuffle(&mut ys);
    let (x, y) = (GpuVec::from_slice(&ctx, &xs)?, GpuVec::from_slice(&ctx, &ys)?);

    // The first sum compiles the kernel.
    (&x + &y).eval()?;
    ctx.finish()?;
    let start = Instant::now();
    let sum = &x + &y;
    sum.eval()?;
    ctx.finish()?;
    let on_device = start.elapsed();

    let start = Instant::now();
    let expected: Vec<_> = xs.iter().zip(&ys).map(|(x, y)| x.wrapping_add(*y)).collect();
    println!("{len} elements: {on_device:?} on the device, {:?} in a Rust loop", start.elapsed());
    assert!(sum.to_vec()? == expected);

    let longer = GpuVec::concat(&[&y, &GpuVec::zeros(&ctx, 3)])?;
    println!("with unequal lengths: {}", x.try_add(&longer).expect_err("the lengths differ"));
    let common = x.len().min(longer.len());
    let prefix = x.slice(..common) + longer.slice(..common);
    assert!(prefix.to_vec()? == expected);
    println!("their common prefix: {prefix}");
    Ok(ExitCode::SUCCESS)
}
