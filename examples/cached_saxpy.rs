//! Times a kernel from a file: cold, from the context's cache, and from the disk cache. It needs an
//! OpenCL device.

use std::time::Instant;

use gpuvec::{Context, GpuVec, Kernel, Module};

const LEN: usize = 100_000;
const GROUP: usize = 64;

fn run(label: &str, ctx: &Context, saxpy: &Kernel) -> gpuvec::Result<()> {
    let (x, mut y) = (GpuVec::linspace(ctx, -1.0f32, 1.0, LEN), GpuVec::<f32>::iota(ctx, LEN));
    gpuvec::eval_together(&[&x, &y])?;
    let mut built_in = GpuVec::<f32>::iota(ctx, LEN);
    built_in.saxpy(0.3, &x);
    let expected = built_in.to_vec()?;

    let (before, start) = (ctx.stats(), Instant::now());
    let call = saxpy.call::<f32>(ctx).write(&mut y).read(&x).scalar(0.3f32).scalar(LEN as u64);
    // SAFETY: the kernel skips the work-items past `LEN`, the length of both vectors.
    unsafe { call.global_size(LEN.next_multiple_of(GROUP)).local_size(GROUP).launch() }?.wait()?;
    let (time, after) = (start.elapsed(), ctx.stats());

    assert!(y.to_vec()? == expected);
    let (compiles, disk_hits) = (after.compiles - before.compiles, after.disk_hits - before.disk_hits);
    assert_eq!((compiles, disk_hits), ((label == "cold").into(), (label == "disk").into()));
    println!("{label:>6}: {time:>10.2?}");
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let saxpy = Module::from_file("kernels/saxpy.cl")?.kernel("saxpy");
    let cache = tempfile::tempdir()?;
    let builder = Context::builder().cache_dir(cache.path());

    let ctx = builder.build()?;
    println!("device: {}", ctx.device());
    run("cold", &ctx, &saxpy)?;
    run("memory", &ctx, &saxpy)?;
    Ok(run("disk", &builder.build()?, &saxpy)?)
}
